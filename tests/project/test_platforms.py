"""What Windows lacks, taken away on this machine: symbolic links in a clone, and the calls that only Unix has."""

import json
import signal
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

from tests.support.checkout import ROOT, clone_without_links, copy_package
from tests.support.deployment import ENVIRONMENT, daypack
from tests.support.events import gaps, json_lines

# It leaves fcntl, fchmod and the flags of os.open, which filelock uses on Unix only.
WITHOUT_UNIX = """
import asyncio, os, signal, socket, sys, time

for module, names in {
    os: "fork register_at_fork getuid geteuid getgid killpg setsid sched_getaffinity fchown chown fdatasync "
    "pread pwrite mkfifo statvfs sysconf getloadavg nice",
    signal: "SIGALRM SIGCHLD SIGHUP SIGPIPE SIGQUIT SIGURG SIGUSR1 alarm setitimer pthread_kill pthread_sigmask",
    socket: "SO_REUSEPORT TCP_INFO",
    time: "clock_gettime tzset",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.update(dict.fromkeys(["resource", "termios", "uvloop"]))  # Importing one now raises ImportError.
asyncio.SelectorEventLoop.add_signal_handler = asyncio.AbstractEventLoop.add_signal_handler
"""

SPINNING = """
from daypack import Item, Spec, Views, derived

class Count(Item):
    count: int

@derived("count", needs=[])
def count(views: Views) -> Count:
    while True:
        pass

spec = Spec("spinning", budget=999, sections=[count])
"""


def build(builder, project, folder, version="standard"):
    return next(builder(str(project)).build(directory=str(folder), versions=[version]))


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("through_sdist", [False, True], ids=["directly", "through an sdist"])
@pytest.mark.parametrize("has_links", [True, False], ids=["this checkout", "without links"])
def test_a_wheel_holds_the_whole_package_under_one_name(tmp_path, has_links, through_sdist):
    project = ROOT if has_links else clone_without_links(tmp_path / "clone")
    if through_sdist:
        with tarfile.open(build(SdistBuilder, project, tmp_path)) as sdist:
            sdist.extraction_filter = getattr(tarfile, "data_filter", None)
            sdist.extractall(tmp_path / "sdist")
        [project] = (tmp_path / "sdist").iterdir()
    with zipfile.ZipFile(build(WheelBuilder, project, tmp_path)) as wheel:
        packed = {name: wheel.read(name) for name in wheel.namelist() if ".dist-info/" not in name}
    copy_package(tmp_path / "expected")
    assert packed == files_in(tmp_path / "expected")


def test_an_editable_install_of_a_clone_without_links_gives_the_same_packet_and_generation(tmp_path, embedded):
    clone = clone_without_links(tmp_path / "clone")
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / Path(sys.executable).parent.name / Path(sys.executable).name
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "env"}))
    with zipfile.ZipFile(build(WheelBuilder, clone, tmp_path, "editable")) as wheel:
        wheel.extractall(site_packages)
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def printed(*arguments):
        return subprocess.check_output([python, *arguments], cwd=tmp_path, env=ENVIRONMENT)

    found = printed("-c", "import daypack.builder; print(daypack.builder.__file__)").decode().strip()
    assert Path(found) == clone / "builder" / "__init__.py"
    with embedded.open() as pack:
        pack.publish(gaps("ada", 2))
        packet = pack.packet("ada")
    assert printed("-m", "daypack", "packet", "ada", *embedded.flags()).strip() == packet.body
    fingerprint = printed("-c", "from daypack.specs.study import spec; print(spec.fingerprint)")
    assert fingerprint.decode().strip() == pack.spec.fingerprint


@pytest.fixture
def without_unix(tmp_path):
    """The environment of a Python process that has none of the calls."""
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_UNIX)
    environment = {"PYTHONPATH": str(tmp_path)}
    probe = [sys.executable, "-c", "import os; print(hasattr(os, 'fork'))"]
    assert subprocess.run(probe, env=ENVIRONMENT | environment, capture_output=True).stdout.strip() == b"False"
    return environment


@pytest.mark.slow
def test_the_embedded_commands_need_no_unix_call(embedded, without_unix):
    def printed(*arguments, stdin=None):
        done = daypack(*arguments, *embedded.flags(), stdin=stdin, env=without_unix)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    assert b'"truncated"' in daypack("demo", env=without_unix).stdout
    printed("publish", "-", stdin=json_lines(gaps("ada", 2)))
    printed("replay")
    assert len(json.loads(printed("packet", "ada"))["open_gaps"]) == 2
    assert len(printed("export", "ada").splitlines()) == 2
    printed("erase", "ada", "--yes")
    assert json.loads(printed("packet", "ada"))["open_gaps"] == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_serve_answers_and_stops_cleanly_without_unix_calls(embedded, without_unix, stop):
    api = embedded.builder(env=without_unix).wait_until_ready()
    assert len(api.get("ada", after=api.publish(gaps("ada", 2))).json()["open_gaps"]) == 2
    api.process.send_signal(stop)
    assert api.process.wait(30) == 0
    assert "Stopping" in api.process.log and "Traceback" not in api.process.log


@pytest.mark.slow
def test_a_function_that_never_returns_is_interrupted_without_unix_signals(embedded, without_unix, tmp_path):
    (tmp_path / "spinning.py").write_text(SPINNING)
    api = embedded.builder(env=without_unix, spec=tmp_path / "spinning.py").wait_until_ready()
    assert "did not return" in api.get("ada").text
    assert api.status_of("/readyz") == 200

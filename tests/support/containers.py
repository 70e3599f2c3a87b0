"""Runs what deploy/ describes as plain processes on loopback. Only hosts, ports and paths are replaced."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.deployment import ENVIRONMENT
from tests.support.waiting import free_port, wait_until

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
PATH = os.pathsep.join([str(Path(sys.executable).parent), str(ROOT / ".cache/tools/bin"), os.environ["PATH"]])
OUTSIDE = ENVIRONMENT | {"PATH": PATH, "no_proxy": "127.0.0.1"}


def is_installed(program):
    return shutil.which(program, path=PATH)


def run(*command, env=(), **options):
    return subprocess.run(command, env=OUTSIDE | dict(env), capture_output=True, text=True, timeout=180, **options)


def output_of(*command, **options):
    ran = run(*command, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def instructions(kind):
    """The arguments of each of the Dockerfile's instructions of one kind."""
    return re.findall(rf"^{kind} (.*)", (DEPLOY / "Dockerfile").read_text().replace("\\\n", ""), re.MULTILINE)


def replaced(text, replacements):
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{pattern})", lambda found: str(replacements[found[0]]), text)


class Container:
    """Listens on `port`, and may write under `mounts`. Both stay the same over a restart."""

    def __init__(self, folder, command, environment, port, mounts, replacements):
        self.folder, self.port, self.process = folder, free_port(), None
        self.replacements = {"0.0.0.0": "127.0.0.1", str(port): self.port}
        self.replacements |= {mount: folder / mount.lstrip("/") for mount in mounts} | replacements
        self.command = self.local(command)
        self.environment = dict(zip(environment, self.local(environment.values()), strict=True))
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=60, trust_env=False)
        folder.mkdir()

    @classmethod
    def of_image(cls, folder, arguments, environment, port, mounts, replacements):
        data = dict(pair.split("=") for pair in instructions("ENV"))["DAYPACK_DATA"]
        assert data in mounts, "The root is read-only."
        command = [*json.loads(instructions("ENTRYPOINT")[0]), *arguments]
        return cls(folder, command, {"DAYPACK_DATA": data} | environment, port, mounts, replacements)

    def local(self, words):
        return [replaced(word, self.replacements) for word in words]

    def start(self):
        with open(self.folder / "log", "ab") as log:
            environment = OUTSIDE | self.environment
            self.process = subprocess.Popen(self.command, env=environment, cwd=self.folder, stdout=log, stderr=log)

    def wait_for(self, path):
        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            try:
                return self.http.get(path).status_code == 200
            except httpx.TransportError:
                return False

        wait_until(answers, f"{path} of {self.folder}")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.http.close()

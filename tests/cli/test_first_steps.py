"""The mistakes that a new user makes each get a message that names the cause and the fix."""

import json
import os
import select
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from subprocess import PIPE
from types import SimpleNamespace

import pytest

from daypack import BadRequest, Daypack, Unavailable
from daypack.cli.output import progress
from daypack.projections.backend import ViewStats
from daypack.projections.events.envelope import user_key
from daypack.projections.fold.dead_letters import REUSED_ID
from daypack.settings import GivenSettings, Settings
from tests.support.deployment import ENVIRONMENT, PROGRAM, daypack
from tests.support.events import event, gaps, json_lines
from tests.support.inbox import admin
from tests.support.waiting import wait_until

NOTES = """
from daypack import Collection, Id, Item, Put, Spec
{sizes}

class Note(Item):
    id: Id

notes = Collection("notes", Note, key="id", put_on="note.saved", show=SHOW)

@notes.on("note.broken")
def broken(note: Note) -> Put:
    return Put(note.missing)

spec = Spec("notes", budget=1000, sections=[notes])
"""


def notes_in(folder, sizes="SHOW = 3"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "notes.py").write_text(NOTES.format(sizes=sizes))
    return folder / "notes.py"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pakcet", "ada"], "Did you mean 'packet'?"),
        (["--spec", "study", "packet", "ada"], "--spec goes after the command"),
        (["packet", "ada"], "or set DAYPACK_SPEC"),
    ],
)
def test_a_wrong_command_line_says_what_to_write(arguments, message):
    done = daypack(*arguments)
    assert (done.returncode, message in done.stderr.decode()) == (2, True)


def test_help_lists_a_commands_own_flags_before_the_settings():
    own, settings = daypack("packet", "-h").stdout.decode().split("Settings:")
    assert ("--budget" in own, "--data" in own, "--data" in settings) == (True, False, True)


def test_a_misspelt_variable_gets_a_warning_and_any_other_does_not():
    done = daypack("check", "--spec=study", env={"DAYPACK_KAFAK": "a:1", "DAYPACK_TOKEN": "-", "DAYPACK_PORT": "1"})
    assert done.stderr == b"Warning: DAYPACK_KAFAK is not a setting. Did you mean DAYPACK_KAFKA?\n"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kafak": "a:1"}, "kafak: is not a setting. Did you mean 'kafka'?"),
        ({"url": "a:1"}, "url: is not a setting. Choose from: data, kafka"),
        ({"kafka": ["a:1"]}, "kafka: must be str | None, got list"),
        ({"kafka_tls": "false"}, "kafka_tls: must be bool | None, got str"),
        ({"wait_s": "5"}, "wait_s: must be float, got str"),
        ({"partitions": 0}, "partitions: must be from 1 to 4,096, got 0"),
    ],
)
def test_a_wrong_setting_is_refused_before_anything_is_made(tmp_path, given, message):
    with pytest.raises(BadRequest) as raised:
        Daypack("study", data=tmp_path, **given)
    assert (message in str(raised.value), list(tmp_path.iterdir())) == (True, [])


def test_editors_see_every_setting():
    assert list(GivenSettings.__annotations__) == [field.name for field in fields(Settings)]


def test_a_mistyped_namespace_is_refused_and_nothing_is_made(deployment):
    def made():
        topics = admin(deployment).list_topics(timeout=60).topics if deployment.kafka else ()
        return [name for name in [*topics, *map(str, deployment.folder.rglob("*"))] if typo in name]

    typo = f"{deployment.namespace}x"
    deployment.open().close()
    for command in ("packet ada", "explain ada", "events ada", "export", "dead", "margins", "status", "replay"):
        done = deployment.run(*command.split(), namespace=typo, wait_s=0.5)
        assert (done.returncode, done.stdout) == (1, b"")
        assert b"Error: There is no log in" in done.stderr
        assert f"Did you mean '{deployment.namespace}'?".encode() in done.stderr
    assert made() == []


@pytest.mark.parametrize("command", ["packet ada", "mcp --user=ada", "export --output=backup"])
def test_a_mistyped_data_folder_is_refused_and_nothing_is_made(tmp_path, command):
    done = daypack(*command.split(), "--spec=study", "--data=dtaa", stdin=b"", cwd=tmp_path)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (1, b"", [])
    assert b"Error: There is no log in" in done.stderr and b"dtaa" in done.stderr


@pytest.mark.slow
def test_a_read_says_what_it_waits_for_and_is_answered_once_a_worker_starts(cluster):
    reading = cluster.start("packet", "ada", wait_s=600)
    reading.wait_for_log("in case a worker is about to create it")
    with cluster.open() as pack:
        pack.publish(gaps("ada", 2))
    command = f"daypack worker --spec SPEC --kafka {cluster.kafka} --namespace {cluster.namespace}"
    reading.wait_for_log("no worker is running")
    assert command in reading.log
    cluster.worker()
    assert (reading.wait(60), '"open_gap_count":2' in reading.log) == (0, True)


@pytest.mark.slow
def test_a_read_in_python_says_that_no_worker_is_running_while_it_waits(cluster, caplog):
    with cluster.open() as pack, ThreadPoolExecutor() as threads:
        pack.publish(gaps("ada", 2))
        reading = threads.submit(pack.packet, "ada")
        wait_until(lambda: "no worker is running" in caplog.text, "the warning")
        cluster.worker()
        assert reading.result().data["current_state"] == {"open_gap_count": 2}


@pytest.mark.slow
@pytest.mark.parametrize("command", [["status"], ["publish", os.devnull]])
def test_a_broker_that_does_not_answer_is_named_while_it_is_waited_for(embedded, command):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        embedded.start(*command, kafka=address).wait_for_log(f"Waiting up to 10 s for Kafka at {address}")


def test_a_dead_letter_names_the_line_of_the_handler_that_raised(embedded, tmp_path):
    spec = notes_in(tmp_path)
    line = spec.read_text().splitlines().index("    return Put(note.missing)") + 1
    with embedded.open(spec=spec) as pack:
        pack.publish(event("ada", "note.broken", id="a"))
        bad = json.dumps(event("ada", "note.saved", 1, id=[]) | {"source": "app"}).encode()
        pack.backend.append([(user_key("ada"), bad)]).result()
        raised, refused = (letter.cause for letter in pack.dead())
    assert raised.startswith(f"AttributeError at notes.py, line {line}: ")
    assert refused.startswith("data.id: ")


@pytest.mark.parametrize("command", ["status", "check", "margins", "diff"])
def test_what_a_spec_prints_stays_out_of_a_json_report(embedded, pack, tmp_path, command):
    (loud := tmp_path / "loud.py").write_text("from daypack.specs.study import spec\nprint('loading')")
    pack.publish(gaps("ada", 1))
    done = embedded.run(command, "--json", *([f"--new={loud}"] if command == "diff" else []), spec=loud)
    assert json.loads(done.stdout)
    assert b"loading" in done.stderr


def test_erasing_a_misspelt_user_warns(running, user):
    running.api.publish(gaps(user, 1))
    assert b"The log had no events of" in running.run("erase", f"{user}x", "--yes").stderr
    assert running.run("erase", user, "--yes").stderr == b""


def test_publish_warns_of_events_that_will_have_no_effect(embedded, tmp_path):
    events = [event("ada", kind, id="a") for kind in ("note.saved", "note.svaed", "page.viewed", "note.broken")]
    done = embedded.run(
        "publish", "-", stdin=json_lines([*events, events[0] | {"data": {"id": "b"}}]), spec=notes_in(tmp_path)
    )
    *_, misspelt, dead, repeated = done.stderr.decode().split("Warning: ")
    assert "'note.svaed', so it reaches no packet. Did you mean 'note.saved'?" in misspelt
    assert "2 dead letters" in dead
    assert "Of those, 1 had an earlier event's id" in repeated


def test_events_says_what_each_event_did(deployment, tmp_path):
    spec, saved = notes_in(tmp_path), event("ada", "note.saved", 5, id="a", txet="-")
    others = [event("ada", kind, id="a") for kind in ("note.saved", "note.svaed", "note.broken")]
    with deployment.open(spec=spec) as pack:
        pack.publish([saved, saved | {"data": {"id": "needle"}}, *others, event("bob", "note.saved", id="a")])
    found = [json.loads(line) for line in deployment.run("events", "ada", "--json", spec=spec).stdout.splitlines()]
    assert [(each["outcome"].partition(":")[0], each["undeclared"]) for each in found] == [
        ("Wrote to notes.", ["txet"]),
        ("Dead letter", []),
        ("Changed no section", []),
        ("No section handles this type. Did you mean 'note.saved'?", []),
        ("Dead letter", []),
    ]
    matching = deployment.run("events", "ada", "--match=needle", spec=spec)
    assert matching.stdout.decode().splitlines()[1:] == [f"  Dead letter: {REUSED_ID}"]
    assert b"5 events of 'ada', and 1 with that text" in matching.stderr


def test_events_names_a_field_that_stands_outside_the_data(embedded):
    embedded.run("publish", "-", stdin=json_lines([event("ada", "state.updated") | {"goal": "-", "trace": "-"}]))
    assert embedded.run("events", "ada").stdout.endswith(b" Not inside `data`, so ignored: goal.\n")


@pytest.mark.parametrize("sizes", ["from .sizes import SHOW", "from app.context.sizes import SHOW"])
def test_a_spec_in_a_package_loads_by_its_file_and_two_versions_stay_apart(embedded, tmp_path, sizes):
    files = [notes_in(tmp_path / version / "app" / "context", sizes) for version in ("old", "new")]
    for show, file in enumerate(files, 1):
        (file.parent / "sizes.py").write_text(f"SHOW = {show}")
        for package in file.parents[:2]:
            (package / "__init__.py").touch()
    events = json_lines(event("ada", "note.saved", n, id=f"n{n}") for n in range(2))
    assert embedded.run("publish", "-", stdin=events, spec=files[0]).returncode == 0
    by_module = daypack("packet", "ada", *embedded.flags(spec="app.context.notes"), cwd=tmp_path / "new")
    assert json.loads(by_module.stdout) == {"notes": [{"id": "n1"}, {"id": "n0"}], "truncated": []}
    assert json.loads(embedded.run("diff", *files, "--json", spec=None).stdout)["changed"] == 1


@pytest.mark.slow
def test_a_missing_worker_and_one_with_an_old_spec_are_told_apart(cluster, tmp_path):
    old, new = notes_in(tmp_path / "old"), notes_in(tmp_path / "new", "SHOW = 4")
    cluster.run("publish", "-", stdin=json_lines([event("ada", "note.saved", id="a")]), spec=old)
    assert b"no worker is running" in cluster.run("packet", "ada", spec=old, wait_s=5).stderr
    cluster.worker(spec=old)
    assert json.loads(cluster.run("packet", "ada", spec=old).stdout)["notes"] == [{"id": "a"}]
    assert b"Restart them" in cluster.run("packet", "ada", spec=new, wait_s=1).stderr


@pytest.mark.slow
def test_a_new_data_folder_counts_the_views_that_it_has_to_copy(cluster, tmp_path):
    with cluster.with_workers().open() as pack:
        big = [gaps(f"user-{n}", 6, reason="x" * 400, recall_prompt="y" * 400) for n in range(3000)]
        pack.publish(each for events in big for each in events)
        progress.catch_up(pack)
    with cluster.open(data=tmp_path / "new") as pack:
        seen = set()
        while not pack.backend.ready():
            seen.add(pack.backend.stats().uncopied)
        wait_until(lambda: pack.backend.stats().uncopied == 0, "the copy to end")
        assert max(seen) > 0


def test_a_copy_that_makes_progress_is_waited_for(monkeypatch):
    """In a compacted topic the lag falls only at the end, with the last checkpoint."""
    left, seconds = [900], iter(range(0, 1000, 4))

    def visible(*_):
        left[0] -= 100
        if left[0]:
            raise Unavailable("not yet")

    backend = SimpleNamespace(visible=visible, stats=lambda: ViewStats(lag=50, uncopied=left[0]))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    progress.wait_for_views(SimpleNamespace(backend=backend, settings=Settings(kafka="a:1")), None)
    assert left == [0]


def test_long_work_shows_its_stage_and_progress_off_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_LINE_EVERY_S", 0.01)
    with progress.stages("Reading", "Measuring") as (reading, measuring):
        wait_until(lambda: "Reading…\n" in capsys.readouterr().err, "the first stage to be named")
        reading(4, 4)
        measuring(1, 4)
        wait_until(lambda: "Measuring: 25%\n" in capsys.readouterr().err, "the second stage's share")


@pytest.mark.slow
def test_publishing_from_a_slow_pipe_says_what_it_is_doing(embedded):
    command = [*PROGRAM, "publish", "-", *embedded.flags()]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=ENVIRONMENT) as publishing:
        assert select.select([publishing.stderr], [], [], 60)[0]
        assert publishing.stderr.readline().decode() == "Checking…\n"
        assert json.loads(publishing.communicate(json_lines(gaps("ada", 3)))[0])["accepted"] == 3

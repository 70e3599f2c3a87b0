import json
import os
import select
import subprocess
import sys

import pytest

from tests.support.deployment import ENVIRONMENT, daypack
from tests.support.events import answer, gaps, json_lines
from tests.support.waiting import free_port

HEADER = b"user_id,qid,sequence_id,log_id,correct\n"


def refusal(done):
    assert done.returncode != 0
    assert done.stdout == b""
    assert b"Traceback" not in done.stderr
    return done.stderr.decode()


def test_what_is_published_from_standard_input_is_in_the_next_packet(running):
    user = "a/b 100%? é"
    published = running.run("publish", "-", stdin=json_lines(gaps(user, 8)))
    assert (json.loads(published.stdout)["accepted"], published.stderr) == (8, b"")
    done = running.run("packet", user)
    assert json.loads(done.stdout)["current_state"] == {"open_gap_count": 8}
    assert (done.stdout, done.stderr) == (running.api.packet(user), b"")


def test_a_file_with_a_bad_last_line_stores_nothing(running, user):
    events = [*gaps(user, 3000), answer(user, score=2)]
    message = refusal(running.run("publish", "-", stdin=json_lines(events)))
    assert "Nothing was stored" in message
    assert "line 3001: data.score: Input should be less than or equal to 1, got 2" in message
    packet = running.api.get(user, after=running.api.publish(answer(user))).json()
    assert packet["current_state"] == {"open_gap_count": 0}


def test_a_csv_full_of_bad_rows_gets_a_bounded_report(embedded, tmp_path):
    (tmp_path / "bad.csv").write_bytes(HEADER + b"1,2,1,60,yes\n" * 500)
    lines = refusal(embedded.run("publish", "--source=forget-se", tmp_path / "bad.csv")).splitlines()
    assert lines[1].startswith("line 2: correct: Input should be a valid number")
    assert lines[-1] == "the check stopped after line 101"


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (["packet", "ada", "--budget=10"], {}, "The budget of 10 chars is below the floor of 113: current_state"),
        (["packet", "ada", "--inputs=-"], {}, "--inputs: not valid UTF-8 JSON"),
        (["packet", "ada"], {"spec": "stduy"}, "There is no spec 'stduy'"),
        (["packet", "ada"], {"kafka": "nonsense"}, "kafka: must be HOST:PORT"),
        (["packet", "ada"], {"namespace": "a/b"}, "namespace: must be"),
        (["publish", "missing.jsonl"], {}, "missing.jsonl"),
        (["publish", "-", "--source=forget"], {}, "Choose from: forget-se"),
        (["worker"], {}, "A worker needs --kafka"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_a_message_and_a_non_zero_exit(embedded, pack, arguments, settings, message):
    assert message in refusal(embedded.run(*arguments, stdin=b"{", **settings))


def test_a_port_that_is_taken_is_refused(running_embedded):
    port = running_embedded.api.http.base_url.port
    assert f"Cannot listen on 127.0.0.1:{port}" in refusal(running_embedded.run("serve", f"--port={port}"))


def test_a_broker_that_is_not_there_is_named(embedded):
    address = f"127.0.0.1:{free_port()}"
    assert f"Cannot use Kafka at {address}" in refusal(embedded.run("packet", "ada", kafka=address))


def test_settings_come_from_variables_too(running_embedded, user):
    running_embedded.api.publish(gaps(user, 2))
    variables = {f"DAYPACK_{name.upper()}": str(running_embedded.settings[name]) for name in ("data", "namespace")}
    done = daypack("packet", user, env=variables | {"DAYPACK_SPEC": "study"})
    assert json.loads(done.stdout)["current_state"] == {"open_gap_count": 2}


def test_the_packet_is_utf_8_in_any_locale(running_embedded, user):
    running_embedded.api.publish(gaps(user, 1, reason="Café 語"))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "Café 語".encode() in daypack("packet", user, *running_embedded.flags(), env=ascii_only).stdout


def test_the_demo_shows_a_packet_being_fitted_and_leaves_no_files(kafka, tmp_path):
    done = daypack("demo", "--wait-s=60", *([f"--kafka={kafka}"] if kafka else []), cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, b"")
    shown = " ".join(done.stdout.decode().split())
    for text in ("32,000", "open_gaps: 6 of 8 shown", "progress: 0 of 10 shown", "is below the floor of"):
        assert text in shown
    assert list(tmp_path.iterdir()) == []


def test_publish_draws_a_progress_bar_on_a_terminal(embedded, tmp_path):
    (tmp_path / "answers.csv").write_bytes(HEADER + b"".join(b"1,2,1,%d,1\n" % second for second in range(1500)))
    command = [sys.executable, "-m", "daypack", "publish", "--source=forget-se", tmp_path / "answers.csv"]
    screen, terminal = os.openpty()
    environment = ENVIRONMENT | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command + embedded.flags(), stdout=subprocess.PIPE, stderr=terminal, env=environment) as run:
        drawn = b""
        while (ready := select.select([screen], [], [], 0.05)[0]) or run.poll() is None:
            drawn += os.read(screen, 65536) if ready else b""
        assert json.load(run.stdout)["accepted"] == 3000
    os.close(screen)
    os.close(terminal)
    for text in (b"Checking", b"Storing", b"100%"):
        assert text in drawn


@pytest.mark.parametrize("arguments", [["--help"], ["packet", "--help"]])
def test_help_does_not_load_pydantic(arguments):
    script = "import sys; from daypack.cli import main; main(standalone_mode=False); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split()
    assert "daypack.cli" in printed
    assert "pydantic" not in printed

"""An export is a backup, and the way from one back end to the other."""

import json
from datetime import UTC, datetime, timedelta
from random import Random

import msgspec
import pytest

from daypack.projections.events.commands import Lift, Resolve, record_of
from daypack.projections.events.envelope import Refused, user_key
from tests.support.events import RandomStudy, answer, gaps, json_lines


def test_an_export_publishes_back_to_the_same_packets_without_what_publish_would_refuse(deployment, embedded):
    study = RandomStudy(Random(1))
    events = [one for user in ("ada", "bo\n😀", "cy") for one in study.history(user, 60)]
    events += [answer("ada", score=1), answer("ada", score=0)]  # The first of one id counts.
    key = user_key("ada")
    with deployment.open() as pack:
        pack.publish([*events, *gaps("erased", 3)])
        bad = json.dumps(answer("ada", 1, score=7) | {"source": "app"}).encode()
        junk = [bad, msgspec.json.encode(Refused("inbox/0/0", "not JSON", "{")), record_of(Resolve("inbox/0/9"))]
        pack.backend.append([(key, raw) for raw in junk]).result()
        pack.operations.erase(user_key("erased"))
    backup = deployment.folder / "backup.jsonl"
    backup.write_text("older, and readable by all")
    ran = deployment.run("export", "--output", backup)
    assert b"Exported 182 events. Left out 2 records" in ran.stderr
    assert backup.stat().st_mode & 0o777 == 0o600
    with embedded.open(namespace="restored") as restored, embedded.open(namespace="direct") as direct:
        assert restored.publish_file(backup).accepted == direct.publish(events).accepted
        for user in ("ada", "bo\n😀", "cy", "erased"):
            assert restored.packet(user).body == direct.packet(user).body
    one = deployment.run("export", "cy", "--json")
    assert [json.loads(line)["subject"] for line in one.stdout.splitlines()] == ["cy"] * 60
    assert json.loads(one.stderr) == {"events": 60, "left_out": 0, "erasures": 0}


def test_an_interrupted_export_leaves_the_last_backup_as_it_was(pack, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    pack.publish(gaps("ada", 3))
    backup = tmp_path / "backup.jsonl"
    backup.write_text("the last backup")
    with pytest.raises(KeyboardInterrupt):
        pack.export(backup, progress=interrupt)
    assert [path.read_text() for path in tmp_path.glob("backup*")] == ["the last backup"]


def test_an_event_that_outgrew_the_limit_on_its_way_in_can_be_published_again(embedded, pack):
    pack.publish({"type": "page.viewed", "subject": "ada", "data": {"text": "x" * (256 * 1024 - 70)}})
    exported = embedded.run("export").stdout
    assert len(exported) > 256 * 1024 + 1
    assert json.loads(embedded.run("publish", "-", stdin=exported, namespace="other").stdout)["accepted"] == 1


@pytest.mark.slow
def test_erasures_that_are_exported_to_another_log_turn_retries_away_and_spare_a_fresh_start(deployment, embedded):
    def count_of(pack, user):
        return pack.packet(user, after=pack.backend.end()).data["current_state"]["open_gap_count"]

    soon = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    old, unsent, fresh = gaps("ada-lovelace", 3)
    retries = [old | {"time": soon}, unsent]  # One is known by its id, and one by its time.
    with embedded.open() as pack:
        pack.publish([old, *gaps("bo", 1)])
        for user in ("ada-lovelace", "bo"):
            pack.erase(user)
        pack.operations.relay([(user_key("bo"), Lift())])
        pack.publish(fresh | {"time": soon})
    events, erasures = embedded.run("export"), embedded.run("export", "--erasures").stdout
    assert b"also has 1 erasure. " in events.stderr
    assert b"ada-lovelace" not in erasures
    deployment.with_workers().run("publish", "-", stdin=events.stdout)
    assert deployment.run("publish", "-", stdin=erasures).stderr.startswith(b"Error: Nothing was stored")
    for _ in range(2):
        assert json.loads(deployment.run("publish", "-", "--erasures", stdin=erasures).stdout) == {"erasures": 1}
    assert deployment.run("export", "--erasures").stdout == erasures
    with deployment.open() as pack:
        assert pack.publish([*retries, *gaps("bo", 1)]).erased == 2
        assert (count_of(pack, "ada-lovelace"), count_of(pack, "bo")) == (1, 1)


@pytest.mark.slow
def test_newer_erasures_keep_a_user_out_of_a_restore_or_refuse_one_that_has_them_back(embedded, pack):
    pack.publish(gaps("ada", 2))
    backup = embedded.run("export").stdout
    pack.erase("ada")
    erasures = embedded.run("export", "--erasures").stdout
    embedded.run("publish", "-", "--erasures", stdin=erasures, namespace="first")
    assert json.loads(embedded.run("publish", "-", stdin=backup, namespace="first").stdout)["erased"] == 2
    embedded.run("publish", "-", stdin=backup, namespace="last")
    late = embedded.run("publish", "-", "--erasures", stdin=erasures, namespace="last")
    assert (late.returncode, b"already has erased events of 1 " in late.stderr) == (1, True)
    assert b"line 1 is not from" in embedded.run("publish", "-", "--erasures", stdin=json_lines(gaps("ada", 1))).stderr

"""An export is a backup, and the way from one back end to the other."""

import json
from random import Random

import msgspec
import pytest

from daypack.projections.erasure import Resolve, record_of
from daypack.projections.events import Refused, user_key
from tests.support.events import RandomStudy, answer, gaps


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
    assert json.loads(one.stderr) == {"events": 60, "left_out": 0}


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

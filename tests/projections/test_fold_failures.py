"""Nothing that one event or one user's rows can raise stops the fold, and no event is dropped without a trace."""

import io
import json
from collections import Counter
from contextlib import closing
from datetime import UTC, date, datetime

import apsw
import orjson
import pytest

from daypack import BadEvents, Bucket, Collection, EventTime, Id, Item, Spec, buckets
from daypack.builder.fitting.options import Options
from daypack.builder.packets.build import build
from daypack.projections.events.envelope import user_key
from daypack.projections.fold.dead_letters import REUSED_ID
from daypack.projections.fold.fold import Fold
from daypack.projections.fold.temporary import TemporaryFold
from tests.support.events import gaps, json_lines

NOW = Options(now=datetime(2026, 1, 3, tzinfo=UTC))


class Note(Item):
    id: Id
    at: EventTime
    size: int = 1


class Day(Item):
    day: date
    size: int


def fragile():
    """Returns a spec and its sections, for a test to break."""
    first, second = (Collection(name, Note, key="id", put_on="saved", show=9) for name in ("first", "second"))

    @buckets("days", per="day", last=5, of=[first])
    def days(bucket: Bucket) -> Day:
        return Day(day=bucket.start, size=sum(note.size for note in bucket[first]))

    return Spec("fragile", budget=9999, sections=[first, second, days]), second, days


def breaking(section, method, when, error=ValueError):
    original = getattr(section, method)

    def broken(*arguments):
        result = original(*arguments)
        if when(arguments, result):
            raise error("broken")
        return result

    setattr(section, method, broken)


def saved(user, event_id, row, size=1, day=1):
    event = {"id": event_id, "source": "s", "type": "saved", "subject": user, "data": {"id": row, "size": size}}
    return 0, user_key(user), orjson.dumps(event | {"time": f"2026-01-0{day}T12:00:00Z"})


def folded(spec, log, batch_size):
    """Returns the packets of ada and bob, and the dead letters' causes by origin."""
    with closing(TemporaryFold(spec)) as scratch:
        for start in range(0, len(log), batch_size):
            scratch.fold(log[start : start + batch_size])
        letters = [orjson.loads(raw) for _, raw in scratch.rows.dead_letters()]
        packets = [build(spec, scratch.views(user_key(user)), NOW).data for user in ("ada", "bob")]
        return *packets, {letter["origin"]: letter["cause"] for letter in letters}


def sizes(rows):
    return {row.get("id") or row["day"]: row["size"] for row in rows}


@pytest.mark.parametrize("batch_size", [1, 2, 3, 9])
@pytest.mark.parametrize("error", [ValueError, SystemExit, GeneratorExit, apsw.SQLError])
@pytest.mark.parametrize("method", ["merge", "piece"])
def test_an_event_that_cannot_be_merged_or_rendered_changes_nothing_and_takes_no_id(method, error, batch_size):
    spec, second, _ = fragile()
    breaking(second, method, lambda arguments, _: "'size': 13" in repr(arguments[1:3]), error)
    log = [saved("ada", "1", "a"), saved("bob", "1", "a"), saved("ada", "2", "b", 13), saved("ada", "2", "c", 5)]
    ada, bob, dead = folded(spec, log, batch_size)
    assert sizes(ada["first"]) == sizes(ada["second"]) == {"a": 1, "c": 5}
    assert (sizes(ada["days"]), sizes(bob["second"])) == ({"2026-01-01": 6}, {"a": 1})
    assert list(dead) == ["log/3"] and error.__name__ in dead["log/3"]


def test_a_failure_of_the_store_or_ctrl_c_makes_no_dead_letter():
    spec, second, _ = fragile()
    with closing(TemporaryFold(spec)) as scratch:
        scratch.rows.db.execute("DROP TABLE rows")
        with pytest.raises(apsw.SQLError):
            scratch.fold([saved("ada", "1", "a")])
    breaking(second, "merge", lambda *_: True, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        folded(spec, [saved("ada", "1", "a")], 1)


@pytest.mark.parametrize("batch_size", [1, 9])
@pytest.mark.parametrize("method", ["roll_up", "view"])
def test_a_section_that_fails_for_one_user_is_reported_as_missing_until_their_rows_allow_it(method, batch_size):
    spec, _, days = fragile()
    breaking(days, method, lambda _, result: any(text in repr(result) for text in ("'size': 13", '"size":13')))
    log = [saved("ada", "1", "a"), saved("bob", "1", "a"), saved("ada", "2", "b", 13, 2), saved("ada", "3", "c", 4)]
    ada, bob, dead = folded(spec, log, batch_size)
    assert "days" not in ada and ada["truncated"] == [{"field": "days", "dropped": True}]
    assert (len(ada["first"]), sizes(bob["days"]), dead) == (3, {"2026-01-01": 1}, {})
    ada, _, _ = folded(spec, [*log, saved("ada", "4", "b", 2, 3)], batch_size)
    assert (sizes(ada["days"]), ada["truncated"]) == ({"2026-01-01": 5, "2026-01-03": 2}, [])


@pytest.mark.parametrize("batch_size", [1, 2, 9])
def test_an_id_that_comes_again_with_other_content_is_one_dead_letter_however_often_it_comes(batch_size):
    first, update = saved("ada", "row", "a", 1), saved("ada", "row", "a", 2)
    log = [first, update, first, update, saved("ada", "row", "a", 3), saved("bob", "row", "a", 2)]
    ada, bob, dead = folded(fragile()[0], log, batch_size)
    assert (sizes(ada["first"]), sizes(bob["first"])) == ({"a": 1}, {"a": 2})
    assert dead == {"log/2": REUSED_ID, "log/5": REUSED_ID}


def test_each_record_is_counted_once_although_a_bad_one_has_its_batch_tried_again():
    (spec, second, _), counts = fragile(), Counter()
    breaking(second, "merge", lambda arguments, _: "'size': 13" in repr(arguments))
    log = [saved("ada", "1", "a"), saved("ada", "1", "a"), saved("ada", "1", "b"), saved("ada", "2", "c", 13)]
    with closing(TemporaryFold(spec)) as scratch:
        list(Fold(spec, scratch.rows, "log", counts).fold([(at, *entry[1:]) for at, entry in enumerate(log)], 4))
    assert +counts == {"events": 1, "repeats": 1, "differing_repeats": 1, "dead_letters": 2}


def test_a_letter_for_a_reused_id_is_resent_only_with_a_new_one(pack):
    [gap] = gaps("ada", 1)
    pack.publish([gap, gap | {"data": gap["data"] | {"gap_id": "other"}}])
    [letter] = map(vars, pack.dead())
    with pytest.raises(BadEvents, match="an earlier event has this 'id'"):
        pack.resend(io.BytesIO(json_lines([letter])))
    pack.resend(io.BytesIO(json_lines([letter | {"event": letter["event"] | {"id": None}}])))
    assert (len(pack.packet("ada").data["open_gaps"]), list(pack.dead())) == (2, [])


LOSING = """
from pydantic import Field
from daypack import *

class Note(Item):
    id: Id
    size: int = Field(le={most})

class Tally(Item):
    notes: int

notes = Collection("notes", Note, key="id", put_on="saved", show=9)
others = Collection("others", Note, key="id", put_on="other", show=9)

@derived("tally", needs=[notes])
def tally(views: Views) -> Tally:
    return Tally(notes=views.total(notes))

spec = Spec("losing", budget=999, sections=[notes, others, tally])
"""


@pytest.mark.slow
def test_sections_that_lose_events_under_a_new_spec_show_in_diff_explain_and_status(deployment, tmp_path):
    def lost(events, users):
        return [{"section": name, "events": events, "users": users} for name in ("notes", "tally")]

    def reported(*command):
        return json.loads(deployment.run(*command, "--json").stdout)

    old, new = tmp_path / "old.py", tmp_path / "new.py"
    old.write_text(LOSING.format(most=99))
    new.write_text(LOSING.format(most=9))
    rows = [("ada", 1), ("ada", 20), ("ada", 30), ("bob", 40), ("cy", 2)]
    with deployment.open(spec=old) as pack:
        pack.publish({"type": "saved", "subject": user, "data": {"id": str(n), "size": n}} for user, n in rows)
    deployment.settings["spec"] = new
    backwards = reported("diff", "--new", old)
    assert (backwards["newly_lost"], backwards["regained"]) == ([], lost(3, 2))
    assert b"notes: 3 events of 2 users" in deployment.run("diff", "--new", new, spec=old).stdout

    api = deployment.with_workers().serve()
    assert b"tally: 2 events" in deployment.run("explain", "ada").stdout
    assert b"notes: 3 events of 2 users" in deployment.run("status").stdout
    assert api.http.get("/v1/status").json()["log"]["losses"] == lost(3, 2)
    explained = [api.http.post("/v1/explain", json={"user": user}).json() for user in ("ada", "cy")]
    assert [each["losses"] for each in explained] == [{"notes": 2, "tally": 2}, {}]
    assert api.get("ada").json() == {
        "notes": [{"id": "1", "size": 1}],
        "others": [],
        "tally": {"notes": 1},
        "truncated": [],
    }

    with deployment.open() as pack:
        letter = next(vars(each) for each in pack.dead() if each.event["subject"] == "ada")
        pack.resend(io.BytesIO(json_lines([letter | {"event": None}])))
        pack.erase("bob")
        end = pack.backend.end()
        assert [pack.explain(user, after=end).losses for user in ("ada", "bob")] == [{"notes": 1, "tally": 1}, {}]
    assert reported("status")["losses"] == lost(1, 1)

"""The fold handles many events in one call. No event's fate may depend on its neighbours."""

from collections import Counter
from contextlib import closing
from random import Random

import orjson
import pytest

from daypack import Collection, Id, Item, Put, Spec
from daypack.projections.events.envelope import user_key
from daypack.projections.fold import fold
from daypack.projections.fold.temporary import TemporaryFold
from daypack.specs import study


class Note(Item):
    id: Id
    tags: int = 1


notes = Collection("notes", Note, key="id", show=5)


@notes.on("note.saved")
def save(note: Note):
    next(iter(range(note.tags)))  # With no tags it raises StopIteration, which would end a `map` without a word.
    return Put(note)


SPEC = Spec("mixed", budget=10_000, sections=[notes, study.progress])


def records(random):
    for offset in range(300):
        name, user = f"n{random.randrange(9)}", random.choice("abc")
        event_type, data = random.choice(
            [
                ("note.saved", {"id": name, "tags": random.choice((1, 2, 3, 0, None, "many"))}),
                ("answer.recorded", {"topic": name, "question_id": "q", "score": random.choice((0, 0.5, 1, 1, 7))}),
            ]
        )
        event = {"id": str(random.randrange(200)), "source": "s", "type": event_type, "subject": user, "data": data}
        raw = orjson.dumps(event | {"time": f"2026-01-01T00:00:{random.randrange(60):02}Z"})
        yield offset, user_key(random.choice([user] * 30 + ["b"])), random.choice([raw] * 30 + [b"{"])


def folded(batches):
    with closing(TemporaryFold(SPEC)) as scratch:
        for batch in batches:
            scratch.fold(batch)
        return [scratch.views(user_key(user)) for user in "abc"], sorted(scratch.rows.dead_letters())


@pytest.mark.parametrize("seed", range(5))
def test_good_and_bad_events_fare_in_one_batch_as_they_do_alone(seed):
    log = list(records(Random(seed)))
    views, dead = folded([log])
    assert (views, dead) == folded([record] for record in log)
    assert all(views)
    assert 40 < len(dead) < 150


def logged(offset, user, key=None):
    data = {"id": f"n{offset}"}
    event = {"id": str(offset), "source": "s", "type": "note.saved", "subject": user, "data": data}
    return offset, user_key(key or user), orjson.dumps(event | {"time": "2026-01-01T00:00:00Z"})


def test_an_event_under_another_users_key_is_a_dead_letter_and_reaches_neither():
    views, dead = folded([[logged(0, "a", key="b")]])
    assert views == [{}, {}, {}]
    assert [user for user, _ in dead] == [user_key("b")]


def test_a_large_batch_gives_each_view_once_and_a_bounded_part_of_them_at_a_time(monkeypatch):
    monkeypatch.setattr(fold, "_CHUNK_EVENTS", 20)
    monkeypatch.setattr(fold, "_CHUNK_VIEW_BYTES", 200)
    log = [logged(offset, f"user-{offset % 15}") for offset in range(45)]
    with closing(TemporaryFold(SPEC)) as scratch:
        outputs = list(fold.Fold(SPEC, scratch.rows, "log").fold(log, 45))
        assert scratch.rows.offset == 45
    assert sorted(user for output in outputs for user, _, _ in output.views) == sorted({user for _, user, _ in log})
    assert all(sum(len(view) for _, _, view in output.views[:-1]) <= 200 for output in outputs)


def test_catching_up_to_a_checkpoint_gives_no_views_and_counts_what_it_folded():
    counts = Counter()
    with closing(TemporaryFold(SPEC)) as scratch:
        folding = fold.Fold(SPEC, scratch.rows, "log", counts)
        log = [logged(0, "a"), (1, *logged(0, "a")[1:]), logged(2, "a", key="b")]
        assert [output.views for output in folding.fold(log, 3, views=False) if output.views] == []
    assert +counts == {"events": 1, "repeats": 1, "dead_letters": 1}

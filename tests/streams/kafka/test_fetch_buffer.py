"""Faust may drop or repeat a fetch. The buffer must hand on each record once, in order."""

import asyncio
from random import Random
from types import SimpleNamespace

import pytest

from daypack.streams.kafka.worker.fetch_buffer import MAX_WAITING_BYTES, Fetch, FetchBuffer


def fetch(start, *offsets, value=b"event", end=0):
    return Fetch(0, start, [SimpleNamespace(offset=offset, value=value) for offset in offsets], end)


def taken(buffer):
    return [record.offset for record in buffer.take(0)]


@pytest.fixture
def buffer():
    made = FetchBuffer()
    made.open(0, 10)
    assert made.seeks.pop(0) == 10
    return made


def test_fetches_that_join_on_are_taken_as_one_batch(buffer):
    buffer.collect(fetch(10, 10, 11))
    buffer.collect(fetch(12, 12))
    assert (taken(buffer), taken(buffer), buffer.seeks) == ([10, 11, 12], [], {})


def test_the_fetch_after_a_lost_one_is_thrown_away_and_asked_for_again(buffer):
    buffer.collect(fetch(10, 10))
    buffer.collect(fetch(13, 13, 14))
    assert (taken(buffer), buffer.seeks) == ([10], {0: 11})


def test_a_real_gap_in_the_offsets_is_not_a_lost_fetch(buffer):
    buffer.collect(fetch(10, 15, 18))
    assert (taken(buffer), buffer.seeks) == ([15, 18], {})


def test_records_that_were_collected_before_are_skipped(buffer):
    buffer.collect(fetch(8, 8, 9, 10))
    buffer.collect(fetch(0, 0, 1))
    assert (taken(buffer), buffer.seeks) == ([10], {0: 11})


def test_a_closed_partition_is_neither_wanted_nor_collected(buffer):
    buffer.close(0)
    buffer.collect(fetch(10, 10))
    assert buffer.wanted() == set()
    buffer.open(0, 10)
    assert taken(buffer) == []


def test_a_full_partition_is_not_fetched_until_its_batch_is_taken(buffer):
    buffer.open(1, 0)
    buffer.collect(fetch(10, 10, value=bytes(MAX_WAITING_BYTES // 2)))
    assert buffer.wanted() == {1}
    buffer.take(0)
    assert buffer.wanted() == {0, 1}


async def test_a_backlog_is_collected_past_the_usual_bound_until_its_end(buffer):
    buffer.collect(fetch(10, 10, value=bytes(MAX_WAITING_BYTES), end=12))
    assert buffer.wanted() == set()
    filling = asyncio.create_task(buffer.fill(0, 2 * MAX_WAITING_BYTES))
    await asyncio.sleep(0)
    assert (buffer.wanted(), filling.done()) == ({0}, False)
    buffer.collect(fetch(11, 11, end=12))
    await filling
    assert taken(buffer) == [10, 11]
    buffer.collect(fetch(12, 12, value=bytes(MAX_WAITING_BYTES)))
    assert buffer.wanted() == set()


@pytest.mark.parametrize("seed", range(5))
def test_any_lost_late_or_repeated_fetches_give_each_record_once(buffer, seed):
    random = Random(seed)
    log = sorted(random.sample(range(10, 5000), 2000))
    position, on_the_way, found = 10, [], []
    for _ in range(600):
        position = buffer.seeks.pop(0, position)
        if offsets := [offset for offset in log if offset >= position][: random.randint(1, 3)]:
            on_the_way += [fetch(position, *offsets)] * random.choice((0, 1, 1, 1, 1, 1, 2))
            position = offsets[-1] + 1
        while on_the_way and random.random() < 0.7:
            buffer.collect(on_the_way.pop(0))
        found += taken(buffer)
    assert len(found) > 100
    assert found == log[: len(found)]

"""Faust may drop or repeat a fetch. The feed must hand on each record once, in order."""

import asyncio
from random import Random
from types import SimpleNamespace

import pytest

from daypack.streams.kafka.worker.fetch_buffer import MAX_WAITING_BYTES, Fetch, FetchBuffer


def fetch(start, *offsets, value=b"event", end=0):
    return Fetch(0, start, [SimpleNamespace(offset=offset, value=value) for offset in offsets], end)


def taken(feed):
    return [record.offset for record in feed.take(0)]


@pytest.fixture
def feed():
    made = FetchBuffer()
    made.open(0, 10)
    assert made.seeks.pop(0) == 10
    return made


def test_fetches_that_join_on_are_taken_as_one_batch(feed):
    feed.collect(fetch(10, 10, 11))
    feed.collect(fetch(12, 12))
    assert (taken(feed), taken(feed), feed.seeks) == ([10, 11, 12], [], {})


def test_the_fetch_after_a_lost_one_is_thrown_away_and_asked_for_again(feed):
    feed.collect(fetch(10, 10))
    feed.collect(fetch(13, 13, 14))
    assert (taken(feed), feed.seeks) == ([10], {0: 11})


def test_a_real_gap_in_the_offsets_is_not_a_lost_fetch(feed):
    feed.collect(fetch(10, 15, 18))
    assert (taken(feed), feed.seeks) == ([15, 18], {})


def test_records_that_were_collected_before_are_skipped(feed):
    feed.collect(fetch(8, 8, 9, 10))
    feed.collect(fetch(0, 0, 1))
    assert (taken(feed), feed.seeks) == ([10], {0: 11})


def test_a_closed_partition_is_neither_wanted_nor_collected(feed):
    feed.close(0)
    feed.collect(fetch(10, 10))
    assert feed.wanted() == set()
    feed.open(0, 10)
    assert taken(feed) == []


def test_a_full_partition_is_not_fetched_until_its_batch_is_taken(feed):
    feed.open(1, 0)
    feed.collect(fetch(10, 10, value=bytes(MAX_WAITING_BYTES // 2)))
    assert feed.wanted() == {1}
    feed.take(0)
    assert feed.wanted() == {0, 1}


async def test_a_backlog_is_collected_past_the_usual_bound_until_its_end(feed):
    feed.collect(fetch(10, 10, value=bytes(MAX_WAITING_BYTES), end=12))
    assert feed.wanted() == set()
    filling = asyncio.create_task(feed.fill(0, 2 * MAX_WAITING_BYTES))
    await asyncio.sleep(0)
    assert (feed.wanted(), filling.done()) == ({0}, False)
    feed.collect(fetch(11, 11, end=12))
    await filling
    assert taken(feed) == [10, 11]
    feed.collect(fetch(12, 12, value=bytes(MAX_WAITING_BYTES)))
    assert feed.wanted() == set()


@pytest.mark.parametrize("seed", range(5))
def test_any_lost_late_or_repeated_fetches_give_each_record_once(feed, seed):
    random = Random(seed)
    log = sorted(random.sample(range(10, 5000), 2000))
    position, on_the_way, found = 10, [], []
    for _ in range(600):
        position = feed.seeks.pop(0, position)
        if offsets := [offset for offset in log if offset >= position][: random.randint(1, 3)]:
            on_the_way += [fetch(position, *offsets)] * random.choice((0, 1, 1, 1, 1, 1, 2))
            position = offsets[-1] + 1
        while on_the_way and random.random() < 0.7:
            feed.collect(on_the_way.pop(0))
        found += taken(feed)
    assert len(found) > 100
    assert found == log[: len(found)]

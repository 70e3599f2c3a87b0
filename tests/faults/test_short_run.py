"""A short round of the long run."""

from itertools import islice

import pytest

from tests.faults.chaos import Chaos
from tests.faults.fleet import Fleet
from tests.faults.run import Part, run


@pytest.mark.slow
def test_nothing_is_lost_or_doubled_on_one_broker(java, tmp_path):
    run(Part(brokers=1, rounds=1, events=10_000, faults=10, seconds=15), tmp_path, seed=1)


@pytest.mark.slow
def test_nothing_is_lost_or_doubled_embedded(tmp_path):
    run(Part(brokers=0, rounds=1, events=20_000, faults=13, seconds=12), tmp_path, seed=1)


@pytest.mark.parametrize("brokers", [0, 1, 3])
def test_a_seed_decides_the_schedule_and_every_fault_is_in_it(brokers, tmp_path):
    chaos = Chaos(Fleet(tmp_path, None), [None] * brokers)
    first, again, other = (list(islice(chaos.schedule(seed), 32)) for seed in (1, 1, 2))
    assert first == again != other
    assert {name for name, _ in first} == set(chaos.faults)

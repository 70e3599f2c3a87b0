"""One part of the suite: rounds of traffic under faults, each with a log of its own and a verdict."""

import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import islice

from confluent_kafka.admin import ConfigResource

from tests.faults.chaos import Chaos
from tests.faults.fleet import Fleet
from tests.faults.traffic import Traffic, Violation
from tests.faults.verdict import judge, wait_for
from tests.support.broker import running_brokers
from tests.support.inbox import TIMEOUT_S, admin

_USERS = 300
_FAULTS_IN_A_BURST = 4


@dataclass(frozen=True)
class Part:
    brokers: int
    rounds: int
    events: int
    faults: int
    seconds: float
    """A round spreads its events and faults over this time, and goes on until it has had them all."""


PARTS = {
    "one-broker": Part(brokers=1, rounds=3, events=90_000, faults=26, seconds=45),
    "three-brokers": Part(brokers=3, rounds=1, events=130_000, faults=32, seconds=80),
    "embedded": Part(brokers=0, rounds=4, events=150_000, faults=23, seconds=28),
}


@dataclass
class Summary:
    counts: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)


def run(part, folder, seed, breakage="none", say=print):
    summary, schedule = Summary(), None
    with running_brokers(folder / "kafka", part.brokers) as brokers:
        for number in range(part.rounds):
            with ExitStack() as stack:
                kafka = ",".join(broker.address for broker in brokers) or None
                fleet = Fleet(folder / f"round-{number}", kafka, breakage)
                traffic = stack.enter_context(closing(Traffic(fleet, f"{seed} {number}", _USERS)))
                stack.enter_context(fleet)
                _start(fleet, traffic)
                if len(brokers) == 3:
                    _check_replication(fleet)
                chaos = Chaos(fleet, brokers)
                schedule = schedule or chaos.schedule(seed)
                _round(part, chaos, schedule, traffic, say)
                judge(fleet, traffic)
            summary.counts += traffic.counts
            summary.faults += chaos.struck
    return summary


def _start(fleet, traffic):
    for command in ["worker", "worker", "serve", "serve"] if fleet.kafka else ["serve"] * 3:
        fleet.add(command)
    wait_for(fleet, traffic, lambda: all(traffic.get(node, "nobody") for node in fleet.builders), "the builders")


def _round(part, chaos, schedule, traffic, say):
    def wait(condition, what):
        wait_for(chaos.fleet, traffic, lambda: chaos.tick() or condition(), what)

    def let_the_views_move():
        reached = traffic.furthest_offset
        wait(lambda: traffic.furthest_offset > reached, "the views to move")

    def let_time_pass(until):
        wait(lambda: time.monotonic() > until, "the next fault")

    traffic.start_reading()
    traffic.start_publishing(part.events, part.seconds)
    while chaos.struck.total() < part.faults:
        # Without this, the faults on a slow machine would all strike processes that are still starting.
        let_the_views_move()
        for name, seed in islice(schedule, _FAULTS_IN_A_BURST):
            say(f"{time.strftime('%H:%M:%S')} {traffic.counts['events']:>9,} events  {name}")
            chaos.strike(name, seed)
            let_time_pass(time.monotonic() + 0.7 * part.seconds / part.faults)
            if chaos.struck.total() >= part.faults:
                break
    wait(lambda: traffic.counts["events"] >= part.events, "all the events")
    traffic.stop_publishing()
    chaos.end()


def _check_replication(fleet):
    client = admin(fleet)
    topics = [topic for name, topic in client.list_topics(timeout=TIMEOUT_S).topics.items() if fleet.namespace in name]
    assert len(topics) == 5, topics
    for topic in topics:
        [settings] = client.describe_configs([ConfigResource("topic", topic.topic)]).values()
        in_sync = settings.result(TIMEOUT_S)["min.insync.replicas"].value
        replicas = {len(partition.replicas) for partition in topic.partitions.values()}
        if (replicas, in_sync) != ({3}, "2"):
            raise Violation(f"Topic {topic.topic} has {replicas} replicas and min.insync.replicas={in_sync}.")

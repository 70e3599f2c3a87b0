"""What must hold once the faults are over."""

from bisect import bisect_left
from collections import defaultdict
from contextlib import closing
from itertools import groupby
from operator import itemgetter

import orjson

from daypack.builder.fitting.options import Options
from daypack.builder.packets.build import build
from daypack.projections.events.envelope import user_key
from daypack.projections.fold.temporary import TemporaryFold
from tests.faults.traffic import Violation, balance_in
from tests.support.inbox import Inbox
from tests.support.waiting import wait_until

RECOVERY_S = 120


def wait_for(fleet, traffic, condition, what):
    """Meanwhile, processes that were killed are started again."""

    def supervised():
        fleet.supervise()
        traffic.check()
        return condition()

    return wait_until(supervised, what, RECOVERY_S)


def judge(fleet, traffic):
    """Raises `Violation`, or `TimeoutError` if the processes do not recover."""
    traffic.stop_publishing()
    wait_for(fleet, traffic, lambda: not traffic.is_publishing, "every event to be acknowledged")
    if traffic.inbox_ends:
        wait_for(fleet, traffic, lambda: all(node.is_alive for node in fleet.workers), "the workers")
        Inbox(fleet).position_after(traffic.inbox_ends)
    records = compare(fleet, traffic)
    traffic.close()
    traffic.check()
    _check_reads(traffic.reads, records)
    traffic.counts["repeats in the log"] = len(records) - traffic.counts["events"]


def compare(fleet, traffic):
    """Checks every packet against the tally and a clean fold of the log, and returns the log."""
    with fleet.open() as pack, closing(TemporaryFold(pack.spec)) as scratch:
        end, records = pack.backend.end(), list(pack.operations.records())
        for _, own in groupby(sorted(records, key=itemgetter(1)), itemgetter(1)):
            scratch.fold(own)
        clean = {user: build(pack.spec, scratch.views(user_key(user)), Options()).body for user in traffic.users}
    for builder in fleet.builders:
        for user, expected in clean.items():
            found = wait_for(fleet, traffic, lambda: traffic.get(builder, user, end), "the log's end")  # noqa: B023
            tally = traffic.transfers[user], traffic.totals[user]
            if (balance := balance_in(found.content)) != tally:
                raise Violation(f"Events were lost or doubled: {user} has {balance}, and {tally} was acknowledged.")
            if found.content != expected:
                raise Violation(f"The packet of {user} is {found.content}, and a clean fold gives {expected}.")
    return records


def _check_reads(reads, records):
    """Each read must have held just the events before its receipt's offset. This shares no code with the fold."""
    offsets, totals, ids = defaultdict(list), defaultdict(lambda: [0]), set()
    for offset, _, raw in records:
        event = orjson.loads(raw)
        if event["id"] not in ids:
            ids.add(event["id"])
            user = event["subject"]
            offsets[user].append(offset)
            totals[user].append(totals[user][-1] + event["data"]["amount"])
    for user, found in reads.items():
        for offset, *balance in found:
            transfers = bisect_left(offsets[user], offset)
            if balance != (logged := [transfers, totals[user][transfers]]):
                raise Violation(f"A read of {user} at offset {offset} had {balance}, and the log has {logged}.")

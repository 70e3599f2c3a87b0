"""Runs the CLI with a trap at each step of the protocol, and perhaps with the protocol broken on purpose.

    python launcher.py TRAPS BREAKAGE worker ...

A file in the folder TRAPS that is named after a step arms it. The first process to get there takes the file.
"""

import asyncio
import os
import pkgutil
import secrets
import signal
import sys
from contextlib import suppress
from inspect import iscoroutinefunction
from pathlib import Path

PROJECTOR = "daypack.streams.kafka.worker.projector:Projector"
TRANSACTIONS = "daypack.streams.kafka.topics.transaction:Transactions"

TAKE_OVER_STEPS = {
    "before fencing": (PROJECTOR, "own", "before"),
    "after fencing": (PROJECTOR, "_fetch_checkpoint", "before"),
    "after reading the checkpoint": (PROJECTOR, "_fetch_checkpoint", "after"),
    "after opening the rows": (PROJECTOR, "_open_rows", "after"),
}
COMMIT_STEPS = {
    "before the transaction": (TRANSACTIONS, "begin", "before"),
    "before the checkpoint": (TRANSACTIONS, "commit", "before"),
    "before Kafka commits": ("aiokafka:AIOKafkaProducer", "commit_transaction", "before"),
    "while Kafka commits": ("aiokafka.producer.sender:EndTxnHandler", "handle_response", "before"),
    "before SQLite commits": (TRANSACTIONS, "commit", "after"),
}
OTHER_WORKER_STEPS = {"before intake deletes": ("daypack.streams.kafka.worker.inbox", "forward", "after")}
BUILDER_STEPS = {"while applying views": ("daypack.projections.storage.view_store:ViewStore", "advance", "before")}
EMBEDDED_STEPS = BUILDER_STEPS | {
    "while appending": ("daypack.streams.embedded.log:SqliteLog", "insert", "after"),
    "before acknowledging": ("daypack.streams.embedded.writer", "position", "before"),
    "while folding": ("daypack.projections.storage.row_store:RowStore", "write", "after"),
}
CATCHING_UP = "while catching up"
FREEZE = "frozen with a batch in hand"
THAWED = "The batch that was frozen is over."


def patch(owner, name, replace):
    owner = pkgutil.resolve_name(owner)
    setattr(owner, name, replace(getattr(owner, name)))


def is_sprung(trap):
    with suppress(FileNotFoundError):
        trap.unlink()
        return True
    return False


def crash_if_armed(trap):
    if is_sprung(trap):
        os.kill(os.getpid(), signal.SIGKILL)


def set_trap(trap, owner, name, when):
    def at(moment):
        if moment == when:
            crash_if_armed(trap)

    def replace(original):
        def plain(*arguments, **options):
            at("before")
            result = original(*arguments, **options)
            at("after")
            return result

        async def awaited(*arguments, **options):
            at("before")
            result = await original(*arguments, **options)
            at("after")
            return result

        return awaited if iscoroutinefunction(original) else plain

    patch(owner, name, replace)


def set_worker_traps(traps):
    freeze_is_due = asyncio.Event()

    def folding(original):
        def fold(*arguments, views=True):
            yield from original(*arguments, views=views)
            if not views:
                crash_if_armed(traps / CATCHING_UP)

        return fold

    def beginning(original):
        async def begin(self):
            # Only now has the batch taken its records. A worker frozen earlier could fetch newer ones as it wakes.
            if freeze_is_due.is_set():
                freeze_is_due.clear()
                os.kill(os.getpid(), signal.SIGSTOP)
            await original(self)

        return begin

    def freezing(original):
        async def batch(*arguments):
            if not is_sprung(traps / FREEZE):
                return await original(*arguments)
            freeze_is_due.set()
            # The worst case: the worker hears that it has lost the partition only once the batch is over.
            running = asyncio.create_task(original(*arguments))
            while not running.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([running])
            print(THAWED, file=sys.stderr, flush=True)
            running.result()
            if asyncio.current_task().cancelling():
                raise asyncio.CancelledError

        return batch

    patch("daypack.projections.fold.fold:Fold", "fold", folding)
    patch(TRANSACTIONS, "begin", beginning)
    patch(PROJECTOR, "_batch", freezing)


def remove_fencing():
    patch("daypack.streams.kafka.topics.names:Topics", "transactional_id", lambda _: lambda *_: secrets.token_hex(8))


def commit_sqlite_first_and_trust_it():
    databases = {}

    def trusting(original):
        def open_rows(self, path, log_offset):
            rows = original(self, path, log_offset=sys.maxsize)
            databases[int(path.stem)] = rows.db
            return rows

        return open_rows

    def rows_first(original):
        async def commit(self, *arguments, **options):
            if (db := databases[self._partition]).in_transaction:
                db.execute("COMMIT; BEGIN IMMEDIATE")
            await original(self, *arguments, **options)

        return commit

    patch(PROJECTOR, "_open_rows", trusting)
    patch(TRANSACTIONS, "commit", rows_first)


BREAKAGES = {"none": lambda: None, "no-fencing": remove_fencing, "sqlite-first": commit_sqlite_first_and_trust_it}


def main(traps, breakage, *arguments):
    from daypack.cli import main as daypack

    if arguments[0] == "worker":
        steps = TAKE_OVER_STEPS | COMMIT_STEPS | OTHER_WORKER_STEPS
        set_worker_traps(Path(traps))
    else:
        steps = EMBEDDED_STEPS
    for step, place in steps.items():
        set_trap(Path(traps) / step, *place)
    if arguments[0] == "worker":
        BREAKAGES[breakage]()
    daypack(arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])

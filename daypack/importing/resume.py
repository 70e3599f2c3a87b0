"""Lets an import that failed be run again, though its events came without ids.

A run's ids are a prefix and a number. A run takes the prefix of an unfinished one of the same events, so what was
stored comes again under the same id, as a repeat.
"""

import logging
from collections.abc import Iterable

from daypack.projections.backend import Appended, ImportBegan, ImportEnded, LogWriter
from daypack.projections.errors import Unacknowledged, Unavailable
from daypack.projections.events.envelope import Entry

logger = logging.getLogger("daypack")


def append_resumably(log: LogWriter, entries: Iterable[Entry], digest: bytes, run: str) -> Appended:
    """`digest` is of the events as they came. `run` starts each id that was filled in, and is empty if none was."""
    if run and (earlier := log.note_import(ImportBegan(run, digest))) != run:
        new, old = run.encode(), earlier.encode()
        entries = ((user, event.replace(new, old, 1)) for user, event in entries)
    try:
        appended = log.append_many(entries)
    except Unacknowledged as error:
        raise Unavailable(f"{error.cause} Publish the same events again, unchanged: each then counts once.") from error
    if run:
        _note_end(log, run)
    return appended


def _note_end(log: LogWriter, run: str) -> None:
    """Of the runs that share ids only one succeeds, since their events count once."""
    try:
        first = log.note_import(ImportEnded(run))
    except Unavailable as error:  # The note may have been stored, and a retry would then count twice.
        logger.warning("%s All events are stored, but the next import of the same ones may count as a repeat.", error)
        return
    if first != run:
        raise Unavailable("Another import of the same events ran meanwhile, and has taken over: they count once.")

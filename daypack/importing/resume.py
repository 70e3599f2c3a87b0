"""Makes it safe to run a failed import again, even if its events have no ids.

Each run fills in ids made of its own prefix and a number. If an unfinished run had the same events, the new run
reuses that run's prefix. The events that were already stored then have the same ids, and count as repeats.
"""

import logging
from collections.abc import Iterable

from daypack.projections.backend import Appended, ImportBegan, ImportEnded, LogWriter
from daypack.projections.errors import Unacknowledged, Unavailable
from daypack.projections.events.envelope import Entry

logger = logging.getLogger("daypack")


def append_resumably(log: LogWriter, entries: Iterable[Entry], digest: bytes, run: str) -> Appended:
    """Appends an import's entries. `digest` hashes its input, and `run` is the prefix of its filled-in ids, or ""."""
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
    """Records in the registry that `run` ended. Raises `Unavailable` if another run that shares its ids ended first."""
    try:
        first = log.note_import(ImportEnded(run))
    except Unavailable as error:  # Only warn: if the end was in fact recorded, a retry would double the events.
        logger.warning("%s All events are stored, but the next import of the same ones may count as a repeat.", error)
        return
    if first != run:
        raise Unavailable("Another import of the same events finished first. They are stored, and count once.")

"""Recovery for the SQLite stores that can be rebuilt from the log, which is all of them but the log itself.

A damaged store is never repaired. It is deleted, and whoever opens it next finds it empty and fills it again.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import apsw

from daypack.projections.storage.sqlite import connect, delete_file

logger = logging.getLogger("daypack")


class Discarded(apsw.Error):
    """Raised after a store was found damaged and was deleted."""


def is_damage(error: BaseException) -> bool:
    """Whether the error means that a file is corrupt, as opposed to busy or on a full disk."""
    failed_checksum = getattr(error, "extendedresult", None) == apsw.SQLITE_IOERR_DATA
    return failed_checksum or isinstance(error, apsw.CorruptError | apsw.NotADBError)


@contextmanager
def discard_on_damage(path: Path, before: Callable[[], None] = lambda: None) -> Iterator[None]:
    """If the block finds the store damaged, calls `before`, deletes the store and raises `Discarded`.

    To discard a store that SQLite can still read, raise `apsw.CorruptError` inside the block.
    """
    try:
        yield
    except apsw.Error as error:
        if not is_damage(error):
            raise
        before()
        logger.warning("%s is damaged (%s). Deleting it, to rebuild it from the log.", path, error)
        delete_file(path)
        raise Discarded(f"{path} was damaged, and has been deleted") from error


def open_store(path: Path, schema: str, is_ahead: Callable[[apsw.Connection], bool] | None = None) -> apsw.Connection:
    """Opens a store. Recreates it empty if it is damaged, or if `is_ahead` finds it past the checkpoint on Kafka."""
    with suppress(Discarded), discard_on_damage(path), ExitStack() as on_failure:
        db = on_failure.enter_context(closing(connect(path, schema)))
        if is_ahead and is_ahead(db):
            raise apsw.CorruptError("it is ahead of the checkpoint")
        on_failure.pop_all()
        return db
    return connect(path, schema)


def discard_if_damaged(path: Path) -> None:
    """Checks a whole store, which is slow, and deletes it if it is damaged. A missing or busy store is left alone."""
    with suppress(apsw.Error), discard_on_damage(path), closing(connect(path)) as db:
        if db.execute("PRAGMA quick_check(1)").get != "ok":
            raise apsw.CorruptError("it failed SQLite's quick_check")

"""Folds part of a log into a temporary store, apart from any generation."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count
from typing import TypeVar

from daypack.projections.events.envelope import Entry, LogRecord
from daypack.projections.fold.fold import Fold
from daypack.projections.spec.spec import Spec
from daypack.projections.storage import row_store, view_store
from daypack.projections.storage.row_store import RowStore
from daypack.projections.storage.sqlite import temporary_database
from daypack.projections.storage.view_store import ViewStore

BATCH_BYTES = 16 << 20

Batched = TypeVar("Batched", Entry, LogRecord)


class TemporaryFold:
    """A fold whose rows and views are in a temporary database of its own."""

    def __init__(self, spec: Spec, origin: str = "log") -> None:
        self._db = temporary_database(f"PRAGMA cache_size = -32768; {row_store.SCHEMA} {view_store.SCHEMA}")
        self.rows = RowStore(self._db)
        self._views = ViewStore(self._db)
        self._fold = Fold(spec, self.rows, origin)
        self._numbers = count(1)

    def fold(self, records: Iterable[LogRecord]) -> None:
        """Folds the records, which must be in order for each user. It renumbers them, so partitions may be mixed."""
        for batch in batches((next(self._numbers), user, raw) for _, user, raw in records):
            for output in self._fold.fold(batch, 0):
                self._views.put(output.views)

    def views(self, user: bytes) -> dict[str, bytes]:
        return self._views.read(user, 0)[0]

    def close(self) -> None:
        self._db.close()


def fold_views(spec: Spec, user: bytes, records: Iterable[LogRecord]) -> dict[str, bytes]:
    """Folds only `records`, in a temporary store, and returns the user's resulting views by section name."""
    with closing(TemporaryFold(spec)) as temporary:
        temporary.fold(records)
        return temporary.views(user)


def batches(records: Iterable[Batched], max_bytes: int = BATCH_BYTES) -> Iterator[list[Batched]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        if (size := size + len(record[-1])) >= max_bytes:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

"""One generation of the embedded back end: its rows and views, in one file, and the fold that fills it."""

import logging
from collections import Counter
from pathlib import Path

from daypack.projections.backend import SheetMaker
from daypack.projections.fold.fold import Fold
from daypack.projections.fold.temporary import BATCH_BYTES
from daypack.projections.spec.spec import Spec
from daypack.projections.storage import row_store, view_store
from daypack.projections.storage.row_store import RowStore
from daypack.projections.storage.sqlite import connect, writing
from daypack.projections.storage.view_store import Checkpoint, ViewStore
from daypack.projections.storage.wal_checkpointer import WalCheckpointer
from daypack.streams.embedded.log import SqliteLog

logger = logging.getLogger("daypack")


def path_of(folder: Path, generation: str) -> Path:
    return folder / "generations" / f"{generation}.sqlite"


class EmbeddedViews:
    """A generation's open file of rows and views. One thread may fold, and one at a time may read `store`."""

    def __init__(self, spec: Spec, folder: Path, generation: str, counts: Counter[str] | None = None) -> None:
        self.generation, self.path = generation, path_of(folder, generation)
        self.rows = RowStore(connect(self.path, row_store.SCHEMA + view_store.SCHEMA))
        self._checkpointer = WalCheckpointer(self.rows.db)
        self.store = ViewStore(connect(self.path))
        self._fold = Fold(spec, self.rows, "log/0", counts)
        self.offset = max(self.rows.offset, 1)
        """The log offset that the fold had reached when this process last looked. Other processes may be further."""
        self.has_lock = False
        """Whether the latest batch got the write lock. It is false while the batch waits for another process."""

    def fold_batch(self, log: SqliteLog, sheets: SheetMaker | None = None) -> None:
        self.has_lock = False
        with writing(self.rows.db):  # Under this lock, no other process folds.
            self.has_lock = True
            records, end = log.read(self.rows.offset, log.end(), BATCH_BYTES)
            views = ViewStore(self.rows.db)
            for output in self._fold.fold(records, end):
                views.put(output.views)
                for _, origin, _ in output.dead:
                    logger.warning("The record at %s is a dead letter.", origin)
            views.put_sheets(sheets)
            views.advance(0, Checkpoint(end))
        self.offset = end

    def close(self) -> None:
        self._checkpointer.close()
        self.store.db.close()
        self.rows.db.close()

"""Checkpoints a store's WAL in a background thread, so that commits do not wait for the disk."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import apsw

from daypack.projections.storage.sqlite import connect

START_PAGES = 1000
MAX_PAGES = 8000
"""The WAL size at which a commit waits for a checkpoint. Otherwise constant writes could grow the WAL without end."""


class WalCheckpointer:
    def __init__(self, db: apsw.Connection, *, is_log: bool = False) -> None:
        """Takes over from SQLite's automatic checkpoints for `db`. Close this object after the last commit."""
        self._db = connect(Path(db.filename), is_log=is_log)
        self._thread = ThreadPoolExecutor(1, "daypack-wal")
        self._is_queued = False
        db.set_wal_hook(self._after_commit)

    def _after_commit(self, _: apsw.Connection, __: str, pages: int) -> int:
        if pages >= START_PAGES and (pages >= MAX_PAGES or not self._is_queued):
            self._is_queued = True
            with suppress(RuntimeError):  # The interpreter is shutting down.
                running = self._thread.submit(self._checkpoint)
                if pages >= MAX_PAGES:
                    running.result()
        return apsw.SQLITE_OK

    def _checkpoint(self) -> None:
        self._is_queued = False  # A later commit needs another checkpoint, or the WAL would never restart.
        with suppress(apsw.Error):  # As SQLite itself does: the commit stands, and a later one tries again.
            self._db.wal_checkpoint()

    def close(self) -> None:
        self._thread.shutdown()
        self._db.close()

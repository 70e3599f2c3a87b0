"""Opens Daypack's SQLite files, all in the same way."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apsw

from daypack.projections.errors import StoreError

FORMAT = 1
_BUSY_TIMEOUT_MS = 60_000


def private_folder(path: Path) -> Path:
    """Creates the folder and its missing parents, for their owner alone."""
    try:
        for folder in reversed([path, *path.parents]):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot create the data folder {path}: {error.strerror}.") from None
    return path


def connect(path: Path, schema: str, *, durable: bool = False) -> apsw.Connection:
    """Opens or creates a file. A `durable` one is synced at each commit. Any other can only fall behind."""
    private_folder(path.parent)
    try:
        db = apsw.Connection(str(path))
        db.set_busy_timeout(_BUSY_TIMEOUT_MS)
        if db.pragma("user_version") == 0:
            _create(db, path, schema)
        version = db.pragma("user_version")
    except apsw.Error as error:
        raise StoreError(f"Cannot open {path}: {error}.") from error
    if version != FORMAT:
        raise StoreError(f"{path} has format {version}, and this Daypack reads format {FORMAT}. Upgrade Daypack.")
    db.pragma("synchronous", "FULL" if durable else "NORMAL")
    db.pragma("fullfsync", durable)
    db.pragma("cache_size", -8192)
    db.pragma("journal_size_limit", 64 << 20)
    return db


def _create(db: apsw.Connection, path: Path, schema: str) -> None:
    from filelock import FileLock

    # SQLite does not wait for its busy timeout when two processes turn on WAL at once.
    with FileLock(path.parent / "create.lock"):
        if db.pragma("user_version") == 0:
            db.pragma("page_size", 8192)
            db.pragma("journal_mode", "WAL")
            with writing(db):
                db.execute(schema).fetchall()
                db.pragma("user_version", FORMAT)


@contextmanager
def writing(db: apsw.Connection) -> Iterator[None]:
    """A transaction that holds the write lock from its start."""
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    except BaseException:
        if db.in_transaction:
            db.execute("ROLLBACK")
        raise


def select(db: apsw.Connection, sql: str, *bindings: Any) -> list[Any]:
    return db.execute(sql, bindings).fetchall()


def delete_file(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)

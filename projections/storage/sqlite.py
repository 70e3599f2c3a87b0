"""Creates, opens and deletes Daypack's SQLite files, all with the same settings."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import apsw
import apsw.sqlite_extra

from daypack.projections.errors import FORKED, StoreError

FORMAT = 1
_BUSY_TIMEOUT_MS = 60_000
_CHECKSUM_BYTES = 8
_RETRY_MS = 250
_QUIET_TRIES = 6
_WAIT_FOR_OPEN_FILES_S = 2
"""How long to retry opening a file. A burst of connections can briefly use up a service's file descriptors."""

logger = logging.getLogger("daypack")

_paths: WeakKeyDictionary[apsw.Connection, Path] = WeakKeyDictionary()
_inherited: set[Path] = set()
"""The files that were open at a fork. The child must not use them: SQLite wrongly believes it holds their locks."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited.update(path for db, path in _paths.items() if db))


def private_folder(path: Path) -> Path:
    """Creates the folder and its missing parents, readable only by their owner."""
    try:
        for folder in reversed([path, *path.parents]):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot create the data folder {path}: {error.strerror}.") from None
    return path


@cache
def _load_checksums() -> bool:
    """Loads SQLite's page checksum extension, which detects corrupt files. Returns whether it is available."""
    with suppress(apsw.sqlite_extra.NotAvailable):
        apsw.sqlite_extra.load(apsw.Connection(":memory:"), "cksumvfs")
        return True
    return False


def connect(path: Path, schema: str | None = None, *, is_log: bool = False) -> apsw.Connection:
    """Opens a SQLite file. If a `schema` is given and the file is missing, creates it.

    The log is synced at each commit, and stays a file that any SQLite tool can back up. Any other file
    can be rebuilt, so it is synced less often (a crash may lose its last commits), and it has page checksums.
    """
    deadline = time.monotonic() + _WAIT_FOR_OPEN_FILES_S
    while True:
        try:
            return _connect(path, schema, is_log)
        except apsw.CantOpenError:
            if time.monotonic() > deadline or not os.access(path, os.R_OK | os.W_OK):
                raise
            time.sleep(0.02)


def _connect(path: Path, schema: str | None, is_log: bool) -> apsw.Connection:
    if (resolved := path.resolve()) in _inherited:
        raise StoreError(FORKED)
    checksums = not is_log and _load_checksums()
    if schema and not path.exists():
        with suppress(FileExistsError):
            os.close(os.open(private_folder(path.parent) / path.name, os.O_CREAT | os.O_EXCL, 0o600))
    db = apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE)
    _paths[db] = resolved
    try:
        db.set_busy_timeout(_BUSY_TIMEOUT_MS)
        if schema and db.pragma("user_version") == 0:
            _create(db, path, schema, checksums)
        if (version := db.pragma("user_version")) > FORMAT:
            raise StoreError(f"{path} has format {version}, and this Daypack reads format {FORMAT}. Upgrade Daypack.")
        if schema and db.pragma("journal_mode") != "wal":  # A backup made by `VACUUM INTO` is not in WAL mode.
            with _folder_lock(path):
                db.pragma("journal_mode", "WAL")
        db.pragma("synchronous", "FULL" if is_log else "NORMAL")
        db.pragma("fullfsync", is_log)
        db.pragma("secure_delete", is_log)
        db.pragma("cache_size", -8192)
        db.pragma("journal_size_limit", 64 << 20)
    except BaseException:
        db.close()
        raise
    return db


def temporary_database(schema: str) -> apsw.Connection:
    """Opens a temporary database. It is in memory while small, then spills to a file that is deleted on closing."""
    db = apsw.Connection("")
    db.execute(f"{schema}; BEGIN")
    return db


def _folder_lock(path: Path) -> AbstractContextManager[object]:
    from filelock import FileLock

    return FileLock(path.parent / "create.lock", mode=0o600)


def _create(db: apsw.Connection, path: Path, schema: str, checksums: bool) -> None:
    # SQLite does not wait for its busy timeout when two processes turn on WAL at once.
    with _folder_lock(path):
        if db.pragma("user_version") == 0:
            if checksums:
                db.reserve_bytes("main", _CHECKSUM_BYTES)
            db.pragma("page_size", 8192)
            db.pragma("journal_mode", "WAL")
            with writing(db):
                db.execute(schema).fetchall()
                db.pragma("user_version", FORMAT)


@contextmanager
def writing(db: apsw.Connection) -> Iterator[None]:
    """Runs the block in a transaction that takes the write lock at once. It commits, or rolls back on an error."""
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


def truncate_wal(path: Path, *, is_log: bool = False) -> None:
    """Checkpoints the WAL and empties it, so that erased data does not linger in it. Waits for readers to finish."""
    with closing(connect(path, is_log=is_log)) as db:
        db.set_busy_timeout(_RETRY_MS)  # SQLite blocks writers while it waits, so wait only briefly each time.
        for tries in count():
            if not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0]:
                return
            if tries == _QUIET_TRIES:
                logger.warning("Waiting for whatever is using %s, such as a backup, to end its transaction.", path)
            time.sleep(_RETRY_MS / 1000)


def is_open_elsewhere(path: Path) -> bool:
    with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE)) as db:
        try:
            db.execute("PRAGMA locking_mode = EXCLUSIVE; BEGIN IMMEDIATE; ROLLBACK").fetchall()
        except apsw.Error as error:
            return isinstance(error, apsw.BusyError)
    return False


def delete_file(path: Path) -> None:
    if path.parent.is_dir():
        with _folder_lock(path):  # Otherwise a file that is being recreated could lose its new WAL.
            for suffix in ("", "-wal", "-shm"):
                path.with_name(path.name + suffix).unlink(missing_ok=True)

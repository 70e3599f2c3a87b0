"""Purges erased users from the local stores of every generation, so that none of their bytes stay on disk."""

import os
from contextlib import closing, suppress
from pathlib import Path

import apsw

from daypack.projections.events.commands import hashed_id
from daypack.projections.storage.erased_users import ErasedUsers
from daypack.projections.storage.rebuildable import Discarded, discard_on_damage
from daypack.projections.storage.row_store import RowStore
from daypack.projections.storage.sqlite import connect, select, truncate_wal, writing
from daypack.projections.storage.view_store import ViewStore
from daypack.streams.registry import Erasure, Registry


def purge_local_files(folder: Path, registry: Registry) -> None:
    """Removes erased users' data from every SQLite store under `folder`, even those that other processes use."""
    for path in _list_stores(folder) if registry.last_number() else ():
        # A store that has just been deleted, by us or by another process, holds nothing to purge.
        with suppress(apsw.CantOpenError, Discarded), discard_on_damage(path), closing(connect(path)) as db:
            _purge_store(db, path, registry)


def _list_stores(folder: Path) -> list[Path]:
    """Lists the SQLite files under `folder`. Unlike `rglob`, it raises at an unreadable folder, so none is missed."""

    def raise_unless_deleted(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    found = os.walk(folder, onerror=raise_unless_deleted)
    return sorted(Path(parent, name) for parent, _, names in found for name in names if name.endswith(".sqlite"))


def _purge_store(db: apsw.Connection, path: Path, registry: Registry) -> None:
    tables = {name for (name,) in select(db, "SELECT name FROM sqlite_schema")}

    def read_needs_vacuum() -> bool:
        """Whether the store needs a VACUUM. `littered` is 0 if clean, 1 after rows were erased, 2 during a purge."""
        return "folded" in tables and bool(db.execute("SELECT littered FROM folded").get)

    # The header's application_id holds the number of the last erasure that was purged from this store.
    erasures = registry.erasures("number > ?", db.pragma("application_id"))
    # A worker's store is named after its partition. Any other store holds all partitions.
    concerned = [found for found in erasures.values() if not path.stem.isdigit() or int(path.stem) == found.partition]
    if not tables or not (erasures or read_needs_vacuum()):
        return
    with writing(db):
        for found in concerned:
            _forget(db, tables, found)
        if needs_vacuum := read_needs_vacuum():
            db.execute("UPDATE folded SET littered = 2")
    if concerned or needs_vacuum:
        # Moving rows between pages leaves copies behind that `secure_delete` never reaches.
        db.execute("VACUUM")
    truncate_wal(path)  # Before the store is marked as clean, so that an interrupted purge is repeated.
    with writing(db):
        if needs_vacuum:
            db.execute("UPDATE folded SET littered = 0 WHERE littered = 2")  # A newer erasure leaves it at 1.
        if erasures:
            db.pragma("application_id", max(erasures))


def _forget(db: apsw.Connection, tables: set[str], erasure: Erasure) -> None:
    """Deletes the user's rows and views, unless the store has folded past the erasure and so has only newer data."""
    rows, views, user = RowStore(db), ViewStore(db), erasure.user
    if "folded" in tables and rows.offset <= erasure.offset:
        # Keep what the fold needs when it reaches the erasure: which ids to drop, and dead letters to tombstone.
        ErasedUsers(db).keep_ids(user, map(hashed_id, rows.identities(user)))
        origins = rows.dead_origins(user)
        rows.forget(user)
        for origin in origins:
            rows.add_dead_letter(user, origin, b"")
    if "views" in tables and views.checkpoint(erasure.partition).log_offset <= erasure.offset:
        views.forget(user)

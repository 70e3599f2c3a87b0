from contextlib import closing
from threading import Event

import pytest

from daypack.projections.storage import wal_checkpointer as write_ahead
from daypack.projections.storage.sqlite import connect
from daypack.projections.storage.wal_checkpointer import WalCheckpointer
from tests.support.waiting import wait_until

PAGE_BYTES = 8192


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(write_ahead, "START_PAGES", 20)
    monkeypatch.setattr(write_ahead, "MAX_PAGES", 100)
    return tmp_path / "store.sqlite"


def write(db, pages):
    db.execute("INSERT INTO blobs VALUES(randomblob(?))", (pages * PAGE_BYTES,))


def test_a_commit_is_copied_into_the_file_without_another_one(path):
    with closing(connect(path, "CREATE TABLE blobs(value)")) as db, closing(WalCheckpointer(db)):
        write(db, 30)
        wait_until(lambda: path.stat().st_size > 30 * PAGE_BYTES, "the pages to be copied")


def test_commits_that_never_pause_keep_the_write_ahead_file_bounded(path):
    with closing(connect(path, "CREATE TABLE blobs(value)")) as db, closing(WalCheckpointer(db)):
        for _ in range(300):
            write(db, 5)
        assert path.with_name("store.sqlite-wal").stat().st_size < 120 * PAGE_BYTES
    assert [found.name for found in path.parent.glob("store.*")] == ["store.sqlite"]
    with closing(connect(path)) as db:
        assert db.execute("SELECT count(*) FROM blobs").get == 300


def test_a_commit_that_comes_during_a_copy_is_copied_too(path, monkeypatch):
    has_copied, may_end = Event(), Event()

    class Paused:
        """The copier's connection. A copy takes the pages that are there, and does not end until the test says so."""

        def __init__(self, *arguments, **options):
            self._db = connect(*arguments, **options)
            self.close = self._db.close

        def wal_checkpoint(self):
            self._db.wal_checkpoint()
            has_copied.set()
            may_end.wait(60)

    monkeypatch.setattr(write_ahead, "connect", Paused)
    with closing(connect(path, "CREATE TABLE blobs(value)")) as db:
        with closing(WalCheckpointer(db)):  # Closing waits for every copy that was asked for.
            write(db, 30)
            assert has_copied.wait(60)
            write(db, 30)
            may_end.set()
        assert path.stat().st_size > 60 * PAGE_BYTES

"""A damaged store is deleted and rebuilt. Any other failure leaves it alone."""

from contextlib import closing

import apsw
import pytest

from daypack.projections.storage.rebuildable import Discarded, discard_if_damaged, discard_on_damage, open_store
from daypack.projections.storage.sqlite import connect
from tests.support.events import gaps

SCHEMA = "CREATE TABLE blobs(value)"


@pytest.fixture
def path(tmp_path):
    with closing(connect(path := tmp_path / "store.sqlite", SCHEMA)) as db:
        db.execute("INSERT INTO blobs VALUES(randomblob(100000))")
    return path


def overwrite(path, start):
    content = path.read_bytes()
    path.write_bytes(content[:start].ljust(len(content), b"?"))


def blobs(db):
    return db.execute("SELECT count(*) FROM blobs").get


@pytest.mark.parametrize(("is_damaged", "is_ahead", "left"), [(False, False, 1), (True, False, 0), (False, True, 0)])
def test_a_store_opens_empty_if_it_is_damaged_or_ahead(path, is_damaged, is_ahead, left):
    if is_damaged:
        overwrite(path, 0)
    with closing(open_store(path, SCHEMA, lambda _: is_ahead)) as db:
        assert blobs(db) == left


def test_a_full_disk_deletes_nothing_and_damage_does(path):
    with pytest.raises(apsw.FullError), discard_on_damage(path):
        raise apsw.FullError
    assert path.exists()
    overwrite(path, 50_000)
    with pytest.raises(Discarded), discard_on_damage(path), closing(connect(path)) as db:
        db.execute("SELECT value FROM blobs").fetchall()
    assert not path.exists()


def test_a_check_finds_damage_that_no_read_has_met(path):
    discard_if_damaged(path)
    overwrite(path, 50_000)
    discard_if_damaged(path)
    assert not path.exists()


@pytest.mark.parametrize("start", [0, 6 * 8192], ids=["found on opening", "found on reading"])
def test_damaged_embedded_views_are_rebuilt_as_a_new_generation(embedded, start):
    with embedded.open() as pack:
        pack.publish(gaps("ada", 3))
        before, generation = pack.packet("ada").body, pack.backend.generation
    [path] = embedded.settings["data"].rglob(f"{generation}.sqlite")
    overwrite(path, start)
    with embedded.open() as pack:
        assert pack.packet("ada").body == before
        assert pack.backend.generation != generation
    assert not path.exists()

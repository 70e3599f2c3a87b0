"""What can happen to a data folder. The embedded log is the only truth, so it is never touched."""

import resource
import shutil
from contextlib import suppress

import apsw

from daypack.projections.storage.sqlite import connect

_PAGE_BYTES = 8192


def stores_in(folder):
    return sorted(path for path in folder.rglob("*.sqlite") if path.name != "log.sqlite")


def _files_in(folder):
    return [path for path in folder.rglob("*.sqlite*") if not path.name.startswith("log.")]


def delete(folder, random=None):
    for path in _files_in(folder):
        path.unlink(missing_ok=True)


def save(folder, copy):
    """Nothing may have the stores open."""
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("log.sqlite*"))


def restore(copy, folder):
    delete(folder)
    shutil.copytree(copy, folder, dirs_exist_ok=True)
    shutil.rmtree(copy)


def settle(folder):
    """Moves pages from the write-ahead files into the stores, so that damage there is not hidden."""
    for path in stores_in(folder):
        with suppress(apsw.Error):
            connect(path).close()


def spoil_headers(folder, random):
    for path in stores_in(folder):
        with suppress(FileNotFoundError), open(path, "r+b") as file:
            file.write(random.randbytes(100))


def flip_bytes(folder, random):
    """Pages fill from their ends, so that is where a flip changes data and leaves the structure whole."""
    for path in stores_in(folder):
        with suppress(FileNotFoundError), open(path, "r+b", buffering=0) as file:
            for page in range(2, path.stat().st_size // _PAGE_BYTES + 1):
                if random.random() < 0.3:
                    at = file.seek(page * _PAGE_BYTES - random.randrange(9, 200))
                    flipped = bytes(byte ^ 1 for byte in file.read(1))
                    file.seek(at)
                    file.write(flipped)


def fill(process):
    """Every write to a file fails, as on a full disk. Python ignores the signal that comes with that."""
    _limit_files(process, 1)


def make_room(process):
    _limit_files(process, resource.RLIM_INFINITY)


def _limit_files(process, max_bytes):
    if process.poll() is None:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (max_bytes, resource.RLIM_INFINITY))

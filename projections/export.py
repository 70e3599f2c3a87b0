"""Writes the log's events as JSON Lines, which `publish` reads back to the same packets."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkstemp
from typing import IO

from daypack.projections.erasure import envelope_in, order_in
from daypack.projections.errors import BadEvents
from daypack.projections.events import LogRecord, user_key
from daypack.projections.spec import Spec


@dataclass
class Exported:
    events: int = 0
    left_out: int = 0
    """Records that are not events, or that fail the spec. They changed no packet, and `publish` would refuse them."""


def export(spec: Spec, records: Iterable[LogRecord], file: IO[bytes] | str | os.PathLike[str]) -> Exported:
    """A path gets a file that only its owner can read, and only once that is whole."""
    if isinstance(file, str | os.PathLike):
        with _replacing(Path(file)) as opened:
            return export(spec, records, opened)
    exported = Exported()
    for _, user, raw in records:
        if _is_good(spec, user, raw):
            file.write(raw.replace(b"\n", b" ") + b"\n")
            exported.events += 1
        elif order_in(raw) is None:
            exported.left_out += 1
    file.flush()
    return exported


def _is_good(spec: Spec, user: bytes, raw: bytes) -> bool:
    event = envelope_in(raw)
    if event is None or user_key(event.subject) != user:
        return False
    try:
        if event.type in spec.handlers:
            spec.check(event)
    except BadEvents:
        return False
    return True


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    if path.exists() and not path.is_file():  # A pipe or a device must stay what it is.
        with open(path, "wb") as file:
            yield file
        return
    path = path.resolve()
    descriptor, partial = mkstemp(".partial", f"{path.name}.", path.parent)
    try:
        with open(descriptor, "wb") as file:
            yield file
            os.fsync(descriptor)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)

"""Writes the log's events as JSON Lines. Publishing that file to another log gives the same packets."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkstemp
from typing import IO

from daypack.projections.events.commands import Block, Erase, Lift, command_in
from daypack.projections.events.envelope import Envelope, LogRecord, event_of
from daypack.projections.fold.temporary import batches
from daypack.projections.spec.spec import Spec

_BATCH_BYTES = 128 << 10


@dataclass
class Exported:
    events: int = 0
    left_out: int = 0
    """How many records were skipped as not valid events. They changed no packet, and `publish` would refuse them."""
    erasures: int = 0
    """How many users are erased. Their erasures are not in this export: `daypack export --erasures` writes them."""


def export(spec: Spec, records: Iterable[LogRecord], file: IO[bytes] | str | os.PathLike[str]) -> Exported:
    exported, erased = Exported(), set[bytes]()
    with writing_to(file) as opened:
        for batch in batches(records, _BATCH_BYTES):
            good = _valid_events(spec, batch)
            opened.write(b"".join([raw.replace(b"\n", b" ") + b"\n" for raw in good]))
            commands = [(user, command) for _, user, raw in batch if (command := command_in(raw))]
            exported.events += len(good)
            exported.left_out += len(batch) - len(good) - len(commands)
            for user, command in commands:
                if isinstance(command, Erase | Block):
                    erased.add(user)
                elif isinstance(command, Lift):
                    erased.discard(user)
    exported.erasures = len(erased)
    return exported


def _valid_events(spec: Spec, records: Iterable[LogRecord]) -> list[bytes]:
    own = [(raw, event) for _, user, raw in records if (event := event_of(user, raw))]
    faults = spec.faults_in({at: event for at, (_, event) in enumerate(own)})
    return [_marked(raw, event) for at, (raw, event) in enumerate(own) if at not in faults]


def _marked(raw: bytes, event: Envelope) -> bytes:
    """Adds `daypackfirstrelease` to an event stored by Daypack's first release, so republishing keeps its order."""
    return raw if event.daypackreceived else raw.rstrip()[:-1] + b',"daypackfirstrelease":true}'


@contextmanager
def writing_to(target: IO[bytes] | str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Yields a file to write to. A file at a path is readable only by its owner, and appears only once complete."""
    if not isinstance(target, str | os.PathLike):
        yield target
        target.flush()
        return
    path = Path(target)
    if path.exists() and not path.is_file():  # Write to a pipe or a device directly, without replacing it.
        with open(path, "wb") as file:
            yield file
        return
    path = path.resolve()
    descriptor, partial = mkstemp(".partial", f"{path.name}.", path.parent)
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)

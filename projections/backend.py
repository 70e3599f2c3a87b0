"""The interfaces of a back end, one for each job, and the values that they return.

`streams` has the two implementations, embedded and Kafka. `builder` works with either.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Protocol

import msgspec

from daypack.projections.events.commands import Relayable
from daypack.projections.events.envelope import Entry, LogRecord

PART_BYTES = 4 << 20
"""The most bytes of events for one `append`. More go through `append_many`."""


class Appended(NamedTuple):
    position: str
    erased: int
    """How many entries were turned away, because an erasure covers them."""


class ImportBegan(msgspec.Struct, tag="import-began"):
    """A notice that an import will store events that had no ids. It reuses those of an unfinished run of `digest`."""

    run: str
    digest: bytes


class ImportEnded(msgspec.Struct, tag="import-ended"):
    run: str


class Snapshot(NamedTuple):
    """One user's views at one moment."""

    views: dict[str, bytes]
    offset: int
    """The views hold the user's events before this offset of the user's partition, and no others."""
    stale_s: float = 0.0
    """Events that were acknowledged longer ago than this are certain to be in the views."""
    from_sheet: Any = None
    """The answer that `ReadSheet` gave from the user's sheet. If there is one, `views` is empty."""


ReadSheet = Callable[[bytes], Any]
"""Answers a request from a sheet, or returns None if it needs the views."""


class SheetMaker(Protocol):
    """Precomputes a user's packets when their views are written, to make reads quick. See `builder/sheets.py`."""

    def wanted(self) -> bool: ...

    def make(self, views: Mapping[str, bytes], before: bytes | None) -> bytes | None: ...


@dataclass(frozen=True)
class Erased:
    records: int
    deadline: datetime
    """By when the user's data has left the disks."""

    def to_json(self) -> dict[str, Any]:
        return {"records": self.records, "deadline": f"{self.deadline:%Y-%m-%dT%H:%M:%SZ}"}


@dataclass(frozen=True)
class Generation:
    name: str
    lag: int
    """The records of the log that it has not folded."""
    in_use: bool
    current: bool
    """Whether this spec is served from it."""


@dataclass(frozen=True)
class Loss:
    """The events that a section lacks because they are dead letters, and how many users that affects."""

    section: str
    events: int
    users: int


@dataclass(frozen=True)
class Status:
    log_id: str
    partitions: int
    records: int
    generations: list[Generation]
    unfinished_erasures: int = 0
    losses: list[Loss] = field(default_factory=list)
    """In the generation that this spec is served from."""


Progress = Callable[[int, int], None]
"""A callback that takes the amount done and the total."""


@dataclass(frozen=True)
class ViewStats:
    """How far this process's views are behind the log, and what it has folded itself."""

    lag: int
    """The records of the log that the views are known to lack."""
    stale_s: float = 0.0
    """Events that were acknowledged longer ago than this are certain to be in what a read returns."""
    uncopied: int = 0
    """The records of the workers' views that this process must still copy before it can answer."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """What it has folded: events, repeats, differing_repeats, dead_letters and late_events."""


class LogWriter(Protocol):
    """Appends events to the log."""

    def append(self, entries: Iterable[Entry]) -> Future[Appended]:
        """The future is done once the entries are durable, or fails with `Unavailable`."""

    def append_many(self, entries: Iterable[Entry]) -> Appended:
        """Blocks, takes any number of entries, and lets others publish meanwhile. So it may fail with some stored."""

    def note_import(self, notice: ImportBegan | ImportEnded) -> str:
        """Blocks until the notice is durable. Of the runs that share its ids, returns the first to begin, or to end."""

    def end(self) -> str:
        """Returns the position after all that is in the log. It may block."""


class ViewReader(Protocol):
    """Reads users' views, and waits for them to reach a position."""

    @property
    def log_id(self) -> str: ...

    def read(
        self, user: bytes, after: str | None, timeout_s: float, read_sheet: ReadSheet | None = None, asked_ns: int = 0
    ) -> Snapshot | Future[Snapshot]:
        """Returns the user's views, or a future if they are behind. That fails with `Unavailable` after `timeout_s`.

        `asked_ns`, if given, is when the request came, by `perf_counter_ns`. Events that came later may be left out.
        """

    def visible(self, after: str | None, timeout_s: float) -> Future[Any] | None:
        """Returns a future that is done once all users' views have reached `after`, or None if they already have."""


class Health(Protocol):
    """What probes, metrics and progress bars ask."""

    failure: Future[None]
    """Fails with a `StoreError` if the log turns out to be replaced or unsafe. Nothing is served after that."""

    def ready(self) -> bool:
        """Whether the views have caught up with the log as it was at the start. Asking starts them catching up."""

    def stats(self) -> ViewStats: ...


class Backend(LogWriter, ViewReader, Health, Protocol):
    """An open back end, as the process that owns it sees it. Code that does one job takes that job's interface."""

    def close(self) -> None: ...


class Operations(Protocol):
    """What operators do. All of these block, and can be interrupted and run again."""

    def records(self, user: bytes | None = None, progress: Progress | None = None) -> Iterator[LogRecord]:
        """Yields one user's records or all, each user's in the log's order, without any that are erased."""

    def erased_at(self, user: bytes) -> int:
        """Returns the offset of the user's last erasure, or -1."""

    def erase(self, user: bytes) -> Erased: ...

    def relay(self, commands: Sequence[tuple[bytes, Relayable]]) -> None:
        """Appends each user's command to the log, for the fold, and notes it in the registry, for publishers."""

    def dead_letters(self) -> Iterator[tuple[bytes, bytes]]:
        """Yields the user and the JSON of each of the current generation's dead letters."""

    def status(self) -> Status: ...

    def replay(self, progress: Progress | None = None) -> str:
        """Builds the spec's views from the log, beside any that are being served. Returns their generation."""

    def retire(self, generation: str) -> None:
        """Deletes a generation, or raises `BadRequest` if it is in use."""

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
"""The most bytes of events to pass to one `append`. Use `append_many` for more."""


class Appended(NamedTuple):
    position: str
    erased: int
    """How many entries were not stored, because they belong to a user's erased history."""


class ImportBegan(msgspec.Struct, tag="import-began"):
    """Notes that an import of events without ids has begun. It reuses the ids of an unfinished run of `digest`."""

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
    """The most seconds that the views may be behind the log. Any event acknowledged before that is in them."""
    from_sheet: Any = None
    """What the `ReadSheet` callback made from the user's sheet, if it could. In that case `views` is empty."""


ReadSheet = Callable[[bytes], Any]
"""A callback that takes a user's sheet and answers a request from it, or returns None if the views are needed."""


class SheetMaker(Protocol):
    """Precomputes a user's packets when their views are written, to make reads quick. See `builder/sheets.py`."""

    def wanted(self) -> bool: ...

    def make(self, views: Mapping[str, bytes], before: bytes | None) -> bytes | None: ...


@dataclass(frozen=True)
class Erased:
    records: int
    deadline: datetime
    """The time by which the user's data will be gone from the disks."""

    def to_json(self) -> dict[str, Any]:
        return {"records": self.records, "deadline": f"{self.deadline:%Y-%m-%dT%H:%M:%SZ}"}


@dataclass(frozen=True)
class Generation:
    name: str
    lag: int
    """How many records of the log this generation has not folded yet."""
    in_use: bool
    current: bool
    """Whether this is the generation that serves the caller's spec."""


@dataclass(frozen=True)
class Loss:
    """How many events a section lacks because they became dead letters, and how many users that affects."""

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
    """The events that each section lacks because of dead letters, in the generation that serves the caller's spec."""


Progress = Callable[[int, int], None]
"""A callback that takes the amount done and the total."""


@dataclass(frozen=True)
class ViewStats:
    """How far this process's views are behind the log, and what it has folded itself."""

    lag: int
    """How many records of the log are known to be missing from the views."""
    stale_s: float = 0.0
    """The most seconds that a read may be behind the log. Any event acknowledged before that is in the result."""
    uncopied: int = 0
    """On Kafka, how many records of the views topic this process must still copy before it can answer reads."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Counts from this process's own fold: events, repeats, differing_repeats, dead_letters and late_events."""


class LogWriter(Protocol):
    """Appends events to the log."""

    def append(self, entries: Iterable[Entry]) -> Future[Appended]:
        """Starts an append. Returns a future that is done once the entries are durable, or fails with `Unavailable`."""

    def append_many(self, entries: Iterable[Entry]) -> Appended:
        """Appends any number of entries, and blocks. Others may publish meanwhile, so it may fail with some stored."""

    def note_import(self, notice: ImportBegan | ImportEnded) -> str:
        """Stores the notice durably. Returns the first run to begin (or to end) of those that share this run's ids."""

    def end(self) -> str:
        """Returns the position of the end of the log. It may block."""


class ViewReader(Protocol):
    """Reads users' views, and waits for them to reach a position."""

    @property
    def log_id(self) -> str: ...

    def read(
        self, user: bytes, after: str | None, timeout_s: float, read_sheet: ReadSheet | None = None, asked_ns: int = 0
    ) -> Snapshot | Future[Snapshot]:
        """Returns the user's views, or a future if they are behind. The future raises `Unavailable` after `timeout_s`.

        `asked_ns`, if given, is when the request came, by `perf_counter_ns`. Events that came later may be left out.
        """

    def visible(self, after: str | None, timeout_s: float) -> Future[Any] | None:
        """Returns a future that is done once all users' views have reached `after`, or None if they already have."""


class Health(Protocol):
    """Reports a back end's readiness, lag and failure, for health probes, metrics and progress bars."""

    failure: Future[None]
    """Returns a future that raises `StoreError` if the log is found replaced or unsafe. Serving then stops."""

    def ready(self) -> bool:
        """Whether the views have reached where the log ended at start-up. Calling this starts them catching up."""

    def stats(self) -> ViewStats: ...


class Backend(LogWriter, ViewReader, Health, Protocol):
    """A whole open back end, for the process that owns it. Code that needs one part takes only that interface."""

    def close(self) -> None: ...


class Operations(Protocol):
    """Administrative actions, such as erasing and replaying. Each blocks, and can be interrupted and run again."""

    def records(self, user: bytes | None = None, progress: Progress | None = None) -> Iterator[LogRecord]:
        """Yields the log's records for one user or all users, each user's in order. Erased records are left out."""

    def erased_at(self, user: bytes) -> int:
        """Returns the log offset of the user's last erasure, or -1 if there is none."""

    def erase(self, user: bytes) -> Erased: ...

    def relay(self, commands: Sequence[tuple[bytes, Relayable]]) -> None:
        """Appends each (user, command) to the log for the fold, and records it in the registry for publishers."""

    def dead_letters(self) -> Iterator[tuple[bytes, bytes]]:
        """Yields the user and the JSON of each of the current generation's dead letters."""

    def status(self) -> Status: ...

    def replay(self, progress: Progress | None = None) -> str:
        """Builds the spec's views from the log, beside any that are being served. Returns their generation."""

    def retire(self, generation: str) -> None:
        """Deletes a generation, or raises `BadRequest` if it is in use."""

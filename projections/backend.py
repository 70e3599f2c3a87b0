"""The interfaces that both back ends in `streams` implement and `builder` uses, and the values that they return."""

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
    """How many events were not stored, because their user was erased and they are from before that erasure."""


class ImportBegan(msgspec.Struct, tag="import-began"):
    """Notes that `run`, one attempt at importing events without ids, has begun. `digest` is a hash of those events."""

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
    """The most seconds that the views may be behind the log. They hold every event acknowledged longer ago."""
    from_sheet: Any = None
    """The answer that the `ReadSheet` callback made from the user's sheet, or None. If set, `views` is empty."""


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
    """The time by which the erased user's data will be gone from the disks."""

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
"""A callback that reports a long job's progress. It takes the amount of work done so far, and the total."""


@dataclass(frozen=True)
class ViewStats:
    """How far this process's views are behind the log, and counts of the events that the process has folded."""

    lag: int
    """How many records of the log are known to be missing from the views."""
    stale_s: float = 0.0
    """The most seconds that a read may be behind the log. It includes every event acknowledged longer ago."""
    uncopied: int = 0
    """On Kafka, how many records of the views topic this process must still copy before it can answer reads."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Counts from this process's own fold: events, repeats, differing_repeats, dead_letters and late_events."""


class LogWriter(Protocol):
    """Appends events to the log."""

    def append(self, entries: Iterable[Entry]) -> Future[Appended]:
        """Starts an append. Returns a future that is done once the entries are durable, or fails with `Unavailable`."""

    def append_many(self, entries: Iterable[Entry]) -> Appended:
        """Appends any number of entries, and blocks. It may interleave with other appends, or fail with some stored."""

    def note_import(self, notice: ImportBegan | ImportEnded) -> str:
        """Records in the registry that a run (an attempt at an import) began or ended, so that a retry can reuse ids.

        Returns the run that first began (for `ImportEnded`, first ended), among those that share this run's ids.
        """

    def end(self) -> str:
        """Returns the log's end as a position: a string that reads take as `after`. The call may block."""


class ViewReader(Protocol):
    """Reads users' views, and waits for them to include the events up to a position in the log."""

    @property
    def log_id(self) -> str: ...

    def read(
        self, user: bytes, after: str | None, timeout_s: float, read_sheet: ReadSheet | None = None, asked_ns: int = 0
    ) -> Snapshot | Future[Snapshot]:
        """Returns the user's views or, if they are behind the log position `after`, a future that waits `timeout_s`.

        The future raises `Unavailable` on time-out. Events after `asked_ns` (by `perf_counter_ns`) may be left out.
        """

    def visible(self, after: str | None, timeout_s: float) -> Future[Any] | None:
        """Returns a future that is done once all users' views reach the log position `after`, or None if they have."""


class Health(Protocol):
    """Reports a back end's readiness, lag and failure, for health probes, metrics and progress bars."""

    failure: Future[None]
    """A future that raises `StoreError` if the log turns out to be replaced or unsafe to use. Serving then stops."""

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
        """Appends commands that change which of an erased user's events are dropped, and notes them in the registry."""

    def dead_letters(self) -> Iterator[tuple[bytes, bytes]]:
        """Yields the user and the JSON of each of the current generation's dead letters."""

    def status(self) -> Status: ...

    def replay(self, progress: Progress | None = None) -> str:
        """Builds the spec's views from the log, beside any that are being served. Returns their generation."""

    def retire(self, generation: str) -> None:
        """Deletes a generation's rows and views, or raises `BadRequest` if the generation is in use."""

"""`Daypack`, the API for use inside a Python process. Rarely used methods import their code late, to start quickly."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from datetime import datetime
from hashlib import blake2b
from os import PathLike, getpid
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self, Unpack

from daypack.builder.fitting.options import (
    Options,
    PacketOptions,
    PageOptions,
    checked_user,
    options_from,
    page_request_from,
)
from daypack.builder.fitting.packet import Packet
from daypack.builder.packets.build import build
from daypack.builder.packets.issue import issue
from daypack.builder.sheets import Sheets
from daypack.importing.importer import from_file, from_values, without_revision
from daypack.importing.resume import append_resumably
from daypack.own_writes import OwnWrites
from daypack.projections.backend import PART_BYTES, Backend, Erased, Operations, Progress, ReadSheet, Snapshot
from daypack.projections.errors import FORKED, StoreError
from daypack.projections.events.envelope import Entry
from daypack.projections.ingest.result import Published
from daypack.projections.ingest.validate import EventValidator, NumberingClock, Placed
from daypack.projections.spec.spec import Spec
from daypack.projections.storage.temp_buffer import TempBuffer
from daypack.projections.user_functions.time_limits import TimedOut, TimeLimit
from daypack.settings import GivenSettings, Settings
from daypack.spec_loader import load_apart, load_spec

if TYPE_CHECKING:
    from daypack.builder.analysis.diff import Difference
    from daypack.builder.analysis.explain import Explanation
    from daypack.builder.analysis.margins import Margins
    from daypack.builder.analysis.survey import SurveyOptions
    from daypack.builder.packets.history import Past
    from daypack.operations.dead_letters import Letter, Resent
    from daypack.operations.export import Exported

_PROGRESS_EVERY = 1000


class Daypack:
    """Publishes events and builds packets: embedded, or on Kafka if `kafka` is given. Threads may share it."""

    def __init__(self, spec: Spec | str | Path, **settings: Unpack[GivenSettings]) -> None:
        """Loads the spec and opens the back end. Settings are named as in the CLI: `data`, `kafka`, `namespace`..."""
        self.spec = spec if isinstance(spec, Spec) else load_spec(spec)
        self.settings = Settings.checked(settings)
        self._backend, self._pid = self.settings.open(self.spec), getpid()
        self._operations = self.settings.operations(self.spec, lambda: self.backend)
        self._own_writes = OwnWrites()
        self._sheets = Sheets(self.spec, self.settings.tokenizers)

    @property
    def backend(self) -> Backend:
        self._check_not_forked()
        return self._backend

    @property
    def operations(self) -> Operations:
        self._check_not_forked()
        return self._operations

    def _check_not_forked(self) -> None:
        if getpid() != self._pid:  # A forked child has neither the back end's threads nor its file locks.
            raise StoreError(FORKED)

    def publish(self, events: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> Published:
        """Publishes events, and blocks until they are durable. If any is bad, raises `BadEvents` and stores none.

        This object's later reads see the events. On Kafka, others can pass the result's `position` as `after`.
        """
        return self._publish(from_values([events] if isinstance(events, Mapping | str | bytes) else events))

    def publish_file(
        self,
        file: str | PathLike[str] | IO[bytes],
        *,
        source: str | None = None,
        user: str | None = None,
        timezone: str | None = None,
        date_order: str | None = None,
        whole_days: str | None = None,
        progress: Progress | None = None,
    ) -> Published:
        """Publishes a file of JSON Lines or a JSON array, or of CSV or other records if `source` names a `@source`.

        After a failure, call it again with the same file. No event is counted twice, even one without an id.
        """
        with open(file, "rb") if isinstance(file, str | PathLike) else nullcontext(file) as opened:
            options = {"timezone": timezone, "date_order": date_order, "whole_days": whole_days}
            events = from_file(self.spec, opened, source, user, history=self.operations.records, **options)
            return self._publish(events, progress, is_file=True)

    def _publish(self, events: Placed, progress: Progress | None = None, is_file: bool = False) -> Published:
        clock, digest = NumberingClock(), blake2b(digest_size=16)
        validator = EventValidator(self.spec, clock)
        with closing(TempBuffer()) as checked:
            try:
                with TimeLimit():
                    checked.extend(validator.admit(_hashed(events, digest.update)))
            except TimedOut as error:
                raise error.as_refusal() from None
            entries = _with_progress(checked, validator.accepted, progress) if progress else checked
            # A resumable append costs two more writes, so a small `publish` uses a plain append.
            if is_file or checked.size_bytes > PART_BYTES:
                appended = append_resumably(self.backend, entries, digest.digest(), clock.id_prefix)
            else:
                appended = self.backend.append(list(entries)).result()
            published = Published.of(validator, appended)
            if self.settings.kafka:  # Embedded, every read sees every write.
                self._own_writes.note((user for user, _ in checked), published.position, validator.accepted)
            return published

    def packet(
        self,
        user: str,
        *,
        receipt: str | None = None,
        at: datetime | str | None = None,
        progress: Progress | None = None,
        **options: Unpack[PacketOptions],
    ) -> Packet:
        """Returns a packet that fits `budget - reserve`, or raises `FloorError`.

        Blocks while the views are behind, and raises `Unavailable` after `wait_s`. A `receipt` rebuilds a packet that
        was served earlier, and `at` builds one from only the events dated up to that time. Both read the log.
        """
        key, checked = checked_user(user), options_from(options)
        if past := self._read_past(key, checked, receipt, at, progress):
            return replace(build(*past, self.settings.tokenizers), receipt=receipt or "")
        snapshot = self._read_snapshot(key, checked, self._sheets.reader(checked))
        return issue(self.spec, self.backend.log_id, key, snapshot, checked, self.settings.tokenizers)

    def section(self, user: str, section: str, **options: Unpack[PageOptions]) -> Packet:
        """Returns a page of one section's items, beyond those that the packet shows. The page has its own budget."""
        from daypack.builder.packets.pages import page

        key, asked = checked_user(user), page_request_from(options)
        return page(
            self.spec, section, self._read_snapshot(key, asked), self.operations, key, asked, self.settings.tokenizers
        )

    def erase(self, user: str) -> Erased:
        """Removes the user from the log and from every view and dead letter. It cannot be undone."""
        return self.operations.erase(checked_user(user))

    def explain(
        self,
        user: str,
        *,
        receipt: str | None = None,
        at: datetime | str | None = None,
        progress: Progress | None = None,
        **options: Unpack[PacketOptions],
    ) -> Explanation:
        """Returns how a packet was fitted to its budget, or why none fits. It takes the same arguments as `packet`."""
        from daypack.builder.analysis.explain import explain

        key, checked = checked_user(user), options_from(options)
        past = self._read_past(key, checked, receipt, at, progress)
        return explain(
            *(past or (self.spec, self._read_snapshot(key, checked).views, checked)), self.settings.tokenizers
        )

    def _read_snapshot(self, user: bytes, options: Options, read_sheet: ReadSheet | None = None) -> Snapshot:
        after = self._own_writes.after(user, options.after) if self.settings.kafka else options.after
        found = self.backend.read(user, after, self.settings.wait_s, read_sheet)
        return found if isinstance(found, Snapshot) else found.result()

    def _read_past(
        self, user: bytes, options: Options, receipt: str | None, at: datetime | str | None, progress: Progress | None
    ) -> Past | None:
        if receipt is None and at is None:
            return None
        from daypack.builder.packets.history import History

        history = History(self.spec, self.backend.log_id, self.operations, self.settings.tokenizers)
        return history.read(user, options, receipt, at, progress)

    def margins(
        self, caps: Mapping[str, Sequence[int]] | None = None, **options: Unpack[SurveyOptions]
    ) -> list[Margins]:
        """Measures how near users' packets come to the budget: as declared, then with each mix of the `caps` to try."""
        from daypack.builder.analysis.margins import margins
        from daypack.builder.analysis.survey import Survey

        return margins(self.spec, Survey(self.operations, self.settings.tokenizers, options), caps)

    def diff(self, new: Spec | str | Path, **options: Unpack[SurveyOptions]) -> Difference:
        """Returns how users' packets differ between this spec and `new`. Both are built from the log."""
        from daypack.builder.analysis.diff import difference
        from daypack.builder.analysis.survey import Survey

        other = new if isinstance(new, Spec) else load_apart(new)
        return difference(self.spec, other, Survey(self.operations, self.settings.tokenizers, options))

    def dead(self) -> Iterator[Letter]:
        """Yields the dead letters. On Kafka, only records that the workers have already processed can appear."""
        from daypack.operations.dead_letters import letters

        return letters(self.operations)

    def resend(self, file: IO[bytes]) -> Resent:
        """Publishes corrected events from an edited `daypack dead --json` file, and removes their dead letters."""
        from daypack.operations.dead_letters import resend

        return resend(self.spec, file, self.backend, self.operations, self._publish)

    def export(
        self, file: str | PathLike[str] | IO[bytes], user: str | None = None, *, progress: Progress | None = None
    ) -> Exported:
        """Writes one user's events, or all, as JSON Lines. `publish_file` on another log recreates the same packets."""
        from daypack.operations.export import export

        return export(self.spec, self.operations.records(None if user is None else checked_user(user), progress), file)

    def close(self) -> None:
        if getpid() == self._pid:
            self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _hashed(events: Placed, update_hash: Callable[[bytes], None]) -> Placed:
    for where, raw in events:
        if isinstance(raw, bytes):
            update_hash(without_revision(raw))
        yield where, raw


def _with_progress(entries: Iterable[Entry], total: int, progress: Progress) -> Iterator[Entry]:
    for done, entry in enumerate(entries, 1):
        yield entry
        if done % _PROGRESS_EVERY == 0 or done == total:
            progress(done, total)

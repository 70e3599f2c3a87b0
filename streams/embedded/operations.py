"""The embedded back end's `Operations`: reading the log, erasure, status, replay and retire."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import apsw
from msgspec.structs import replace

from daypack.projections.backend import Erased, Generation, Loss, Progress, Status
from daypack.projections.errors import Unavailable
from daypack.projections.events.commands import Erase, Relayable, hashed_id, id_commands, record_of
from daypack.projections.events.envelope import LogRecord, envelope_in, identity_of
from daypack.projections.events.sort_keys import microseconds
from daypack.projections.fold.losses import total_losses
from daypack.projections.spec.spec import Spec
from daypack.projections.storage.row_store import RowStore
from daypack.projections.storage.sqlite import connect, delete_file, is_open_elsewhere, truncate_wal, writing
from daypack.projections.user_functions.watchdog import Watchdog
from daypack.streams.embedded.generation import EmbeddedViews, path_of
from daypack.streams.embedded.log import SqliteLog
from daypack.streams.generations import generation_of
from daypack.streams.purge_local import purge_local_files
from daypack.streams.registry import Erasure, GenerationState, Relayed
from daypack.streams.replay import GenerationOperations, StateChange

_PROGRESS_EVERY = 5000


class EmbeddedOperations(GenerationOperations):
    """The embedded `Operations`. It closes its files after each call, so it keeps no generation in use."""

    _has_remote_copies = False
    _how_to_stop_use = "Stop the processes that have it open first."

    def __init__(self, spec: Spec, folder: Path) -> None:
        self._spec = spec
        self._folder = folder

    @contextmanager
    def _log(self) -> Iterator[SqliteLog]:
        log = SqliteLog(self._folder / "log.sqlite")
        try:
            yield log
        except apsw.Error as error:
            raise Unavailable(f"The data folder {self._folder} could not be read or written: {error}.") from error
        finally:
            log.db.close()

    def _read_state(self, log: SqliteLog, base: str | None = None) -> GenerationState:
        return log.registry.read_generation_state(base or generation_of(self._spec, log.id))

    def records(self, user: bytes | None = None, progress: Progress | None = None) -> Iterator[LogRecord]:
        with self._log() as log:
            end = log.end()
            for number, record in enumerate(log.records(end, user)):
                if progress and number % _PROGRESS_EVERY == 0:
                    progress(record[0], end)
                yield record

    def erased_at(self, user: bytes) -> int:
        with self._log() as log:
            return log.registry.erased_at(user)

    def erase(self, user: bytes) -> Erased:
        with self._log() as log:
            with writing(log.db):
                time_us = microseconds(datetime.now(UTC))
                events = (envelope_in(raw) for _, _, raw in log.records(log.end(), user))
                ids = [hashed_id(identity_of(event)) for event in events if event]
                # Keep commands (they start with "!"): they hold no data, and list the ids of events erased earlier.
                log.db.execute("UPDATE log SET event = NULL WHERE user = ? AND substr(event, 1, 1) != x'21'", (user,))
                erasure = Erasure(user, 0, log.insert([(user, record_of(Erase(time_us)))]) - 1, time_us)
                log.registry.note(erasure)
                _relay(log, ((user, command) for command in id_commands(set(ids))))
                unfinished = log.registry.erasures("NOT done")  # Interrupted erasures are finished too.
            truncate_wal(Path(log.db.filename), is_log=True)
            purge_local_files(self._folder / "generations", log.registry)
            for finished in unfinished.values():
                log.registry.note(replace(finished, done=True))
        return Erased(len(ids), datetime.now(UTC))

    def relay(self, commands: Sequence[tuple[bytes, Relayable]]) -> None:
        with self._log() as log, writing(log.db):
            _relay(log, commands)

    def dead_letters(self) -> Iterator[tuple[bytes, bytes]]:
        with self._log() as log, self._folded(log, self._read_state(log).current) as views:
            yield from views.rows.dead_letters()

    def status(self) -> Status:
        with self._log() as log:
            end, current = log.end(), self._read_state(log).current
            generations = [
                Generation(path.stem, end - max(_read_offset(path), 1), is_open_elsewhere(path), path.stem == current)
                for path in sorted(path_of(self._folder, "").parent.glob("*.sqlite"))
            ]
            unfinished = len(log.registry.erasures("NOT done"))
            return Status(log.id, 1, end - 1, generations, unfinished, self._losses(current))

    def _losses(self, generation: str) -> list[Loss]:
        with suppress(apsw.Error), closing(connect(path_of(self._folder, generation))) as db:
            return total_losses(self._spec, RowStore(db).all_losses())
        return []  # The generation's file is missing or unreadable, and has yet to be built.

    def _update_state(self, change: StateChange, base: str | None = None) -> GenerationState:
        with self._log() as log, writing(log.db):
            before = self._read_state(log, base)
            if (state := change(before)) != before:
                log.registry.note(state)
        return state

    def _is_built(self, generation: str) -> bool:
        return path_of(self._folder, generation).exists()

    def _build(self, state: GenerationState, progress: Progress | None) -> None:
        assert state.next
        with self._log() as log, closing(Watchdog()), self._folded(log, state.next, progress):
            pass

    @contextmanager
    def _folded(self, log: SqliteLog, generation: str, progress: Progress | None = None) -> Iterator[EmbeddedViews]:
        """Yields the generation, opened and folded to the log's end. A second pass folds events that came meanwhile."""
        with closing(EmbeddedViews(self._spec, self._folder, generation)) as views:
            for _ in range(2):
                end = log.end()
                while views.offset < end:
                    if progress:
                        progress(views.offset, end)
                    views.fold_batch(log)
            yield views

    def _delete(self, generation: str) -> None:
        delete_file(path_of(self._folder, generation))


def _relay(log: SqliteLog, commands: Iterable[tuple[bytes, Relayable]]) -> None:
    for user, command in commands:
        log.insert([(user, record_of(command))])
        log.registry.note(Relayed(user, command))


def _read_offset(path: Path) -> int:
    with suppress(apsw.Error), closing(connect(path)) as db:
        return RowStore(db).offset
    return 0

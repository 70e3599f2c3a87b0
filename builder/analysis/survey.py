"""Folds the log under several specs at once, and explains each user's packet under each. Memory stays bounded."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate, cycle
from typing import Any

from daypack.builder.analysis.explain import Explanation, explain
from daypack.builder.fitting.options import Options, PacketOptions, options_from
from daypack.projections.backend import Operations, Progress
from daypack.projections.errors import BadRequest, SectionFailed, quoted
from daypack.projections.events.envelope import USER_KEY_BYTES, LogRecord, event_of
from daypack.projections.fold.temporary import TemporaryFold, batches
from daypack.projections.spec.spec import Spec
from daypack.projections.storage.row_store import RowStore
from daypack.projections.storage.sqlite import temporary_database

Outcome = Explanation | SectionFailed

_LAST_KEY = b"\xff" * USER_KEY_BYTES
_BATCH_BYTES = 4 << 20
_BINS = 8


class SurveyOptions(PacketOptions, total=False):
    sample: int | None
    """Measure only this many users: those with the smallest hashes, which is a random but repeatable sample."""
    requests: Sequence[Mapping[str, Any]] | None
    """Examples of the `inputs` option, from real requests. Each user's packet takes the next one, in a cycle."""
    reading: Progress | None
    measuring: Progress | None


class Survey:
    """Reads the log once, and explains the packet of every user or of a sample, for `margins` or `diff`."""

    def __init__(self, operations: Operations, tokenizers: Sequence[str], options: SurveyOptions) -> None:
        self._operations, self._tokenizers = operations, tokenizers
        given: dict[str, Any] = dict(options)
        self._sample, self._inputs, self._reading, self._measuring = (
            given.pop(name, None) for name in ("sample", "requests", "reading", "measuring")
        )
        self.options = options_from(given)
        if self._sample is not None and (type(self._sample) is not int or self._sample < 1):
            raise BadRequest(f"sample: must be a whole number of at least 1, got {quoted(self._sample)}")

    def outcomes(self, specs: Sequence[Spec]) -> Iterator[tuple[str, list[Outcome], list[RowStore]]]:
        """Yields each user's id, with an `Outcome` and a row store per spec. The stores close when iteration ends."""
        requests = self._requests(specs)
        with ExitStack() as stack:
            users = stack.enter_context(closing(_UserSample(self._sample)))
            stores = [stack.enter_context(closing(TemporaryFold(spec))) for spec in specs]
            for batch in batches(self._operations.records(None, self._reading), _BATCH_BYTES):
                chosen = users.admit(batch)
                for store in stores:
                    store.fold(chosen)
            total = len(users)
            for done, ((key, user), options) in enumerate(zip(users, cycle(requests)), 1):
                each = zip(specs, stores, options, strict=True)
                outcomes = [self._outcome(spec, store.views(key), asked) for spec, store, asked in each]
                yield user, outcomes, [store.rows for store in stores]
                if self._measuring:
                    self._measuring(done, total)

    def _requests(self, specs: Sequence[Spec]) -> list[list[Options]]:
        """Returns the options for each example of `inputs`, under each spec. Bad ones raise before the log is read."""
        now, known = self.options.now or datetime.now(UTC), {name for spec in specs for name in spec.inputs}

        def options(spec: Spec, inputs: Mapping[str, Any], number: int) -> Options:
            if not isinstance(inputs, Mapping):
                raise BadRequest(f"request {number}: its inputs must be an object, got {quoted(inputs)}")
            own = {name: items for name, items in inputs.items() if name in spec.inputs or name not in known}
            asked = self.options.model_copy(update={"now": now, "inputs": own})
            try:
                self._outcome(spec, {}, asked)
            except BadRequest as error:
                raise BadRequest(f"request {number}: {error}" if own else str(error)) from None
            return asked

        requests = enumerate(self._inputs or [self.options.inputs], 1)
        return [[options(spec, inputs, number) for spec in specs] for number, inputs in requests]

    def _outcome(self, spec: Spec, views: Mapping[str, bytes], options: Options) -> Outcome:
        try:
            return explain(spec, views, options, self._tokenizers)
        except SectionFailed as error:
            return error


class _UserSample:
    """Picks the `sample` users with the smallest hashes. The cut-off hash only falls, so none misses an event."""

    def __init__(self, sample: int | None) -> None:
        self._sample = sample
        self._threshold = _LAST_KEY
        self._db = temporary_database("CREATE TABLE users(key BLOB PRIMARY KEY, id TEXT) WITHOUT ROWID")

    def admit(self, batch: Sequence[LogRecord]) -> list[LogRecord]:
        named: dict[bytes, str] = {}
        for _, key, raw in batch:
            if key <= self._threshold and key not in named and (event := event_of(key, raw)):
                named[key] = event.subject
        self._db.executemany("INSERT OR IGNORE INTO users VALUES(?, ?)", named.items())
        if self._sample:
            sql = "SELECT key FROM users ORDER BY key LIMIT 1 OFFSET ?"
            self._threshold = self._db.execute(sql, (min(self._sample, 2**62) - 1,)).get or _LAST_KEY
        return [record for record in batch if record[1] <= self._threshold]

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM users WHERE key <= ?", (self._threshold,)).get)

    def __iter__(self) -> Iterator[tuple[bytes, str]]:
        return iter(self._db.execute("SELECT key, id FROM users WHERE key <= ? ORDER BY key", (self._threshold,)))

    def close(self) -> None:
        self._db.close()


@dataclass(frozen=True)
class Bin:
    low: int
    high: int
    users: int


@dataclass(frozen=True)
class Spread:
    """How a measurement, such as packet size, is distributed over users. Percentiles are exact, by nearest rank."""

    min: int
    p50: int
    p90: int
    p99: int
    max: int
    histogram: list[Bin] = field(repr=False)


def spread_of(counts: Counter[int]) -> Spread | None:
    """Returns the distribution of a figure. `counts` maps each value to the number of users who have it."""
    if not counts:
        return None
    values = sorted(counts)
    ranks = list(zip(values, accumulate(counts[value] for value in values), strict=True))
    p50, p90, p99 = (next(v for v, rank in ranks if rank * 100 >= share * ranks[-1][1]) for share in (50, 90, 99))
    low, high = values[0], values[-1]
    width, bins = (high - low) // _BINS + 1, []
    for start in range(low, high + 1, width):
        users = sum(count for value, count in counts.items() if start <= value < start + width)
        bins.append(Bin(start, min(start + width - 1, high), users))
    return Spread(low, p50, p90, p99, high, bins)

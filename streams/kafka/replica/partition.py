"""The state of one partition of a replica: its checkpoint, and the records buffered until the next checkpoint."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import msgspec

from daypack.projections.backend import SheetMaker
from daypack.projections.storage.sqlite import writing
from daypack.projections.storage.temp_buffer import Pair, TempBuffer
from daypack.projections.storage.view_store import ChangedView, Checkpoint, ViewStore
from daypack.streams.kafka.client.patches import KafkaRecord
from daypack.streams.kafka.topics.admin import least_lag_ms
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.views_format import CHECKPOINT_KEY, CheckpointRecord, views_in


class PartitionState:
    def __init__(self, store: ViewStore, connection: Connection, partition: int, pending: TempBuffer) -> None:
        self._store = store
        self._connection = connection
        self.partition = partition
        self.pending = pending
        self.checkpoint = store.checkpoint(partition)
        self.held: KafkaRecord | None = None
        """The last checkpoint record that has been fetched, if its views are still in `pending` and not yet stored."""

    def take(self, records: Sequence[KafkaRecord], may_be_torn: bool, sheets: SheetMaker | None = None) -> bool:
        """Stores the records up to the last checkpoint, and buffers the rest. Returns False if copying must restart.

        Compaction can remove some of an old checkpoint's views in favour of later ones, which leaves it torn. So an
        old checkpoint is held back if `may_be_torn`: reads are being served, and the topic has more records.
        """
        last = next((at for at in reversed(range(len(records))) if records[at].key == CHECKPOINT_KEY), -1)
        pairs = [(record.key or b"", record.value or b"") for record in records]
        if last >= 0:
            self.held = records[last]
        if self.held and not (may_be_torn and self._is_old(self.held)):
            if not self._apply(self.held, chain(self.pending, pairs[: last + 1]), sheets):
                return False
            self.held, pairs = None, pairs[last + 1 :]
            self.pending.clear()
        self.pending.extend(pairs)
        return True

    def _is_old(self, record: KafkaRecord) -> bool:
        return time.time() * 1000 - record.timestamp > least_lag_ms(self._connection.topics.settings) / 2

    def _apply(self, record: KafkaRecord, pairs: Iterable[Pair], sheets: SheetMaker | None) -> bool:
        new = msgspec.json.decode(record.value or b"", type=CheckpointRecord)
        checkpoint = Checkpoint(new.log_offset, record.offset + 1, new.built, new.series, new.time_s)
        with writing(self._store.db):
            stored = self._store.checkpoint(self.partition)
            if self.checkpoint.series not in ("", new.series) or stored.views_offset < self.checkpoint.views_offset:
                if stored.series != new.series:
                    self._store.advance(self.partition, Checkpoint())
                return False
            if stored.views_offset < checkpoint.views_offset:
                self._store.put(self._not_erased(views_in(pairs), new.log_offset))
                self._store.put_sheets(sheets)
                self._store.advance(self.partition, checkpoint)
        self.checkpoint = checkpoint
        return True

    def _not_erased(self, views: Iterator[ChangedView], log_offset: int) -> Iterator[ChangedView]:
        """Returns the views, emptying those of users erased at or after `log_offset`, which workers have yet to do."""
        ahead = self._connection.control.registry.erasures("partition = ? AND offset >= ?", self.partition, log_offset)
        users = {erasure.user for erasure in ahead.values()}
        return ((user, section, b"" if user in users else view) for user, section, view in views) if users else views

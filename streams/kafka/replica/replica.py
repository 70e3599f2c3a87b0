"""A replica: a builder's copy, in SQLite, of one generation's views topic."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

import apsw
from aiokafka import AIOKafkaConsumer, TopicPartition

from daypack.projections.backend import ReadSheet, SheetMaker, Snapshot
from daypack.projections.storage import view_store
from daypack.projections.storage.rebuildable import discard_on_damage, is_damage
from daypack.projections.storage.sqlite import connect
from daypack.projections.storage.temp_buffer import TempBuffer
from daypack.projections.storage.view_store import ViewStore
from daypack.projections.storage.wal_checkpointer import WalCheckpointer
from daypack.streams.kafka.client.tasks import until_one_ends
from daypack.streams.kafka.replica.partition import PartitionState
from daypack.streams.kafka.topics.admin import VERIFY_EVERY_S, open_generation, verify_generation
from daypack.streams.kafka.topics.connection import Connection
from daypack.streams.kafka.topics.scan import fetch_ends, fetch_log_ends, lag_of

_FETCH_BYTES = 4 << 20


class Replica:
    """Copies a views topic to a SQLite file, which processes may share. It commits only whole batches of views."""

    def __init__(
        self, connection: Connection, generation: str, moved: Callable[[], None], sheets: SheetMaker | None
    ) -> None:
        self.generation = generation
        self._connection = connection
        self._topics = topics = connection.topics
        self._moved = moved
        self._sheets = sheets
        self._path = topics.stores / generation / "views.sqlite"
        self._reading = threading.Lock()
        self._store: ViewStore | None = None
        self._damaged = False
        self.offsets: dict[int, int] = {}
        """The log offset that each partition's views have been served at. No later read gets older views."""
        self.reached: dict[int, int] = {}
        """The log offset of each partition's stored views. It is below `offsets` during a rebuild."""
        self.uncopied = 0
        """How many records are still to be copied, of those that the views topic held when copying began."""
        self.complete_at_s = 0.0
        """When the replica became ready, its views held every event up to this time, in seconds since 1970."""
        self.ready = False
        """Whether the views topic has been copied, and each partition's views are built or its log was empty."""
        self.unbuilt = set(range(topics.partitions))
        """The partitions that no worker has ever folded to their end."""
        self.blank = set(range(topics.partitions))
        """The partitions in which no event has been folded yet, together with those in `unbuilt`."""

    def has(self, offsets: Mapping[int, int]) -> bool:
        return self.ready and all(self.offsets.get(partition, 0) >= end for partition, end in offsets.items())

    def read(self, user: bytes, read_sheet: ReadSheet | None) -> Snapshot | None:
        """Reads a user's views, from any thread. Returns None if the store has to be rebuilt first."""
        partition = self._topics.partition_of(user)
        least = self.offsets.get(partition, 0)
        try:
            with self._reading:
                found = self._store.snapshot(user, partition, read_sheet) if self._store else None
        except apsw.Error as error:
            self.ready, self._damaged = False, is_damage(error)
            return None
        return found if found and found.offset >= least else None

    async def run(self) -> None:
        """Keeps copying the views topic to the local store, until cancelled or until the broker or the disk fails."""
        await open_generation(self._topics, self.generation)
        with discard_on_damage(self._path, before=self.close):
            await until_one_ends(self._follow(), self._heartbeat(), self._watch())

    async def _heartbeat(self) -> None:
        """Stays in a consumer group, only so that `status` and `retire` can see that the generation is in use."""
        await asyncio.sleep(1)  # Wait first, so that a command which reads one packet exits without joining.
        async with self._topics.settings.broker.reader(group=self._topics.builders(self.generation)) as member:
            member.subscribe([self._topics.control])
            while True:
                await member.getmany(timeout_ms=10_000)

    async def _watch(self) -> None:
        await asyncio.sleep(VERIFY_EVERY_S)
        async with self._topics.settings.broker.admin() as admin:
            while await verify_generation(admin, self._topics, self.generation):
                await asyncio.sleep(VERIFY_EVERY_S)
        raise ConnectionError(f"the topics of {self.generation} have been deleted")

    async def _follow(self) -> None:
        topics, views = self._topics, self._topics.all_of(self._topics.views(self.generation))
        with closing(connect(self._path, view_store.SCHEMA)) as db, closing(WalCheckpointer(db)):
            store, folder = ViewStore(db), self._path.parent
            with self._reading:
                if self._store:
                    self._store.db.close()
                self._store = ViewStore(connect(self._path))
            states = {
                found: PartitionState(store, self._connection, found.partition, TempBuffer(folder)) for found in views
            }
            if any(state.checkpoint.log_offset < self.offsets.get(state.partition, 0) for state in states.values()):
                self.ready = False  # The file has been deleted, or replaced by an older one.
            try:
                async with topics.settings.broker.reader(fetch_bytes=_FETCH_BYTES) as reader:
                    await self._copy_views(reader, states)
            finally:
                for state in states.values():
                    state.pending.close()

    async def _copy_views(self, reader: AIOKafkaConsumer, states: dict[TopicPartition, PartitionState]) -> None:
        started_s = time.time()
        log_ends, ends = await fetch_log_ends(reader, self._topics), await fetch_ends(reader, list(states))
        reader.assign(list(states))
        for found, state in states.items():
            # Reading the last checkpoint again shows whether the topic is still the same one.
            reader.seek(found, max(state.checkpoint.views_offset - 2, 0))
        while not self._damaged:
            fetched = await reader.getmany(timeout_ms=200 if self.ready else 10)
            for found in [found for found, state in states.items() if found in fetched or state.held]:
                may_be_torn = self.ready and await reader.position(found) < (reader.last_stable_offset(found) or 0)
                if not states[found].take(fetched.get(found, []), may_be_torn, self._sheets if self.ready else None):
                    self.ready = False
                    raise ConnectionError(f"topic '{found.topic}' has been recreated")
            checkpoints = {state.partition: state.checkpoint for state in states.values()}
            self.reached = reached = {at: checkpoint.log_offset for at, checkpoint in checkpoints.items()}
            self.unbuilt = {at for at, checkpoint in checkpoints.items() if not checkpoint.built}
            # The first record of partition 0 is the log's identity.
            self.blank = self.unbuilt | {partition for partition, at in reached.items() if at <= (partition == 0)}
            if not self.ready:
                self.uncopied = lag_of(ends, {found.partition: await reader.position(found) for found in states})
                behind = [checkpoints[at] for at, end in log_ends.items() if reached[at] < end]
                self.complete_at_s = min((checkpoint.time_s for checkpoint in behind), default=started_s)
                is_built = all(checkpoint.built for checkpoint in behind)
                self.ready = is_built and not self.uncopied and not lag_of(self.offsets, reached)
            if self.ready:
                self.offsets = reached
            self._moved()
        raise apsw.CorruptError("a read found the views damaged")

    def close(self) -> None:
        with self._reading, suppress(apsw.Error):
            self.ready = self._damaged = False
            if store := self._store:
                self._store = None
                store.db.close()

"""A builder's tail of one generation's views topic, into its local store."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain
from typing import Any

import apsw
import msgspec

from daypack.projections import view_store
from daypack.projections.database import connect, delete_file, is_damage, writing
from daypack.projections.spool import Spool
from daypack.projections.view_store import ChangedView, Checkpoint, ViewStore
from daypack.streams.admin import open_generation
from daypack.streams.registry import Registry
from daypack.streams.scanning import ends_of, log_ends_of
from daypack.streams.supervision import until_one_ends
from daypack.streams.topics import Topics
from daypack.streams.view_records import CHECKPOINT_KEY, Mark, views_in

logger = logging.getLogger("daypack")


class Tail:
    """Applies each checkpoint's records at once. Several processes may tail into one store."""

    def __init__(self, topics: Topics, generation: str, moved: Callable[[], None]) -> None:
        self.generation = generation
        self._topics = topics
        self._moved = moved
        self._path = topics.stores / generation / "views.sqlite"
        self._reading = threading.Lock()
        self._store: ViewStore | None = None
        self._damaged = False
        self.offsets: dict[int, int] = {}
        """The furthest that each partition's views have been. Reads never go back behind this."""
        self.reached: dict[int, int] = {}
        self.complete_at_s = 0.0
        """When the tail became ready, the views held all events up to this time, in seconds since 1970."""
        self.ready = False
        """Whether the tail has caught up, with views that the workers had built."""

    def has(self, offsets: Mapping[int, int]) -> bool:
        return self.ready and all(self.offsets.get(partition, 0) >= end for partition, end in offsets.items())

    def read(self, user: bytes) -> tuple[dict[str, bytes], int] | None:
        """Any thread may call it. Returns None if the store has to be rebuilt first."""
        partition = self._topics.partition_of(user)
        least = self.offsets.get(partition, 0)
        try:
            with self._reading:
                found = self._store.read(user, partition) if self._store else None
        except apsw.Error as error:
            self.ready, self._damaged = False, is_damage(error)
            return None
        return found if found and found[1] >= least else None

    async def run(self) -> None:
        """Runs until it is cancelled, or until the broker or the disk fails."""
        await open_generation(self._topics, self.generation)
        try:
            await until_one_ends(self._follow(), self._attend())
        except apsw.Error as error:
            if self._damaged or is_damage(error):
                logger.warning("The local views in %s are damaged. Rebuilding them.", self._path)
                self.close()
                delete_file(self._path)
                self._damaged = False
            raise

    async def _attend(self) -> None:
        """Sits in a group for no other reason than to show that the generation is in use."""
        await asyncio.sleep(1)  # A command that reads one packet is gone by then.
        async with self._topics.settings.broker.reader(group=self._topics.builders(self.generation)) as member:
            member.subscribe([self._topics.control])
            while True:
                await member.getmany(timeout_ms=10_000)

    async def _follow(self) -> None:
        topics, views = self._topics, self._topics.all_of(self._topics.views(self.generation))
        with (
            closing(connect(self._path, view_store.SCHEMA)) as db,
            closing(connect(topics.folder / "registry.sqlite")) as shared,
        ):
            store, registry = ViewStore(db), Registry(shared)
            with self._reading:
                if self._store:
                    self._store.db.close()
                self._store = ViewStore(connect(self._path))
            lanes = {found: _Lane(store, registry, found.partition, Spool(self._path.parent)) for found in views}
            try:
                async with topics.settings.broker.reader() as reader:
                    await self._tail(reader, lanes)
            finally:
                for lane in lanes.values():
                    lane.pending.close()

    async def _tail(self, reader: Any, lanes: dict[Any, "_Lane"]) -> None:
        started_s = time.time()
        log_ends, ends = await log_ends_of(reader, self._topics), await ends_of(reader, list(lanes))
        reader.assign(list(lanes))
        for found, lane in lanes.items():
            reader.seek(found, lane.checkpoint.views_offset)
        while not self._damaged:
            for found, records in (await reader.getmany(timeout_ms=200 if self.ready else 10)).items():
                if not lanes[found].take(records):
                    self.ready = False
                    raise ConnectionError(f"topic '{found.topic}' has been made anew")
            self.reached = reached = {lane.partition: lane.checkpoint.log_offset for lane in lanes.values()}
            if not self.ready:
                behind = [
                    lane.checkpoint.time_s
                    for lane in lanes.values()
                    if reached[lane.partition] < log_ends.get(lane.partition, 0)
                ]
                self.complete_at_s = min(behind, default=started_s)
                self.ready = (
                    all([await reader.position(found) >= ends[found.partition] for found in lanes])
                    and all(
                        lane.checkpoint.built or reached[at] >= log_ends.get(at, 0)
                        for at, lane in enumerate(lanes.values())
                    )
                    and all(reached[at] >= before for at, before in self.offsets.items())
                )
            if self.ready:
                self.offsets = reached
            self._moved()
        raise apsw.CorruptError("a read found the views damaged")

    def close(self) -> None:
        with self._reading, suppress(apsw.Error):
            self.ready = False
            if store := self._store:
                self._store = None
                store.db.close()


class _Lane:
    """One partition of the tail."""

    def __init__(self, store: ViewStore, registry: Registry, partition: int, pending: Spool) -> None:
        self._store = store
        self._registry = registry
        self.partition = partition
        self.pending = pending
        self.checkpoint = store.checkpoint(partition)

    def take(self, records: list[Any]) -> bool:
        """Applies all up to the last checkpoint, and keeps the rest. Returns False if it must start again."""
        last = next((at for at in reversed(range(len(records))) if records[at].key == CHECKPOINT_KEY), -1)
        pairs = [(record.key or b"", record.value or b"") for record in records]
        if last >= 0:
            mark = msgspec.json.decode(records[last].value, type=Mark)
            checkpoint = Checkpoint(mark.log_offset, records[last].offset + 1, mark.built, mark.series, mark.time_s)
            with writing(self._store.db):
                stored = self._store.checkpoint(self.partition)
                if (
                    self.checkpoint.series not in ("", mark.series)
                    or stored.views_offset < self.checkpoint.views_offset
                ):
                    if stored.series != mark.series:
                        self._store.advance(self.partition, Checkpoint())
                    return False
                if stored.views_offset < checkpoint.views_offset:
                    self._store.put(self._not_erased(views_in(chain(self.pending, pairs[:last])), mark.log_offset))
                    self._store.advance(self.partition, checkpoint)
            self.checkpoint = checkpoint
            self.pending.clear()
        self.pending.extend(pairs[last + 1 :])
        return True

    def _not_erased(self, views: Iterator[ChangedView], log_offset: int) -> Iterator[ChangedView]:
        """A generation that has not reached an erasure yet still sends that user's views."""
        ahead = self._registry.erasures("partition = ? AND offset >= ?", self.partition, log_offset)
        users = {erasure.user for erasure in ahead.values()}
        return ((user, section, b"" if user in users else view) for user, section, view in views) if users else views

"""Who has been erased, and so which later events must be dropped.

The log holds four kinds of record about erasure, none with anything but hashes and a time. The fold
keeps their effect beside its rows, and publishers keep a copy to turn late retries away at the door.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b

import apsw
import msgspec

from daypack.projections.events.envelope import Entry, envelope_in, identity_of
from daypack.projections.events.sort_keys import EPOCH, MICROSECOND

SCHEMA = """
CREATE TABLE erased(user BLOB PRIMARY KEY, time_us INTEGER) WITHOUT ROWID;
CREATE TABLE erased_ids(user BLOB, id BLOB, PRIMARY KEY(user, id)) WITHOUT ROWID;
"""

COMMAND_PREFIX = b"!"
"""Starts each record of the log that is an order to the fold. No event starts with it."""

_IDS_IN_A_COMMAND = 10_000


class Erase(msgspec.Struct, tag="erase"):
    """Drops all that came before. Later events are dropped if they are dated before `time_us`."""

    time_us: int


class Block(msgspec.Struct, tag="block"):
    """An erasure that was made in another log. It drops later events as that would, and nothing that came before."""

    time_us: int


class EraseIds(msgspec.Struct, tag="erase-ids"):
    """The erased events' ids, hashed. They outlive the events, so a retry is dropped after a replay too."""

    ids: list[bytes]


class Lift(msgspec.Struct, tag="lift"):
    """Lets an erased user's history be published again."""


class Resolve(msgspec.Struct, tag="resolve"):
    """Removes a dead letter, whose corrected event has been sent."""

    origin: str


Relayable = Block | EraseIds | Lift
"""The orders that change only what is turned away from now on."""
Command = Erase | Relayable | Resolve

_decode_command = msgspec.json.Decoder(Command).decode


def record_of(order: Command) -> bytes:
    return COMMAND_PREFIX + msgspec.json.encode(order)


def command_in(raw: bytes) -> Command | None:
    try:
        order: Command | None = _decode_command(raw[1:]) if raw.startswith(COMMAND_PREFIX) else None
    except ValueError:
        return None
    return order


def hashed_id(identity: bytes) -> bytes:
    return blake2b(identity, digest_size=12).digest()


def id_commands(ids: Iterable[bytes]) -> Iterator[EraseIds]:
    listed = sorted(ids)
    return (EraseIds(listed[at : at + _IDS_IN_A_COMMAND]) for at in range(0, len(listed), _IDS_IN_A_COMMAND))


class ErasedUsers:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def is_empty(self) -> bool:
        return self._db.execute("SELECT 1 FROM erased LIMIT 1").get is None

    def time_us(self, user: bytes) -> int | None:
        """Returns when the user was erased, if they were and it has not been lifted."""
        found: int | None = self._db.execute("SELECT time_us FROM erased WHERE user = ?", (user,)).get
        return found

    def apply(self, user: bytes, order: Command) -> None:
        match order:
            case Erase() | Block():
                sql = (
                    "INSERT INTO erased VALUES(?, ?) ON CONFLICT DO UPDATE SET time_us = max(time_us, excluded.time_us)"
                )
                self._db.execute(sql, (user, order.time_us))
            case EraseIds() if self.time_us(user) is not None:
                self.keep_ids(user, order.ids)
            case Lift():
                self._db.execute(
                    "DELETE FROM erased WHERE user = ?; DELETE FROM erased_ids WHERE user = ?", (user, user)
                )

    def orders(self) -> Iterator[tuple[bytes, Block | EraseIds]]:
        """Yields the orders that would bring another log to the same state."""
        for user, time_us in self._db.execute("SELECT user, time_us FROM erased"):
            yield user, Block(time_us)
            ids = self._db.execute("SELECT id FROM erased_ids WHERE user = ?", (user,))
            yield from ((user, order) for order in id_commands(id_ for (id_,) in ids))

    def keep_ids(self, user: bytes, ids: Iterable[bytes]) -> None:
        """They have no effect until the user is erased."""
        self._db.executemany("INSERT OR IGNORE INTO erased_ids VALUES(?, ?)", [(user, id_) for id_ in ids])

    def covers(self, user: bytes, raw: bytes) -> bool:
        """Whether this is an event from before its user's erasure: dated before it, or with an erased id."""
        time_us = self.time_us(user)
        if time_us is None or (event := envelope_in(raw)) is None:
            return False
        sql = "SELECT 1 FROM erased_ids WHERE user = ? AND id = ?"
        return event.time < EPOCH + time_us * MICROSECOND or bool(
            self._db.execute(sql, (user, hashed_id(identity_of(event)))).get
        )


class LateFilter:
    """Keeps the entries that an erasure covers out of one write to the log, and counts them for each request."""

    def __init__(self, erased: ErasedUsers) -> None:
        self._erased = erased
        self._anyone = not erased.is_empty()
        self.dropped: defaultdict[int, int] = defaultdict(int)

    def admitted(self, entries: Iterable[Entry], request: int = 0) -> Iterable[Entry]:
        return self._sifted(entries, request) if self._anyone else entries

    def _sifted(self, entries: Iterable[Entry], request: int) -> Iterator[Entry]:
        for entry in entries:
            if self._erased.covers(*entry):
                self.dropped[request] += 1
            else:
                yield entry

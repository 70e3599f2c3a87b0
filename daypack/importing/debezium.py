"""The record schema for a source that reads Debezium's change events from MySQL or Postgres."""

from base64 import b64encode
from hashlib import md5
from typing import Any, Literal, Self
from uuid import UUID

from pydantic import Field, Json, model_validator

from daypack.projections.events.sort_keys import EPOCH, MICROSECOND
from daypack.projections.schema.items import Item
from daypack.projections.spec.sources import stable_id

_PARTIAL = "the change lacks some of its row. On Postgres, set REPLICA IDENTITY FULL on the table"
_RANKS = {"r": 0, "d": 1, "c": 2, "u": 2}
"""Orders changes that share a position in the database's log: snapshot read, then delete, then create or update."""


def _placeholders(text: str) -> list[Any]:
    """Returns the placeholder `text` as Debezium encodes it for each column type, when Postgres omits a long value."""
    raw = text.encode()
    binary, uuid = b64encode(raw).decode(), UUID(bytes=md5(raw, usedforsecurity=False).digest(), version=3)
    return [text, binary, [text], [binary], list(raw), [str(uuid)], {text: text}, f'{{"{text}":"{text}"}}']


_UNAVAILABLE = _placeholders("__debezium_unavailable_value")


class Origin(Item):
    name: str | None = None
    db: str | None = None
    table: str | None = None
    ts_ms: int | None = None
    file: str | None = None
    pos: int | None = None
    row: int | None = None
    lsn: int | None = None
    sequence: Json[list[int | None]] | None = None
    """Postgres's log positions (LSNs) of the last commit and this change. Incremental snapshot rows have only these."""


class RowChange(Item):
    op: Literal["c", "r", "u", "d"]
    before: dict[str, Any] | None = None
    after: dict[str, Any] | None = None
    source: Origin
    ts_ms: int | None = None

    @model_validator(mode="after")
    def _require_row_and_position(self) -> Self:
        if not self.row or any(value in _UNAVAILABLE for value in self.row.values()):
            raise ValueError(_PARTIAL)
        if self.source.lsn is None and (self.source.file is None or self.source.pos is None) and self.op != "r":
            raise ValueError("source has no log position: neither MySQL's 'file' and 'pos', nor Postgres's 'lsn'")
        return self

    @property
    def is_delete(self) -> bool:
        return self.op == "d"

    @property
    def row(self) -> dict[str, Any]:
        """The row after the change or, for a delete, before it."""
        return (self.before if self.is_delete else self.after) or {}

    def former(self, column: str) -> Any:
        """Returns a column's value before the change, or None for a new row. Raises if the database left it out.

        By default Postgres sends only the old key, and Debezium fills the other columns with null, 0 or "".
        """
        if self.op in ("c", "r") or column not in self.row:
            return None
        before = self.before or {}
        if self.source.lsn is not None and (column not in before or (self.is_delete and before[column] in (0, ""))):
            raise ValueError(_PARTIAL)
        return before.get(column)

    @property
    def position(self) -> dict[str, Any]:
        """Returns three fields that sort in the database's log order, for use as a section's `version` fields."""
        at = self.source
        if at.file:
            place, row = at.pos or 0, at.row or 0
        else:
            # Take the last commit's LSN if it is later: a write made before a snapshot may be committed after it.
            place = max(lsn or 0 for lsn in (at.lsn, *(at.sequence or ())))
            row = 0 if self.op == "r" else at.lsn or 0
        return {
            # Padded to sort as text, since MySQL's file number can outgrow its usual six digits.
            "log_file": (at.file or "").rpartition(".")[2].zfill(10),
            "log_position": place,
            "log_row": 3 * row + _RANKS[self.op],
        }

    def to_event(self, event_type: str, data: dict[str, Any], user: object = None) -> dict[str, Any]:
        """Returns the change as an event. A redelivered change gets the same id. `user` defaults to --user."""
        at = self.source
        ms = at.ts_ms or self.ts_ms  # The database's own time may be 0 in a snapshot.
        place = at.lsn or self.position  # Not `sequence`, which may differ when the change is sent again.
        return {
            "id": stable_id(at.name, at.db, at.table, place, self.op, sorted(self.row.items()), event_type),
            "type": event_type,
            "subject": None if user is None else str(user),
            "time": EPOCH + ms * 1000 * MICROSECOND if ms else None,
            "data": data,
            # A second delivery is a repeat, though the connector's time and the position in its data may differ.
            "daypackvaries": "time,data",
        }


class Debezium(Item):
    """One Debezium message: either a change event itself, or an object with the change as `payload` and a `schema`.

    `changes` has one item, or none if the message is a tombstone or one of Postgres's logical messages.
    """

    changes: list[RowChange] = Field(alias="payload")

    @model_validator(mode="before")
    @classmethod
    def _unwrapped(cls, message: Any) -> Any:
        change = message["payload"] if isinstance(message, dict) and "payload" in message else message
        op = change.get("op") if isinstance(change, dict) else None
        if op == "t":
            raise ValueError("a truncate names no rows, so it cannot be applied. Delete the rows instead")
        return {"payload": [] if change is None or op == "m" else [change]}

"""Debezium's change events from MySQL and Postgres, as the record of a source."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from daypack.projections.items import Item
from daypack.projections.ordering import EPOCH, MICROSECOND
from daypack.projections.sources import stable_id

_UNAVAILABLE = "__debezium_unavailable_value"


class Origin(Item):
    name: str | None = None
    db: str | None = None
    table: str | None = None
    ts_ms: int | None = None
    file: str | None = None
    pos: int | None = None
    row: int | None = None
    lsn: int | None = None


class Change(Item):
    op: Literal["c", "r", "u", "d"]
    before: dict[str, Any] | None = None
    after: dict[str, Any] | None = None
    source: Origin
    ts_ms: int | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.row or _UNAVAILABLE in self.row.values():
            raise ValueError("the change lacks some of its row. On Postgres, set REPLICA IDENTITY FULL on the table")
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

    @property
    def position(self) -> dict[str, Any]:
        """The fields `log_file`, `log_position` and `log_row`, which as a `version` sort as the database's log."""
        at = self.source
        if not at.file:
            return {"log_file": "wal", "log_position": at.lsn or 0, "log_row": 0}
        # Files are numbered, and the number outgrows its six digits.
        return {"log_file": at.file.rpartition(".")[2].zfill(10), "log_position": at.pos or 0, "log_row": at.row or 0}

    def to_event(self, event_type: str, data: dict[str, Any], user: object = None) -> dict[str, Any]:
        """The id is the same when a connector sends the change again. Without a `user`, it is the import's."""
        at = self.source
        ms = at.ts_ms or self.ts_ms  # A snapshot's rows may have 0 as their own.
        return {
            "id": stable_id(at.name, at.db, at.table, self.position, self.op, sorted(self.row.items()), event_type),
            "type": event_type,
            "subject": None if user is None else str(user),
            "time": EPOCH + ms * 1000 * MICROSECOND if ms else None,
            "data": data,
        }


class Debezium(Item):
    """One message, bare or as the `payload` beside a `schema`. It holds one change, or none if it is a tombstone."""

    changes: list[Change] = Field(alias="payload")

    @model_validator(mode="before")
    @classmethod
    def _unwrapped(cls, message: Any) -> Any:
        change = message["payload"] if isinstance(message, dict) and "payload" in message else message
        if isinstance(change, dict) and change.get("op") == "t":
            raise ValueError("a truncate names no rows, so it cannot be applied. Delete the rows instead")
        return {"payload": [] if change is None else [change]}

"""The record schema for a source that reads Segment's messages."""

from typing import Any, Self

from pydantic import AliasChoices, AwareDatetime, Field, model_validator

from daypack.projections.schema.items import Item
from daypack.projections.spec.sources import stable_id

# In order of preference. `sentAt` is last because it comes from the device, whose clock may be wrong.
_TIMES = AliasChoices("timestamp", "originalTimestamp", "receivedAt", "sentAt")


class Call(Item):
    type: str
    user: str | None = Field(None, validation_alias=AliasChoices("userId", "anonymousId"))
    message_id: str | None = Field(None, alias="messageId")
    time: AwareDatetime | None = Field(None, validation_alias=_TIMES)
    event: str | None = None
    traits: dict[str, Any] = Field(default_factory=dict)
    properties: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _as_sent(cls, call: Any) -> Any:
        """Drops the null and "" that Segment's libraries send for missing values, and infers `type` if it is absent."""
        if not isinstance(call, dict):
            return call
        call = {name: value for name, value in call.items() if value not in (None, "")}
        if "event" in call:
            return {"type": "track", **call}
        return {"type": "identify", **call} if "traits" in call and "groupId" not in call else call

    @model_validator(mode="after")
    def _require_event_name(self) -> Self:
        if self.type == "track" and self.event is None:
            raise ValueError("a track call needs an 'event'")
        return self

    def to_event(self, event_type: str, data: dict[str, Any]) -> dict[str, Any]:
        """Returns this call as an event. With neither `messageId` nor a time it has no id, so a retry counts twice."""
        event_id = self.message_id or (stable_id(self) if self.time else None)
        return {
            "id": event_id,
            "type": event_type,
            "subject": self.user,
            "time": self.time,
            "data": data,
            "daypackvaries": "time",  # Segment recomputes the time for a retry, which must still be a repeat.
        }


class Segment(Item):
    """A message from Segment, holding one API call (such as `track` or `identify`) or a batch of calls."""

    calls: list[Call] = Field(alias="batch")

    @model_validator(mode="before")
    @classmethod
    def _as_batch(cls, message: Any) -> Any:
        return message if isinstance(message, dict) and "batch" in message else {"batch": [message]}

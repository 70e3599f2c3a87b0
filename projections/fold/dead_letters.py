"""Makes dead letters: records of the log that could not be folded, each with its cause. Their events are skipped."""

import msgspec
from pydantic import ValidationError

from daypack.projections.errors import problems_in
from daypack.projections.events.envelope import Refused
from daypack.projections.user_functions.calls import spec_place_of

REUSED_ID = (
    "id: an earlier event of this user and source has the same id and other content. "
    "Give each event its own id, also when it updates the same row."
)


class DeadLetter(msgspec.Struct):
    origin: str
    """The topic, partition and offset that the record came from."""
    cause: str
    record: str


def dead_letter(origin: str, raw: bytes, error: BaseException) -> DeadLetter:
    place = spec_place_of(error)
    if not isinstance(error, ValidationError):
        cause = f"{place or type(error).__name__}: {_message_of(error)}"
    elif place:  # The handler built an invalid item, so the error's fields are not in the event's `data`.
        cause = f"{place}: {'; '.join(map(str, problems_in(error)))}"
    else:
        cause = "; ".join(map(str, problems_in(error, "data")))
    try:
        refused = msgspec.json.decode(raw, type=Refused)
    except (ValueError, RecursionError):
        cause = cause.encode(errors="backslashreplace").decode()
        return DeadLetter(origin, cause[:2000], raw.decode(errors="backslashreplace"))
    return DeadLetter(refused.origin, refused.cause, refused.record)


def _message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # An exception class of the spec has a faulty `__str__`.
        return "it has no message that can be shown"

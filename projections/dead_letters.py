"""A dead letter says which record of the log changed nothing, and why."""

import msgspec
from pydantic import ValidationError

from daypack.projections.errors import problems_in
from daypack.projections.events import Refused


class DeadLetter(msgspec.Struct):
    origin: str
    """The topic, partition and offset that the record came from."""
    cause: str
    record: str


def dead_letter(origin: str, raw: bytes, error: Exception) -> DeadLetter:
    if isinstance(error, ValidationError):
        cause = "; ".join(map(str, problems_in(error, "data")))
    else:
        cause = f"{type(error).__name__}: {error}"
    try:
        refused = msgspec.json.decode(raw, type=Refused)
    except (ValueError, RecursionError):
        cause = cause.encode(errors="backslashreplace").decode()
        return DeadLetter(origin, cause[:2000], raw.decode(errors="backslashreplace"))
    return DeadLetter(refused.origin, refused.cause, refused.record)

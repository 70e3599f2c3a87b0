"""A position is a point in a log, as text. `<log id>.0-41.3-7` is offset 41 of partition 0 and 7 of partition 3."""

import re
from collections.abc import Mapping

from daypack.projections.errors import BadRequest, quoted

_ANY_PARTITION = 10**5
_POSITION = re.compile(r"[0-9a-f]{12}(\.\d{1,5}-\d{1,19})*", re.ASCII)


def position(log_id: str, offsets: Mapping[int, int]) -> str:
    return ".".join([log_id, *(f"{partition}-{offset}" for partition, offset in sorted(offsets.items()))])


def offsets_in(text: str, log_id: str, partitions: int) -> dict[int, int]:
    """Parses a position into an offset for each partition. Raises `BadRequest` unless it is in the log `log_id`."""
    if not _POSITION.fullmatch(text):
        raise BadRequest(f"after: must be a position that publishing returned, got {quoted(text)}")
    named, *pairs = text.split(".")
    offsets = {int(partition): int(offset) for partition, offset in (pair.split("-") for pair in pairs)}
    if named != log_id or any(partition >= partitions for partition in offsets):
        raise BadRequest(f"after: {quoted(text)} is a position in another log. This log is {log_id}.")
    return offsets


def later_of(first: str | None, second: str) -> str:
    """Merges two positions, taking each partition's higher offset. If their logs differ, returns `second`."""
    log_id = second.partition(".")[0]
    if first is None or not first.startswith(log_id):
        return second
    one, other = (offsets_in(text, log_id, _ANY_PARTITION) for text in (first, second))
    return position(log_id, {at: max(one.get(at, 0), other.get(at, 0)) for at in one | other})

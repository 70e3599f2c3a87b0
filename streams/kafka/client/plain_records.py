"""Has a consumer hand out records as aiokafka's parser makes them.

Its own wrapping of each one costs several times more than the parsing does.
"""

from collections.abc import Sequence
from typing import Any, Protocol


class KafkaRecord(Protocol):
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int
    """In milliseconds."""
    headers: Sequence[tuple[str, bytes | None]]


class _Fetched(dict[Any, Any]):
    def __setitem__(self, partition: Any, result: Any) -> None:
        if records := getattr(result, "_partition_records", None):
            records._consumer_record = lambda _, record: record
        super().__setitem__(partition, result)


def use_plain_records(consumer: Any) -> None:
    """Call it once the consumer has started."""
    if not isinstance(consumer._fetcher._records, _Fetched):
        consumer._fetcher._records = _Fetched(consumer._fetcher._records)

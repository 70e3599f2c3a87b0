"""A buffer for records that must be stored all at once. It spills to a temporary file, so memory stays bounded."""

from collections.abc import Iterable, Iterator
from itertools import islice
from os import SEEK_END
from pathlib import Path
from tempfile import SpooledTemporaryFile

import msgspec

_IN_MEMORY_BYTES = 4 << 20
_CHUNK_RECORDS = 64

Pair = tuple[bytes, bytes]

_decode = msgspec.msgpack.Decoder(list[Pair]).decode


class TempBuffer:
    def __init__(self, folder: Path | None = None) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder) if folder else None)  # noqa: SIM115

    def extend(self, records: Iterable[Pair]) -> None:
        records = iter(records)
        while chunk := list(islice(records, _CHUNK_RECORDS)):
            encoded = msgspec.msgpack.encode(chunk)
            self._file.write(len(encoded).to_bytes(4) + encoded)

    @property
    def size_bytes(self) -> int:
        return self._file.seek(0, SEEK_END)

    def __iter__(self) -> Iterator[Pair]:
        self._file.seek(0)
        while length := self._file.read(4):
            yield from _decode(self._file.read(int.from_bytes(length)))

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()

    def close(self) -> None:
        self._file.close()

"""Splits a file or a request body into events: one JSON object, an array of them, or JSON Lines."""

import codecs
from collections.abc import Iterator
from itertools import chain
from typing import IO

import msgspec

from daypack.projections.errors import BadEvents, Problem

_decode_raw = msgspec.json.Decoder(msgspec.Raw).decode


def json_records(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """Yields each record's JSON, after the line or the place in the array where it stands."""
    lines = enumerate(chain([file.readline().removeprefix(codecs.BOM_UTF8)], file), 1)
    number, first = next(((number, line) for number, line in lines if line.strip()), (0, b""))
    start = first.strip()
    if start.startswith(b"[") or (start.startswith(b"{") and not start.endswith(b"}")):
        document = b"\n" * (number - 1) + first + file.read()
        try:
            yield from _document(document)
            return
        except (ValueError, RecursionError) as error:
            # The first of many lines may be broken. Such lines all start at the margin.
            if start.startswith(b"[") or b"\n{" not in document[number:]:
                raise BadEvents([_syntax_problem(document, error)]) from None
        lines = enumerate(document.split(b"\n"), 1)
    else:
        lines = chain([(number, first)], lines)  # type: ignore[assignment]
    for number, line in lines:
        if line := line.removeprefix(codecs.BOM_UTF8).strip():  # Files that were joined have a mark each.
            yield f"line {number}", line


def _document(document: bytes) -> list[tuple[str, bytes]]:
    if not document.lstrip().startswith(b"["):
        return [("event 1", bytes(_decode_raw(document)))]
    records = msgspec.json.decode(document, type=list[msgspec.Raw])
    return [(f"event {number}", bytes(record)) for number, record in enumerate(records, 1)]


def _syntax_problem(document: bytes, error: Exception) -> Problem:
    at = str(error).rpartition("(byte ")[2].rstrip(")")
    line = document.count(b"\n", 0, int(at) if at.isdigit() else len(document.rstrip())) + 1
    return Problem("", f"not valid UTF-8 JSON ({error})", f"line {line}")

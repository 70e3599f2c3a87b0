"""Splits a file or a request body into records, in bounded memory: JSON arrays, JSON Lines, or objects in a row."""

import json
import re
from collections.abc import Iterator
from typing import IO

from daypack.projections.errors import BadEvents, bad_event
from daypack.projections.ingest.unreadable import why_compressed

MAX_RECORD_BYTES = 2 << 20
"""The size limit of one JSON value. It exceeds an event's, as a `@source` may be given a batch or a record's schema."""

# Matches white space and byte-order marks. Concatenated files may have a mark at the start of each part.
_BLANK = re.compile(r"[ \t\r\n]*(?:\xef\xbb\xbf[ \t\r\n]*)*")
_MARGIN = re.compile(r"\n(?=[^\s}\]])")
_scan = json.JSONDecoder().raw_decode


def json_records(file: IO[bytes]) -> Iterator[tuple[str, bytes | BadEvents]]:
    """Yields each record's place, such as "line 3", with its JSON, or with a `BadEvents` if it is not valid JSON."""
    window, count = _Window(file), 0
    if window.peek() not in ("{", "[") and (cause := why_compressed(window.text[:16].encode("latin-1"))):
        yield "line 1", bad_event(cause)
        return
    while first := window.peek():
        try:
            if first != "[":
                yield f"line {window.line()}", window.take()
                continue
            for record in _elements(window):
                count += 1
                yield f"event {count}", record
        except _Broken as broken:
            # In JSON Lines each record starts an unindented line, so reading can resume at the next such line.
            resume = None if first == "[" or broken.is_endless else _MARGIN.search(window.text, window.at)
            end = len(window.text[: resume.start() if resume else None].rstrip())
            yield f"line {window.line(max(window.at, min(broken.at, end)))}", broken.refusal
            if not resume:
                return
            window.at = resume.end()


class _Broken(Exception):
    def __init__(self, cause: str, at: int, is_endless: bool = False) -> None:
        self.refusal = bad_event(cause if is_endless else f"not valid UTF-8 JSON ({cause})")
        self.at, self.is_endless = at, is_endless


class _Window:
    """A sliding buffer over the file, decoded as Latin-1 so that each character is one byte. UTF-8 is checked later."""

    def __init__(self, file: IO[bytes]) -> None:
        self.text, self.at = "", 0
        self._file, self._has_ended = file, False
        self._line, self._counted = 1, 0

    def line(self, at: int | None = None) -> int:
        """Returns the file's line number at index `at` of the buffer (or `self.at`). `at` must never go back."""
        at = self.at if at is None else at
        self._line += self.text.count("\n", self._counted, at)
        self._counted = at
        return self._line

    def peek(self) -> str:
        """Skips white space, fills the buffer to hold any record, and returns the next character, if any."""
        while True:
            self.at = _BLANK.match(self.text, self.at).end()  # type: ignore[union-attr]
            if self._has_ended or len(self.text) - self.at > MAX_RECORD_BYTES:
                return self.text[self.at : self.at + 1]
            self.line()
            more = self._file.read(MAX_RECORD_BYTES)
            self._has_ended = not more
            self.text, self.at, self._counted = self.text[self.at :] + more.decode("latin-1"), 0, 0

    def take(self) -> bytes:
        start, cause = self.at, None
        try:
            reached = end = _scan(self.text, start)[1]
        except json.JSONDecodeError as error:
            cause, end = error.msg.removesuffix(" at").removesuffix(" starting"), error.pos
            reached = len(self.text) if cause == "Unterminated string" else end
        except (ValueError, RecursionError):
            raise _Broken("a number is too long, or values are nested too deeply", start) from None
        if reached - start > MAX_RECORD_BYTES:
            limits = "An event may have 256 KiB, and a source's record 2 MiB"
            raise _Broken(f"the record does not end within {MAX_RECORD_BYTES:,} bytes. {limits}.", start, True)
        if cause:
            raise _Broken(cause, end)
        self.at = end
        return self.text[start:end].encode("latin-1")


def _elements(window: _Window) -> Iterator[bytes]:
    window.at += 1
    following = window.peek()
    while following != "]":
        yield window.take()
        following = window.peek()
        if following == ",":
            window.at += 1
            window.peek()
        elif following != "]":
            raise _Broken("Expecting ',' or ']'", window.at)
    window.at += 1

"""Shortens text without splitting a character as the reader sees it."""

from functools import cache
from typing import Any

ELLIPSIS = "…"


def clip(text: str, max_chars: int) -> str:
    """Returns the longest start of `text` that, with an ellipsis, has at most `max_chars` code points."""
    end = max_chars - 1
    around = text[max(end - 1, 0) : end + 1]
    if not around.isascii() or around == "\r\n":
        # A match that starts inside a character still ends where that does, as it sees the text before it.
        while end > 0 and _character().match(text, end - 1, end + 1).end() > end:
            end -= 1
    return text[:end] + ELLIPSIS


@cache
def _character() -> Any:
    import regex  # Slow to load, and most cuts fall between two ASCII characters.

    return regex.compile(r"\X")

"""Shortens text without splitting a visible character, such as an emoji that is made of several code points."""

from functools import cache
from typing import Any

ELLIPSIS = "…"


def clip(text: str, max_chars: int) -> str:
    """Returns as much of the start of `text` as fits in `max_chars` code points, counting the added ellipsis."""
    end = max_chars - 1
    around = text[max(end - 1, 0) : end + 1]
    if not around.isascii() or around == "\r\n":
        # Step back to a character boundary. The regex sees earlier text, so a match may start inside a character.
        while end > 0 and _character().match(text, end - 1, end + 1).end() > end:
            end -= 1
    return text[:end] + ELLIPSIS


@cache
def _character() -> Any:
    import regex  # Slow to load, and most cuts fall between two ASCII characters.

    return regex.compile(r"\X")

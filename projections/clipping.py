"""Shortens text without splitting a character as the reader sees it."""

ELLIPSIS = "…"


def clip(text: str, max_chars: int) -> str:
    """Returns the longest start of `text` that, with an ellipsis, has at most `max_chars` code points."""
    end = max_chars - 1
    around = text[max(end - 1, 0) : end + 1]
    if not around.isascii() or around == "\r\n":
        import regex  # Slow to load, and most cuts fall between two ASCII characters.

        end = max_chars - len(regex.findall(r"\X", text[:max_chars])[-1])
    return text[:end] + ELLIPSIS

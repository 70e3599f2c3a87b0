"""Explains unreadable input where a JSON or CSV parser's own message would not: compression, NaN and Infinity."""

import re

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "zip (as an .xlsx file is)": rb"PK\x03\x04",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\x00",
    "lz4": rb"\x04\x22\x4d\x18",
    "snappy": rb"\xff\x06\x00\x00sNaPpY|\x82SNAPPY\x00",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "rar": rb"Rar!\x1a\x07",
    "zlib (deflate)": rb"\x78[\x01\x9c\xda]",
}
# Finds NaN and Infinity. It matches strings too, so that those words are skipped inside a string.
_STRING_OR_NON_FINITE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(?<![^\s:,\[])(NaN|-?Infinity)\b')


def why_compressed(start: bytes) -> str | None:
    """Returns an error message naming the compression format that a file's first bytes, `start`, show, or else None."""
    for name, signature in _SIGNATURES.items():
        if re.match(signature, start):
            return f"compressed with {name}. Decompress it first"
    return None


def why_not_json(raw: bytes, error: Exception) -> str:
    """Returns a message that says why `raw` is not JSON, given the `error` that the parser raised."""
    non_finite = next((found[1] for found in _STRING_OR_NON_FINITE.finditer(raw) if found[1]), None)
    cause = f"JSON has no {non_finite.decode()}. Write null, or leave the field out" if non_finite else error
    return why_compressed(raw) or f"not valid UTF-8 JSON ({cause})"

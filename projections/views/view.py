"""A view is the bounded part of one user's section, rendered and measured, ready to be joined into a packet."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import accumulate
from operator import or_
from typing import Any

import msgspec

Piece = Sequence[Any]
"""One rendered item, as three values for each shape: its JSON, that JSON's length in characters, and a bit for each
cut made. If the section has `Layout.capped_lists`, a list of their uncut lengths comes last."""


SharedRow = tuple[bytes, bytes]
"""A row's key and its uncut JSON."""


class ShapedItems(msgspec.Struct, array_like=True, gc=False):
    """A view's items, rendered in one shape. The lists are running totals: `chars[3]` is for the first three items."""

    text: bytes
    sizes: list[int]
    """The running size of the items in bytes, without the commas between them."""
    chars: list[int]
    lost: list[int]


class View(msgspec.Struct, array_like=True, gc=False):
    totals: list[int]
    """The true number of rows in each tier: one tier for each pin, and a last one for the unpinned rows."""
    shapes: Sequence[ShapedItems]
    """The items as rendered in each of the section's shapes, starting with the least cut."""
    shared: bytes = b""
    """The uncut rows, encoded. They are there only if a derived section, a privacy rule or a page needs them."""
    digest: bytes = b""
    lengths: Sequence[int | None] = ()
    """The uncut length of each of `Layout.capped_lists` in the first item. It is empty in views that `fit()` makes."""
    is_partial: bool = False
    """Whether the section was computed from only some of its input rows, as when a view that it reads lacks some."""

    def share(self, rows: list[SharedRow]) -> "View":
        self.shared = encode_view(rows)
        self.digest = blake2b(self.shared, digest_size=16).digest()
        return self

    def rows(self) -> list[SharedRow]:
        return _decode_rows(self.shared) if self.shared else []


encode_view = msgspec.msgpack.Encoder().encode
decode_view = msgspec.msgpack.Decoder(View).decode
_decode_rows = msgspec.msgpack.Decoder(list[SharedRow]).decode


FAILED_VIEW = b"!"
"""If a view could not be built, this prefix and the error's message are stored in its place."""


def join_pieces(pieces: Iterable[Piece], shapes: int, from_end: bool) -> list[ShapedItems]:
    """Joins rendered items into one `ShapedItems` per shape. `from_end` reverses their text, but not their sizes."""
    columns = list(zip(*pieces, strict=True)) or [()] * (3 * shapes)
    return [
        ShapedItems(
            b",".join(columns[at][::-1] if from_end else columns[at]),
            [0, *accumulate(map(len, columns[at]))],
            [0, *accumulate(columns[at + 1])],
            [0, *accumulate(columns[at + 2], or_)],
        )
        for at in range(0, 3 * shapes, 3)
    ]

"""A section that holds a list which each event replaces entirely, such as a plan."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic import create_model

from daypack.projections.events.envelope import Envelope
from daypack.projections.schema.handlers import Handler, Types
from daypack.projections.schema.items import First, Item, Last
from daypack.projections.schema.merge import Row, Write, merge
from daypack.projections.schema.reader import Reader
from daypack.projections.sections.base import Folded, Rows, T
from daypack.projections.views.layout import Layout
from daypack.projections.views.view import View, decode_view, encode_view


class Latest(Folded[T]):
    """A section that shows the list in `field` of the newest event's data, in the order that the event gives."""

    def __init__(
        self, name: str, item: type[T], *, put_on: Types, field: str = "items", show: int | First | Last | None = None
    ) -> None:
        super().__init__(name, item)
        self.field = field
        self.declaration |= {"kind": "latest", "field": field}
        self.cap = self.cap_from(show)
        items: dict[str, Any] = {field: (list[item], ...)}  # type: ignore[valid-type]
        event = create_model(f"{item.__name__}List", __base__=Item, **items)
        self.handle(put_on, Handler(Reader(name, event), self._put), "put")

    def _put(self, data: list[Item], _: Sequence[Envelope], stamps: Iterable[bytes]) -> Iterator[tuple[Write]]:
        for listed, stamp in zip(data, stamps, strict=True):
            items = self.form.dump_whole(getattr(listed, self.field))[:: -1 if self.cap.from_end else 1]
            yield (Write(b"", stamp, {"items": items, "total": len(items)}),)

    def merge(self, key: bytes, state: bytes | None, writes: Sequence[Write]) -> Row | None:
        merged = merge(state, writes)
        return merged and Row(merged[0], merged[1][0].fields)

    def piece(self, key: bytes, fields: Any, layout: Layout) -> bytes:
        return encode_view(layout.view_of(fields["items"][: layout.cap.max_items], fields["total"]))

    def view(self, rows: Rows, layout: Layout, protected_chars: int) -> View:
        found = rows.pieces(b"", 1)
        return decode_view(found[0]) if found else layout.view_of([])

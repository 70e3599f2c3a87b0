"""A section that holds one object for each user, such as a profile."""

from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from daypack.projections.schema.handlers import Types, as_tuple
from daypack.projections.schema.items import Fields
from daypack.projections.sections.base import ReadContext, Rows, Section, T, decode_piece, joined
from daypack.projections.sections.keyed import Keyed
from daypack.projections.views.layout import Layout
from daypack.projections.views.view import ShapedItems, View

_MISSING = b"missing"
"""The placeholder row key that marks the view of a user who has no record."""


class Record(Keyed[T]):
    """A section that holds one object per user. `counts` adds fields with the total item counts of other sections."""

    is_list = False

    def __init__(
        self,
        name: str,
        item: type[T],
        *,
        put_on: Types | None = None,
        patch_on: Types | None = None,
        delete_on: Types | None = None,
        version: str | Iterable[str] | None = None,
        counts: Mapping[str, Section[Any]] | None = None,
        structural: bool = False,
    ) -> None:
        super().__init__(name, item, (), as_tuple(version), structural=structural)
        self.write_on(put_on, patch_on, delete_on)
        self.declaration["kind"] = "record"
        self.counts = dict(counts or {})
        for field, section in self.counts.items():
            if field in item.model_fields or not field.isascii():
                raise self.mistake(f"the count '{field}' needs an ASCII name that no field has. Rename it.")
            if not (isinstance(section, Section) and section.is_list):
                raise self.mistake(f"the count '{field}' must be given a section that is a list.")
        self.need(self.counts.values())

    def view(self, rows: Rows, layout: Layout, protected_chars: int) -> View:
        if found := rows.pieces(b"", 1):
            return joined([decode_piece(found[0])], [1], layout)
        missing = layout.view_of([{} if self.required else self.defaults])
        return missing.share([(_MISSING, row) for _, row in missing.rows()]) if layout.shares_rows else missing

    def values_in(self, view: View) -> Fields:
        """Returns the record's fields from its view, or the defaults if the user has no record."""
        [(key, row)] = view.rows()
        return self.defaults if key == _MISSING else orjson.loads(row)

    def finish(self, context: ReadContext, view: View) -> View:
        members, is_partial = b"", False
        for field, section in self.counts.items():
            if not context.masks(section):
                members += b",%b:%d" % (orjson.dumps(field), context.total(section))
                is_partial |= context.is_partial(section)
        if not members:
            return view
        shapes = [_with_members(shaped, members) for shaped in view.shapes]
        return View(view.totals, shapes, lengths=view.lengths, is_partial=is_partial)


def _with_members(shaped: ShapedItems, members: bytes) -> ShapedItems:
    added = members[1:] if shaped.text == b"{}" else members
    text = shaped.text[:-1] + added + b"}"
    return ShapedItems(text, [0, len(text)], [0, shaped.chars[1] + len(added)], shaped.lost)

"""A section whose items come with the request and are not stored, such as the citations for one question."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from daypack.projections.errors import BadRequest, problems_in, quoted
from daypack.projections.schema.defaults import using_clock
from daypack.projections.schema.items import Fields, First, Last, require_count
from daypack.projections.schema.reader import Reader
from daypack.projections.sections.base import ReadContext, Section, T
from daypack.projections.sections.sort_by import SortBy
from daypack.projections.user_functions.calls import place_of
from daypack.projections.user_functions.time_limits import SpecCode, TimeLimit
from daypack.projections.views.clipping import clip
from daypack.projections.views.layout import Layout
from daypack.projections.views.view import View

MAX_INPUT_ITEMS = 10_000


class Input(Section[T]):
    """A section that shows items passed with the request, sorted by `order` or else in the order given.

    With `total_chars=(field, n)`, the last items are left out until that field totals at most n characters.
    """

    def __init__(
        self,
        name: str,
        item: type[T],
        *,
        order: str | Iterable[str] | None = None,
        show: int | First | Last | None = None,
        total_chars: tuple[str, int] | None = None,
    ) -> None:
        super().__init__(name, item)
        self.cap = self.cap_from(show)
        self.order = None if order is None else SortBy(self, order)
        self.total_chars = total_chars
        self.declaration |= {"kind": "input", "order": self.order and self.order.written, "total_chars": total_chars}
        self._reader = Reader(name, item)
        if total_chars:
            self.require_fields("total_chars", total_chars[:1])
            require_count(f"Section '{name}': total_chars", total_chars[1])

    def read(self, context: ReadContext, layout: Layout) -> View:
        if self.name not in context.inputs:
            layout.empty = layout.empty or layout.view_of([])
            return layout.empty
        with using_clock(lambda: context.now), TimeLimit(), SpecCode("section", self.name):
            items = self._checked(context.inputs[self.name])
        if self.order:
            items.sort(key=self.order.sort)
        shown = items[:: -1 if self.cap.from_end and not self.order else 1][: layout.cap.max_items]
        if self.total_chars:
            field, max_chars = self.total_chars
            running = accumulate(self._shown_chars(item, field) for item in shown)
            shown = [item for item, chars in zip(shown, running, strict=True) if chars <= max_chars]
        return layout.view_of(shown, len(items))

    def _shown_chars(self, item: Fields, field: str) -> int:
        text, max_chars = str(item.get(field, "")), self.fields[field,].limit.max_chars
        return len(clip(text, max_chars) if max_chars and len(text) > max_chars else text)

    def _checked(self, given: object) -> list[Fields]:
        if not isinstance(given, list | tuple):
            raise BadRequest(f"inputs.{self.name}: must be a list, got {quoted(given)}")
        if len(given) > MAX_INPUT_ITEMS:
            raise BadRequest(f"inputs.{self.name}: has {len(given):,} items; the limit is {MAX_INPUT_ITEMS:,}")
        items = []
        for index, data in enumerate(given):
            try:
                items += self.form.dump_whole([data if isinstance(data, self.item) else self._read(data)])
            except ValidationError as error:
                problems = problems_in(error, "inputs", self.name, str(index))
                raise BadRequest("; ".join(map(str, problems[:10]))) from None
            except Exception as error:  # A validator raised, or the item is not JSON.
                raise BadRequest(f"inputs.{self.name}.{index}: cannot be read ({place_of(error)}: {error})") from None
        return items

    def _read(self, data: object) -> Any:
        """Parses one input item by way of JSON, as if it came over HTTP. A value that JSON lacks becomes its `repr`."""
        try:
            encoded = to_json(data, fallback=repr)
        except ValueError:  # The data cannot be written as JSON. Let pydantic say which field is wrong.
            return self.item.model_validate(data)
        return self._reader.read(encoded)

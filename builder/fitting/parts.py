"""Defines `Part`: one section of a packet being fitted. It knows its size and its cuts without building its text."""

from collections.abc import Iterator

from daypack.projections.schema.bounds import Path
from daypack.projections.spec.ladder import Move
from daypack.projections.views.layout import Layout
from daypack.projections.views.shapes import kept_in_steps
from daypack.projections.views.view import View

_EMPTY = (b"", b"{}", b'""', b"null")


class Part:
    __slots__ = ("layout", "shape", "shown", "total", "view")

    def __init__(self, layout: Layout, view: View) -> None:
        self.layout = layout
        self.view = view
        self.shape = 0
        self.total = sum(view.totals)
        self.shown = len(view.shapes[0].chars) - 1
        if layout.cap.in_steps_of > 1:
            self.limit(kept_in_steps(self.total, layout.cap.max_items or 0, layout.cap.in_steps_of))

    @property
    def lacks_protected_items(self) -> bool:
        """Whether the section has more protected items (those that must never be left out) than its view holds."""
        return self.shown < sum(self.view.totals[: self.layout.firm_tiers])

    @property
    def holds_something(self) -> bool:
        return self.total > 0 if self.layout.is_list else self.view.shapes[0].text not in _EMPTY

    def limit(self, at_most: int) -> None:
        """Reduces the number of items shown to `at_most`, but keeps all pinned items."""
        self.shown = min(self.shown, max(at_most, self.total - self.view.totals[-1]))

    def follow(self, move: Move) -> Iterator[None]:
        """Applies `move`, which is one ladder step's cut to this section, and yields after each change it makes."""
        if move.shape:
            self.shape = move.shape
            yield
            return
        if not self.layout.is_list and not self.holds_something:
            return
        least = sum(self.view.totals[: move.tier]) + move.down_to
        while self.shown > least:
            fewer = kept_in_steps(self.total, self.shown - 1, move.in_steps_of) if move.in_steps_of else 0
            self.shown = max(fewer, least)
            yield

    def size_in_chars(self) -> int:
        return self._size(self.view.shapes[self.shape].chars, self.layout.frame_chars)

    def size_in_bytes(self) -> int:
        layout = self.layout
        return self._size(self.view.shapes[self.shape].sizes, len(layout.opening) + len(layout.closing))

    def _size(self, running: list[int], frame: int) -> int:
        if self.shown:
            return frame + running[self.shown] + self.shown - 1
        return frame if self.layout.is_list else 0

    def chunks(self) -> tuple[bytes, ...]:
        """Returns the section's JSON as pieces to be joined later, so that the packet's text is copied only once."""
        layout, shaped, shown = self.layout, self.view.shapes[self.shape], self.shown
        if not shown:
            return (layout.opening, layout.closing) if layout.is_list else ()
        length = shaped.sizes[shown] + shown - 1
        return layout.opening, shaped.text[-length:] if layout.cap.from_end else shaped.text[:length], layout.closing

    def text(self) -> bytes:
        return b"".join(self.chunks())

    def lengths(self) -> dict[Path, int | None]:
        """If exactly one item is shown, returns the uncut length of its capped lists, for `truncated`. Otherwise {}."""
        return dict(zip(self.layout.capped_lists, self.view.lengths, strict=False)) if self.shown == 1 else {}

    def cuts(self) -> bytes:
        """Returns this section's entries in the packet's list `truncated`, as JSON, each with a comma before it."""
        layout, shown = self.layout, self.shown
        lost = self.view.shapes[self.shape].lost[shown]
        if not (lost or shown < self.total or self.view.is_partial):
            return b""
        own, nested = layout.shapes[self.shape].report(lost, self.lengths()) if lost else (b"", b"")
        if shown < self.total:
            own = b',"shown":%d,"total":%d%b' % (shown, self.total, own) if layout.is_list else b',"dropped":true'
        if self.view.is_partial:
            own += b',"partial":true'
        return b',{"field":%b%b}%b' % (layout.quoted_name, own, nested) if own else nested


class FailedPart(Part):
    """A section that could not be computed. The packet omits it, and lists it as dropped in `truncated`."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, layout.view_of([], total=1))

    def _size(self, running: list[int], frame: int) -> int:
        return 0

    def chunks(self) -> tuple[bytes, ...]:
        return ()

    def cuts(self) -> bytes:
        return b',{"field":%b,"dropped":true}' % self.layout.quoted_name

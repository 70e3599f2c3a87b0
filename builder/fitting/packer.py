"""Applies the ladder's steps until the packet fits. It works on known sizes, and joins the text only at the end."""

import math
from collections.abc import Iterator, Sequence

import orjson

from daypack.builder.fitting.meters import Meter
from daypack.builder.fitting.packet import Packet
from daypack.builder.fitting.parts import Part
from daypack.projections.errors import FloorError
from daypack.projections.spec.ladder import Rung, Step

_HEAD = b'{"'


class Draft:
    """A packet while it is being fitted. Each step of the ladder changes it in place."""

    def __init__(self, parts: Sequence[Part], meter: Meter, withheld: Sequence[str] = ()) -> None:
        self.parts = parts
        self.meter = meter
        self._measure = measure = meter.part or (lambda part: meter.count(part.text()))
        self.sizes: list[int] = []
        self._cuts: list[bytes] = []
        self.overflowing: list[str] = []
        """Sections whose views are too small for all their protected (never dropped) items. If any, `pack` raises."""
        for part in parts:
            self.sizes.append(measure(part))
            self._cuts.append(part.cuts())
            if part.layout.firm_tiers and part.lacks_protected_items:
                self.overflowing.append(part.layout.name)
        self._withheld = b'withheld":%b,"' % orjson.dumps(withheld) if withheld else b""
        self._head_size = meter.count(_HEAD)
        self._report()

    def _report(self) -> None:
        self._tail = b'%btruncated":[%b]}' % (self._withheld, b"".join(self._cuts)[1:])

    def size(self) -> int:
        if not self.meter.part:
            return self.meter.count(self.body())
        return self._head_size + sum(self.sizes) + self.meter.count(self._tail)

    def body(self) -> bytes:
        return b"".join(self.chunks())

    def chunks(self) -> list[bytes]:
        chunks = [_HEAD]
        for part in self.parts:
            chunks += part.chunks()
        chunks.append(self._tail)
        return chunks

    def shares(self, sizes: Sequence[int], total: int) -> dict[str, int]:
        """Returns the sections' non-zero `sizes` by name. The rest of the packet's `total` is under "truncated"."""
        named = {part.layout.name: size for part, size in zip(self.parts, sizes, strict=True) if size}
        return named | {"truncated": total - sum(sizes)}

    def states(self, rungs: Sequence[Rung]) -> Iterator[Step | None]:
        """Applies the ladder to this draft. Yields None at the start, then after each change the step that made it."""
        yield None
        places = {part.layout.name: at for at, part in enumerate(self.parts)}
        for step, moves in rungs:
            changed = False
            for move in moves:
                if (at := places.get(move.section)) is None:
                    continue
                part = self.parts[at]
                for _ in part.follow(move):
                    self.sizes[at], self._cuts[at] = self._measure(part), part.cuts()
                    self._report()
                    changed = not move.in_steps_of
                    if move.in_steps_of:
                        yield step
            if changed:
                yield step

    def walk(self, rungs: Sequence[Rung]) -> Iterator[tuple[int, list[Step]]]:
        """Applies the ladder. At the start and after each change, yields the packet's size and the steps that cut."""
        fired: list[Step] = []
        before = None
        for step in self.states(rungs):
            size = self.size()
            if step and size != before and (not fired or fired[-1] is not step):
                fired.append(step)
            before = size
            yield size, fired


def pack(draft: Draft, rungs: Sequence[Rung], budget: int, reserve: int = 0) -> Packet:
    """Cuts the draft by the ladder until it fits `budget - reserve`, and returns the packet, or raises `FloorError`."""
    room = budget - reserve
    floor, sizes = math.inf, draft.sizes
    for size, fired in draft.walk(rungs):
        if size <= room and not draft.overflowing:
            return Packet(draft.body(), size, draft.meter.unit, room - size, fired)
        # Reporting a cut can add more than the cut saves, so the ladder's last state may not be the smallest.
        if size < floor:
            floor, sizes = size, draft.sizes.copy()
    raise _floor_error(draft.shares(sizes, int(floor)), draft.meter.unit, budget, reserve, draft.overflowing)


def _floor_error(shares: dict[str, int], unit: str, budget: int, reserve: int, overflowing: list[str]) -> FloorError:
    floor = sum(shares.values())
    made_of = ", ".join(f"{name} {size:,}" for name, size in shares.items())
    less = f", less {reserve:,} in reserve," if reserve else ""
    message = f"The budget of {budget:,} {unit}{less} is below the floor of {floor:,}: {made_of}."
    if overflowing:
        message = (
            f"No budget is enough: the protected items of {', '.join(overflowing)} pass the spec's "
            f"protected_chars. The floor is over {floor:,} {unit}: {made_of}."
        )
    return FloorError(message, floor=floor, unit=unit, parts=shares)

"""Writes to a keyed row, and the rule that merges them: in each field, the highest stamp (see `stamp_of`) wins."""

from collections.abc import Iterable
from typing import Any

import msgspec

from daypack.projections.schema.items import Fields

_NEWEST_INITIALS = 32
"""How many of a row's newest patches keep their `Write.initial` fields, such as an `EventTime`. If a delete arrives
late, the first patch dated after it is the one that creates the row, so that patch's fields are needed."""


class Write(msgspec.Struct, gc=False):
    """One change to the row `key`: a put or a patch of `fields`, or a delete if `fields` is None."""

    key: bytes
    stamp: bytes
    fields: Any
    patch: bool = False
    initial: Fields | None = None
    """The fields that a patch sets only if that patch creates the row, such as an `EventTime` field."""
    layer: int = 0


class Row(msgspec.Struct, gc=False):
    """The result of merging a row's writes. A deleted row keeps its `state`, so that older writes cannot revive it."""

    state: bytes
    fields: Any = None
    tier: bytes = b""
    """The part of the section that the row is in, such as one pin's rows or one group. Each tier has its own count."""
    sort: bytes = b""


class Layer(msgspec.Struct, array_like=True, gc=False):
    stamp: bytes = b""
    fields: Fields | None = None
    patches: dict[str, tuple[bytes, Any]] = {}
    """The stamp and the value of each field that was patched after the last put or delete."""
    initials: list[tuple[bytes, Fields]] = []
    """The stamp and the `Write.initial` fields of the oldest patch and of the `_NEWEST_INITIALS` newest, in order."""

    def initial(self) -> Fields:
        """Returns the `Write.initial` fields of the patch that created the row: the first since the last delete."""
        return next((fields for stamp, fields in self.initials if stamp >= self.stamp), {})

    def last_stamp(self, is_versioned: bool) -> bytes:
        """Returns the highest stamp among this layer's writes, without the version that `versioned` may have added."""
        stamp = max([patch[0] for patch in self.patches.values()]) if self.patches else self.stamp
        return stamp[int.from_bytes(stamp[-4:]) : -4] if is_versioned else stamp


def versioned(version: bytes, stamp: bytes) -> bytes:
    """Returns a stamp that sorts by the row's `version` first. It ends in that version's length, for `last_stamp`."""
    return version + stamp + len(version).to_bytes(4)


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Layer]).decode


def merge(state: bytes | None, writes: Iterable[Write]) -> tuple[bytes, list[Layer]] | None:
    """Applies `writes` to a row's encoded `state`. Returns the new state and its layers, highest first, or None if
    nothing changed. A layer is one writer's copy of the row, which hides the copies in lower layers. The order of
    writes makes no difference, except that those of one event share a stamp, and then the later one wins."""
    layers = _decode(state) if state else []
    changed = False
    for write in writes:
        while len(layers) <= write.layer:
            layers.append(Layer())
        if write.fields is None:
            for layer in layers[: write.layer + 1]:
                changed |= _replace(layer, write)
        elif write.patch:
            changed |= _patch(layers[write.layer], write)
        else:
            changed |= _replace(layers[write.layer], write)
    return (_encode(layers), layers[::-1]) if changed else None


def _replace(layer: Layer, write: Write) -> bool:
    if write.stamp < layer.stamp:
        return False
    layer.stamp, layer.fields = write.stamp, write.fields
    if layer.patches:
        layer.patches = {name: patch for name, patch in layer.patches.items() if patch[0] > write.stamp}
    return True


def _patch(layer: Layer, write: Write) -> bool:
    if write.initial:  # Kept even for an outdated patch, so that `initials` does not depend on arrival order.
        oldest, *newer = sorted((dict(layer.initials) | {write.stamp: write.initial}).items())
        layer.initials = [oldest, *newer[-_NEWEST_INITIALS:]]
    if write.stamp < layer.stamp:
        return bool(write.initial)
    for name, value in write.fields.items():
        if name not in layer.patches or layer.patches[name][0] <= write.stamp:
            layer.patches[name] = write.stamp, value
    return True

"""Writes to a keyed row, and the rule that merges them: in each field, the highest stamp wins."""

from collections.abc import Iterable
from typing import Any

import msgspec

from daypack.projections.items import Fields


class Write(msgspec.Struct, gc=False):
    """Puts `fields`, patches them, or deletes the row where there are none."""

    key: bytes
    stamp: bytes
    fields: Any
    patch: bool = False
    layer: int = 0


class Row(msgspec.Struct, gc=False):
    """A row after its writes. A deleted one has only its state, which outranks older writes."""

    state: bytes
    fields: Fields | None = None
    tier: bytes = b""
    """Rows are counted and read by tier."""
    sort: bytes = b""


class _Layer(msgspec.Struct, array_like=True, gc=False):
    stamp: bytes = b""
    fields: Fields | None = None
    patches: dict[str, tuple[bytes, Any]] = {}
    """The fields that were written after the last put or delete."""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[_Layer]).decode


def merge(state: bytes | None, writes: Iterable[Write]) -> tuple[bytes, list[_Layer]] | None:
    """Returns the new state and its layers from the top down, or None if no write changed anything.

    The result is the same for any order of writes. Writes of one event share a stamp, and of those
    the later one wins.
    """
    layers = _decode(state) if state else []
    changed = False
    for write in writes:
        while len(layers) <= write.layer:
            layers.append(_Layer())
        if write.fields is None:
            for layer in layers[: write.layer + 1]:
                changed |= _replace(layer, write)
        elif write.patch:
            changed |= _patch(layers[write.layer], write)
        else:
            changed |= _replace(layers[write.layer], write)
    return (_encode(layers), layers[::-1]) if changed else None


def _replace(layer: _Layer, write: Write) -> bool:
    if write.stamp < layer.stamp:
        return False
    layer.stamp, layer.fields = write.stamp, write.fields
    if layer.patches:
        layer.patches = {name: patch for name, patch in layer.patches.items() if patch[0] > write.stamp}
    return True


def _patch(layer: _Layer, write: Write) -> bool:
    if write.stamp < layer.stamp:
        return False
    for name, value in write.fields.items():
        if name not in layer.patches or layer.patches[name][0] <= write.stamp:
            layer.patches[name] = write.stamp, value
    return True

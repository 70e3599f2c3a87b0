"""Writes to a keyed row, and the rule that merges them: in each field, the highest stamp wins."""

from collections.abc import Iterable
from typing import Any

import msgspec

from daypack.projections.schema.items import Fields

_NEWEST_INITIALS = 32
"""How many patches' times a row remembers. After a late delete, the first later patch gives the row its time."""


class Write(msgspec.Struct, gc=False):
    """One change to a row: a put or a patch of `fields`, or a delete if they are None."""

    key: bytes
    stamp: bytes
    fields: Any
    patch: bool = False
    initial: Fields | None = None
    """The fields that a patch sets only if it is the one that makes the row, such as its `EventTime`."""
    layer: int = 0


class Row(msgspec.Struct, gc=False):
    """A row after its writes. A deleted row has no fields, but keeps its state so that older writes stay deleted."""

    state: bytes
    fields: Any = None
    tier: bytes = b""
    """The part of the section that the row is in, such as one pin's rows or one group. Each is counted apart."""
    sort: bytes = b""


class Layer(msgspec.Struct, array_like=True, gc=False):
    stamp: bytes = b""
    fields: Fields | None = None
    patches: dict[str, tuple[bytes, Any]] = {}
    """The fields that were written after the last put or delete."""
    initials: list[tuple[bytes, Fields]] = []
    """The stamp and the initial fields of the oldest patch and of the newest ones, in order."""

    def initial(self) -> Fields:
        """Returns the initial fields of the first patch since the last delete."""
        return next((fields for stamp, fields in self.initials if stamp >= self.stamp), {})

    def last_stamp(self, is_versioned: bool) -> bytes:
        """Returns the stamp of the event that wrote last, without any version."""
        stamp = max([patch[0] for patch in self.patches.values()]) if self.patches else self.stamp
        return stamp[int.from_bytes(stamp[-4:]) : -4] if is_versioned else stamp


def versioned(version: bytes, stamp: bytes) -> bytes:
    """Returns a stamp in which the version ranks first. It ends in the version's length, to be taken apart again."""
    return version + stamp + len(version).to_bytes(4)


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Layer]).decode


def merge(state: bytes | None, writes: Iterable[Write]) -> tuple[bytes, list[Layer]] | None:
    """Returns the new state and its layers from the top down, or None if no write changed anything.

    The result is the same for any order of writes. Writes of one event share a stamp, and of those
    the later one wins.
    """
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
    if write.initial:  # Kept even if the patch has lost, or the list would depend on the order of arrival.
        oldest, *newer = sorted((dict(layer.initials) | {write.stamp: write.initial}).items())
        layer.initials = [oldest, *newer[-_NEWEST_INITIALS:]]
    if write.stamp < layer.stamp:
        return bool(write.initial)
    for name, value in write.fields.items():
        if name not in layer.patches or layer.patches[name][0] <= write.stamp:
            layer.patches[name] = write.stamp, value
    return True

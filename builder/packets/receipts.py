"""Encodes and decodes receipts. A receipt holds what is needed to rebuild a packet from the log, but no user data."""

import base64
from binascii import b2a_base64
from collections.abc import Mapping
from datetime import datetime
from hashlib import blake2b
from typing import Any

import msgspec
import orjson
from pydantic_core import to_jsonable_python

from daypack.builder.fitting.declared_options import options_for
from daypack.builder.fitting.options import Options
from daypack.projections.errors import BadRequest, quoted

FORMAT = 1

_URL_SAFE = bytes.maketrans(b"+/", b"-_")


class Receipt(msgspec.Struct, array_like=True, gc=False):
    format: int
    log_id: str
    fingerprint: str
    user: bytes
    """The first bytes of the user's key (the hash of their id), to notice a receipt that is used for another user."""
    offset: int
    """A log offset. The packet was built from the user's events that come before it."""
    now: datetime
    budget: int
    unit: str
    tokenizer: str | None
    reserve: int
    name: str
    limit: dict[str, int]
    inputs: bytes
    """A hash of the request's `inputs` option, to check that a rebuild is given the same. Empty if there were none."""
    body_crc: int
    other_options: dict[str, Any] = {}
    """Any options of the request that have no field above. If there are none, the receipt's text omits this field."""

    def options(self) -> dict[str, Any]:
        """Returns the request's options, apart from its inputs."""
        return {name: getattr(self, name) for name in _IN_FIELDS} | self.other_options

    def __str__(self) -> str:
        encoded = _encode(self if self.other_options else msgspec.structs.astuple(self)[:-1])
        return b2a_base64(encoded).translate(_URL_SAFE, b"=\n").decode()


_encode = msgspec.msgpack.Encoder().encode
_IN_FIELDS = [name for name in options_for("receipt") if name in Receipt.__struct_fields__]
_OTHERS = options_for("receipt").keys() - _IN_FIELDS


def other_options(options: Options) -> dict[str, Any]:
    return options.model_dump(mode="json", include=_OTHERS, exclude_unset=True) if _OTHERS else {}


def receipt_in(text: str) -> Receipt:
    try:
        raw = base64.urlsafe_b64decode(text.strip() + "==")
        if (found := msgspec.msgpack.decode(raw, type=tuple[Any, ...])[0]) == FORMAT:
            return msgspec.msgpack.decode(raw, type=Receipt)
    except (ValueError, IndexError, RecursionError):
        raise BadRequest(f"receipt: must be the whole of a Daypack-Receipt header, got {quoted(text)}") from None
    raise BadRequest(f"receipt: has format {quoted(found)}, and this Daypack reads format {FORMAT}.")


def inputs_hash(inputs: Mapping[str, Any]) -> bytes:
    if not (given := inputs and {name: items for name, items in inputs.items() if items}):
        return b""
    try:
        encoded = orjson.dumps(given, default=to_jsonable_python, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # A field that the spec ignores is not validated, so it may not be JSON.
        encoded = ascii(given).encode()
    return blake2b(encoded, digest_size=8).digest()

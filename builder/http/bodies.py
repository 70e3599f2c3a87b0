"""Parses request bodies, which hold either events or a packet's options."""

import re
from io import BytesIO
from typing import Any

import msgspec
import orjson

from daypack.builder.http.limits import SMALL_BYTES
from daypack.builder.http.problems import Refusal
from daypack.builder.http.request import Request, decoded
from daypack.projections.errors import BadEvents, BadRequest
from daypack.projections.ingest.cloudevents import is_json, is_structured, structured
from daypack.projections.ingest.json_stream import json_records
from daypack.projections.ingest.unreadable import why_not_json
from daypack.projections.ingest.validate import MAX_DEPTH, Placed, is_too_deep
from daypack.projections.spec.spec import Spec

_check_json = msgspec.json.Decoder(msgspec.Raw).decode


class SingleEvent(list[tuple[str, bytes | BadEvents]]):
    """A list of exactly one event. This type tells `Publisher` that it may batch the request with others."""


def events_in(request: Request, body: bytes, spec: Spec) -> Placed:
    """Returns a request's events. With `ce-` headers (CloudEvents' binary mode), the body is one event's data."""
    content_type = request.headers.get(b"content-type", b"").decode("latin-1") or None
    if is_structured(content_type) or not (attributes := _attributes(request)):
        if not body or body.isspace():
            raise BadRequest("The body is empty. Send one event, an array of events or JSON Lines.")
        return SingleEvent([("line 1", body.rstrip())]) if _is_one_object(body) else json_records(BytesIO(body))
    if body and attributes.get("type") in spec.handlers and not is_json(content_type):
        raise Refusal(415, "The spec reads this event's data as JSON. Send it with 'Content-Type: application/json'.")
    return SingleEvent([("event 1", structured(attributes, content_type, body))])


def _is_one_object(body: bytes) -> bool:
    """Whether the body is one small JSON object. This common case skips `json_records`, which is ten times slower."""
    try:
        return body[:1] == b"{" and len(body) <= SMALL_BYTES and bool(_check_json(body))
    except (ValueError, RecursionError):
        return False


def _attributes(request: Request) -> dict[str, str]:
    attributes: dict[str, str] = {}
    for header, value in request.header_list:
        if header.startswith(b"ce-"):
            name = header[3:].decode()
            if name in attributes:
                raise BadRequest(f"ce-{name[:60]}: is given more than once")
            if quoted := re.fullmatch(rb'"((?:[^"\\]|\\.)*)"', value):  # CloudEvents says to unquote it first.
                value = re.sub(rb"\\(.)", rb"\1", quoted[1])
            attributes[name] = decoded(f"ce-{name[:60]}", value)
    return attributes


def options_in(body: bytes) -> dict[str, Any]:
    try:
        given = orjson.loads(body.strip() or b"{}")
    except ValueError as error:
        raise BadRequest(f"The body is {why_not_json(body, error)}.") from None
    if not isinstance(given, dict):
        raise BadRequest('The body must be a JSON object of options, such as {"budget": 8000}.')
    if is_too_deep(given, body):
        raise BadRequest(f"The body has objects and arrays nested over {MAX_DEPTH} deep.")
    return given

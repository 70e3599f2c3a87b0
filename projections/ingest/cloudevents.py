"""Reads CloudEvents' binary mode, in which an event's attributes are HTTP or Kafka headers and the body is its data."""

import base64
from collections.abc import Mapping
from typing import Any

import msgspec

from daypack.projections.errors import bad_event
from daypack.projections.ingest.unreadable import why_not_json


def _media_type(content_type: str | None) -> str:
    return (content_type or "application/json").partition(";")[0].strip().lower()


def is_json(content_type: str | None) -> bool:
    """Whether the content type is JSON. A missing content type counts as JSON."""
    return _media_type(content_type).endswith(("/json", "+json"))


def is_structured(content_type: str | None) -> bool:
    """Whether the content type says that the body is a whole event, so that attributes in headers are ignored."""
    return _media_type(content_type).startswith("application/cloudevents")


def structured(attributes: Mapping[str, str], content_type: str | None, body: bytes) -> bytes:
    """Returns one JSON event, built from the headers' attributes and the body. A whole event is returned unchanged."""
    if is_structured(content_type):
        return body
    event: dict[str, Any] = {**attributes, "datacontenttype": content_type}
    if body.strip() and is_json(content_type):
        try:
            event["data"] = msgspec.json.decode(body, type=msgspec.Raw)
        except (ValueError, RecursionError) as error:
            raise bad_event(why_not_json(body, error), field="data") from None
    elif body.strip():
        event["data_base64"] = base64.b64encode(body).decode()
    return msgspec.json.encode(event)

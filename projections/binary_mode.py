"""CloudEvents' binary mode, in which the attributes travel as headers and the body is the data."""

import base64
from collections.abc import Mapping
from typing import Any

import msgspec

from daypack.projections.errors import BadEvents, Problem


def structured(attributes: Mapping[str, str], content_type: str | None, body: bytes) -> bytes:
    """Returns the same event as JSON. Data with no content type is taken for JSON."""
    media_type = (content_type or "application/json").partition(";")[0].strip().lower()
    if media_type.startswith("application/cloudevents"):
        return body  # Structured mode, whose headers may repeat attributes.
    event: dict[str, Any] = {**attributes, "datacontenttype": content_type}
    if body.strip() and media_type.endswith(("/json", "+json")):
        try:
            event["data"] = msgspec.json.decode(body, type=msgspec.Raw)
        except (ValueError, RecursionError) as error:
            raise BadEvents([Problem("data", f"not valid UTF-8 JSON ({error})")]) from None
    elif body.strip():
        event["data_base64"] = base64.b64encode(body).decode()
    return msgspec.json.encode(event)

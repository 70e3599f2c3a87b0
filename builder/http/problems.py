"""Turns errors into HTTP responses, each with a status and an RFC 9457 problem document in JSON."""

from dataclasses import asdict
from http import HTTPStatus
from typing import Any

import orjson

from daypack.projections.errors import BadEvents, BadRequest, DaypackError, FloorError, Unavailable

Headers = list[tuple[bytes, bytes]]
Response = tuple[int, Headers, bytes]

JSON = (b"content-type", b"application/json")
NO_STORE = (b"cache-control", b"no-store")


class Refusal(DaypackError):
    """An error that exists only over HTTP, with its status and any headers."""

    def __init__(self, status: int, detail: str, *headers: tuple[bytes, bytes]) -> None:
        super().__init__(detail)
        self.status = status
        self.headers = headers


def problem_response(error: DaypackError) -> Response:
    headers: Headers = [(b"content-type", b"application/problem+json")]
    members: dict[str, Any] = {}
    match error:
        case FloorError():
            status, members = 422, {"floor": error.floor, "unit": error.unit, "parts": error.parts}
        case BadEvents():
            status, members = 422, {"errors": [asdict(problem) for problem in error.problems]}
        case BadRequest():
            status = 422
        case Unavailable():
            status = 503
            headers.append((b"retry-after", b"1"))
        case Refusal():
            status = error.status
            headers += error.headers
        case _:
            status = 500
    document = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": str(error)}
    return status, headers, orjson.dumps(document | members)

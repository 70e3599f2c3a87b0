"""Declares routes. To add one, put `@Route(...)` on a method: the router and the OpenAPI document both read it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TypeVar

from daypack.builder.http.auth import Need
from daypack.builder.http.problems import Response
from daypack.builder.http.schemas import Schema
from daypack.projections.spec.spec import Spec

Handler = Callable[..., Awaitable[Response]]
"""A route's function. It takes the request and the decoded path parameters. OpenAPI and metrics use its name."""

Parameters = Mapping[str, tuple[Schema, str]]
"""Each parameter's schema and description, by name."""

H = TypeVar("H", bound=Handler)


@dataclass(frozen=True)
class Route:
    """A decorator that makes a method a route's handler. The method's docstring is published in OpenAPI."""

    method: str
    path: str
    need: Need
    responses: Schema
    """OpenAPI's `responses`. The error responses that `need` and `body` imply are added automatically."""
    _: KW_ONLY
    parameters: Callable[[Spec], Parameters] = lambda _: {}
    """Returns the path and query parameters, for OpenAPI. `{user}` is added automatically."""
    body: Callable[[Spec], Schema] | None = None
    """Returns OpenAPI's `requestBody`, if the route takes a body."""

    def __call__(self, handler: H) -> H:
        vars(handler)["route"] = self
        return handler


def routes_of(*owners: object) -> list[tuple[Route, Handler]]:
    """Returns a (route, bound method) pair for each `@Route` method of the given objects, in order of definition."""
    return [
        (member.route, getattr(owner, name))
        for owner in owners
        for name, member in vars(type(owner)).items()
        if hasattr(member, "route")
    ]

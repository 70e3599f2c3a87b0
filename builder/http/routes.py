"""Declares routes. To add one, put `@Route(...)` on a method: the router and the OpenAPI document both read it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TypeVar

from daypack.builder.http.auth import Need
from daypack.builder.http.problems import Response
from daypack.builder.http.schemas import Schema
from daypack.projections.spec.spec import Spec

Handler = Callable[..., Awaitable[Response]]
"""Takes the request, and each `{name}` of the path, decoded. Its name is the operation's in OpenAPI and in metrics."""

Parameters = Mapping[str, tuple[Schema, str]]
"""Each parameter's schema and description, by name."""

H = TypeVar("H", bound=Handler)


@dataclass(frozen=True)
class Route:
    """Decorates a handler. The handler's docstring is public: it gives the summary and description in OpenAPI."""

    method: str
    path: str
    need: Need
    responses: Schema
    """Errors that follow from `need` or `body` are added to these."""
    _: KW_ONLY
    parameters: Callable[[Spec], Parameters] = lambda _: {}
    """Those of the path and of the query. `{user}` is described already."""
    body: Callable[[Spec], Schema] | None = None
    """OpenAPI's `requestBody`."""

    def __call__(self, handler: H) -> H:
        vars(handler)["route"] = self
        return handler


def routes_of(*owners: object) -> list[tuple[Route, Handler]]:
    """Returns each route that the owners' classes declare, with its bound method, in the order of the source."""
    return [
        (member.route, getattr(owner, name))
        for owner in owners
        for name, member in vars(type(owner)).items()
        if hasattr(member, "route")
    ]

"""Makes the OpenAPI document from the `@Route` declarations, and has helpers for writing those declarations."""

from collections.abc import Iterable
from importlib.metadata import version
from inspect import getdoc

from daypack.builder.fitting.declared_options import Use
from daypack.builder.http.routes import Handler, Route
from daypack.builder.http.schemas import ATTRIBUTES, COUNT, Schema, option_schemas, ref, schemas
from daypack.projections.spec.spec import Spec

_PROBLEMS = {
    400: "The body was cut short.",
    401: "The token is missing or unknown.",
    403: "The token lacks the scope or, without tokens, the request comes from another site.",
    404: "There is no such route or source.",
    408: "The body came too slowly.",
    413: "The body is too large, or has too many events.",
    415: "Content-Encoding says that the body is compressed or, in binary mode, the data is not JSON.",
    422: "An event, an option or an input is wrong, or the budget is below the floor.",
    500: "A function of the spec raised, or the log is not to be trusted.",
    503: "The log or the views cannot answer now, or the server is full. Try again.",
}
_BODY_PROBLEMS = (400, 408, 413, 415)


def openapi(spec: Spec, routes: Iterable[tuple[Route, Handler]], more_schemas: Schema, has_tokens: bool) -> Schema:
    named = schemas(spec) | more_schemas
    paths: dict[str, Schema] = {}
    for route, handler in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(spec, route, handler, has_tokens)
    return {
        "openapi": "3.1.0",
        "info": {"title": f"Daypack: {spec.name}", "version": version("daypack")},
        "paths": paths,
        "components": {"schemas": named, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(spec: Spec, route: Route, handler: Handler, has_tokens: bool) -> Schema:
    summary, _, description = (getdoc(handler) or "").partition("\n\n")
    operation: Schema = {"operationId": handler.__name__, "summary": summary.removesuffix(".")}
    operation["responses"] = route.responses | _problems(403)
    user = {"user": (ATTRIBUTES["subject"], "The user's id, percent-encoded.")} if "{user}" in route.path else {}
    if parameters := {**user, **route.parameters(spec)}:
        operation["parameters"] = [_parameter(route.path, name, *each) for name, each in parameters.items()]
    if route.body:
        operation["requestBody"] = route.body(spec)
        operation["responses"] |= _problems(*_BODY_PROBLEMS)
    if description:
        operation["description"] = description
    if route.need != "nothing":
        scope = "any scope" if route.need == "any" else f"the scope {route.need}"
        needs = f"Where the server has tokens, this needs one with {scope}."
        operation["description"] = f"{needs} {description}".strip()
        operation["security"] = [{"token": []}] if has_tokens else []
        operation["responses"] |= _problems(401)
    return operation


def _parameter(path: str, name: str, schema: Schema, text: str) -> Schema:
    place = "path" if f"{{{name}}}" in path else "query"
    return {"in": place, "name": name, "required": place == "path", "schema": schema, "description": text}


def option_parameters(spec: Spec, use: Use) -> dict[str, tuple[Schema, str]]:
    return {name: (schema, schema["description"]) for name, schema in option_schemas(spec, use).items()}


def header(schema: Schema, text: str) -> Schema:
    return {"required": True, "schema": schema, "description": text}


def json_content(schema: str | Schema) -> Schema:
    """Returns OpenAPI's `content` for a JSON body, given its schema or the name of a schema in `components`."""
    return {"application/json": {"schema": ref(schema) if isinstance(schema, str) else schema}}


def responses(text: str, content: Schema, *problems: int, status: int = 200, **more: Schema) -> Schema:
    """Returns OpenAPI's `responses` for a route: one for success, and one for each error status in `problems`."""
    return {str(status): {"description": text, "content": content, **more}} | _problems(*problems)


def _problems(*statuses: int) -> Schema:
    content = {"application/problem+json": {"schema": ref("Problem")}}
    more = {503: {"headers": {"Retry-After": header(COUNT, "Seconds to wait.")}}}
    return {str(each): {"description": _PROBLEMS[each], "content": content, **more.get(each, {})} for each in statuses}

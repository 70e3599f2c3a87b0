"""The OpenAPI document of a builder's routes."""

from collections.abc import Sequence
from importlib.metadata import version

from daypack.builder.http.inspector.routes import DEFAULT_SAMPLE, MARGINS_OPTIONS
from daypack.builder.http.inspector.schemas import inspector_schemas, question_schema
from daypack.builder.http.inspector.static_files import MEDIA_TYPES, files
from daypack.builder.http.router import Route
from daypack.builder.http.schemas import ATTRIBUTES, COUNT, TEXT, Schema, packet_options, ref, schemas
from daypack.projections.spec.spec import Spec

_FILE = {"schema": TEXT | {"format": "binary"}}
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
_WITH_BODY = (400, 408, 413, 415)
_WITH_BACKEND = (404, 422, 500, 503)


def openapi(spec: Spec, routes: Sequence[Route], has_tokens: bool) -> Schema:
    operations = _operations(spec) | _inspector_operations(spec)
    paths: dict[str, Schema] = {}
    for route in routes:
        operation: Schema = {"operationId": route.name} | operations[route.name]
        operation["responses"] = operation["responses"] | {"403": _problem(403)}
        if route.need != "nothing":
            operation["responses"]["401"] = _problem(401)
            scope = "any scope" if route.need == "any" else f"the scope {route.need}"
            needs = f"Where the server has tokens, this needs one with {scope}."
            operation["description"] = f"{needs} {operation.get('description', '')}".strip()
            operation["security"] = [{"token": []}] if has_tokens else []
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": f"Daypack: {spec.name}", "version": version("daypack")},
        "paths": paths,
        "components": {
            "schemas": schemas(spec) | inspector_schemas(),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operations(spec: Spec) -> dict[str, Schema]:
    user = _parameter("path", "user", ATTRIBUTES["subject"], "The user's id, percent-encoded.")
    options = [_parameter("query", name, each, each["description"]) for name, each in packet_options(spec).items()]
    packet = _reply(200, "The packet.", _json("Packet"), *_WITH_BACKEND)
    page = _reply(200, "The page.", _json("Page"), *_WITH_BACKEND)
    page["200"]["headers"] = measures = {
        "Daypack-Size": _header(COUNT, "The body's size, in the unit asked for."),
        "Daypack-Unit": _header(TEXT, "That unit."),
        "Daypack-Margin": _header(COUNT, "How much of the budget, less the reserve, is unused."),
        "Daypack-Staleness": _header({"type": "number"}, "Events older than this many seconds have counted."),
    }
    receipt = _header(TEXT, "What is needed to build these bytes again.")
    packet["200"]["headers"] = measures | {"Daypack-Receipt": receipt}
    sections = [section.name for section in spec.sections if section.name not in spec.inputs]
    published = _reply(202, "The events are durable.", _json("Published"), *_WITH_BODY, *_WITH_BACKEND)
    events = {"application/x-ndjson": _FILE, "application/cloudevents+json": {"schema": ref("Event")}}
    return {
        "get_packet": {"summary": "Get a user's packet", "parameters": [user, *options], "responses": packet},
        "build_packet": {
            "summary": "Get a user's packet, with inputs",
            "parameters": [user],
            "requestBody": {"content": _json("PacketOptions")},
            "responses": packet | _problems(*_WITH_BODY),
        },
        "get_section": {
            "summary": "Get what a packet left out of one section, a page at a time",
            "parameters": [
                user,
                _parameter("path", "section", TEXT | ({"enum": sections} if sections else {}), "A section."),
                _parameter("query", "offset", COUNT, "The items to skip. By default, those that the packet shows."),
                *(option for option in options if option["name"] != "limit"),
            ],
            "responses": page,
        },
        "publish_events": {
            "summary": "Publish one event, an array or JSON Lines",
            "description": "With ce- headers, the body is the data of one event in CloudEvents' binary mode.",
            "requestBody": {"required": True, "content": _json("Events") | events},
            "responses": published,
        },
        "publish_source": {
            "summary": "Publish a file or records of a foreign format",
            "parameters": [
                _parameter("path", "name", TEXT | ({"enum": list(spec.sources)} if spec.sources else {}), "A source."),
                _parameter("query", "user", ATTRIBUTES["subject"], "The user, where the records name none."),
                _parameter("query", "timezone", TEXT, "An IANA time zone, for times that name none."),
                _parameter("query", "date_order", TEXT | {"enum": ["dmy", "mdy", "ymd"]}, "For dates such as 1/2/26."),
                _parameter("query", "whole_days", TEXT, "The days that an export has whole: FIRST..LAST, or none."),
            ],
            "requestBody": {
                "required": True,
                "content": {
                    "application/octet-stream": _FILE,
                    "application/json": {"schema": {"type": ["object", "array"], "items": {"type": "object"}}},
                },
            },
            "responses": published,
        },
        "erase_user": {
            "summary": "Erase a user",
            "parameters": [user],
            "responses": _reply(200, "By the deadline, the data has left the disks.", _json("Erased"), *_WITH_BACKEND),
        },
        "get_openapi": {
            "summary": "Get this document",
            "responses": _reply(200, "The document.", {"application/json": {"schema": {"type": "object"}}}),
        },
        "get_health": {"summary": "Check for life", "responses": _reply(200, "It runs.", _json("Health"))},
        "get_readiness": {
            "summary": "Check that the views have caught up",
            "responses": _reply(200, "They have.", _json("Health"), 503),
        },
        "get_metrics": {
            "summary": "Get Prometheus metrics",
            "responses": _reply(200, "The metrics.", {"text/plain": {"schema": TEXT}}),
        },
    }


def _inspector_operations(spec: Spec) -> dict[str, Schema]:
    def reading(summary: str, name: str) -> Schema:
        return {"summary": summary, "responses": _reply(200, "The figures.", _json(name), 422, 500, 503)}

    def file(summary: str, *problems: int) -> Schema:
        content = {media_type: {"schema": TEXT} for media_type in MEDIA_TYPES.values()}
        return {"summary": summary, "responses": _reply(200, "The file.", content, *problems)}

    options = packet_options(spec)
    sample = TEXT | {"pattern": "^([1-9][0-9]*|all)$", "default": str(DEFAULT_SAMPLE)}
    return {
        "explain_packet": {
            "summary": "Explain a user's packet, or the one that a receipt names",
            "description": "A budget below the floor is explained too.",
            "requestBody": {"required": True, "content": {"application/json": {"schema": question_schema(spec)}}},
            "responses": _reply(200, "How it was fitted.", _json("Explanation"), *_WITH_BODY, 422, 500, 503),
        },
        "get_spec": reading("Get the spec's budget, packets and inputs", "Outline"),
        "get_users": reading("Get some users from the start of the log", "Users"),
        "get_margins": reading("Measure users' packets from the log, for one request at a time", "Margins")
        | {
            "parameters": [
                _parameter("query", "sample", sample, "How many users to measure, or all."),
                *(_parameter("query", name, options[name], options[name]["description"]) for name in MARGINS_OPTIONS),
            ]
        },
        "get_status": reading("Get the log's generations, and this builder's lag", "Lag"),
        "get_dead_letters": reading("Get the first dead letters, with long records clipped", "DeadLetters"),
        "get_inspector": file("Open the inspector"),
        "get_inspector_file": file("Get one of the inspector's files", 404, 422)
        | {"parameters": [_parameter("path", "name", TEXT | {"enum": list(files())}, "The file.")]},
    }


def _parameter(place: str, name: str, schema: Schema, text: str) -> Schema:
    return {"in": place, "name": name, "required": place == "path", "schema": schema, "description": text}


def _header(schema: Schema, text: str) -> Schema:
    return {"required": True, "schema": schema, "description": text}


def _json(name: str) -> Schema:
    return {"application/json": {"schema": ref(name)}}


def _reply(status: int, text: str, content: Schema, *problems: int) -> Schema:
    return {str(status): {"description": text, "content": content}} | _problems(*problems)


def _problems(*statuses: int) -> Schema:
    return {str(status): _problem(status) for status in statuses}


def _problem(status: int) -> Schema:
    headers = {"headers": {"Retry-After": _header(COUNT, "Seconds to wait.")}} if status == 503 else {}
    content = {"application/problem+json": {"schema": ref("Problem")}}
    return {"description": _PROBLEMS[status], "content": content, **headers}

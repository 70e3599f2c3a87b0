"""The JSON Schemas of the routes' requests and responses, including the loaded spec's events and inputs."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from pydantic.json_schema import models_json_schema

from daypack.builder.fitting.declared_options import Use, options_for
from daypack.builder.fitting.options import Options
from daypack.builder.http.limits import MAX_EVENTS
from daypack.projections.ingest.validate import MAX_CHARS
from daypack.projections.schema.items import MAX_INT
from daypack.projections.schema.reader import keys_of, time_fields_of
from daypack.projections.sections.base import Section
from daypack.projections.sections.input import MAX_INPUT_ITEMS, Input
from daypack.projections.spec.spec import Spec, Unit

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
COUNT: Schema = {"type": "integer", "minimum": 0, "maximum": MAX_INT}
ATTRIBUTES = {name: TEXT | {"minLength": 1, "maxLength": most} for name, most in MAX_CHARS.items()}

_TIME: Schema = {"type": "string", "format": "date-time"}
_FLAG: Schema = {"type": "boolean"}
_UNIT = TEXT | {"enum": list(get_args(Unit))}
_COUNTS = {"type": "object", "additionalProperties": COUNT}
_SEQUENCE = {"type": ["integer", "string"], "description": "Orders events of the same time."}
_ENVELOPE = ATTRIBUTES | {"specversion": TEXT | {"const": "1.0"}, "time": _TIME, "sequence": _SEQUENCE}


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _object(required: Schema, optional: Schema | None = None, **more: Any) -> Schema:
    return {"type": "object", "properties": (optional or {}) | required, "required": list(required), **more}


def _array(items: Schema, **more: Any) -> Schema:
    return {"type": "array", "items": items, **more}


def one_of(names: Iterable[str]) -> Schema:
    """Returns the schema of a string that is one of `names`. With no names it allows any, as `enum` cannot be empty."""
    return TEXT | ({"enum": listed} if (listed := list(names)) else {})


def option_schemas(spec: Spec, use: Use = "packet") -> dict[str, Schema]:
    found, types = {}, Options.model_json_schema()["properties"]
    for name, option in options_for(use).items():
        not_null = types[name].get("anyOf", [types[name]])[0]
        schema = {key: not_null[key] for key in ("type", "format", "enum", "minimum", "maximum") if key in not_null}
        description = option.description.format(spec=spec) or option.help
        found[name] = schema | option.schema(spec) | {"description": description}
    return found


def schemas(spec: Spec) -> dict[str, Schema]:
    inputs = _inputs_among(spec.sections)
    handled = {name: [handler.model for _, handler in handlers] for name, handlers in spec.handlers.items()}
    models = list(dict.fromkeys([*inputs.values(), *(model for listed in handled.values() for model in listed)]))
    # The suffix "Data" stops the names of the spec's models from clashing with those of Daypack's own schemas.
    refs, found = models_json_schema(
        [(model, "validation") for model in models], ref_template=ref("{model}Data")["$ref"]
    )
    named = {f"{name}Data": schema for name, schema in found.get("$defs", {}).items()}

    def data_of(model: Any) -> Schema:
        return _for_senders(model, named[refs[model, "validation"]["$ref"].rpartition("/")[2]])

    events = {}
    for event_type, listed in handled.items():
        name = re.sub("[^A-Za-z0-9]", "", event_type.title()) + "Event"
        while name in events or name in ("Event", "UnhandledEvent"):
            name += "_"
        events[name] = _event(TEXT | {"const": event_type}, [data_of(model) for model in dict.fromkeys(listed)])
    other_type = ATTRIBUTES["type"] | ({"not": {"enum": list(handled)}} if handled else {})
    events["UnhandledEvent"] = _event(other_type, []) | {"description": "Logged for later specs."}
    lists = {name: _array(refs[model, "validation"], maxItems=MAX_INPUT_ITEMS) for name, model in inputs.items()}
    options = option_schemas(spec) | {"inputs": _object({}, lists, additionalProperties=False)}
    return {
        "Events": {"oneOf": [ref("Event"), _array(ref("Event"), maxItems=MAX_EVENTS)]},
        "Event": {"oneOf": [ref(name) for name in events]},
        "PacketOptions": _object({}, options, additionalProperties=False),
        **_replies(spec),
        **events,
        **named,
    }


def data_schema(spec: Spec, event_type: str) -> Schema:
    """Returns a self-contained schema for an event type's data, with the fields of all the sections that read it."""
    merged: Schema = {"type": "object", "properties": {}, "required": []}
    for _, handler in spec.handlers[event_type]:
        schema = _for_senders(handler.model, handler.model.model_json_schema())
        merged["properties"] |= schema.get("properties", {})
        merged["required"] = list(dict.fromkeys(merged["required"] + schema.get("required", [])))
        if "$defs" in schema:
            merged["$defs"] = merged.get("$defs", {}) | schema["$defs"]
    return merged


def _for_senders(model: Any, schema: Schema) -> Schema:
    """Returns `schema` without the fields that are filled in from the event's time, since senders do not give them."""
    if not (times := {keys[0] for field in time_fields_of(model) for keys in keys_of(model, field)}):
        return schema
    fields = {name: field for name, field in schema.get("properties", {}).items() if name not in times}
    required = [name for name in schema.get("required", ()) if name not in times]
    return schema | {"properties": fields, "required": required}


def _inputs_among(sections: Sequence[Section[Any]]) -> dict[str, Any]:
    """Returns each input's item class, including inputs that are not shown and only feed another section."""
    needed = {name: item for section in sections for name, item in _inputs_among(section.needs).items()}
    return needed | {section.name: section.item for section in sections if isinstance(section, Input)}


def _event(event_type: Schema, data: list[Schema]) -> Schema:
    """Returns an event's schema. Its data must match the schema of every section that reads it."""
    required = {"type": event_type, "subject": ATTRIBUTES["subject"] | {"description": "The user."}}
    field = {"data": data[0] if len(data) == 1 else {"allOf": data} if data else {}}
    return _object(required | (field if any(each.get("required") for each in data) else {}), _ENVELOPE | field)


def _replies(spec: Spec) -> dict[str, Schema]:
    sections = {each.name: _array({}) if spec.layouts[each.name].is_list else {} for each in spec.sections}
    truncated, withheld = {"truncated": _array(ref("Cut"))}, {"withheld": _array(TEXT)}
    page = {"page": _object({"offset": COUNT, "total": COUNT}, {"next_offset": COUNT})}
    cut = dict.fromkeys(("shown", "total", "max_items", "max_chars"), COUNT) | {"dropped": _FLAG, "partial": _FLAG}
    errors = {"errors": _array(_object({"where": TEXT, "field": TEXT, "cause": TEXT}))}
    floor = {"floor": COUNT, "unit": _UNIT, "parts": {"type": "object", "additionalProperties": {"type": "integer"}}}
    return {
        "Packet": _object(truncated, sections | withheld),
        "Page": _object(truncated, sections | page | withheld),
        "Cut": _object({"field": TEXT}, cut),
        "Published": _object({"accepted": COUNT, "position": TEXT}, {"unhandled": _COUNTS, "erased": COUNT}),
        "Erased": _object({"records": COUNT, "deadline": _TIME}),
        "Health": _object({"status": TEXT}),
        "Problem": _object({"type": TEXT, "title": TEXT, "status": COUNT, "detail": TEXT}, errors | floor),
    }

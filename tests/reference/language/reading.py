"""Reads an event's data as an item says. pydantic does the work, once. A refusal is any exception."""

import json
from copy import deepcopy
from enum import Enum
from functools import lru_cache
from typing import Literal, get_args, get_origin

from pydantic import AliasChoices, AliasPath

from tests.reference.language.items import (
    Item,
    Zone,
    allows_none,
    event_time,
    event_time_fields,
    field_types,
    known_zone,
    naive_event_time,
)

ABSENT = object()


def read(item, data, *, fills_time=True):
    """Returns the model that a put's data makes."""
    if not fills_time:
        return checked(item.model_validate_json(json.dumps(_without_nulls(item, deepcopy(data)))))
    return checked(model_of(item, vars(_validated(item, data, is_partial=False))))


def read_parameter(item, data):
    """Returns the model that a handler gets. Types and bounds are checked later, in what the handler writes."""
    model = model_of(item, vars(_validated(item, data, is_partial=False)))
    _refuse_none(model)
    return model


def _refuse_none(value):
    for name, inner in vars(value).items() if isinstance(value, Item) else ():
        if inner is None and not allows_none(type(value), name):
            raise ValueError(f"{name} is None")
        for one in inner if isinstance(inner, list) else [inner]:
            _refuse_none(one)


def read_some(item, data):
    """Returns the fields that a patch's data names. A null where `None` is not allowed gives the default, or ABSENT."""
    model = _validated(item, data, is_partial=True)
    named = [name for name in item.model_fields if _found(item, name, data) and name not in event_time_fields(item)]
    return checked_values(item, {name: getattr(model, name) for name in named})


def read_key(item, names, data):
    """Returns the fields that name a row. The rest of the data is not read."""
    wanted = {path[0] for name in names for path in _paths(item, name)}
    values = read_some(item, {name: value for name, value in data.items() if name in wanted})
    if any(values.get(name) is None or values[name] is ABSENT for name in names):
        raise ValueError("the key is missing")
    return values


def read_values(item, values):
    """Passes a handler's values through the validators of their fields."""
    model = _variant(item, is_partial=True).model_validate(values, by_name=True, by_alias=False)
    return checked_values(item, {name: getattr(model, name) for name in values})


def defaults(item, has_time=True):
    """Returns each field's default, or ABSENT. One that is the event's time needs an event."""
    variant = _variant(item, is_partial=True, has_model_validators=False)
    timed = [
        name
        for name, field in variant.model_fields.items()
        if field.default_factory in (event_time.get, naive_event_time)
    ]
    return vars(variant.model_validate_json("{}")) | dict.fromkeys([] if has_time else timed, ABSENT)


def model_of(item, values):
    """Returns a model that holds these values as they are."""
    model = item.model_construct()
    vars(model).clear()
    vars(model).update({name: values[name] for name in item.model_fields})
    return model


def names_in_data(item):
    return {path[0] for name in item.model_fields for path in _paths(item, name)}


def _validated(item, data, is_partial):
    data = _without_nulls(item, _without_times(item, deepcopy(data)), is_partial)
    return _variant(item, is_partial).model_validate_json(json.dumps(data))


def _without_times(item, data):
    """The event's time takes the place of one that the sender gives."""
    for name in event_time_fields(item):
        for holder, key in _found(item, name, data):
            holder[key] = event_time.get().isoformat()
    return data


@lru_cache(256)
def _variant(item, is_partial, has_model_validators=True):
    """A subclass whose `EventTime` needs no value. If it is partial, no field does."""
    if not is_partial and not event_time_fields(item):
        return item
    variant = type(item.__name__, (item,), {"__module__": item.__module__})
    if not has_model_validators:
        variant.__pydantic_decorators__.model_validators.clear()
    for name, field in variant.model_fields.items():
        if name in event_time_fields(item):
            field.default_factory = event_time.get
        elif is_partial and field.is_required():
            field.default_factory, field.validate_default = lambda: ABSENT, False
    return variant


def _paths(item, name):
    alias = item.model_fields[name].validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias or name]
    paths = [choice.path if isinstance(choice, AliasPath) else [choice] for choice in choices]
    return paths + [[name]] * bool(item.model_config.get("validate_by_name") and [name] not in paths)


def _found(item, name, data):
    """Returns the holder and the key of each place in the data that has a value for a field."""
    found = []
    for *above, key in _paths(item, name):
        try:
            holder = data[above[0]] if above else data
            holder[key]
        except (LookupError, TypeError):
            continue
        found.append((holder, key))
    return found


def _without_nulls(item, data, is_patch=False):
    """A null in a required field stays, for a validator to mend or for pydantic to refuse."""
    for name, types in field_types(item).items():
        inner = types[0].inner[0] if get_origin(types[0].base) is list else types[0]
        for holder, key in _found(item, name, data):
            value = holder[key]
            if (
                value is None
                and not allows_none(item, name)
                and (is_patch or not item.model_fields[name].is_required())
            ):
                del holder[key]
                for emptied in [top for top, held in data.items() if held is holder and not held]:
                    del data[emptied]
            elif value and inner.is_item:
                for one in value if isinstance(value, list) else [value]:
                    _without_nulls(inner.base, one)
    return data


def checked(model):
    checked_values(type(model), vars(model))
    return model


def checked_values(item, values):
    for name, value in values.items():
        if value is not ABSENT and not _fits(value, field_types(item)[name]):
            raise ValueError(f"{name} is outside its type or bound: {value!r}")
    return values


def _fits(value, types):
    return any(_is_of(value, one) for one in types)


def _is_of(value, one):
    base, origin = one.base, get_origin(one.base)
    limits = [mark.max_length for mark in one.marks if getattr(mark, "max_length", None)]
    if isinstance(value, str | list | dict) and any(len(value) > limit for limit in limits):
        return False
    if origin is Literal:
        return value in get_args(base)
    if origin:
        inner = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(_fits(each, one.inner) for each in inner)
    if issubclass(base, Enum):
        return value in [*base, *(member.value for member in base)]
    if isinstance(value, Item):
        return isinstance(value, base) and bool(checked(value))
    if isinstance(value, str) and one.mark(Zone):
        return bool(known_zone(value))
    return isinstance(value, int | float if base is float else base)

"""Converts items to and from their stored form: plain JSON values by field name, without the fields that are None.

Aliases, validators and config apply once, when an event is read. Nothing here runs them again.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from datetime import date, datetime, time
from enum import Enum
from functools import cache, cached_property, partial
from typing import Any, get_args, get_origin
from uuid import UUID

import orjson
from pydantic import ValidationError
from pydantic_core import CoreSchema, SchemaSerializer, SchemaValidator, core_schema, to_json

from daypack.projections.errors import bad_event
from daypack.projections.schema.bounds import Declared, declared_fields, is_item
from daypack.projections.schema.defaults import has_fixed_default
from daypack.projections.schema.items import MAX_INT, Fields, Item, known_zone

_SCALARS: dict[type, CoreSchema] = {
    bool: core_schema.bool_schema(),
    int: core_schema.int_schema(ge=-MAX_INT - 1, le=2 * MAX_INT + 1),
    float: core_schema.float_schema(allow_inf_nan=False),
    datetime: core_schema.datetime_schema(),
    date: core_schema.date_schema(),
    time: core_schema.time_schema(),
    UUID: core_schema.uuid_schema(),
}


class StoredForm:
    """Converts the items of one class to stored rows and back. Get one from `stored_form`, which caches them."""

    def __init__(self, model: type[Item]) -> None:
        self.model = model
        self._fields = {path[0]: known for path, known in declared_fields("", model).items() if len(path) == 1}
        required = (name for name, info in model.model_fields.items() if info.is_required())
        self.never_none = frozenset(name for name in required if not self._fields[name].optional)

    def dump(self, items: Sequence[Any]) -> list[Fields]:
        """Converts items to rows. Raises `ValidationError` if the spec's code broke a field's type or bound."""
        rows: list[Fields] = self._serializer.to_python(items, mode="json", exclude_none=True, warnings=False)
        try:
            self._rows_checker.validate_json(orjson.dumps(rows), strict=True)
        except (ValidationError, TypeError):
            for row in rows:  # Check each row alone, so that the error's path has no list index.
                _validator(self._row_schema).validate_json(to_json(row), strict=True)
            raise
        return rows

    def dump_whole(self, items: Sequence[Any]) -> list[Fields]:
        """Like `dump`, but raises `BadEvents` if a model validator or a handler has set a required field to None."""
        rows = self.dump(items)
        for row in rows:
            if not self.never_none <= row.keys():
                raise bad_event("is required, and was set to None", field=f"data.{min(self.never_none - row.keys())}")
        return rows

    def load(self, row: bytes) -> Any:
        """Converts a stored row's JSON back to an item, without running the class's validators."""
        return self._loader.validate_json(row, strict=True)

    def value_of(self, field: str, given: object, *, strict: bool = False) -> Any:
        """Converts a value given in a spec to the JSON that rows hold in `field`. Raises `ValueError` if invalid."""
        validator, serializer = self._converters[field]
        given = _plain(given)
        value = validator.validate_json(to_json(given), strict=True) if strict else validator.validate_python(given)
        return serializer.to_python(value, mode="json", exclude_none=True, warnings=False)

    def field_reader(self, field: str) -> Any:
        """Returns a function that converts a value to the field's type, without running the field's validators."""
        return self._converters[field][0].validate_python

    @cached_property
    def _converters(self) -> dict[str, tuple[SchemaValidator, SchemaSerializer]]:
        schemas = {name: core_schema.nullable_schema(self._schema_of(name, as_item=True)) for name in self._fields}
        return {name: (_validator(schema), _serializer(schema)) for name, schema in schemas.items()}

    @cached_property
    def _serializer(self) -> SchemaSerializer:
        return _serializer(core_schema.list_schema(self._item_schema))

    @cached_property
    def _loader(self) -> SchemaValidator:
        return _validator(self._item_schema)

    @cached_property
    def _rows_checker(self) -> SchemaValidator:
        return _validator(core_schema.list_schema(self._row_schema, fail_fast=True))

    @cached_property
    def _row_schema(self) -> CoreSchema:
        fields = {name: core_schema.typed_dict_field(self._schema_of(name, as_item=False)) for name in self._fields}
        return core_schema.typed_dict_schema(fields, total=False, extra_behavior="forbid")

    @cached_property
    def _item_schema(self) -> CoreSchema:
        fields = {
            name: core_schema.model_field(
                core_schema.with_default_schema(
                    core_schema.nullable_schema(self._schema_of(name, as_item=True)), default=self._if_absent(name)
                )
            )
            for name in self._fields
        }
        schema = core_schema.model_schema(self.model, core_schema.model_fields_schema(fields))
        if self.model.__private_attributes__:
            return core_schema.no_info_after_validator_function(_with_private_attributes, schema)
        return schema

    def _if_absent(self, field: str) -> Any:
        """Returns the value for a field that a row lacks: None if that is allowed, and else its default."""
        info = self.model.model_fields[field]
        if self._fields[field].optional or not has_fixed_default(info):
            return None
        return info.get_default(call_default_factory=True)

    def _schema_of(self, field: str, *, as_item: bool) -> CoreSchema:
        known = self._fields[field]
        choices: list[Any] = [self._schema_of_type(kind, known, as_item) for kind in known.types]
        value = choices[0] if len(choices) == 1 else core_schema.union_schema(choices)
        if as_item and str in known.types and {datetime, date, time, UUID}.intersection(known.types):
            value = core_schema.no_info_wrap_validator_function(partial(_as_written, _validator(value)), value)
        if known.container is list:
            return core_schema.list_schema(core_schema.nullable_schema(value), max_length=known.max_entries)
        if known.container is dict:
            key = core_schema.str_schema(max_length=known.max_key_length)
            return core_schema.dict_schema(key, core_schema.nullable_schema(value), max_length=known.max_entries)
        return value

    def _schema_of_type(self, kind: Any, known: Declared, as_item: bool) -> CoreSchema:
        if kind is str:
            text = core_schema.str_schema(max_length=known.max_length, coerce_numbers_to_str=True)
            return core_schema.no_info_after_validator_function(known_zone, text) if known.is_zone else text
        if kind in _SCALARS:
            return _SCALARS[kind]
        if is_item(kind):
            return stored_form(kind)._item_schema if as_item else stored_form(kind)._row_schema
        keeps_members = as_item and not self.model.model_config.get("use_enum_values")
        is_enum = get_origin(kind) is None
        members = [member for member in (kind if is_enum else get_args(kind)) if member is not None]
        if is_enum and keeps_members:
            return core_schema.enum_schema(kind, members)
        values = list(map(_plain, members))
        listed = core_schema.literal_schema(values)
        if not (as_item and any(isinstance(member, Enum) for member in members)):
            return listed
        if keeps_members:  # As in Literal[Colour.RED].
            return core_schema.no_info_after_validator_function(dict(zip(values, members, strict=True)).get, listed)
        return core_schema.no_info_before_validator_function(_plain, listed)  # A validator may still give a member.


stored_form = cache(StoredForm)


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, Enum) else value


def _validator(schema: CoreSchema) -> SchemaValidator:
    # By default, pydantic would use each class's own validator in place of the schema that is given for it.
    return SchemaValidator(schema, _use_prebuilt=False)


def _serializer(schema: CoreSchema) -> SchemaSerializer:
    return SchemaSerializer(schema, _use_prebuilt=False)


def _as_written(union: SchemaValidator, value: Any, handler: Callable[[Any], Any]) -> Any:
    """Parses text in a union like `datetime | Name` only if it would be written back the same, so "10" stays text."""
    if not isinstance(value, str):
        return handler(value)
    typed = union.validate_json(to_json(value), strict=True)
    return typed if to_json(typed) == to_json(value) else value


def _with_private_attributes(item: Item) -> Item:
    """Runs `model_post_init` on a loaded item to set up its private attributes, and undoes any change to its fields."""
    fields = deepcopy(vars(item))
    item.model_post_init(None)
    vars(item).update(fields)
    return item

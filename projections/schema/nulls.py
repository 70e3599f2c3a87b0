"""Handles fields that do not allow None: a null in the data means the default, and a validator may not return None."""

from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import AliasChoices, AliasPath
from pydantic.fields import FieldInfo
from pydantic_core import CoreSchema, PydanticUseDefault, core_schema


def allows_none(annotation: Any) -> bool:
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return any(map(allows_none, get_args(annotation)))
    return annotation in (NoneType, Any, object) or (get_origin(annotation) is Literal and None in get_args(annotation))


def is_map_with_nulls(annotation: Any) -> bool:
    arguments = get_args(annotation)
    if get_origin(annotation) is dict and arguments:
        return allows_none(arguments[-1])
    return any(map(is_map_with_nulls, arguments))


def has_alias_path(info: FieldInfo) -> bool:
    alias = info.validation_alias
    return any(isinstance(one, AliasPath) for one in (alias.choices if isinstance(alias, AliasChoices) else [alias]))


def guard_against_null(field: Any, info: FieldInfo) -> None:
    """Changes a field's schema in place, so that a null becomes its default and its validator cannot return None.

    Most fields need no change, as `Reader` retries refused data without its nulls. That fails if a validator accepts
    the null, or an `AliasPath` points at one in a list. Only such fields are changed, as each costs a Python call.
    """
    has_default = field["schema"]["type"] == "default"
    holder = field["schema"] if has_default else field
    value = holder["schema"]
    if allows_none(info.annotation) or _is_guarded(value):
        return
    if has_validator := value["type"].startswith("function-"):
        value = core_schema.no_info_after_validator_function(_not_none, value)
    holder["schema"] = null_as_default(value) if has_default and (has_validator or has_alias_path(info)) else value


def null_as_default(value: CoreSchema) -> CoreSchema:
    return core_schema.no_info_after_validator_function(_or_default, core_schema.nullable_schema(value))


def _is_guarded(value: Any) -> bool:
    return value["type"] == "function-after" and value["function"]["function"] in (_not_none, _or_default)


def _not_none(value: Any) -> Any:
    if value is None:
        raise ValueError("its validator returned None, which the field does not allow")
    return value


def _or_default(value: Any) -> Any:
    if value is None:
        raise PydanticUseDefault
    return value

"""Reads each field's bound (its size limit, such as `Clip(200)`) from an item class, and refuses a field with none."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from enum import Enum, EnumType, Flag
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from uuid import UUID

from annotated_types import GroupedMetadata, MaxLen
from pydantic import AwareDatetime, NaiveDatetime, PlainSerializer, WrapSerializer
from pydantic.fields import FieldInfo

from daypack.projections.errors import SpecError
from daypack.projections.schema.items import Clip, First, Hidden, Item, Last, Structural, known_zone
from daypack.projections.schema.nulls import allows_none

Path = tuple[str, ...]

_SCALARS = (bool, int, float, datetime, date, time, UUID)
_SERIALIZES = "has a serializer, whose output has no bound. Change the value in a validator instead."


@dataclass(frozen=True)
class Limit:
    """How much of one field a packet shows. For a list or a map, `max_chars` is for each text in it."""

    max_chars: int | None = None
    max_items: int | None = None
    from_end: bool = False
    in_steps_of: int = 1
    dropped: bool = False
    hidden: bool = False


@dataclass(frozen=True)
class Declared:
    """What a field's annotation says. For a list or a map, `types` and `max_length` describe its values."""

    limit: Limit = Limit()
    container: type | None = None
    types: tuple[Any, ...] = ()
    max_length: int | None = None
    max_entries: int | None = None
    max_key_length: int | None = None
    structural: bool = False
    holds_structural: bool = False
    optional: bool = False
    is_zone: bool = False

    @property
    def listed_values(self) -> list[Any]:
        """The values that the field's enum, literal and boolean types allow, as plain JSON values."""
        return [value for kind in self.types for value in _choices_of(kind)]

    @property
    def choices(self) -> list[Any] | None:
        """All the values that the field can have, or None unless all its types are enums, literals or booleans."""
        return self.listed_values if all(map(_choices_of, self.types)) else None


def declared_fields(section: str, model: type[Item]) -> dict[Path, Declared]:
    """Returns the types and bounds of each field of `model`, nested ones too, by path. `section` is for errors."""
    if not is_item(model):
        raise SpecError(f"Section '{section}': {model!r} is not an item. Derive it from daypack.Item.")
    return dict(_walk(section, model, (), ()))


def is_structural(fields: Mapping[Path, Declared], path: Path) -> bool:
    """Whether the field at `path`, or a field that contains it, is marked `Structural`."""
    return any(known.structural and path[: len(outer)] == outer for outer, known in fields.items())


def marks_of(info: FieldInfo) -> list[Any]:
    """Returns a field's `Annotated` markers, such as `Clip`, including those inside an optional or another union."""
    return unwrap(info.rebuild_annotation())[1]


def field_validators_of(model: type[Item], field: str) -> list[Any]:
    decorators = model.__pydantic_decorators__
    declared: list[Any] = [*decorators.field_validators.values(), *decorators.validators.values()]
    marked = [mark.func for mark in marks_of(model.model_fields[field]) if hasattr(mark, "func")]
    return marked + [function_of(each.func) for each in declared if {field, "*"} & {*each.info.fields}]


def function_of(method: Any) -> Any:
    return getattr(method, "__func__", method)


def _walk(section: str, model: type[Item], under: Path, parents: tuple[type, ...]) -> Iterator[tuple[Path, Declared]]:
    if model in parents:
        raise SpecError(
            f"Section '{section}': field '{'.'.join(under)}' holds {model.__name__} inside itself, "
            "which has no bound. Give the inner level a class of its own."
        )
    if model.model_config.get("extra") == "allow" or model.model_computed_fields:
        raise SpecError(
            f"Section '{section}': {model.__name__} has extra or computed fields, which have no bound. "
            "Declare each as an ordinary field."
        )
    decorators, config = model.__pydantic_decorators__, model.model_config
    by_config = config.get("json_encoders") or config.get("ser_json_temporal", "iso8601") != "iso8601"
    if decorators.field_serializers or decorators.model_serializers or by_config:
        raise SpecError(f"Section '{section}': {model.__name__} {_SERIALIZES}")
    if not model.__pydantic_fields_complete__:  # The model refers to a class that was defined after it.
        model.model_rebuild(raise_errors=False)
    for name, info in model.model_fields.items():
        path = (*under, name)
        declared = _read(f"Section '{section}': field '{'.'.join(path)}'", info)
        yield path, declared
        for kind in declared.types:
            if is_item(kind):
                yield from _walk(section, kind, path, (*parents, model))


def _read(where: str, info: FieldInfo) -> Declared:
    annotation = info.rebuild_annotation()
    types, marks = unwrap(annotation)
    if info.exclude_if or _find(_all_marks(annotation), PlainSerializer | WrapSerializer):
        raise SpecError(f"{where} {_SERIALIZES}")
    for mark in (Hidden, Structural):
        if mark in marks:
            raise SpecError(f"{where} has {mark.__name__} without brackets. Write {mark.__name__}().")
    container = get_origin(types[0]) if len(types) == 1 else None
    if container in (list, dict):
        declared = _read_container(where, container, get_args(types[0]) or (Any,), marks)
    else:
        declared = _read_value(where, types, marks)
    return replace(
        declared,
        limit=replace(declared.limit, hidden=bool(_find(marks, Hidden) or info.exclude)),
        structural=_find(marks, Structural) is not None,
        optional=allows_none(annotation),
    )


def _read_value(where: str, types: list[Any], marks: list[Any]) -> Declared:
    clip, max_len = _find(marks, Clip), _find(marks, MaxLen)
    if not types:
        raise SpecError(f"{where} can only be None. Give it a type, or remove it.")
    if _find(marks, First | Last):
        raise SpecError(f"{where} is not a list, so First and Last do not apply. For text, use Clip(n).")
    if clip and str not in types:
        raise SpecError(f"{where} is not text, so Clip does not apply. Remove it.")
    if types.count(str) > 1:
        raise SpecError(f"{where} allows two kinds of text, so it has no one bound. Keep one of them.")
    for kind in types:
        if kind is str:
            if not clip and not max_len:
                raise SpecError(
                    f"{where} has no bound. Add Clip(n), as in Annotated[str, Clip(200)], or make it an Id or a Name."
                )
        elif not (_is_scalar(kind) or (is_item(kind) and len(types) == 1)):
            raise SpecError(
                f"{where} has the type {kind!r}, which an item cannot hold. Use text, int, float, bool, date, time, "
                "datetime, UUID, a Literal, an Enum, or a union of these; one class of Item; or a list or map."
            )
    return Declared(
        Limit(max_chars=clip and clip.max_chars),
        types=tuple(types),
        max_length=max_len and max_len.max_length,
        is_zone=any(getattr(mark, "func", None) is known_zone for mark in marks),
    )


def _read_container(where: str, container: type, arguments: tuple[Any, ...], marks: list[Any]) -> Declared:
    cap, max_len = _find(marks, First | Last), _find(marks, MaxLen)
    if _find(marks, Clip):
        raise SpecError(f"{where} is not text. Put Clip on its values: list[Annotated[str, Clip(n)]].")
    if container is list and not cap and not max_len:
        raise SpecError(
            f"{where} has no bound. Add First(n), as in Annotated[list[Thing], First(5)], "
            "or Field(max_length=n) to refuse more."
        )
    if container is dict and (cap or not max_len):
        raise SpecError(f"{where} has no bound. A map takes Field(max_length=n), which refuses more.")
    value_types, value_marks = unwrap(arguments[-1])
    if Hidden in value_marks or _find(value_marks, Hidden):
        raise SpecError(f"{where} has Hidden on its values. Put Hidden() on the whole field.")
    values = _read_value(f"{where}: each value", value_types, value_marks)
    values = replace(values, container=container, max_entries=max_len and max_len.max_length)
    if container is dict:
        key_types, key_marks = unwrap(arguments[0])
        key_length = _find(key_marks, MaxLen)
        if key_types != [str] or not key_length or any(map(is_item, values.types)):
            raise SpecError(f"{where} has no bound. Write dict[Name, a plain value], or use a list of items.")
        return replace(values, max_key_length=key_length.max_length)
    limit = replace(values.limit, max_items=cap and cap.max_items)
    if isinstance(cap, Last):
        limit = replace(limit, from_end=True, in_steps_of=cap.in_steps_of)
    return replace(values, limit=limit)


def unwrap(annotation: Any) -> tuple[list[Any], list[Any]]:
    """Splits an annotation into the types that it allows, except None, and their `Annotated` markers."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        types, marks = unwrap(arguments[0])
        return types, marks + list(_flatten(arguments[1:]))
    if origin in (Union, UnionType):
        inner = [unwrap(member) for member in arguments if member is not NoneType]
        return [kind for types, _ in inner for kind in types], [mark for _, marks in inner for mark in marks]
    return [datetime if annotation in (AwareDatetime, NaiveDatetime) else annotation], []


def _all_marks(annotation: Any) -> list[Any]:
    """Returns an annotation's `Annotated` markers, including those on the contents of a list or a map."""
    types, marks = unwrap(annotation)
    containers = [kind for kind in types if get_origin(kind) in (list, dict)]
    return marks + [mark for kind in containers for inner in get_args(kind) for mark in _all_marks(inner)]


def _flatten(marks: Any) -> Iterator[Any]:
    for mark in marks:
        if isinstance(mark, FieldInfo):
            yield from _flatten([*mark.metadata, *[Hidden()] * bool(mark.exclude)])
        elif isinstance(mark, GroupedMetadata):
            yield from _flatten(mark)
        else:
            yield mark


def _find(marks: list[Any], kind: Any) -> Any:
    return next((mark for mark in reversed(marks) if isinstance(mark, kind)), None)


def is_item(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Item)


def _choices_of(kind: Any) -> list[Any]:
    if get_origin(kind) is Literal:
        values = get_args(kind)
    else:
        values = (True, False) if kind is bool else tuple(kind) if issubclass(kind, Enum) else ()
    return [value.value if isinstance(value, Enum) else value for value in values if value is not None]


def _is_scalar(kind: Any) -> bool:
    if get_origin(kind) is Literal or (isinstance(kind, EnumType) and not issubclass(kind, Flag)):
        return bool(choices := _choices_of(kind)) and all(isinstance(value, str | int | float) for value in choices)
    return kind in _SCALARS

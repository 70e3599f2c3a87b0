"""Takes objects and classes apart, into contents that are the same in every process and version of Python.

The general way is pickle's protocol. The special cases are objects that pickle refuses, or for which it
gives caches, or details that differ between versions.
"""

import copyreg
import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial, singledispatchmethod
from inspect import getattr_static, unwrap
from pathlib import PurePath
from types import FunctionType, MappingProxyType, MethodType
from typing import Any, Literal, get_args, get_origin
from zoneinfo import ZoneInfo

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo
from pydantic_core import SchemaSerializer, SchemaValidator

from daypack.projections.fingerprint.packages import is_platform, is_pydantic_or_daypack
from daypack.projections.fingerprint.syntax import globals_of, methods_returning, source_of

_ADDED_TO_A_CLASS = re.compile(r"_.*_|_abc_impl|_is_protocol|_is_runtime_protocol|model_config")
_GENERATED = re.compile(r"__annotate__|__create_fn__|_make_annotate_function")
"""Matches the names of the functions that Python generates for annotations and dataclasses, which are not hashed."""


def contents_of(value: Any) -> Any:
    """Returns the values inside an object, to be hashed. Raises if they cannot be read, as with a connection."""
    kind = type(value)
    if origin := get_origin(value):
        # Python's cache of annotations may return a Literal with its values in another order, so ignore their order.
        arguments = frozenset(get_args(value)) if origin is Literal else get_args(value)
        is_typing = origin.__module__ in ("typing", "types")
        return origin.__name__.replace("UnionType", "Union") if is_typing else origin, arguments
    if kind.__name__ in ("TypeAliasType", "NewType"):
        return getattr(value, "__value__", None) or value.__supertype__
    if isinstance(value, Enum):
        return kind, value.value
    if isinstance(value, PurePath):
        return "path", value.as_posix()
    if kind is ZoneInfo and value.key:
        return kind, value.key
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if kind is partial:
        return kind, value.func, value.args, value.keywords
    if kind is property:
        return kind, value.fget, value.fset, value.fdel
    if kind in (cached_property, singledispatchmethod):
        return kind, getattr(value, "dispatcher", value.func)
    if kind is MappingProxyType:
        return dict(value)
    if kind is defaultdict and value.default_factory:  # Looking a key up adds it.
        return value.default_factory, {key: inner for key, inner in value.items() if inner != value.default_factory()}
    if is_platform(kind.__module__) and hasattr(value, "__wrapped__"):
        return kind, value.__wrapped__
    if isinstance(value, BaseModel):
        return kind, vars(value), value.model_extra, value.__pydantic_private__, value.model_fields_set
    if is_pydantic_or_daypack(kind.__module__) and (options := _options_of(value)) is not None:
        return kind.__name__, sorted((name, option) for name, option in options.items() if option is not None)
    return _pickled(value)


def _options_of(value: Any) -> dict[str, Any] | None:
    """Returns the options that a pydantic or Daypack object was made with, by name, or None if it shows none."""
    if isinstance(value, FieldInfo):
        given = value.asdict()
        return {**given["attributes"], "annotation": given["annotation"], "metadata": given["metadata"]}
    if isinstance(value, TypeAdapter):
        return {"type": value._type, "config": value._config}
    if isinstance(value, SchemaValidator | SchemaSerializer):
        raise TypeError("its schema holds memory addresses")
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {field.name: given for field in fields if (given := getattr(value, field.name)) != field.default}
    if type(value).__module__.startswith("daypack.") and hasattr(value, "name"):
        return {"name": value.name}  # A section is hashed in full through its own declaration.
    return getattr(value, "__dict__", None) or None


def _pickled(value: Any) -> Any:
    reducer = copyreg.dispatch_table.get(type(value))
    reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):  # It is known by its name, as built-in functions are.
        return getattr(value, "__module__", None) and value.__module__.lstrip("_"), reduced
    # A class's own `__getstate__` may leave out what matters here.
    own = [] if is_platform(type(value).__module__) or not hasattr(value, "__dict__") else [vars(value)]
    parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
    return [type(value), *(part for part in parts if part), *(state for state in own if state not in parts[2:3])]


def members_of(kind: Any) -> dict[str, Any]:
    """Returns a class's members to hash. It omits those that Python and pydantic add, which differ between versions."""
    members = {name: member for name, member in vars(kind).items() if _is_written(name, member)}
    if issubclass(kind, Enum):
        members = {name: member for name, member in members.items() if name not in kind.__members__}
        members["enum members"] = [(name, member.value) for name, member in kind.__members__.items()]
    if dataclasses.is_dataclass(kind):
        fields = [(field.name, field.default, field.default_factory) for field in dataclasses.fields(kind)]
        members["dataclass fields"] = [[part for part in field if part is not dataclasses.MISSING] for field in fields]
    if issubclass(kind, BaseModel):
        members["pydantic model"] = _model(kind)
    return dict(sorted(members.items()))


def _model(model: type[BaseModel]) -> list[Any]:
    if not model.__pydantic_fields_complete__:  # It names a class that was defined after it.
        model.model_rebuild(raise_errors=False)
    base: Any = next(base for base in model.__mro__ if is_platform(base.__module__) and issubclass(base, BaseModel))
    decorators = model.__pydantic_decorators__
    return [
        model.model_fields,
        sorted(option for option in model.model_config.items() if option not in base.model_config.items()),
        [(name, private.default, private.default_factory) for name, private in model.__private_attributes__.items()],
        [
            (name, decorator.info)
            for group in dataclasses.fields(decorators)
            for name, decorator in getattr(decorators, group.name).items()
        ],
    ]


def _is_written(name: str, member: Any) -> bool:
    """Whether the user wrote this member of a class, and neither Python nor pydantic added it."""
    function = unwrap(member) if isinstance(member, FunctionType | classmethod | staticmethod) else None  # type: ignore[arg-type]
    if not isinstance(function, FunctionType):
        return not _ADDED_TO_A_CLASS.fullmatch(name)
    home = function.__globals__.get("__name__", "")
    is_added = (is_platform(home) or home.startswith("namedtuple_")) and name.startswith(("_", "model_"))
    return not (is_added or _GENERATED.search(function.__code__.co_qualname))


def is_cache_attribute(kind: type, name: str) -> bool:
    """Whether attribute `name` of class `kind` is a cache, and so not hashed: the methods that return it fill it."""
    source = source_of(globals_of(kind))
    return isinstance(getattr_static(kind, str(name), None), cached_property) or any(
        source.is_cache(name, methods_returning(definition, name)) for definition in source.classes(kind.__name__)
    )


def closure_of(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # An empty cell.
            found[name] = cell.cell_contents
    return found

"""Checks the arguments in a spec against their type annotations, and raises a `SpecError` that names a wrong one."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, wraps
from inspect import Parameter, signature
from types import UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, dataclass_transform, get_args, get_origin, get_type_hints

from daypack.projections.errors import SpecError, quoted

P = ParamSpec("P")
R = TypeVar("R")
Class = TypeVar("Class", bound=type)


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Makes `function` raise `SpecError` for a wrongly typed argument, and in place of any other exception.
    Types are checked after the call, because a `SpecError` from the function itself says more."""

    @wraps(function)
    def call(*positional: P.args, **named: P.kwargs) -> R:
        try:
            result = function(*positional, **named)
        except SpecError:
            raise
        except Exception as error:
            cause = _wrong_argument(function, positional, named) or f"{type(error).__name__}: {error}"
            raise SpecError(f"{_place(function, positional)}: {cause}") from error
        if wrong := _wrong_argument(function, positional, named):
            raise SpecError(f"{_place(function, positional)}: {wrong}")
        return result

    return call


def with_checked_arguments(declared: Class) -> Class:
    """Makes a class's `__init__` raise `SpecError` for a wrongly typed argument. An inherited one is left alone."""
    if "__init__" in vars(declared):
        declared.__init__ = checked(declared.__init__)  # type: ignore[misc]
    return declared


@dataclass_transform(frozen_default=True)
def checked_dataclass(declared: Class) -> Class:
    """Makes a class a frozen dataclass whose constructor raises `SpecError` for a wrongly typed argument."""
    dataclass(frozen=True)(declared)
    return with_checked_arguments(declared)


def _place(function: Callable[..., Any], positional: tuple[Any, ...]) -> str:
    name = type(positional[0]).__name__ if function.__name__ == "__init__" else function.__name__
    return f"{name}({', '.join([repr(given) for given in positional[:2] if isinstance(given, str)][:1]) or '...'})"


def _wrong_argument(function: Callable[..., Any], positional: tuple[Any, ...], named: dict[str, Any]) -> str | None:
    in_order, hints = _parameters(function)
    for name, given in (*zip(in_order, positional, strict=False), *named.items()):
        if name in hints and not _fits(given, hints[name]):
            expected = re.sub(r"(\w+\.)+|<class '|'>|~|\[typing.Any]", "", str(hints[name]))
            return f"{name} is {quoted(given)}. Give it as {expected}."
    return None


@cache
def _parameters(function: Callable[..., Any]) -> tuple[list[str], dict[str, Any]]:
    parameters = signature(function).parameters.values()
    single = [each.name for each in parameters if each.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
    in_order = [each.name for each in parameters if each.kind < Parameter.VAR_POSITIONAL]
    return in_order, {name: hint for name, hint in get_type_hints(function).items() if name in single}


def _fits(given: Any, hint: Any) -> bool:
    """Whether a value matches a type hint. What cannot be checked passes, such as a protocol or a generator's items."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return any(_fits(given, member) for member in arguments)
    if origin is Literal:
        return given in arguments
    if origin is Any or not isinstance(origin, type) or vars(origin).get("_is_protocol"):
        return True
    if issubclass(origin, Mapping):
        return isinstance(given, Mapping) and all(all(map(_fits, pair, arguments)) for pair in given.items())
    if origin is tuple and ... not in arguments:
        return isinstance(given, tuple | list) and len(given) == len(arguments) and all(map(_fits, given, arguments))
    if arguments and issubclass(origin, Iterable):
        members = given if isinstance(given, list | tuple | set | frozenset) else ()
        return isinstance(given, Iterable) and all(_fits(member, arguments[0]) for member in members)
    return isinstance(given, origin)

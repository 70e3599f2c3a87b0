"""Hashes declarations together with the user's code that they reach.

Code counts by its syntax tree, so comments, layout and the version of Python do not matter.
"""

import ast
import dataclasses
import linecache
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec, resolve_name
from inspect import unwrap
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, get_args, get_origin
from weakref import WeakKeyDictionary

from pydantic import BaseModel
from pydantic.fields import FieldInfo

_VALUES = (
    type(None),
    bool,
    int,
    float,
    str,
    bytes,
    date,
    time,
    timedelta,
    tzinfo,
    Decimal,
    Fraction,
    re.Pattern,
)
_OWN = "daypack.projections"
_INSTALLED = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
_MACHINERY = re.compile(r"_.*_|_abc_.*|model_.*")
"""What Python and pydantic add to a class."""
_GENERATED = re.compile(r"__annotate__|__create_fn__|_make_annotate_function")
"""In the names of the functions that Python makes from annotations, and for dataclasses."""
_FIELD_OPTIONS = ("annotation", "metadata", "default", "default_factory", "validation_alias")


_sources: WeakKeyDictionary[FunctionType, list[ast.AST]] = WeakKeyDictionary()


def remember_sources(declarations: object) -> None:
    """Reads the functions' source now. By the time of the fingerprint, their files may have been edited."""
    list(_Walk(imports=False).parts(declarations))


def fingerprint(declarations: object) -> str:
    return sha256("\n".join(_Walk().parts(declarations)).encode(errors="surrogatepass")).hexdigest()[:12]


class _Walk:
    def __init__(self, imports: bool = True) -> None:
        self._imports = imports
        self._seen: dict[int, object] = {}
        self._trees: dict[str, list[ast.AST]] = {}
        self._packages: set[str] = set()
        """Installed packages that the spec's items come from, and so are the user's own."""

    def parts(self, value: Any) -> Iterator[str]:
        if isinstance(value, Enum):
            yield from self.parts((value.name, value.value))
        elif isinstance(value, _VALUES):
            yield ascii(value)
        elif isinstance(value, set | frozenset):
            yield from sorted(" ".join(_Walk().parts(member)) for member in value)
        elif isinstance(value, Mapping | list | tuple):
            yield f"[{len(value)}"
            for member in value.items() if isinstance(value, Mapping) else value:
                yield from self.parts(member)
        elif get_origin(value):
            origin = get_origin(value).__name__.replace("UnionType", "Union")
            yield from self.parts((origin, get_args(value)))
        elif type(value).__module__.startswith(_OWN) and hasattr(value, "declaration"):
            yield value.name  # A section that a function reads.
        elif isinstance(value, FieldInfo):
            yield from self.parts([getattr(value, option) for option in _FIELD_OPTIONS])
        elif isinstance(value, type | FunctionType) or type(value).__module__.startswith(_OWN):
            yield from self._once(value)
        else:
            yield from self._object(value)

    def _once(self, value: Any) -> Iterator[str]:
        if not dataclasses.is_dataclass(type(value)):  # Equal ones may or may not be the same object.
            yield getattr(value, "__name__", None) or getattr(value, "name", "")
            if id(value) in self._seen:
                return
            self._seen[id(value)] = value
        if isinstance(value, type):
            yield from self._class(value)
        elif isinstance(value, FunctionType):
            yield from self._function(value)
        else:
            yield from self._object(value)

    def _object(self, value: Any) -> Iterator[str]:
        yield type(value).__name__
        if isinstance(value, MethodType):
            yield from self.parts((value.__func__, value.__self__))
        elif isinstance(value, partial):
            yield from self.parts((value.func, value.args, value.keywords))
        elif isinstance(value, property):
            yield from self.parts(value.fget)
        elif hasattr(value, "__wrapped__"):
            yield from self.parts(value.__wrapped__)
        elif dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            yield from self.parts((type(value), {name: set_ for name, set_ in fields.items() if set_ is not None}))
        elif self._is_users(type(value).__module__) or type(value).__module__.startswith((_OWN, "pydantic._")):
            yield from self.parts((type(value), getattr(value, "__dict__", None)))
        elif callable(value):
            yield getattr(value, "__name__", "")

    def _class(self, kind: type) -> Iterator[str]:
        if issubclass(kind, BaseModel) and kind is not BaseModel:
            if not kind.__module__.startswith(_OWN):
                self._packages.add(_package(kind.__module__))
            private = [(name, set_.default, set_.default_factory) for name, set_ in kind.__private_attributes__.items()]
            yield from self.parts((kind.model_fields, kind.model_config, private, kind.__bases__))
        if self._is_users(kind.__module__):
            own = {name: member for name, member in vars(kind).items() if _is_written(name, member)}
            yield from self.parts((own, kind.__bases__))
            if dataclasses.is_dataclass(kind):
                yield from self.parts(_dataclass_options(kind))

    def _function(self, function: FunctionType) -> Iterator[str]:
        users = self._is_users(function.__module__)
        if users:
            nodes = _sources[function] = _sources.get(function) or self._nodes(function.__code__)
            yield _dump(nodes) if nodes else _bytecode(function.__code__)
            names = sorted(_names_in(function.__code__))
            yield from self._referred(function.__globals__, names, set())
            for module in self._imported(nodes, function.__globals__.get("__package__")) if self._imports else ():
                yield from self._referred(vars(module), names, {module.__name__})
            yield from self.parts((function.__defaults__, function.__kwdefaults__))
        elif hasattr(function, "__wrapped__"):
            yield from self.parts(function.__wrapped__)
        if users or function.__module__.startswith(_OWN):
            for cell in function.__closure__ or ():
                with suppress(ValueError):  # An empty cell.
                    yield from self.parts(cell.cell_contents)

    def _referred(self, namespace: Mapping[str, Any], names: list[str], inside: set[str]) -> Iterator[str]:
        for name in names:
            value = namespace.get(name)
            if not isinstance(value, ModuleType):
                yield from () if value is None or name.startswith("__") else self.parts((name, value))
            elif self._is_users(value.__name__) and value.__name__ not in inside:
                yield from self._referred(vars(value), names, inside | {value.__name__})

    def _imported(self, nodes: list[ast.AST], package: str | None) -> Iterator[ModuleType]:
        """Yields the user's modules that a function imports inside its body. Libraries stay unloaded."""
        for name in (name for node in nodes for name in _imports_in(node)):
            with suppress(ImportError, ValueError):
                name = resolve_name(name, package)
                found = find_spec(_package(name))
                if found and self._is_users(name, found.origin):
                    yield import_module(name)

    def _nodes(self, code: CodeType) -> list[ast.AST]:
        if code.co_filename not in self._trees:
            linecache.checkcache(code.co_filename)  # The file may have been edited and loaded again.
            tree = ast.parse("".join(linecache.getlines(code.co_filename)))
            self._trees[code.co_filename] = [
                node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)
            ]
        return [node for node in self._trees[code.co_filename] if _first_line(node) == code.co_firstlineno]

    def _is_users(self, module: str | None, file: str | None = None) -> bool:
        name = module or ""
        if name.startswith("daypack."):
            return name.startswith("daypack.specs.")
        if _package(name) in sys.stdlib_module_names:
            return False
        file = file or getattr(sys.modules.get(name), "__file__", None) or ""
        return not file.startswith(_INSTALLED) or _package(name) in self._packages


def _is_written(name: str, member: Any) -> bool:
    """Whether a class's member is the user's work. What Python adds to a class differs between its versions."""
    if not isinstance(member, FunctionType | classmethod):
        return not _MACHINERY.fullmatch(name)
    function = unwrap(member)  # type: ignore[arg-type]
    generated = isinstance(function, FunctionType) and _GENERATED.search(function.__code__.co_qualname)
    pythons = _package(getattr(function, "__module__", None) or "") in sys.stdlib_module_names
    return not (generated or (pythons and _MACHINERY.fullmatch(name)))


def _dataclass_options(kind: Any) -> list[Any]:
    """Returns what a dataclass's methods are generated from."""
    options = [kind.__dataclass_params__.eq, kind.__dataclass_params__.order]
    for field in dataclasses.fields(kind):
        options += field.name, field.default, field.default_factory, field.init, field.compare, field.kw_only
    return [option for option in options if option is not dataclasses.MISSING]


def _package(module: str) -> str:
    return module.partition(".")[0]


def _first_line(node: Any) -> int:
    return int(min(part.lineno for part in [node, *getattr(node, "decorator_list", ())]))


def _imports_in(function: ast.AST) -> Iterator[str]:
    """Yields what may be a module's name. In `from a import b`, either may be the module."""
    for node in ast.walk(function):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield module
            yield from (f"{module}{'.' if node.module else ''}{alias.name}" for alias in node.names)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _dump(node: Any) -> str:
    """Unlike `ast.dump`, this leaves out docstrings, and the empty fields that newer Pythons add."""
    if isinstance(node, list):
        return "[" + "".join(map(_dump, node)) + "]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return ""
    if isinstance(node, ast.AST):
        fields = (f"{name}={_dump(value)}" for name, value in ast.iter_fields(node) if value)
        return f"{type(node).__name__}({','.join(fields)})"
    return ascii(node)


def _bytecode(code: CodeType) -> str:
    """Stands in for the source of a function that was typed at a prompt."""
    constants = [
        _bytecode(value) if isinstance(value, CodeType) else " ".join(_Walk().parts(value)) for value in code.co_consts
    ]
    return ascii((code.co_code, code.co_names, constants))

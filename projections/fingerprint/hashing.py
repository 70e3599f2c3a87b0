"""Hashes a spec's declarations, and all the code and values that they refer to, directly or not.

- The user's functions and classes are hashed by their syntax trees, so comments and layout do not matter.
- The variables that they name are hashed by their values, which may have come from a file or the environment.
- A value that cannot be read, such as a connection, is hashed by the statements that made it.
- An installed package is hashed by its files. The standard library, pydantic and Daypack are hashed by name only.
"""

import ast
import logging
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import cache, cached_property
from hashlib import sha256
from importlib.util import resolve_name
from inspect import cleandoc
from io import TextIOWrapper
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel

from daypack.projections.errors import SpecError
from daypack.projections.fingerprint.contents import closure_of, contents_of, is_cache_attribute, members_of
from daypack.projections.fingerprint.origins import statements_of, words_behind
from daypack.projections.fingerprint.packages import Packages, is_platform, package_of, platform_name
from daypack.projections.fingerprint.syntax import (
    FUNCTIONS,
    Dotted,
    Globals,
    codes_in,
    dump,
    globals_of,
    imports_in,
    names_in,
    source_of,
    where_order_matters,
    words_in,
)

_SCALARS = (type(None), type(...), bool, int, float, complex, bytes)
_WITHOUT_EFFECT = (logging.Logger, TextIOWrapper, threading.local, type(threading.Lock()), type(threading.RLock()))
_DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
_SETS = {"Set", "SetComp", "set", "frozenset"}
_LOCATIONS = {"__file__", "__path__", "cwd", "getcwd", "abspath", "resolve", "expanduser"}
_ENVIRONMENT = {"environ", "getenv"}
_FILE_READS = {"read_text", "read_bytes", "read", "readlines", "load", "safe_load", "open"}
_FILE_NAME = re.compile(r"\w\.(?!py$)\w+$")


def fingerprint(declarations: object) -> str:
    """Hashes `declarations` and all that they use. Raises `SpecError` if a value is unreadable and has no source."""
    hasher = _Hasher(Packages(own=_packages_in(declarations)))
    parts = hasher.hash(declarations), *hasher.introspected(), hasher.read_run_time_inputs()
    if unreadable := next(filter(None, hasher.unreadable), None):
        raise SpecError(
            f"The spec's code uses {unreadable}, whose contents cannot be read, so a change to it would go "
            "unseen. Assign it to a name at the top level of a module, or make it inside the function that uses it."
        )
    return _digest(parts)[:12]


class _Hasher:
    def __init__(self, packages: Packages) -> None:
        self._installed, self._is_users = packages.installed_hash, packages.is_users
        self._is_cache = cache(is_cache_attribute)
        # The strings, identifiers and source folders seen so far. They show what the code may read at run time.
        self._texts, self._words, self._folders = set[str](), set[str](), {""}
        self._numbers: dict[object, tuple[int, object]] = {}
        """A serial number for each function, class and variable seen. Later references hash only that number."""
        self._holders: list[int] = []
        """The `id()` of each container around the value being hashed, outermost first, to detect reference cycles."""
        self._any_order = self._any_location = False
        """Whether to ignore order, or absolute paths, in the value being hashed: both can differ between processes."""
        self._where = "the spec"
        self._locks = 0
        """Counts the locks, loggers and open files, which are left out of the hash."""
        self.unreadable: list[str] = []
        """Each unreadable value, until its source is hashed instead. One that is left raises `SpecError`, unless ""."""

    def hash(self, value: Any) -> str:
        kind = type(value)
        if kind in _SCALARS:
            return ascii(value)
        if kind is str:
            self._texts.add(value)
            if self._any_location and os.path.isabs(value):
                return "absolute path"
            return ascii(sorted(re.findall(r"\w+|\W", value)) if self._any_order else value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if name := platform_name(value):
            return name
        if isinstance(value, type | FunctionType):
            return self._once(id(value), value, lambda: self._definition(value))
        if id(value) in self._holders:
            return f"holder {self._holders[::-1].index(id(value))}"
        self._holders.append(id(value))
        try:
            return _digest(self._object(value))
        finally:
            self._holders.pop()

    def introspected(self) -> Iterator[str]:
        """Yields the docstrings, or hashed subclasses, of the user's definitions, if the spec's code looks at those."""
        done = 0
        while more := list(self._numbers.values())[done:]:  # A subclass may have subclasses.
            done += len(more)
            for _, value in more:
                if isinstance(value, type | FunctionType) and self._is_users(value.__module__):
                    if self._words & {"__doc__", "getdoc"}:
                        yield ascii(cleandoc(value.__doc__ or ""))
                    if "__subclasses__" in self._words and isinstance(value, type):
                        subclasses: list[type] = type.__subclasses__(value)
                        yield self.hash([one for one in subclasses if self._is_users(one.__module__)])

    def read_run_time_inputs(self) -> list[object]:
        """Returns the environment variables and hashes of files that the spec's strings name, if its code reads any."""
        variables = sorted(self._texts & os.environ.keys() - {"_"}) if self._words & _ENVIRONMENT else []
        names = [text for text in self._texts if _FILE_NAME.search(text[-20:])] if self._words & _FILE_READS else []
        contents = set()
        for file in filter(os.path.isfile, {os.path.join(folder, name) for folder in self._folders for name in names}):
            with suppress(OSError), open(file, "rb") as opened:
                contents.add((os.path.basename(file), sha256(opened.read()).hexdigest()))
        return [[(name, os.environ[name]) for name in variables], sorted(contents)]

    def _once(self, key: object, kept: object, parts: Callable[[], Iterable[object]]) -> str:
        """Hashes `parts()` the first time it sees `key`. Later returns the key's serial number, which ends cycles."""
        if key in self._numbers:
            return f"number {self._numbers[key][0]}"
        self._numbers[key] = len(self._numbers), kept  # While it is kept, no other object can get its id.
        before = self._any_order, self._any_location, self._where, self._holders
        self._any_order, self._any_location, self._holders = False, False, []
        try:
            return _digest(parts())
        finally:
            self._any_order, self._any_location, self._where, self._holders = before

    def _object(self, value: Any) -> list[object]:
        kind = type(value)
        if isinstance(value, set | frozenset):
            return [self.hash(kind), self._unordered(value), self.hash(getattr(value, "__dict__", None))]
        if kind in (list, tuple, dict):
            members = value.items() if kind is dict else value
            is_unordered = self._any_order and (kind is not tuple or all(type(member) is str for member in value))
            return [kind.__name__, self._unordered(members) if is_unordered else list(map(self.hash, members))]
        if isinstance(value, _WITHOUT_EFFECT) or value is os.environ:
            self._locks += 1
            return []
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_varnames, self.hash(value.co_consts)]
        try:
            contents = contents_of(value)
        except Exception:
            self.unreadable.append(f"a {kind.__qualname__} in {self._where}")
            return [self.hash(kind)]
        if self._is_users(kind.__module__):
            return [self.hash([self._without_caches(kind, part) for part in contents])]
        library = self._installed(getattr(value, "__module__", None)) or self._installed(kind.__module__)
        if not library:
            return [self.hash(contents)]
        # A library's object that holds a lock or a connection, such as a client or a counter, is live state.
        trial = self._fork()
        trial.unreadable = []
        digest = trial.hash(contents)
        if any(trial.unreadable) or trial._locks > self._locks:
            self.unreadable.append(f"a {kind.__qualname__} in {self._where}")
            return [library, self.hash(kind), self.hash(getattr(value, "__dict__", {}).get("__wrapped__"))]
        return [library, digest]

    def _unordered(self, members: Iterable[Any]) -> list[str]:
        return sorted((self if type(member) in (str, int) else self._fork()).hash(member) for member in members)

    def _fork(self) -> "_Hasher":
        """Returns a copy of this hasher with its own `_numbers`, so that a set's members hash the same in any order."""
        fork = copy(self)
        fork._numbers = self._numbers.copy()
        return fork

    def _without_caches(self, kind: type, attributes: Any) -> Any:
        """Returns the `attributes` of class `kind`, or of an instance, without the caches that its methods fill."""
        if type(attributes) is not dict:
            return attributes
        caches = {name for name in attributes if self._is_cache(kind, name)}
        return {key: each for key, each in attributes.items() if key not in caches or isinstance(each, cached_property)}

    def _definition(self, value: Any) -> Iterator[object]:
        self._where = f"'{value.__qualname__}'"
        module = globals_of(value).get("__name__", value.__module__ if isinstance(value, type) else "unknown")
        if self._is_users(module):
            yield from self._class(value) if isinstance(value, type) else self._function(value)
        elif isinstance(value, type):
            yield package_of(module).lstrip("_"), self._installed(module), value.__name__
            is_importable = _resolved(globals_of(value), tuple(value.__qualname__.split("."))) is value
            has_fields = hasattr(value, "__dataclass_fields__") or hasattr(value, "__pydantic_fields__")
            if not is_importable and (has_fields or not is_platform(value.__module__)):  # As from `make_dataclass`.
                yield self.hash([value.__bases__, members_of(value)])
        elif hasattr(value, "__wrapped__") and not is_platform(value.__module__):
            self.unreadable.append("")  # A library's decorator, whose options show only in the source.
            yield package_of(module), self._installed(module)
            yield self.hash([value.__wrapped__, getattr(value, "registry", None)])  # That of `singledispatch`.
        else:
            yield package_of(value.__module__).lstrip("_"), self._installed(module), value.__qualname__
            if "<locals>" in value.__qualname__:  # The library has made it, from what it was given.
                yield self.hash([closure_of(value), value.__defaults__, value.__kwdefaults__])

    def _class(self, kind: type) -> Iterator[object]:
        namespace = globals_of(kind)
        definitions = source_of(namespace).classes(kind.__name__)
        bodies = [node for each in definitions for node in each.body if not isinstance(node, FUNCTIONS)]
        yield kind.__name__, dump(definitions), self.hash([kind.__bases__, type(kind)])
        self._detect_instability(bodies, namespace)
        if self._any_order or self._any_location or not issubclass(kind, BaseModel):
            yield self._code(bodies, namespace)
        for name, member in self._without_caches(kind, members_of(kind)).items():
            unreadable = len(self.unreadable)
            yield name, self.hash(member)
            if len(self.unreadable) > unreadable and definitions and "<locals>" not in kind.__qualname__:
                yield self._code(bodies, namespace), self._statements(namespace, kind.__name__)
                del self.unreadable[unreadable:]

    def _function(self, function: FunctionType) -> Iterator[object]:
        code, namespace = function.__code__, function.__globals__
        source = source_of(namespace, code.co_filename)
        closure = closure_of(function)
        if nodes := source.function(code):
            names = {name for node in nodes for name in names_in(_undecorated(node))}
            caches = {name[0] for name in names if source.is_cache(name[0], nodes)}
            closure = {name: value for name, value in closure.items() if name not in caches}
            yield self._code(nodes, namespace, {name for name in names if name[0] not in {*caches, *code.co_freevars}})
        else:  # It was typed at a prompt, or its file has changed since it was loaded.
            words = {name for inner in codes_in(code) for name in inner.co_names}
            modules = {name for name in words if isinstance(namespace.get(name), ModuleType)}
            names = {(name, word) for name in modules for word in words} | {(name,) for name in words - modules}
            yield self.hash(code), self._code([], namespace, names)
        yield self.hash([closure, function.__defaults__, function.__kwdefaults__, vars(function)])

    def _code(self, nodes: list[Any], namespace: Globals, names: set[Dotted] | None = None) -> str:
        """Hashes syntax trees, and the values in `namespace` of the `names` they use (by default, all global names)."""
        names = {name for node in nodes for name in names_in(node)} if names is None else names
        inner = [each for node in nodes for each in ast.walk(node)]
        self._texts |= {each.value for each in inner if isinstance(each, ast.Constant) and type(each.value) is str}
        self._words |= words_in(inner)
        self._folders.add(os.path.dirname(namespace.get("__file__") or ""))
        parts = [dump(nodes), *(self._reference(namespace, name) for name in sorted(names))]
        for bound, module, taken in (each for node in nodes for each in imports_in(node)):
            parts += self._import(namespace, bound, module, taken, names)
        if {("globals",), ("eval",), ("exec",)} & names:
            parts.append(self._all_of(namespace))
        return _digest(parts)

    def _import(self, namespace: Globals, bound: str, module: str, taken: str | None, names: set[Dotted]) -> list[str]:
        """Hashes what `names` use of `from module import taken as bound`. A library is hashed by its files."""
        with suppress(ImportError):
            module = resolve_name(module, namespace.get("__package__"))
            if not self._is_users(module):
                return [self._installed(module) or ""]
            loaded = __import__(module, fromlist=[taken or "__name__"])
            start = tuple(bound.split("."))
            uses = sorted(name[len(start) :] for name in names if name[: len(start)] == start) or [()]
            paths = [(taken, *use) if taken else use for use in uses]
            return [self._reference(vars(loaded), path) if path else self._module(loaded) for path in paths]
        return []

    def _reference(self, namespace: Globals, dotted: Dotted) -> str:
        name, rest = dotted[0], dotted[1:]
        if name not in namespace or re.fullmatch("__.*__", name):
            return ""
        value = namespace[name]
        if not isinstance(value, ModuleType):
            return self._once((id(namespace), name), namespace, lambda: self._variable(namespace, name))
        if self._is_users(value.__name__) or value.__name__ == "daypack":
            return self._reference(vars(value), rest) if rest and rest[0] in vars(value) else self._module(value)
        # A library's setting may have come from the environment.
        setting = _resolved(namespace, dotted) if self._installed(value.__name__) else None
        is_plain = type(setting) in (bool, int, float) or (type(setting) is str and not os.path.isabs(setting))
        return _digest([self._module(value), setting if is_plain else None, self._setup(namespace, value)])

    def _variable(self, namespace: Globals, name: str) -> Iterator[object]:
        value, unreadable = namespace[name], len(self.unreadable)
        self._where = f"'{name}'"
        if not isinstance(value, type | FunctionType | set | frozenset) and not hasattr(type(value), "declaration"):
            self._detect_instability([ast.Name(name, ast.Load())], namespace)
        try:
            yield self.hash(value)
        except Exception:  # It is nested very deeply, or is a proxy that has nothing behind it yet.
            self.unreadable.append(self._where)
        if isinstance(value, type | FunctionType) and self._installed(value.__module__):
            yield self._setup(namespace, value)
        if len(self.unreadable) > unreadable or self._any_order or self._any_location:
            yield self._statements(namespace, name)
            if name in source_of(namespace).statements:
                del self.unreadable[unreadable:]

    def _setup(self, namespace: Globals, used: Any) -> list[str]:
        """Hashes a module's top-level statements that may configure the library which `used` comes from."""
        return [
            self._statements(namespace, name)
            for name in sorted(source_of(namespace).statements)
            if _package(namespace.get(name)) == _package(used) and any(statements_of(namespace, name, self._is_users))
        ]

    def _statements(self, namespace: Globals, name: str) -> str:
        """Hashes the top-level statements that set the variable `name`, in its module and any it was imported from."""

        def parts() -> Iterator[str]:
            for home, statement in statements_of(namespace, name, self._is_users):
                names, users = names_in(statement), [statement] if isinstance(statement, _DEFINITIONS) else []
                yield self._code([statement], home, {n for n in names if not source_of(home).is_cache(n[0], users)})

        return self._once((id(namespace), name, "statements"), namespace, parts)

    def _detect_instability(self, nodes: list[Any], namespace: Globals) -> None:
        """Sets `_any_order` if the code behind `nodes` uses sets, and `_any_location` if it uses file paths."""
        self._any_order = bool(_SETS & words_behind(nodes, namespace, where_order_matters, self._is_users))
        self._any_location = bool(_LOCATIONS & words_behind(nodes, namespace, ast.walk, self._is_users))

    def _module(self, module: ModuleType) -> str:
        if self._is_users(module.__name__):
            return self._all_of(vars(module))
        return _digest([module.__name__, self._installed(module.__name__)])

    def _all_of(self, namespace: Globals) -> str:
        """Hashes every top-level name of a module, for code that may look any of them up, as `globals()` can."""
        names = sorted(source_of(namespace).statements or namespace)
        return self._once(id(namespace), namespace, lambda: [(n, self._reference(namespace, (n,))) for n in names])


def _packages_in(declarations: Any) -> Iterator[str]:
    if isinstance(declarations, list | tuple):
        for member in declarations:
            yield from _packages_in(member)
    elif callable(declarations):
        yield package_of(getattr(declarations, "__module__", None))


def _package(value: object) -> str | None:
    """Returns the package of a module, a class or a function."""
    if isinstance(value, ModuleType):
        return package_of(value.__name__)
    return package_of(value.__module__) if isinstance(value, type | FunctionType) else None


def _resolved(namespace: Globals, dotted: Dotted) -> Any:
    """Looks a dotted name up in modules and classes, without running any of their code."""
    value = namespace.get(dotted[0])
    for name in dotted[1:]:
        value = vars(value).get(name) if isinstance(value, ModuleType | type) else None
    return value


def _undecorated(function: Any) -> Any:
    """Returns a function's tree with only its decorators' arguments. What the decorators return is hashed elsewhere."""
    bare = copy(function)
    calls = [each for each in getattr(function, "decorator_list", ()) if isinstance(each, ast.Call)]
    bare.decorator_list = [argument for call in calls for argument in (*call.args, *call.keywords)]
    return bare


def _digest(parts: Iterable[object]) -> str:
    return sha256(ascii(list(parts)).encode()).hexdigest()

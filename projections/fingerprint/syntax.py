"""Parses source code for the fingerprint: finds definitions, and the variables that a piece of code reads or writes."""

import ast
import linecache
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from types import CodeType, FunctionType
from typing import Any

Dotted = tuple[str, ...]
"""A name with the attributes that follow it, such as `os.path.join`."""

Globals = dict[str, Any]
"""A module's variables."""

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_ADDING_METHODS = {"add", "append", "appendleft", "extend", "insert", "setdefault", "update"}
_EMPTY = re.compile(
    r"None|False|0|\{\}|\[\]|(\w+\.)?((dict|list|set|OrderedDict|Counter|deque|Weak\w+)\(\)|defaultdict\(\w+\))"
)


class SourceFile:
    """The syntax tree of one file."""

    def __init__(self, text: str) -> None:
        with warnings.catch_warnings(action="ignore"):  # Python already showed any warnings when it loaded the file.
            try:
                self._tree = ast.parse(text)
                self._compiled = set(codes_in(compile(text, "", "exec", dont_inherit=True)))
            except (SyntaxError, ValueError):
                self._tree, self._compiled = ast.Module([], []), set()
        self._nodes: list[Any] = list(ast.walk(self._tree))
        self._functions: list[Any] = [node for node in self._nodes if isinstance(node, FUNCTIONS)]

    def function(self, code: CodeType) -> list[ast.AST]:
        """Returns the syntax tree of a compiled function, in a list. It is empty if the file has changed since."""
        if code not in self._compiled:
            return []
        found = [node for node in self._functions if _first_line(node) == code.co_firstlineno]
        if len(found) > 1:  # Lambdas that share a line.
            starts = [(line, column) for line, _, column, end in code.co_positions() if line and column and end]
            if starts:
                return [node for node in found if all(_holds(node.body, at) for at in starts)][-1:]
            # Python 3.12 gives no position to a lambda that returns a constant.
            return [node for node in found if dump(node.body) == dump(ast.Constant(code.co_consts[-1]))][-1:]
        return found

    def classes(self, name: str) -> list[ast.ClassDef]:
        return [node for node in self._nodes if isinstance(node, ast.ClassDef) and node.name == name]

    @cached_property
    def statements(self) -> dict[str, list[ast.stmt]]:
        """For each name, the top-level statements that bind it, assign into it, or may change it by a call."""
        found = defaultdict(list)
        for statement in self._tree.body:
            if not (isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)):
                for name in dict.fromkeys(_changed_by(statement)):
                    found[name].append(statement)
        return dict(found)

    def is_cache(self, name: str, users: Iterable[ast.AST]) -> bool:
        """Whether `name` is a cache: it starts empty, and only the functions `users`, or those they call, fill it."""
        writers = self._writers.get(name, set())
        if len(writers) < 2 or None not in writers:
            return False
        reached = list(users)
        for node in reached:
            named = {each for dotted in names_in(node) for each in self.statements.get(dotted[0], ())}
            reached += [each for each in named if isinstance(each, FUNCTIONS) and each not in reached]
        return writers <= {None, *(inner for node in reached for inner in ast.walk(node))}

    @cached_property
    def _writers(self) -> dict[str, set[ast.AST | None]]:
        """The nodes that write to each variable or `self` attribute. None stands for an empty value, as in `x = {}`."""
        emptied = {
            target
            for node in self._nodes
            if isinstance(node, ast.Assign | ast.AnnAssign)
            and (not node.value or _EMPTY.fullmatch(ast.unparse(node.value)))
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
            if not isinstance(target, ast.Subscript)
        }
        found = defaultdict[str, set[ast.AST | None]](set)
        for node in self._nodes:
            if isinstance(node, ast.arg):
                found[node.arg].add(node)
            elif isinstance(getattr(node, "ctx", None), ast.Store) or _is_adding(node):
                found[_variable_in(node)].add(None if node in emptied else node)
        return dict(found)


def globals_of(definition: Any) -> Globals:
    if isinstance(definition, FunctionType):
        return definition.__globals__
    return getattr(sys.modules.get(definition.__module__), "__dict__", {})


def source_of(namespace: Globals, file: str | None = None) -> SourceFile:
    file = (namespace.get("__file__") or "") if file is None else file
    linecache.checkcache(file)  # The file may have been edited and loaded again.
    return _parsed("".join(linecache.getlines(file, namespace)))


_parsed = lru_cache(64)(SourceFile)


def dump(node: Any) -> str:
    """Returns a syntax tree as text to hash. Unlike `ast.dump`, omits docstrings and newer Pythons' empty fields."""
    if isinstance(node, list):
        return "[" + "".join(map(dump, node)) + "]"
    if isinstance(node, ast.Constant):
        return f"{node.value!a};"
    if isinstance(node, ast.JoinedStr):  # Some versions of Python add empty parts to an f-string.
        return "f" + dump([part for part in node.values if getattr(part, "value", None) != ""])
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return ""
    if isinstance(node, ast.AST):
        fields = (f"{name}={dump(value)}" for name, value in ast.iter_fields(node) if value)
        return f"{type(node).__name__}({','.join(fields)})"
    return ascii(node)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def names_in(node: ast.AST) -> set[Dotted]:
    """Returns the dotted names that a piece of code reads, apart from its own parameters and local variables."""
    if dotted := _dotted(node):
        return set() if _assigned([node]) else {dotted}
    names = {name for child in ast.iter_child_nodes(node) for name in names_in(child)}
    if isinstance(node, FUNCTIONS):
        body: list[Any] = node.body if isinstance(node.body, list) else [node.body]
        scope = [inner for statement in body for inner in _in_scope(statement)]
        local = {inner.arg for inner in ast.walk(node.args) if isinstance(inner, ast.arg)} | _assigned(scope)
        local -= {name for inner in scope if isinstance(inner, ast.Global | ast.Nonlocal) for name in inner.names}
        return {name for name in names if name[0] not in local} | names_in(node.args)
    if isinstance(node, _COMPREHENSIONS):
        local = _assigned(inner for each in node.generators for inner in ast.walk(each.target))
        return {name for name in names if name[0] not in local} | names_in(node.generators[0].iter)
    return names


def imports_in(node: ast.AST) -> Iterator[tuple[str, str, str | None]]:
    """Yields (c, a, b) for each `from a import b as c` in the node. For a plain `import`, the last part is None."""
    for inner in ast.walk(node):
        if isinstance(inner, ast.Import):
            yield from ((alias.asname or alias.name, alias.name, None) for alias in inner.names)
        elif isinstance(inner, ast.ImportFrom):
            module = "." * inner.level + (inner.module or "")
            yield from ((alias.asname or alias.name, module, alias.name) for alias in inner.names)
        elif isinstance(inner, ast.Call) and _dotted(inner.func)[-1:] in (("import_module",), ("__import__",)):
            yield from (("", first.value, None) for first in inner.args[:1] if isinstance(first, ast.Constant))  # type: ignore[misc]


def where_order_matters(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but does not enter comparisons, `sorted()` and `len()`, where a set's order is harmless."""
    yield node
    if isinstance(node, ast.Compare) or (isinstance(node, ast.Call) and _dotted(node.func) in [("sorted",), ("len",)]):
        return
    for child in ast.iter_child_nodes(node):
        yield from where_order_matters(child)


def words_in(nodes: Iterable[ast.AST]) -> set[str]:
    """Returns a word for each node: a variable's or attribute's name, or else the node's type, such as "SetComp"."""
    return {getattr(node, "id", None) or getattr(node, "attr", None) or type(node).__name__ for node in nodes}


def methods_returning(definition: ast.ClassDef, attribute: str) -> Iterator[ast.AST]:
    for method in definition.body:
        returned = (inner for node in ast.walk(method) if isinstance(node, ast.Return) for inner in ast.walk(node))
        if any(isinstance(inner, ast.Attribute) and inner.attr == attribute for inner in returned):
            yield method


def _dotted(node: ast.AST) -> Dotted:
    if isinstance(node, ast.Attribute):
        return (*before, node.attr) if (before := _dotted(node.value)) else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but it stays out of functions, classes and comprehensions."""
    yield node
    if not isinstance(node, (*FUNCTIONS, ast.ClassDef, *_COMPREHENSIONS)):
        for child in ast.iter_child_nodes(node):
            yield from _in_scope(child)


def _assigned(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _changed_by(statement: ast.stmt) -> Iterator[str]:
    for node in _in_scope(statement):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
            yield from map(_variable_in, node.decorator_list)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (name.partition(".")[0] for name, _, _ in imports_in(node))
        elif isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            yield _variable_in(node)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            yield from map(_variable_in, [node.value, *node.value.args])


def _variable_in(node: ast.AST) -> str:
    """Returns the variable that an expression starts with: `a` for `a.b[c]`, and for `self.a.b[c]`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        if isinstance(node, ast.Attribute) and _dotted(node.value) in (("self",), ("cls",)):
            return node.attr
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def _is_adding(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _ADDING_METHODS


def _first_line(function: Any) -> int:
    return int(min(part.lineno for part in [function, *getattr(function, "decorator_list", ())]))


def _holds(node: Any, at: tuple[int, int]) -> bool:
    return isinstance(node, list) or (node.lineno, node.col_offset) <= at <= (node.end_lineno, node.end_col_offset)

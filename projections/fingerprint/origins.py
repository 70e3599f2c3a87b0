"""Traces a module's variable back to the top-level statements that made it, through imports of the user's modules."""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from types import ModuleType
from typing import Any

from daypack.projections.fingerprint.syntax import Globals, imports_in, names_in, source_of, words_in

IsUsers = Callable[[str | None], bool]


def statements_of(home: Globals, name: str, is_users: IsUsers, depth: int = 0) -> Iterator[tuple[Globals, ast.stmt]]:
    """Yields (module's globals, statement) for each top-level statement that sets or changes `name` in module `home`.

    An import is not yielded. If it is from one of the user's modules, the statements there are yielded instead.
    """
    statements = source_of(home).statements
    for statement in [*statements.get(name, ()), *statements.get("*", ())]:
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            yield home, statement
        for bound, module, taken in imports_in(statement):
            with suppress(ImportError, KeyError):
                module = resolve_name(module, home.get("__package__"))
                if taken and bound in (name, "*") and is_users(module) and depth < 20:
                    there = vars(sys.modules[module])
                    yield from statements_of(there, name if bound == "*" else taken, is_users, depth + 1)


def words_behind(nodes: list[Any], home: Globals, walk: Callable[..., Iterable[Any]], is_users: IsUsers) -> set[str]:
    """Returns the `words_in` the nodes and, recursively, in the statements that set the variables which they use."""
    pending, found = [(home, node) for node in nodes], set[str]()
    seen = set(nodes)
    for namespace, node in pending:
        found |= (words := words_in(walk(node)))
        for dotted in (dotted for dotted in names_in(node) if dotted[0] in words):
            owner = namespace
            while dotted[1:] and isinstance(module := owner.get(dotted[0]), ModuleType):
                owner, dotted = vars(module), dotted[1:]
            if isinstance(owner.get(dotted[0]), set | frozenset):
                found.add("set")
            for made in statements_of(owner, dotted[0], is_users) if is_users(owner.get("__name__")) else ():
                if made[1] not in seen:
                    seen.add(made[1])
                    pending.append(made)
    return found

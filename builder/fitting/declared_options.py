"""Declares the options of a request for a packet. The CLI reads this file at start-up, so it imports no pydantic.

To add an option, add it to `DeclaredOptions`. Its validation, its flag, its OpenAPI and MCP schemas and its place in
receipts come from that. The TypedDicts in `options.py` repeat the names for type checkers, and a test compares them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from datetime import datetime

    from daypack.projections.spec.spec import Spec, Unit

    # At run time, these names in the annotations below mean the validating types in `options.py`.
    NonNegative = int
    Limits = dict[str, int]
    Time = datetime

Use = Literal["packet", "query", "page", "receipt", "margins_command", "margins_route"]
"""A place that takes options. `query` is the query string of a packet's URL, and `page` is a page of a section."""


class Option(NamedTuple):
    default: Any
    help: str
    """The help text of the option's command-line flag."""
    description: str = ""
    """The text for OpenAPI and MCP, if it differs from `help`. It may use placeholders such as `{spec.budget}`."""
    schema: Callable[[Spec], dict[str, Any]] = lambda _: {}
    """Returns extra keywords for the option's JSON Schema, such as `enum` or `maximum`."""
    metavar: str | None = None
    flag_type: type = str
    repeatable: bool = False
    not_in: tuple[Use, ...] = ()
    """The places that do not take the option. If these include `query`, it is given as JSON, in a body or a file."""


_option: Callable[..., Any] = Option


class DeclaredOptions:
    budget: NonNegative | None = _option(
        None,
        "The most that the packet may measure.  [default: the spec's]",
        "By default {spec.budget} {spec.unit}.",
        schema=lambda spec: {"maximum": spec.max_budget} if spec.max_budget else {},
        flag_type=int,
    )
    unit: Unit | None = _option(
        None, "chars, bytes or tokens.  [default: the spec's]", "Any but {spec.unit} needs a budget.", metavar="UNIT"
    )
    tokenizer: str | None = _option(
        None,
        "One that the spec or --tokenizers allows.  [default: the spec's first]",
        "With unit=tokens, a name that the spec or the settings allow.",
    )
    reserve: NonNegative = _option(
        0, "Room to keep free, out of the budget.", "Room to keep: the packet fits the budget less this.", flag_type=int
    )
    name: str = _option("default", "Which of the spec's packets.", schema=lambda spec: {"enum": list(spec.packets)})
    limit: Limits = _option(
        {},
        "Fewer items of a section. May be repeated.",
        "Fewer items of a section, as section:3.",
        schema=lambda _: {"type": "string", "pattern": r"^\w+:\d+(,\w+:\d+)*$"},
        metavar="SECTION:N",
        repeatable=True,
        not_in=("page", "margins_route"),
    )
    now: Time | None = _option(
        None, "The clock for windows, such as 2026-08-22T09:30:00Z.", "The clock for windows.", metavar="TIME"
    )
    after: str | None = _option(
        None,
        "Wait until this position is visible.",
        "A position that publishing returned. The read waits until it is visible.",
        metavar="POSITION",
        not_in=("receipt", "margins_command", "margins_route"),
    )
    inputs: dict[str, Any] = _option(
        {},
        'A file, or -, of request-time sections: {"citations": [...]}.',
        not_in=("query", "page", "receipt", "margins_command", "margins_route"),
    )


@cache
def options_for(use: Use) -> Mapping[str, Option]:
    """Returns the options, by name, that are accepted in `use`, such as a query string or a receipt."""
    declared = {name: getattr(DeclaredOptions, name) for name in DeclaredOptions.__annotations__}
    return {name: option for name, option in declared.items() if use not in option.not_in}

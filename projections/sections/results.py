"""Finds the item class that the function of a derived or a day section returns, and converts its results to rows."""

from collections.abc import Callable
from inspect import signature
from typing import Any, get_args, get_origin, get_type_hints

from daypack.projections.errors import SpecError
from daypack.projections.schema.bounds import is_item, unwrap
from daypack.projections.schema.items import Fields, Item
from daypack.projections.schema.stored_form import stored_form


def returned_item(section: str, function: Callable[..., Any]) -> tuple[Any, bool]:
    """Returns the item class in `function`'s return annotation, and whether that annotation is a list of them."""
    try:
        signature(function).bind(None)
    except TypeError:
        raise SpecError(f"Section '{section}': its function must take one parameter: Views, or a Bucket.") from None
    returned = get_type_hints(function).get("return")
    choices = unwrap(returned)[0]
    is_list = len(choices) == 1 and get_origin(choices[0]) is list
    items = unwrap(get_args(choices[0])[0])[0] if is_list else choices
    if len(items) == 1 and is_item(item := items[0]):
        return item, is_list
    raise SpecError(
        f"Section '{section}': its function must say which Item it returns. Add -> Thing, or -> list[Thing]."
    )


def plain_result(result: object, item: type[Item]) -> Fields:
    """Converts `result`, an instance of `item`, to JSON values. Refuses a subclass, which may add unbounded fields."""
    if type(result) is not item:
        raise TypeError(f"expected a {item.__name__}")
    return stored_form(item).dump([result])[0]

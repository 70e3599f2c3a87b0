"""What the function of a derived or a day section returns: its item class, and each result as a row."""

from collections.abc import Callable
from inspect import signature
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from daypack.projections.errors import SpecError
from daypack.projections.schema.items import Fields, Item
from daypack.projections.schema.stored_form import stored_form


def returned_item(section: str, function: Callable[..., Any]) -> tuple[Any, bool]:
    """Returns the item class that a function returns, and whether it returns a list of them."""
    try:
        signature(function).bind(None)
    except TypeError:
        raise SpecError(f"Section '{section}': its function must take one parameter: Views, or a Bucket.") from None
    returned = get_type_hints(function).get("return")
    [choice, *others] = [kind for kind in _choices_in(returned) if kind is not NoneType] or [None]
    is_list = get_origin(choice) is list
    [item, *more] = [kind for kind in _choices_in(get_args(choice)[0]) if kind is not NoneType] if is_list else [choice]
    if isinstance(item, type) and issubclass(item, Item) and not others and not more:
        return item, is_list
    raise SpecError(
        f"Section '{section}': its function must say which Item it returns. Add -> Thing, or -> list[Thing]."
    )


def _choices_in(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def plain_result(result: object, item: type[Item]) -> Fields:
    """Returns a function's result as a row. A subclass is refused, as it could hold fields that have no bounds."""
    if type(result) is not item:
        raise TypeError(f"expected a {item.__name__}")
    return stored_form(item).dump([result])[0]

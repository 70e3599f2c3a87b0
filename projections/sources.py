"""A source turns records of a foreign format into events."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any, get_type_hints

from pydantic import BaseModel

from daypack.projections.errors import SpecError

SourceFunction = Callable[[Any], Iterable[Mapping[str, Any]]]


@dataclass(frozen=True)
class Source:
    name: str
    record: type[BaseModel]
    events: SourceFunction


def source(name: str) -> Callable[[SourceFunction], Source]:
    """Decorates a function from one record to its events, whose ids must be stable.

    The annotation of its parameter is the record's schema, and its fields are a CSV file's columns.
    """

    def declare(function: SourceFunction) -> Source:
        parameters = list(signature(function).parameters)
        record = get_type_hints(function).get(parameters[0]) if len(parameters) == 1 else None
        if not (isinstance(record, type) and issubclass(record, BaseModel)):
            raise SpecError(f"Source '{name}': its function needs one parameter, annotated with an Item.")
        return Source(name, record, function)

    return declare

"""A source turns records of a foreign format into events."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from inspect import signature
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints
from zoneinfo import ZoneInfo

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_json

from daypack.projections.errors import BadRequest, SpecError, quoted
from daypack.projections.schema.arguments import checked
from daypack.projections.schema.items import TimeZone

SourceFunction = Callable[..., Iterable[Mapping[str, Any]]]
DateOrder = Literal["dmy", "mdy", "ymd"]


class Import:
    """The `--user` and `--timezone` of an import. Using one that was not given raises `BadRequest`, naming the flag."""

    def __init__(self, user: str | None = None, timezone: str | None = None) -> None:
        self._user = user
        try:
            self._zone = None if timezone is None else ZoneInfo(TypeAdapter(TimeZone).validate_python(timezone))
        except ValidationError:
            raise BadRequest(f"timezone: must be an IANA name such as Europe/Paris, got {quoted(timezone)}.") from None

    @property
    def user(self) -> str:
        if self._user is None:
            raise BadRequest("user: the record names none. Say whose it is with --user.")
        return self._user

    def zoned(self, moment: datetime) -> datetime:
        """Returns `moment` with the import's time zone attached, unless it already has a zone."""
        if moment.tzinfo:
            return moment
        if self._zone is None:
            raise BadRequest("timezone: the record's time has none. Give it with --timezone, such as Europe/Paris.")
        return moment.replace(tzinfo=self._zone)


@dataclass(frozen=True)
class Source:
    name: str
    records: tuple[type[BaseModel], ...]
    events: SourceFunction
    takes_import: bool
    takes_groups: bool
    key: Callable[[Any], object] | None
    date_order: DateOrder | None
    replaces: Mapping[str, str] | None

    def events_of(self, rows: list[BaseModel], given: Import) -> Iterable[Mapping[str, Any]]:
        """Returns the events that the source's function makes from `rows`, which share a key and are in file order."""
        taken = rows if self.takes_groups else rows[-1]
        return self.events(taken, given) if self.takes_import else self.events(taken)


@checked
def source(
    name: str,
    *,
    key: Callable[[Any], object] | None = None,
    date_order: DateOrder | None = None,
    replaces: Mapping[str, str] | None = None,
) -> Callable[[SourceFunction], Source]:
    """Decorates a function that turns a record (and an optional `Import`) into events, with the same ids on every run.

    The annotation of its first parameter is the record's schema, or a union of several, and its fields are a CSV
    file's columns. Of the records that share a `key`, it gets the last, or all if it takes a list. `date_order` is
    the order of day, month and year in the format's dates, such as 4/5/2016.

    `replaces` is for exports that hold all of an app's rows for some days. It maps each event type that puts a row,
    by the `id` in its data, to the type that deletes it. The latest import then wins, and deletes the rows it lacks.
    """

    @checked
    def declare(function: SourceFunction) -> Source:
        parameters = list(signature(function).parameters)
        record = get_type_hints(function).get(parameters[0]) if len(parameters) in (1, 2) else None
        takes_groups = get_origin(record) is list
        record = get_args(record)[0] if takes_groups else record
        records: tuple[Any, ...] = get_args(record) if get_origin(record) in (Union, UnionType) else (record,)
        if not all(isinstance(one, type) and issubclass(one, BaseModel) for one in records):
            raise SpecError(
                f"Source '{name}': its function needs one parameter, annotated with an Item. An Import may follow it."
            )
        if takes_groups and not callable(key):
            raise SpecError(f"Source '{name}': it takes a list, so say which rows go together. Add key=lambda row: ….")
        return Source(name, records, function, len(parameters) == 2, takes_groups, key, date_order, replaces)

    return declare


def stable_id(*parts: object) -> str:
    """Returns an id made by hashing `parts` (JSON values, times or items), which is the same in every run."""
    return blake2b(to_json(parts), digest_size=10).hexdigest()

"""The base classes of all sections and of stored sections, and the interfaces through which they get their data."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from datetime import date, datetime
from typing import Any, Generic, Protocol, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import orjson

from daypack.projections.errors import SectionFailed, SpecError
from daypack.projections.schema.arguments import with_checked_arguments
from daypack.projections.schema.bounds import Limit, declared_fields, field_validators_of, is_structural
from daypack.projections.schema.comparing import Encode, encoder_for, key_encoder
from daypack.projections.schema.handlers import Handler, Types, as_tuple
from daypack.projections.schema.items import Fields, First, Item, Last
from daypack.projections.schema.merge import Row, Write
from daypack.projections.schema.partial_items import model_validators_of
from daypack.projections.schema.reader import require_steady_defaults
from daypack.projections.schema.stored_form import stored_form
from daypack.projections.views.layout import Layout
from daypack.projections.views.view import FAILED_VIEW, View, decode_view

T = TypeVar("T", bound=Item)
R = TypeVar("R")

RESERVED_NAMES = ("truncated", "withheld", "page")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")

_encode_piece = msgspec.msgpack.Encoder().encode
decode_piece = msgspec.msgpack.Decoder().decode


class Section(ABC, Generic[T]):
    needs: tuple["Section[Any]", ...] = ()
    """The sections that this one is computed from."""
    reads_rows = False
    """Whether this section is computed from the rows of its `needs` when a packet is read, as a derived section is."""
    key: tuple[str, ...] | None = None
    """The fields whose values identify a row, or None if rows have no key."""
    is_list = True
    cap = Limit()
    """The limit on the number of items, from the section's `show`. If its `max_items` is None, every item is shown."""
    pin_names: tuple[str, ...] = ()
    declaration: dict[str, Any] = {}
    """What the spec says of this section, for the fingerprint: plain values, item classes and the user's functions.
    Caps are in `Layout.declaration`. Changing a key or a value here forces every installation to replay its log."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        with_checked_arguments(cls)

    def __init__(self, name: str, item: type[T], *, structural: bool = False) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name) or name in RESERVED_NAMES:
            raise SpecError(
                f"Section {name!r}: a name starts with a letter, has up to 64 letters, digits and underscores, "
                f"and is none of {', '.join(RESERVED_NAMES)}. Rename the section."
            )
        self.name = name
        self.item = item
        self.structural = structural
        self.fields = declared_fields(name, item)
        self.form = stored_form(item)
        self.declaration = {"name": name, "item": item}
        require_steady_defaults(name, item)
        for path, known in self.fields.items():
            if known.limit.max_items and (structural or is_structural(self.fields, path)):
                raise self.mistake(
                    f"field '{'.'.join(path)}' is structural, so no cap may cut it. "
                    "Use Field(max_length=n), which refuses a longer list."
                )

    def layout(self) -> Layout:
        """Returns a new `Layout`, which says how the section is rendered. Each spec adds its ladder's shapes to one."""
        fields = self.fields | {(name,): replace(self.fields[name,], structural=True) for name in self.key or ()}
        keeps_every_item = self.is_list and self.cap.max_items is None
        return Layout(self.name, fields, self.is_list, self.cap, self.structural, keeps_every_item, self.pin_names)

    @abstractmethod
    def read(self, context: "ReadContext", layout: Layout) -> View | None:
        """Returns the view for one request, or None if the section is absent from the packet."""

    def finish(self, context: "ReadContext", view: View) -> View:
        """Returns the view with any fields that are added only when a packet is built, such as a record's counts."""
        return view

    @property
    def can_be_partial(self) -> bool:
        """Whether the section may be computed from only some of its input rows, and so be reported as partial."""
        return any(need.can_be_partial for need in self.needs)

    def is_whole(self, row: bytes) -> bool:
        """Whether `row`, the JSON of a row in the view, is complete. A `Groups` row may lack entries past its cap."""
        return True

    def all_but(self, *kept: str) -> list[str]:
        """Returns "section.field" for every field but `kept`, for `Withhold`. Fields added later are withheld too."""
        if unknown := [name for name in kept if (name,) not in self.fields]:
            raise self.mistake(f"it has no field '{unknown[0]}'. Choose from: {', '.join(self.item.model_fields)}.")
        return [f"{self.name}.{name}" for name in self.item.model_fields if name not in kept]

    def need(self, sections: Iterable["Section[Any]"]) -> None:
        self.needs = needs_in(self.name, sections)

    def mistake(self, message: str) -> SpecError:
        return SpecError(f"Section '{self.name}': {message}")

    def require_fields(self, option: str, names: Iterable[str], model: type[Item] | None = None) -> None:
        """Raises `SpecError`, naming the argument `option`, unless each name is a field that holds one plain value."""
        model = model or self.item
        fields = declared_fields(self.name, model)
        for name in names:
            if (name,) not in fields:
                raise self.mistake(
                    f"{option} names '{name}', which is not a field of {model.__name__}. "
                    f"Choose from: {', '.join(model.model_fields)}."
                )
            if fields[name,].container or any(path[:-1] == (name,) for path in fields):
                raise self.mistake(f"{option} names '{name}', which is not a single value. Name another field.")

    def require_naming(self, names: Sequence[str], model: type[Item], may_be_absent: str | None = None) -> None:
        """Refuses key or version fields that are clipped or optional. Only the one `may_be_absent` may be optional."""
        self.require_fields("key or version", names, model)
        fields = declared_fields(self.name, model)
        for name in names:
            is_optional = not model.model_fields[name].is_required() or fields[name,].optional
            if (is_optional and name != may_be_absent) or fields[name,].limit.max_chars:
                raise self.mistake(
                    f"'{name}' names a row or its version, so it must be required and never clipped. "
                    "Use Id for text, and give it no default."
                )

    def encoder(self, option: str, field: str, *, caseless: bool = False) -> Encode:
        """Returns the function that encodes a field's values for comparing. `option` is for the error message."""
        try:
            return encoder_for(self.fields[field,], caseless=caseless)
        except ValueError as error:
            raise self.mistake(f"{option} names '{field}', but {error}. Keep one of them.") from None

    def key_encoder(self, option: str, fields: Iterable[str]) -> Callable[[Sequence[Fields]], Iterable[bytes]]:
        return key_encoder({field: self.encoder(option, field) for field in fields})

    def use_key(self, key: tuple[str, ...] | None, may_be_absent: str | None = None) -> None:
        self.require_naming(key or (), self.item, may_be_absent)
        self.key = key
        self.encode_keys = self.key_encoder("key", key or ())

    def require_no_validators(self, fields: Iterable[str]) -> None:
        """Raises `SpecError` if `fields` or the item class have validators, which `Totals` and `Groups` never run."""
        culprits = [function.__name__ for _, function in model_validators_of(self.item)]
        culprits += (f"the validator of '{field}'" for field in fields if field_validators_of(self.item, field))
        if culprits:
            raise self.mistake(
                f"{culprits[0]} would never run, as a {self.item.__name__} is put together from many events. "
                "Move it to the item that reads each event."
            )

    def cap_from(self, show: int | First | Last | None) -> Limit:
        if isinstance(show, Last):
            return Limit(max_items=show.max_items, from_end=True, in_steps_of=show.in_steps_of)
        count = show.max_items if isinstance(show, First) else show
        if type(count) is not int or count < 1:
            raise self.mistake(f"it has no bound. Add show=n, with n at least 1, in place of {show!r}.")
        return Limit(max_items=count)


def needs_in(name: str, given: Iterable[Section[Any]]) -> tuple[Section[Any], ...]:
    """Returns `given`, the sections that the section `name` needs, as a tuple. Raises `SpecError` for anything else."""
    if isinstance(given, Section):
        raise SpecError(f"Section '{name}': what it needs is given as a list. Write [{given.name}].")
    for section in (needs := tuple(given)):
        if not isinstance(section, Section):
            raise SpecError(
                f"Section '{name}': it needs {section!r}, which is not a section. Pass the section itself, "
                "declared above this one: sections cannot need each other in a cycle."
            )
    return needs


class Rows(Protocol):
    """One user's rows of one section, in sort order, without the deleted ones."""

    def pieces(self, tier: bytes, limit: int, skip: int = 0) -> list[bytes]: ...

    def count(self, tier: bytes) -> int: ...


class TimedRows(Rows, Protocol):
    def keys(self) -> list[bytes]: ...

    def timeline(self, start: bytes = ..., end: bytes = ...) -> Iterator[tuple[bytes, bytes]]: ...


class ReadContext(Protocol):
    """What a section can ask of the request that it is read for. `spec/read_context.py` implements it."""

    stored: Mapping[str, bytes]
    inputs: Mapping[str, Any]
    now: datetime
    clock_readers: set[str]

    @property
    def today(self) -> date: ...
    @property
    def zone(self) -> ZoneInfo: ...
    def view(self, section: Section[Any]) -> View | None: ...
    def kept_days(self, days: Any) -> View: ...
    def total(self, section: Section[Any]) -> int: ...
    def is_partial(self, section: Section[Any]) -> bool: ...
    def masks(self, section: Section[Any]) -> bool: ...
    def version(self, section: Section[Any]) -> Hashable: ...
    def remembered(self, key: Hashable, compute: Callable[[], R], keep: Callable[[], bool] = ...) -> R: ...


class RollupContext(Protocol):
    """What a rollup can ask of one user during the fold. `fold/user_rows.py` implements it."""

    @property
    def zone(self) -> ZoneInfo: ...
    @property
    def zone_is_new(self) -> bool: ...
    def layout(self, section: Section[Any]) -> Layout: ...
    def rows(self, section: Section[Any]) -> TimedRows: ...
    def touched(self, section: Section[Any]) -> Set[bytes]: ...


class Stored(Section[T]):
    """A section whose rows the fold stores on disk, with a bounded view of them for each user."""

    has_view = True
    is_in_a_spec = False

    def view(self, rows: Rows, layout: Layout, protected_chars: int) -> View:
        """Builds one user's view, in time that does not grow with `rows`. `protected_chars` limits its pinned rows."""
        pieces, total = first_rows(rows, b"", layout.cap.max_items or 1)
        return joined(pieces, [total], layout)

    def piece(self, key: bytes, fields: Any, layout: Layout) -> bytes:
        """Returns a row rendered and measured in each shape. The fold stores this, so a view only joins such pieces."""
        piece = layout.render(fields)
        return _encode_piece((*piece, key, orjson.dumps(fields)) if layout.shares_rows else piece)

    def read(self, context: "ReadContext", layout: Layout) -> View:
        if stored := context.stored.get(self.name):
            if stored.startswith(FAILED_VIEW):
                raise SectionFailed(stored[1:].decode())
            return decode_view(stored)
        layout.empty = layout.empty or self.view(_NoRows(), layout, 0)
        return layout.empty


class Folded(Stored[T]):
    """A stored section that events write to."""

    def __init__(self, name: str, item: type[T], *, structural: bool = False) -> None:
        super().__init__(name, item, structural=structural)
        self.handlers: list[tuple[str, Handler]] = []
        self._declared_handlers: dict[str, list[object]] = {}
        self.declaration["on"] = []

    def handle(self, types: Types | None, handler: Handler, declared: object) -> None:
        """Adds a handler for the event `types`. `declared`, such as "put" or a function, is for the fingerprint."""
        if self.is_in_a_spec:
            raise self.mistake("a Spec has it already, so this handler would never run. Move it above Spec(...).")
        for event_type in as_tuple(types):
            self.handlers.append((event_type, handler))
            self._declared_handlers.setdefault(event_type, []).append(declared)
        self.declaration["on"] = sorted(self._declared_handlers.items())

    @abstractmethod
    def merge(self, key: bytes, state: bytes | None, writes: Sequence[Write]) -> Row | None:
        """Returns the row after `writes` are applied to its stored `state`, or None if unchanged. It never raises."""

    def moment(self, fields: Any) -> bytes:
        """Returns the row's time or date as eight sortable bytes, by which day sections find it."""
        return b""


class Rollup(Stored[T]):
    """A stored section whose rows are recomputed from the rows of the sections that it needs."""

    @abstractmethod
    def roll_up(self, user: "RollupContext") -> dict[bytes, Row]:
        """Recomputes the rows that depend on one user's changed rows, and returns them by key."""


class _NoRows:
    def pieces(self, tier: bytes, limit: int, skip: int = 0) -> list[bytes]:
        return []

    def count(self, tier: bytes) -> int:
        return 0


def first_rows(rows: Rows, tier: bytes, limit: int) -> tuple[list[Any], int]:
    """Returns the first `limit` rendered rows of a tier (a part of a section, see `Row.tier`), and the tier's size."""
    pieces = list(map(decode_piece, rows.pieces(tier, limit)))
    return pieces, len(pieces) if len(pieces) < limit else rows.count(tier)


def joined(pieces: list[Any], totals: list[int], layout: Layout, shown: int | None = None) -> View:
    view = layout.join(pieces[:shown], totals)
    return view.share([(piece[-2], piece[-1]) for piece in pieces]) if layout.shares_rows else view

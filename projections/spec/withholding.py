"""Declares what is left out of a packet on purpose: for privacy, or because it belongs to another named packet."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from daypack.projections.errors import SpecError
from daypack.projections.schema.arguments import checked
from daypack.projections.schema.defaults import has_fixed_default
from daypack.projections.schema.items import Fields, Item
from daypack.projections.schema.partial_items import partial_item
from daypack.projections.sections.base import Section
from daypack.projections.sections.record import Record
from daypack.projections.spec.ladder import name_of


class Is:
    """A condition for `Withhold`, which is true while each of the named fields of a record has the given value.

    A field that has no value, because it is null or the record is missing, counts as its default. If it has no
    default either, it counts as a match.
    """

    @checked
    def __init__(self, record: Record[Any], /, **values: object) -> None:
        if not isinstance(record, Record) or not values:
            raise SpecError("Is takes a Record and a field's value, as in Is(profile, personalized=False).")
        record.require_fields("Is", values)
        self.record = record
        self.values = {name: self._stored(name, value) for name, value in values.items()}
        self._encoders = {name: record.encoder("Is", name) for name in values}

    def _stored(self, name: str, given: object) -> Any:
        """Returns `given` as rows hold it in the field `name`. Raises `SpecError` if no row could ever match it."""
        try:
            value = self.record.form.value_of(name, given, strict=True)
        except ValueError:
            pass
        else:
            if value is None or not _is_respelt(self.record.item, name, value):
                return value
        raise self.record.mistake(f"'{name}' is never {given!r}, so Is would never hold. Give a value of its type.")

    def holds(self, fields: Fields) -> bool:
        def has(name: str, value: Any) -> bool:
            if name not in fields and (value is None or not has_fixed_default(self.record.item.model_fields[name])):
                return True
            found, encode = fields.get(name, self.record.defaults.get(name)), self._encoders[name]
            return None not in (found, value) and encode(found) == encode(value)

        return all(has(name, value) for name, value in self.values.items())


def _is_respelt(model: type[Item], field: str, value: object) -> bool:
    """Whether the field's validation changes this text's letter case or spacing, so that no row holds it as written."""
    if isinstance(value, str):
        with suppress(Exception):
            only_field = partial_item(model, (field,), others="ignored", model_validators=False)
            read = getattr(only_field.model_validate({field: value}, by_name=True), field)
            return bool(read != value and read.strip().casefold() == value.strip().casefold())
    return False


@dataclass(frozen=True)
class Mask:
    sections: frozenset[str] = frozenset()
    fields: Mapping[str, frozenset[str]] = field(default_factory=dict)
    when: Is | None = None

    def declaration(self) -> list[object]:
        """Returns what is withheld and when, as plain values, for the fingerprint."""
        return [self.sections, sorted(self.fields.items()), self.when and [self.when.record.name, self.when.values]]

    def __or__(self, other: "Mask") -> "Mask":
        none: frozenset[str] = frozenset()
        fields = {
            name: self.fields.get(name, none) | other.fields.get(name, none) for name in (*self.fields, *other.fields)
        }
        return Mask(self.sections | other.sections, fields)


class Withhold:
    """Names sections, and fields as "section.field", that a packet leaves out and lists under `withheld`."""

    @checked
    def __init__(self, *what: Section[Any] | str | Iterable[Section[Any] | str], when: Is | None = None) -> None:
        groups = ([given] if isinstance(given, Section | str) else given for given in what)
        self._names = [name_of(named) for group in groups for named in group]
        self._when = when

    def mask(self, sections: Mapping[str, Section[Any]], *, conditional: bool) -> Mask:
        if conditional != (self._when is not None):
            raise SpecError("Withhold: it takes when=Is(...) in a spec's privacy, and none in its packets.")
        if self._when and sections.get(self._when.record.name) is not self._when.record:
            raise SpecError(
                f"Withhold: its condition reads '{self._when.record.name}'. Add that to the spec's sections."
            )
        if self._when and (awaited := self._when.record.awaited_fields()):
            raise SpecError(
                f"Withhold: its condition would go unseen while '{self._when.record.name}' lacks the required "
                f"field '{awaited[0]}'. Give that field a default."
            )
        whole, fields = set(), dict[str, frozenset[str]]()
        for path in self._names:
            name, _, part = path.partition(".")
            if name not in sections:
                raise SpecError(f"Withhold: the spec has no section '{name}'. Choose from: {', '.join(sections)}.")
            if not part:
                whole.add(name)
            elif part in (known := sections[name].item.model_fields):
                if conditional and known[part].is_required():
                    _require_no_reader(sections[name], part, sections.values())
                fields[name] = fields.get(name, frozenset()) | {part}
            else:
                raise SpecError(f"Withhold: '{name}' has no field '{part}'. Choose from: {', '.join(known)}.")
        return Mask(frozenset(whole), fields, self._when)


def _require_no_reader(section: Section[Any], required_field: str, others: Iterable[Section[Any]]) -> None:
    for other in others:
        if other.reads_rows and section in other.needs:
            raise SpecError(
                f"Withhold: '{other.name}' reads '{section.name}', whose items would lack the required field "
                f"'{required_field}'. Give that field a default, or withhold the whole section."
            )

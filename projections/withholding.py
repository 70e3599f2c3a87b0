"""Declares what is left out of a packet on purpose: for privacy, or because it is another topic."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from daypack.projections.errors import SpecError
from daypack.projections.ladder import name_of
from daypack.projections.sections.base import Section
from daypack.projections.sections.record import Record


class Is:
    """Holds while each of these fields of a record has the given value."""

    def __init__(self, record: Record[Any], /, **values: str | int | bool | None) -> None:
        if not isinstance(record, Record) or not values:
            raise SpecError("Is takes a Record and a field's value, as in Is(profile, personalized=False).")
        record.require_fields("Is", values)
        for name, value in values.items():
            if value is not None and not record.fields[name,].can_be(value):
                raise record.mistake(f"'{name}' is never {value!r}, so Is would never hold. Give a value of its type.")
        self.record = record
        self.values = values

    def holds(self, row: bytes) -> bool:
        fields = orjson.loads(row)
        return all(fields.get(name) == value for name, value in self.values.items())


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

    def __init__(self, *what: Section[Any] | str | Iterable[Section[Any] | str], when: Is | None = None) -> None:
        groups = ([given] if isinstance(given, Section | str) else given for given in what)
        self._names = [name_of(named) for group in groups for named in group]
        self._when = when

    def checked(self, sections: Mapping[str, Section[Any]], *, conditional: bool) -> Mask:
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

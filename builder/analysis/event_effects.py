"""The figures of `daypack events`: what each of a user's events did, found by folding them again one at a time."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import msgspec

from daypack.projections.errors import suggestion
from daypack.projections.events.commands import command_in
from daypack.projections.events.envelope import Envelope, LogRecord, envelope_in
from daypack.projections.fold.fold import Fold
from daypack.projections.fold.temporary import TemporaryFold
from daypack.projections.spec.spec import Spec


@dataclass(frozen=True)
class Effect:
    event: dict[str, Any]
    outcome: str
    undeclared: list[str]
    """Fields at the top of the event's data that no section reads."""
    misplaced: list[str]
    """Fields that a section would read, but that the sender put at the top of the event and not in `data`."""


def effects(spec: Spec, records: Iterable[LogRecord]) -> Iterator[Effect]:
    with closing(TemporaryFold(spec)) as temporary:
        fold = Fold(spec, temporary.rows, "log")
        for record in records:
            fold.counts.clear()
            outputs = list(fold.fold([record], 0))
            if command_in(record[2]) or not (event := envelope_in(record[2])):
                continue
            changed = [section for output in outputs for _, section, _ in output.views]
            dead = [msgspec.json.decode(letter)["cause"] for output in outputs for _, _, letter in output.dead]
            if dead:
                outcome = f"Dead letter: {dead[0]}"
            elif fold.counts["repeats"]:
                outcome = "Skipped: it repeats an earlier event, with the same id and content."
            elif event.type not in spec.handlers:
                outcome = f"No section handles this type.{suggestion(event.type, spec.handlers)}"
            elif changed:
                outcome = f"Wrote to {', '.join(changed)}."
            else:
                outcome = (
                    "Changed no section: a later event wins, there was nothing to delete, or its row lacks a field."
                )
            whole = msgspec.json.decode(record[2])
            yield Effect(whole, outcome, *_ignored(spec, whole))


def _ignored(spec: Spec, event: dict[str, Any]) -> tuple[list[str], list[str]]:
    data, handlers = event.get("data", {}), spec.handlers.get(event["type"], ())
    if not handlers or not isinstance(data, dict):
        return [], []
    fields = [found for _, handler in handlers for found in handler.model.model_fields.items()]
    declared = {name for name, _ in fields} | {info.alias for _, info in fields}
    extensions = [name for name in event if name not in Envelope.__struct_fields__ and name not in data]
    return [name for name in data if name not in declared], [name for name in extensions if name in declared]

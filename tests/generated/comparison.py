"""Runs a case through Daypack and through the reference, and asserts that they agree."""

import json
import linecache
import random
import sys
from collections import Counter
from contextlib import closing, contextmanager
from types import ModuleType

from daypack import BadEvents, FloorError, SpecError
from daypack.builder.fitting.options import checked_user, options_from
from daypack.builder.packets.build import build
from daypack.importing.importer import from_values
from daypack.projections.fold.temporary import TemporaryFold
from daypack.projections.ingest.validate import Clock, EventValidator
from tests.generated.cases import NOW, case
from tests.reference import packer
from tests.reference.language.refusals import reasons_to_refuse


def check(seed):
    """Returns counts of what was compared. A failure carries the seed, the spec and the events."""
    made = case(seed)
    try:
        return _compare(made)
    except Exception as error:
        events = "\n".join(json.dumps(event, ensure_ascii=False) for event in made.events)
        error.add_note(f"\nRun it again: python -m tests.generated 1 {seed}\n\n{made.source}\n{events}\n{made.inputs}")
        raise


def _compare(made):
    plain_source = made.source.replace("from daypack import", "from tests.reference.language.names import")
    with _module("generated_reference", plain_source) as module:
        reference = module.spec
    reasons = list(reasons_to_refuse(reference))
    try:
        with _module("generated_spec", made.source) as module:
            assert not reasons, f"The spec was accepted, though it has {reasons[0]}."
            return _compare_packets(made, module.spec, reference)
    except SpecError:
        if not reasons:
            raise
    return Counter({"refused specs": 1})


@contextmanager
def _module(name, source):
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = f"{name}.py"
    linecache.cache[module.__file__] = len(source), None, source.splitlines(keepends=True), module.__file__
    try:
        exec(compile(source, module.__file__, "exec"), vars(module))
        yield module
    finally:
        del sys.modules[name]


def _compare_packets(made, spec, reference):
    rng = random.Random(made.seed)
    views, refused = _fold(spec, made.events, batch_size=rng.choice([1, 2, 5, 1000]))
    expected = reference.fold(made.events, NOW)
    for event_id in sorted(refused.keys() ^ expected.keys()):
        side, cause = ("Daypack", refused[event_id]) if event_id in refused else ("the reference", expected[event_id])
        raise AssertionError(f"Only {side} refuses event {event_id}: {cause}")
    inputs = {name: reference.valid_inputs(name, items, NOW) for name, items in made.inputs.items()}
    bodies = reference.states(NOW, inputs, made.packet_name)

    def body(budget):
        options = {"now": NOW, "name": made.packet_name, "inputs": inputs, "budget": budget}
        return build(spec, views, options_from(options), []).body

    floor, sizes = packer.floor(bodies, reference.unit), [packer.size(one, reference.unit) for one in bodies]
    lower = sorted({max(size - less, floor) for size in sizes for less in (0, 1)})
    budgets = [reference.budget, *rng.sample(lower, min(len(lower), 4)), floor]
    for budget in budgets:
        got, wanted = body(budget), packer.fitted(bodies, budget, reference.unit)
        assert got == wanted, f"At a budget of {budget}:\nDaypack:   {got.decode()}\nreference: {wanted.decode()}"
    try:
        raise AssertionError(f"Below the floor of {floor}: {body(floor - 1).decode()}")
    except FloorError as error:
        assert error.floor == floor, f"The floor is {floor}, not {error.floor}."
    events = len({event["id"] for event in made.events})
    return Counter({"accepted specs": 1, "events": events, "refused events": len(refused), "packets": len(budgets)})


def _fold(spec, events, batch_size):
    """Returns the user's views, and by id why each event was refused or became a dead letter."""
    entries, refused = [], {}
    for event in events:
        try:
            entries += list(EventValidator(spec, Clock(lambda: NOW)).admit(from_values([event])))
        except BadEvents as error:
            refused[event["id"]] = str(error)
    records = [(number, *entry) for number, entry in enumerate(entries, 1)]
    with closing(TemporaryFold(spec)) as scratch:
        for start in range(0, len(records), batch_size):
            scratch.fold(records[start : start + batch_size])
        for letter in (json.loads(raw) for _, raw in scratch.rows.dead_letters()):
            refused[json.loads(letter["record"])["id"]] = letter["cause"]
        return scratch.views(checked_user("user")), refused

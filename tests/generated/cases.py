"""Makes a case from a seed: the source of a spec, one user's events, and a request."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone

from tests.generated import computed, ladders
from tests.generated.sections import KINDS

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
"""Two days after the clocks changed in Los Angeles."""

IMPORTS = """from datetime import UTC, date, datetime, time
from typing import Annotated, Literal
from uuid import UUID, uuid4
from pydantic import AfterValidator, AliasChoices, AliasPath, BeforeValidator, ConfigDict, Field, PlainValidator
from pydantic import WrapValidator, constr, field_serializer, field_validator, model_validator
from tests.generated.functions import *
from daypack import *
"""


@dataclass
class Case:
    seed: int
    source: str
    events: list
    inputs: dict
    packet_name: str


def case(seed):
    rng, lines, sections = random.Random(seed), [], []
    for number in range(rng.choice([1, 2, 2, 3])):
        sections.append(rng.choice(KINDS)(rng, lines, f"s{number}", sections))
    events = _events(rng, [write for section in sections for write in section.writes])
    if any(section.has_days for section in sections) and rng.random() < 0.6:
        sections += computed.days(rng, lines, "days", sections)
    for number in range(rng.choice([0, 0, 1, 1, 2])):
        sections.append(computed.derived(rng, lines, f"d{number}", sections))
    if any("Seen" in line for line in lines):
        lines[:0] = computed.SEEN
    shown = rng.sample(sections, len(sections))
    options = {
        "unit": repr(rng.choice(["chars", "bytes"])),
        "sections": f"[{', '.join(section.name for section in shown)}]",
        "ladder": f"[{', '.join(ladders.ladder(rng, shown))}]",
        **_withholding(rng, shown),
    }
    if (records := [section for section in sections if section.kind == "Record"]) and rng.random() < 0.8:
        options["timezone"] = f"'{records[0].name}.zone'"
    lines += [
        "spec = Spec('generated', budget=200_000,",
        *(f"    {name}={value}," for name, value in options.items()),
        ")",
    ]
    inputs = {section.name: section.inputs for section in sections if section.inputs is not None}
    return Case(seed, IMPORTS + "\n".join(lines) + "\n", events, inputs, "other" if "packets" in options else "default")


def _withholding(rng, sections):
    def target(may_be_required):
        section = rng.choice(sections)
        fields = section.item.fields.values() if section.item else []
        names = [made.name for made in fields if (made.name,) in section.paths and not made.is_hidden]
        names = [name for name in names if may_be_required or not section.item.fields[name].is_required]
        return f"'{section.name}.{rng.choice(names)}'" if names and rng.random() < 0.5 else section.name

    options, rules = {}, []
    if rng.random() < 0.2:
        options["packets"] = f"{{'other': Withhold({target(True)})}}"
    for record in (section for section in sections if section.kind == "Record"):
        required = {name for name, made in record.item.fields.items() if made.is_required} - {"v", "v2", "at"}
        is_allowed = not (required and (record.is_patched or record.has_handlers))
        if rng.random() < (0.8 if is_allowed else 0.01):
            value = rng.choice(record.item.fields["flag"].literals)
            rules.append(f"Withhold({target(rng.random() < 0.05)}, when=Is({record.name}, flag={value}))")
    return options | ({"privacy": f"[{', '.join(rules)}]"} if rules else {})


def _events(rng, writes):
    """Times tie often, a few are ahead of the clock, and some events come twice."""
    hours = [rng.choice([rng.uniform(-60, 0), rng.uniform(-60, 0), rng.uniform(-1000, 0), 9]) for _ in range(8)]
    times = [NOW + timedelta(hours=round(hour * 4) / 4) for hour in hours[: rng.randint(1, 8)]]
    rng.shuffle(writes)
    events = []
    for number, (event_type, data) in enumerate(writes):
        time = rng.choice(times) + timedelta(microseconds=rng.choice([0, 0, 0, 1]))
        zone = timezone(timedelta(minutes=rng.choice([0, 330, -480])))
        event = {"id": f"{rng.randrange(99)}-{number}", "type": event_type, "subject": "user"}
        event |= {"time": time.astimezone(zone).isoformat(), "data": data}
        events.append(event | ({"sequence": rng.choice([0, 9, 10, "9", "11"])} if rng.random() < 0.3 else {}))
        if rng.random() < 0.1:
            events.append(rng.choice(events))
    return events

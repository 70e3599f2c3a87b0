"""Promises 1 to 4 for specs that are generated at random, beside plain references.

The first test covers the language and pydantic. The second tries any step on any field, at every budget that matters.
"""

import random
from collections import Counter
from typing import Annotated

import pytest
from pydantic import Field, create_model

from daypack import (
    EVERY,
    CapItems,
    CapList,
    Clip,
    ClipText,
    Collection,
    DropField,
    DropItems,
    DropSection,
    First,
    FloorError,
    Hidden,
    Id,
    Item,
    Last,
    Latest,
    Pin,
    Record,
    Spec,
    SpecError,
    Withhold,
)
from daypack.builder.analysis.worst_case import ESCAPED, worst_case
from daypack.testing import packet_from
from tests.generated.comparison import check
from tests.reference import packer as reference
from tests.support.events import CHARACTERS, event

PINS = ("safety", "typed")


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_specs_from_the_whole_language_give_the_references_packets(first_seed):
    counts = sum(map(check, range(first_seed, first_seed + 100)), Counter())
    assert counts["accepted specs"] >= 90
    assert counts["refused events"] < counts["events"] / 5


def random_text(rng):
    return "".join(rng.choices(CHARACTERS, k=rng.randrange(25)))


def random_show(rng):
    count = rng.randint(1, 5)
    return Last(count, in_steps_of=rng.randint(1, count)) if rng.random() < 0.4 else First(count)


def cap_of(bound):
    if isinstance(bound, Last):
        return {"max_items": bound.max_items, "from_end": True, "in_steps_of": bound.in_steps_of}
    return {"max_items": bound.max_items}


def random_item(rng, depth, **fields):
    """Returns an item's class, the reference's caps for it, and a function that makes its data."""
    caps, makers = {}, {}
    for name in rng.sample("abcde", rng.randint(1, 3)):
        kind, clip, bound = rng.randrange(5 if depth else 3), Clip(rng.randint(8, 40)), random_show(rng)
        if kind == 0:
            annotation, caps[name], make = int, {}, lambda: rng.randrange(-9, 999)
        elif kind < 3:
            annotation, caps[name], make = Annotated[str, clip], {"max_chars": clip.max_chars}, lambda: random_text(rng)
        else:
            annotation, inner, make = random_item(rng, depth - 1)
            caps |= {name: {}} | {f"{name}.{path}": cap for path, cap in inner.items()}
        if kind in (2, 4):
            annotation, caps[name] = Annotated[list[annotation], bound], caps[name] | cap_of(bound)
            makers[name] = lambda make=make: [make() for _ in range(rng.randrange(7))]
        else:
            makers[name] = make
        fields[name] = (annotation | None, None)
    model = create_model("Thing", __base__=Item, **fields)
    return model, caps, lambda: {name: make() for name, make in makers.items() if rng.random() < 0.8}


def random_record(rng, name):
    item, caps, make = random_item(rng, 2)
    structural = not any("max_items" in cap for cap in caps.values()) and rng.random() < 0.4
    patches, value = [make() for _ in range(rng.randrange(4))], {}
    for patch in patches:
        value |= patch
    known = reference.Section({field: value[field] for field in item.model_fields if field in value}, caps=caps)
    return Record(name, item, patch_on=name, structural=structural), [(name, patch) for patch in patches], known


def random_latest(rng, name):
    (item, caps, make), show = random_item(rng, 1), rng.randint(1, 5)
    plans = [[make() for _ in range(rng.randrange(8))] for _ in range(2)]
    known = reference.Section(plans[-1], show, caps)
    return Latest(name, item, put_on=name, show=show), [(name, {"items": plan}) for plan in plans], known


def random_collection(rng, name):
    item, caps, make = random_item(rng, 2, id=(Id, ...), pin=(Annotated[str, Field(max_length=9), Hidden()], ...))
    show = rng.choice([EVERY, rng.randint(1, 5), rng.randint(1, 5), Last(4, in_steps_of=rng.randint(1, 3))])
    pins = PINS[: rng.randrange(3)] if isinstance(show, int) else ()
    writes, rows = [], {}
    for _ in range(rng.randrange(16)):
        key = f"k{rng.randrange(12)}"
        rows.pop(key, None)
        if rng.random() < 0.2:
            writes.append((f"{name}.deleted", {"id": key}))
        else:
            rows[key] = {"id": key, "pin": rng.choice([*PINS, "no", "no"]), **make()}
            writes.append((name, rows[key]))
    newest_first = reversed(rows.values())
    ordered = sorted(newest_first, key=lambda row: (*pins, row["pin"]).index(row["pin"]))
    pinned = tuple(sum(row["pin"] == pin for row in ordered) for pin in pins)
    known = reference.Section([{k: v for k, v in row.items() if k != "pin"} for row in ordered], None, caps, pinned)
    if isinstance(show, Last):
        known.show, known.from_end = reference.in_steps(len(rows), show.max_items, show.in_steps_of), True
    elif show is not EVERY:
        known.show = max(show, sum(pinned))
    options = {"put_on": name, "delete_on": f"{name}.deleted", "pins": [Pin(pin, pin=pin) for pin in pins]}
    return Collection(name, item, key="id", show=show, **options), writes, known


def random_step(rng, known):
    """Returns a step, which may be a mistake, and the same step for the reference."""
    name, other = rng.choices(list(known), k=2)
    path, count, at_once = rng.choice([*known[name].caps, "id"]), rng.randrange(3), rng.randint(1, 3)
    tier = rng.randrange(2)
    return rng.choice(
        [
            (DropItems(name, down_to=count, in_steps_of=at_once, why="-"), reference.drop_items(name, count, at_once)),
            (DropItems(name, down_to=count, pinned=PINS[tier], why="-"), reference.drop_items(name, count, tier=tier)),
            (CapItems(name, to=count, why="-"), reference.cap_items(name, count)),
            (DropSection(name, other, why="-"), reference.drop_section(name, other)),
            (CapList(name, path, to=at_once, why="-"), reference.tighten(name, path, max_items=at_once)),
            (ClipText(name, path, to=4 * at_once, why="-"), reference.tighten(name, path, max_chars=4 * at_once)),
            (DropField(name, path, why="-"), reference.drop_field(name, path)),
        ]
    )


@pytest.mark.parametrize("seed", range(80))
def test_a_generated_spec_gives_the_references_bytes_at_any_budget_and_in_any_order(seed):
    rng = random.Random(seed)
    kinds = rng.choices([random_record, random_latest, random_collection, random_collection], k=rng.randint(1, 4))
    sections, writes, plain = zip(*(kind(rng, f"s{number}") for number, kind in enumerate(kinds)), strict=True)
    known = {section.name: value for section, value in zip(sections, plain, strict=True)}
    flat = [write for each in writes for write in each]
    events = [event("user", kind, second, **data) for second, (kind, data) in enumerate(flat)]
    left_out = [name for name in known if rng.random() < 0.15]
    unit, ladder, naive = rng.choice(["chars", "bytes"]), [], []

    def declared(steps):
        return Spec("s", budget=10**5, unit=unit, sections=sections, ladder=steps, packets={"x": Withhold(left_out)})

    for step, naive_step in (random_step(rng, known) for _ in range(20)):
        try:
            declared([*ladder, step])
        except SpecError:
            continue
        ladder.append(step)
        naive.append(naive_step)
    spec, bodies = declared(ladder), reference.states(known, naive, reference.withhold(known, left_out))

    floor = reference.floor(bodies, unit)
    for budget in {max(reference.size(body, unit) - less, floor) for body in bodies for less in (0, 1)}:
        arrived = events + rng.choices(events or [None], k=3 * bool(events))
        rng.shuffle(arrived)
        packet = packet_from(spec, arrived, budget=budget, name="x")
        assert packet.body == reference.fitted(bodies, budget, unit)
        assert packet.size == reference.size(packet.body, unit)
        for section in sections:
            if isinstance(section, Collection) and section.name not in left_out:
                rows, layout = known[section.name], spec.layouts[section.name]
                protected = (
                    rows.value if layout.keeps_every_item else rows.value[: sum(rows.pinned[: layout.firm_tiers])]
                )
                assert {row["id"] for row in protected} <= {row["id"] for row in packet.data[section.name]}
    with pytest.raises(FloorError) as raised:
        packet_from(spec, events, budget=floor - 1, name="x")
    assert raised.value.floor == floor
    figures = worst_case(spec, ESCAPED)
    assert figures.items_to_pass or floor <= figures.floor

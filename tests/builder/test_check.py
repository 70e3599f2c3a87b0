"""`daypack check`, beside real packets that are as large as events can make them."""

import json
from typing import Annotated, Literal

import pytest
from pydantic import Field

from daypack import (
    EVERY,
    CapList,
    Clip,
    ClipText,
    Collection,
    DropField,
    DropItems,
    First,
    FloorError,
    Groups,
    Id,
    Item,
    Last,
    Pin,
    Record,
    Spec,
)
from daypack.builder.analysis.worst_case import ESCAPED, PLAIN, worst_case
from daypack.testing import event, packet_from
from tests.support.deployment import daypack

Text = Annotated[str, Clip(20)]


class Note(Item):
    id: Id
    kind: Literal["日本語", "letters"]
    text: Text
    tags: Annotated[list[Text], First(3)]
    extras: Annotated[dict[Annotated[str, Field(max_length=4)], Text], Field(max_length=2)]
    score: float
    stars: int


class Turn(Item):
    text: Text


class Chat(Item):
    id: Id
    turns: Annotated[list[Turn], Last(6, in_steps_of=3)]


def note(number, character, chars=20, tags=3):
    """Ids differ in characters that take as much room as `character`."""
    digits = "\1\2\3\4\5\6\7\16\17\20" if character == ESCAPED else "0123456789"
    name, text = "".join(digits[int(digit)] for digit in f"{number:0128}"), character * chars
    fields = {"text": text, "tags": [text] * tags, "extras": {digit * 4: text for digit in digits[:2]}}
    return event("saved", id=name, kind="letters", score=-1.2345678901234567e-100, stars=1 - 2**63, **fields)


def notes(count, character, chars=20):
    """All are just at their bounds, which can be larger than clipped, and the newest causes every report."""
    return [*(note(number, character, chars) for number in range(1, count)), note(0, character, 21, tags=4)]


def collection(**options):
    return Collection("notes", Note, key="id", put_on="saved", **options)


def real_floor(spec, events):
    with pytest.raises(FloorError) as raised:
        packet_from(spec, events, budget=0)
    return raised.value.floor


LADDERS = {
    "none": [],
    "clip": [ClipText("notes", "tags", to=10, why="-"), ClipText("notes", "text", to=10, why="-")],
    "cap": [CapList("notes", "tags", to=1, why="-"), DropField("notes", "extras", why="-")],
    "drop": [DropItems("notes", down_to=4, in_steps_of=5, why="-")],
}


@pytest.mark.parametrize("unit", ["chars", "bytes"])
@pytest.mark.parametrize("character", [PLAIN, ESCAPED])
@pytest.mark.parametrize("ladder", LADDERS)
def test_the_figures_bound_real_packets_and_are_close_to_them(ladder, character, unit):
    spec = Spec("s", budget=10**6, unit=unit, sections=[collection(show=30)], ladder=LADDERS[ladder])
    figures = worst_case(spec, character)
    users = [notes(31, character, chars) for chars in (10, 20, 21)]
    packets = [packet_from(spec, events) for events in users]
    assert 0.97 * figures.packet < max(packet.size for packet in packets) <= figures.packet
    assert 0.9 * figures.floor < max(real_floor(spec, events) for events in users) <= figures.floor


def test_the_figures_bound_records_counts_and_lists_that_are_cut_in_steps():
    chats = Groups("chats", Chat, key="id", put_on="said", show=Last(4, in_steps_of=2))
    state = Record("state", Note, put_on="saved", counts={"chats": chats})
    spec = Spec("s", budget=10**6, sections=[state, chats])
    names = [note(number, ESCAPED)["data"]["id"] for number in range(6)]
    turns = [event("said", id=name, text=ESCAPED * 20) for name in names for _ in range(9)]
    size, figures = packet_from(spec, [*notes(1, ESCAPED), *turns]).size, worst_case(spec, ESCAPED)
    assert 0.95 * figures.packet < size <= figures.packet


def test_the_floor_counts_the_pinned_items_that_a_step_leaves():
    ladder = [DropItems("notes", why="-"), DropItems("notes", pinned="mine", down_to=3, why="-")]
    spec = Spec("s", budget=1000, sections=[collection(show=2, pins=[Pin("mine", kind="letters")])], ladder=ladder)
    figure = worst_case(spec, ESCAPED).floor
    assert 0.95 * figure < real_floor(spec, notes(9, ESCAPED)) <= figure


@pytest.mark.parametrize("character", [PLAIN, ESCAPED])
@pytest.mark.parametrize("budget", range(5000, 5300, 37))
def test_one_protected_item_fewer_than_the_figure_always_fits(budget, character):
    spec = Spec("s", budget=budget, sections=[collection(show=EVERY)], ladder=LADDERS["cap"])
    count = worst_case(spec, character).items_to_pass["notes"]
    assert real_floor(spec, notes(count - 1, character)) <= budget < real_floor(spec, notes(count + 1, character))


@pytest.mark.parametrize("spec", ["study", "coach"])
def test_the_bundled_specs_pass(spec):
    printed = daypack("check", "--spec", spec)
    assert printed.returncode == 0
    assert b"always fits the budget" in printed.stdout


SPEC = """
from typing import Annotated
from daypack import Clip, Item, Record, Spec

class Profile(Item):
    bio: Annotated[str, Clip(100)]

spec = Spec("s", budget={}, sections=[Record("profile", Profile, put_on="saved")])
"""


def test_check_fails_exactly_when_the_floor_can_pass_the_budget(tmp_path):
    def check(budget):
        (tmp_path / "mine.py").write_text(SPEC.format(budget))
        return daypack("check", "--json", "--spec", tmp_path / "mine.py")

    floor = json.loads(check(1).stdout)["worst_case"]["floor"]
    over, mistaken = check(floor - 1), check(0)
    assert (check(floor).returncode, over.returncode, mistaken.returncode) == (0, 1, 1)
    assert f"The floor can be {floor} chars".encode() in over.stderr
    assert b"line 8" in mistaken.stderr


FORGETFUL = """
from daypack import Collection, Id, Item, Record, Spec
from daypack.specs.coach import memories
from parts import Note

notes = Collection("notes", Note, key="id", put_on="note.saved", show=3)
allergies = Collection("allergies", Note, key="id", put_on="allergy.saved", show=3)
summary = Record("summary", Note, put_on="summary.saved", counts={"note_count": notes})
spec = Spec("forgetful", budget=200_000, sections=[summary, memories])
"""
PARTS = """
from daypack import Id, Item, Record

class Note(Item):
    id: Id

plan = Record("plan", Note, put_on="plan.saved")
"""


def test_a_section_that_is_declared_but_neither_listed_nor_needed_is_named(tmp_path):
    (tmp_path / "forgetful.py").write_text(FORGETFUL)
    (tmp_path / "parts.py").write_text(PARTS)
    text, report = (daypack("check", "--spec", tmp_path / "forgetful.py", *flags) for flags in ([], ["--json"]))
    assert (text.returncode, report.returncode) == (0, 0), text.stderr
    assert json.loads(report.stdout)["unused_sections"] == ["allergies", "plan"]
    assert b"'allergies' is declared but left out of the Spec" in text.stderr and b"'plan'" in text.stderr


@pytest.mark.parametrize("name", ["study", "coach"])
def test_a_bundled_spec_leaves_no_section_out(name):
    assert json.loads(daypack("check", "--spec", name, "--json").stdout)["unused_sections"] == []

"""Sheets at their edges, made and cut directly. A sheet gives what the views give, or declines."""

from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import Annotated

import pytest

from daypack import (
    Clip,
    Collection,
    DropItems,
    FloorError,
    Id,
    Input,
    Item,
    Pin,
    Record,
    Spec,
    TimeZone,
    Views,
    derived,
)
from daypack.builder import sheets
from daypack.builder.fitting.options import options_from
from daypack.builder.fitting.tokens import loaded_meters, token_meter
from daypack.builder.packets.build import build
from daypack.importing.importer import from_values
from daypack.projections.events.envelope import user_key
from daypack.projections.fold.temporary import TemporaryFold
from daypack.projections.ingest.validate import Clock, EventValidator
from daypack.testing import event

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)


class Note(Item):
    id: Id
    text: Annotated[str, Clip(100)] | None = None


class Owner(Item):
    timezone: TimeZone | None = None


owner = Record("owner", Owner, patch_on="moved")
notes = Collection("notes", Note, key="id", put_on="saved", show=9, pins=[Pin("firm", text="firm")])


@derived("today")
def today(views: Views) -> Note:
    return Note(id=str(views.today))


SECTIONS = [owner, today, notes, Input("given", Note, show=1)]
SPEC = Spec(
    "s",
    budget=1000,
    sections=SECTIONS,
    ladder=[DropItems(notes, why="-")],
    protected_chars=1000,
    timezone="owner.timezone",
)


@pytest.fixture(autouse=True)
def _at_noon(monkeypatch):
    set_clock(monkeypatch, NOW)


def set_clock(monkeypatch, time):
    class Stopped(datetime):
        @classmethod
        def now(cls, tz=None):
            return time

    monkeypatch.setattr(sheets, "datetime", Stopped)


def views_of(texts, zone=None):
    events = [event("saved", id=str(number), text=text) for number, text in enumerate(texts)]
    events.append(event("moved", timezone=zone))
    admitted = EventValidator(SPEC, Clock(lambda: NOW)).admit(from_values(events))
    with closing(TemporaryFold(SPEC)) as scratch:
        scratch.fold((0, *entry) for entry in admitted)
        return scratch.views(user_key("user"))


def made(views, before=None):
    return sheets.Sheets(SPEC).make(views, before)


def cut(sheet, **options):
    reader = sheets.Sheets(SPEC).reader(options_from(options))
    built = reader and reader(sheet)
    return built and built.packet


def packed(views, **options):
    with suppress(FloorError):
        return build(SPEC, views, options_from(options), now=NOW)


def test_a_sheet_gives_the_first_state_that_fits_although_a_cut_makes_the_packet_longer():
    views = views_of([None, None, "x" * 90, None, None])
    sheet = made(views)
    assert len({packet.body for budget in range(300) if (packet := packed(views, budget=budget))}) > 2
    for budget in range(300):
        assert cut(sheet, budget=budget) == packed(views, budget=budget)


def test_a_sheet_answers_from_one_midnight_to_just_before_the_next():
    sheet, midnight, tick = made(views_of(["A"])), NOW.replace(hour=0), timedelta(milliseconds=1)
    times = midnight - tick, midnight, midnight + timedelta(1) - tick, midnight + timedelta(1)
    assert [bool(cut(sheet, now=now)) for now in times] == [False, True, True, False]


@pytest.mark.parametrize(
    ("made_at", "other_day"),
    [("2026-03-08T12:00Z", "2026-03-08T04:30Z"), ("2026-10-31T12:00Z", "2026-11-01T04:30Z")],
    ids=["midnight is skipped", "midnight comes twice"],
)
def test_a_sheet_answers_on_no_other_day_where_the_clocks_change_at_midnight(made_at, other_day, monkeypatch):
    set_clock(monkeypatch, datetime.fromisoformat(made_at))
    sheet = made(views_of(["A"], "America/Havana"))
    assert cut(sheet)
    assert cut(sheet, now=datetime.fromisoformat(other_day)) is None


def test_a_sheet_does_not_answer_a_request_with_inputs():
    assert cut(made(views_of(["A"])), inputs={"given": [{"id": "a"}]}) is None


def test_a_user_whose_protected_items_overflow_their_view_has_no_sheet():
    assert made(views_of(["firm"] * 5))
    assert made(views_of(["firm"] * 50)) is None


def test_each_tokenizer_has_its_own_counts_in_a_sheet_and_in_the_next(vocabularies):
    for tokenizer in SPEC.tokenizers:
        token_meter(tokenizer)
    views = views_of(["नमस्ते दुनिया"])
    sheet = made(views, before=made(views))
    requests = [{"unit": "tokens", "budget": 999, "tokenizer": tokenizer} for tokenizer in SPEC.tokenizers]
    first, second = (packed(views, **options) for options in requests)
    assert first.size != second.size
    assert [cut(sheet, **options) for options in requests] == [first, second]


def test_a_sheet_that_was_made_before_a_tokenizer_was_loaded_declines_it(vocabularies, monkeypatch):
    token_meter("o200k_base")
    with monkeypatch.context() as before:
        before.delitem(loaded_meters, "o200k_base")
        sheet = made(views_of(["A"]))
    assert cut(sheet)
    assert cut(sheet, unit="tokens", budget=999) is None


def test_making_sheets_stops_at_its_share_of_the_time_and_starts_again(monkeypatch):
    maker, views, clock = sheets.Sheets(SPEC), views_of(["A"]), SimpleNamespace(now_s=1000.0)

    def slowly(*arguments):
        clock.now_s += 0.5
        return b"sheet"

    monkeypatch.setattr(sheets, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    monkeypatch.setattr(maker, "_made", slowly)
    assert [maker.make(views, None) for _ in range(4)] == [b"sheet"] * 3 + [None]
    clock.now_s += 1
    assert maker.wanted()


def test_a_sheet_that_cannot_be_made_is_logged_and_does_not_stop_the_fold(caplog):
    assert made(views_of(["A"]), before=b"\5\0\0\0damaged") is None
    assert "A sheet could not be made" in caplog.text

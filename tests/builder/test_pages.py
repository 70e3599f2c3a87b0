import json
from datetime import UTC, datetime

import pytest

from daypack import BadRequest, Collection, Daypack, FloorError, Id, Item, Put, Spec, Withhold
from daypack.demos import coach
from tests.support.events import gaps

NOW = datetime(2026, 6, 15, 12, tzinfo=UTC)


def all_pages(fetch, **options):
    pages = [fetch(**options)]
    while "next_offset" in pages[-1]["page"]:
        pages.append(fetch(**options | {"offset": pages[-1]["page"]["next_offset"]}))
    return pages


def test_pages_hold_each_item_that_the_packet_left_out_once_and_fit_their_budget(api, user):
    position = api.publish(gaps(user, 300, recall_prompt="é" * 500))

    def fetch(**options):
        response = api.http.get(f"/v1/users/{user}/sections/open_gaps", params={"after": position, **options})
        assert response.status_code == 200, response.text
        assert len(response.text) == int(response.headers["daypack-size"]) <= options["budget"]
        assert len(response.text) > options["budget"] - 500 or "next_offset" not in response.text
        return response.json()

    pages = all_pages(fetch, budget=30_000)
    assert [gap["gap_id"] for found in pages for gap in found["open_gaps"]] == [f"g{n}" for n in range(294, 0, -1)]
    assert pages[0]["page"] == {"offset": 6, "total": 300, "next_offset": 6 + len(pages[0]["open_gaps"])}
    assert pages[-1]["truncated"] == [{"field": "open_gaps.recall_prompt", "max_chars": 400}]
    assert fetch(budget=1000, offset=900)["open_gaps"] == []


@pytest.fixture(scope="module")
def athlete(tmp_path_factory):
    with Daypack("coach", data=tmp_path_factory.mktemp("coach")) as pack:
        for user in ("open", "private"):
            pack.publish(coach.events(NOW, user, days=60))
        pack.publish({"type": "profile.updated", "subject": "private", "data": {"personalized": False}})
        yield pack


@pytest.mark.parametrize("section", ["presets", "memories", "food_entries", "progress_metrics", "history", "water"])
def test_a_sections_pages_start_with_what_its_packet_shows(athlete, section):
    whole = athlete.packet("open", now=NOW, budget=400_000).data
    pages = all_pages(
        lambda **options: athlete.section("open", section, now=NOW, **options).data, offset=0, budget=3000
    )
    items = [item for found in pages for item in found[section]]
    assert items[: len(whole[section])] == whole[section] != []
    assert len(items) == pages[0]["page"]["total"]


def test_an_item_that_is_too_large_loses_detail_as_in_the_ladder_and_then_meets_a_floor(athlete):
    small = athlete.section("open", "presets", now=NOW, offset=0, budget=300).data
    assert list(small["presets"][0]) == ["id", "name"]
    assert {"field": "presets.items", "dropped": True} in small["truncated"]
    with pytest.raises(FloorError):
        athlete.section("open", "presets", now=NOW, budget=50)


def test_pages_withhold_what_the_packet_does(athlete):
    for section in ("food_entries", "history", "programming"):
        assert athlete.section("private", section, now=NOW, offset=70).data == {"withheld": [section], "truncated": []}
    assert athlete.section("open", "food_entries", now=NOW, name="training").data["withheld"] == ["food_entries"]
    profile = athlete.section("private", "profile", now=NOW).data
    assert (list(profile["profile"]), profile["withheld"][0]) == (
        ["name", "timezone", "allergies"],
        "profile.height_cm",
    )
    assert "kcal" not in json.dumps(athlete.section("private", "today", now=NOW).data["today"])
    with pytest.raises(BadRequest, match="section: the packet has no 'food_days'"):
        athlete.section("private", "food_days")


@pytest.mark.parametrize("keep", [1, 5])
def test_a_page_names_a_withheld_field_that_only_older_items_have(tmp_path, keep):
    class Note(Item):
        id: Id
        place: Id | None = None

    notes = Collection("notes", Note, key="id", put_on="noted", show=1, keep=keep)
    spec = Spec("notes", budget=1000, sections=[notes], packets={"lean": Withhold("notes.place")})
    with Daypack(spec, data=tmp_path) as pack:
        pack.publish(
            {"type": "noted", "subject": "ada", "data": data} for data in [{"id": "a", "place": "home"}, {"id": "b"}]
        )
        found = pack.section("ada", "notes", name="lean").data
    assert (found["notes"], found.get("withheld")) == ([{"id": "a"}], ["notes.place"])


def test_a_deep_page_leaves_out_an_event_that_another_sections_handler_failed_on(tmp_path):
    class Note(Item):
        id: Id

    notes, others = Collection("notes", Note, key="id", put_on="noted", show=1), Collection("others", Note, show=1)

    @others.on("noted")
    def fail_on_b(note: Note) -> Put:
        assert note.id != "b"
        return Put(note)

    with Daypack(Spec("notes", budget=1000, sections=[notes, others]), data=tmp_path) as pack:
        pack.publish({"type": "noted", "subject": "ada", "data": {"id": name}} for name in "abc")
        assert pack.section("ada", "notes", offset=0).data["notes"] == [{"id": "c"}, {"id": "a"}]

"""A sheet must give what the views give. `explain` always packs from the views, so it is the witness here."""

from datetime import UTC, datetime, timedelta

import pytest

from daypack import FloorError, Is, Item, Record, Spec, Views, Withhold, derived
from daypack.builder.fitting.options import options_from
from daypack.builder.sheets import Sheets
from daypack.demos import coach
from daypack.projections.backend import Snapshot
from daypack.projections.events.envelope import user_key
from daypack.projections.storage.sqlite import connect, select
from daypack.projections.storage.view_store import SHEETS_IN_A_BATCH
from tests.support.events import CHARACTERS, gaps
from tests.support.waiting import wait_until


class Owner(Item):
    salary: int = 0
    private: bool = False


class Figure(Item):
    value: int


def event(event_type, user="ada", **data):
    return {"type": event_type, "subject": user, "data": data}


def is_from_a_sheet(pack, user="ada", **options):
    read_sheet = Sheets(pack.spec, pack.settings.tokenizers).reader(options_from(options))
    found = pack.backend.read(user_key(user), None, 60, read_sheet)
    return (found if isinstance(found, Snapshot) else found.result()).from_sheet is not None


def write_until_there_is_a_sheet(pack, written, **options):
    """Returns a time on the sheet's day. A process that is catching up, or is short of time, makes none."""

    def write():
        now = datetime.now(UTC)
        pack.publish(written)
        pack.packet(written["subject"], **options)
        return is_from_a_sheet(pack, written["subject"], now=now, **options) and now

    return wait_until(write, "a sheet")


def assert_every_state_is_the_views(pack, **options):
    budget, states = 200_000, 0
    while expected := pack.explain("ada", budget=budget, reserve=7, **options).packet:
        packet = pack.packet("ada", budget=budget, reserve=7, **options)
        assert is_from_a_sheet(pack, budget=budget, reserve=7, **options)
        assert (packet, packet.margin, packet.steps) == (expected, expected.margin, expected.steps)
        assert pack.packet("ada", budget=packet.size, **options) == packet
        budget, states = packet.size + 6, states + 1
    assert states > 5
    assert pack.packet("ada", receipt=packet.receipt) == packet
    with pytest.raises(FloorError):
        pack.packet("ada", budget=budget, reserve=7, **options)


def paying(*, withhold=False):
    owner = Record("owner", Owner, patch_on="owner.updated")

    @derived("pay", needs=[owner])
    def pay(views: Views) -> Figure:
        found = views.one(owner)
        return Figure(value=views.now.minute if found.salary == 1 else 6000 // (found.salary - 2))

    privacy = [Withhold(pay, when=Is(owner, private=True))] if withhold else []
    return Spec("pay", budget=1000, sections=[owner, pay], privacy=privacy)


def test_a_sheet_gives_what_the_views_give_at_every_state_in_characters_and_in_tokens(deployment, vocabularies):
    deployment.settings["spec"] = "coach"
    with deployment.with_workers().open() as pack:
        pack.publish(coach.events(datetime.now(UTC), "ada", days=45))
        for text in ("plain", "".join(CHARACTERS)):  # The second sheet takes most counts from the first.
            written = event("memory.saved", key="note", value=text)
            now = write_until_there_is_a_sheet(pack, written, unit="tokens", budget=50_000)
            assert_every_state_is_the_views(pack, now=now)
            assert_every_state_is_the_views(pack, now=now, unit="tokens")


def test_a_spec_that_computes_nothing_has_sheets_only_for_tokens(pack, vocabularies):
    events = gaps("ada", 8, reason="Mixed up the masks. " * 9)
    pack.publish(events)
    now = write_until_there_is_a_sheet(pack, event("state.updated", goal="Pass"), unit="tokens", budget=9000)
    assert_every_state_is_the_views(pack, now=now, unit="tokens")
    assert not is_from_a_sheet(pack, now=now)


def test_another_day_or_another_request_is_packed_from_the_views(embedded):
    with embedded.open(spec="coach") as pack:
        pack.publish(coach.events(datetime.now(UTC), "ada", days=5))
        now = write_until_there_is_a_sheet(pack, event("profile.updated", timezone="Pacific/Kiritimati"))
        usual = pack.packet("ada", now=now)
        midnight = (now + timedelta(hours=14)).replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(hours=10)
        assert pack.packet("ada", now=midnight - timedelta(seconds=1)) == usual
        others = {"now": midnight}, {"name": "training"}, {"limit": "food_entries:1"}, {"unit": "bytes"}
        for other in others:
            options = {"now": now, "budget": 60_000} | other
            assert usual != pack.packet("ada", **options) == pack.explain("ada", **options).packet


def test_a_batch_too_large_for_sheets_removes_those_that_it_outdates(embedded):
    users = [f"user-{number}" for number in range(SHEETS_IN_A_BATCH + 3)]
    with embedded.open(spec=paying()) as pack:
        for user in users:
            write_until_there_is_a_sheet(pack, event("owner.updated", user, salary=3))
        pack.publish([event("owner.updated", user, salary=4) for user in users])
        assert {pack.packet(user).data["pay"]["value"] for user in users} == {3000}
        assert not any(is_from_a_sheet(pack, user) for user in users)


@pytest.mark.parametrize("salary", [1, 2], ids=["reads the time of day", "raises"])
def test_a_section_that_no_sheet_can_hold_leaves_its_user_without_one(embedded, salary):
    with embedded.open(spec=paying()) as pack:
        write_until_there_is_a_sheet(pack, event("owner.updated", salary=3))
        pack.publish(event("owner.updated", salary=salary))
        assert not is_from_a_sheet(pack)


def test_a_new_privacy_rule_is_obeyed_although_the_generation_is_the_same(embedded):
    lax, strict = paying(withhold=False), paying(withhold=True)
    with embedded.open(spec=lax) as pack:
        write_until_there_is_a_sheet(pack, event("owner.updated", salary=3, private=True))
        generation = pack.backend.generation
    with embedded.open(spec=strict) as pack:
        assert pack.backend.generation == generation
        assert pack.packet("ada").data["withheld"] == ["pay"]


def test_erasing_a_user_removes_their_sheet(deployment):
    def sheets():
        paths = deployment.settings["data"].rglob("*.sqlite")
        stores = [db for db in map(connect, paths) if db.table_exists(None, "views")]
        return [row for db in stores for row in select(db, "SELECT user FROM views WHERE section = '#'")]

    deployment.settings["spec"] = "coach"
    with deployment.with_workers().open() as pack:
        for user in ("ada", "bo"):
            write_until_there_is_a_sheet(pack, event("profile.updated", user, name=user))
        assert len(sheets()) == 2
        pack.erase("ada")
        wait_until(lambda: sheets() == [(user_key("bo"),)], "the sheet to go")
        assert "name" not in pack.packet("ada").data["profile"]

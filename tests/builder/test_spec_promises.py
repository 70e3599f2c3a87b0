"""Promises 1 to 4 for `coach` and `support`: seeded, against the references, and on both back ends."""

import json
from datetime import timedelta
from random import Random

import pytest

from daypack import FloorError
from daypack.projections.fold import fold
from tests.reference import coach, packer, support
from tests.support.budgets import UNITS, assert_agrees, edges
from tests.support.deployment import Deployment, daypack
from tests.support.events import sequenced
from tests.support.histories import NOW, SUPPORT, RandomCoach, RandomSupport

WHOLE = {"budget": 400_000, "unit": "chars", "now": NOW}
SPECS = {
    "coach": ("coach", RandomCoach, lambda events: coach.states(events, NOW)),
    "support": (SUPPORT, RandomSupport, support.states),
}


@pytest.fixture(scope="module")
def coach_pack(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("coach"), spec="coach").open() as opened:
        yield opened


def profile(user, number, **data):
    time = (NOW + timedelta(days=1, seconds=number)).isoformat()
    return {"id": f"last-{number}", "type": "profile.updated", "subject": user, "time": time, "data": data}


@pytest.mark.parametrize(("seed", "count"), list(enumerate((0, 10, 40, 150, 150, 400, 1100, 2500))))
def test_every_state_of_the_coachs_ladder_is_reached_at_exactly_its_size(coach_pack, user, seed, count):
    events = RandomCoach(Random(seed), long=0.15).history(user, count)
    coach_pack.publish(events)
    bodies, unit = coach.states(events, NOW), UNITS[seed % 2]
    assert_agrees(coach_pack, user, bodies, unit, edges(bodies, unit), now=NOW)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", coach.TOPICS)
def test_named_and_private_packets_give_the_references_bytes(coach_pack, user, seed, name):
    events = RandomCoach(Random(f"{name}{seed}"), long=0.1).history(user, (25, 150)[seed])
    for number, personalized in enumerate((True, False, None)):
        events.append(profile(user, number, personalized=personalized))
        coach_pack.publish(events)
        bodies = coach.states(events, NOW, name)
        assert_agrees(coach_pack, user, bodies, "chars", edges(bodies, "chars"), now=NOW, name=name)


@pytest.mark.parametrize("seed", range(2))
def test_windows_follow_the_clock_and_the_zone_with_no_new_logs(coach_pack, user, seed, monkeypatch):
    monkeypatch.setattr(coach, "LADDER", [])
    events = RandomCoach(Random(seed), long=0).history(user, 300)
    for number, zone in enumerate(("Asia/Tokyo", "America/Los_Angeles", "Asia/Kathmandu", None)):
        events.append(profile(user, number, timezone=zone))
        coach_pack.publish(events[-1] if number else events)
        for hours in (0, 2, 8, 15, 24 * 13, 24 * 31, 24 * 84, 24 * 200):
            now = NOW + timedelta(hours=hours)
            assert coach_pack.packet(user, **WHOLE | {"now": now}).body == coach.states(events, now)[0], (zone, hours)


@pytest.mark.parametrize(("seed", "count"), list(enumerate((0, 5, 30, 100, 300, 300))))
def test_every_state_of_supports_ladder_is_reached_at_exactly_its_size(embedded, seed, count):
    events = RandomSupport(Random(seed)).history("ada", count)
    bodies = support.states(events)
    with embedded.open(spec=SUPPORT) as pack:
        pack.publish(events)
        for unit in UNITS:
            assert_agrees(pack, "ada", bodies, unit, edges(bodies, unit))


@pytest.mark.parametrize("name", SPECS)
def test_any_order_repeats_batches_and_chunks_give_the_same_bytes(embedded, name, monkeypatch):
    monkeypatch.setattr(fold, "_CHUNK_EVENTS", 17)  # So that each user's events span several chunks.
    spec, histories, states = SPECS[name]
    random = Random(name)
    history = sequenced(histories(random, long=0.1).history("", 200))
    expected = states(history)[0]
    with embedded.open(spec=spec) as pack:
        for batch in (7, 100, 1000):
            users = [f"{batch}-{number}" for number in range(3)]
            events = [one | {"subject": user} for user in users for one in history + random.choices(history, k=20)]
            random.shuffle(events)
            for start in range(0, len(events), batch):
                pack.publish(events[start : start + batch])
                pack.packet(users[0], **WHOLE)  # A read ends the batch that is being folded.
            assert [pack.packet(user, **WHOLE).body for user in users] == [expected] * 3


@pytest.mark.parametrize("name", SPECS)
def test_the_packet_is_right_after_each_single_event(embedded, name, monkeypatch):
    monkeypatch.setattr(coach, "LADDER", [])
    monkeypatch.setattr(support, "LADDER", [])
    spec, histories, states = SPECS[name]
    events = histories(Random(name), long=0).history("ada", 100)
    with embedded.open(spec=spec) as pack:
        for count, one in enumerate(events, 1):
            pack.publish(one)
            assert pack.packet("ada", **WHOLE).body == states(events[:count])[0]


def test_down_to_the_floor_the_coach_keeps_its_structure_every_id_and_every_safety_fact(coach_pack, user):
    events = RandomCoach(Random(1), long=0.1).history(user, 400)
    for number in range(300):
        for noun, listed in (("preset", "items"), ("recipe", "ingredients")):
            data = {"id": f"{noun}-{number}", "name": f"Number {number}", listed: [{"name": "Rice"}] * 6}
            events.append({"type": f"{noun}.saved", "subject": user, "data": data})
    coach_pack.publish(events)

    def identity(data):
        named = [(item["id"], item["name"]) for item in data["presets"] + data["recipes"]]
        safety = [note for note in data["memories"] if note.get("category") in ("Injury", "allergy")]
        return [data[name] for name in ("profile", "goals", "routine", "today")], named, safety

    packet = coach_pack.packet(user, **WHOLE)
    whole = _, named, safety = identity(packet.data)
    assert len(named) > 600 and len(safety) > 5
    with pytest.raises(FloorError) as raised:
        while True:
            packet = coach_pack.packet(user, budget=packet.size - 1, now=NOW)
            assert identity(json.loads(packet.body)) == whole
    assert raised.value.floor == packet.size
    assert packet.data["memories"] == safety


@pytest.mark.parametrize("name", SPECS)
def test_http_the_cli_and_python_give_the_references_bytes_on_either_back_end(kafka, tmp_path, name, vocabularies):
    spec, histories, states = SPECS[name]
    events = histories(Random(name), long=0.1).history("ada", 300)
    bodies = states(events)
    tight = packer.size(bodies[len(bodies) // 2], "chars")
    with Deployment(tmp_path, kafka, spec, partitions=1) as deployment:
        api = deployment.with_workers().serve()
        api.publish(events[:150])
        options = {"unit": "chars", "now": NOW.isoformat(), "after": api.publish(events[150:])}
        with deployment.open() as pack:
            for budget in (400_000, tight, packer.floor(bodies)):
                expected = packer.fitted(bodies, budget)
                assert api.packet("ada", budget=budget, **options) == expected
                assert pack.packet("ada", budget=budget, **options).body == expected
        flags = [f"--{option}={value}" for option, value in (options | {"budget": tight}).items()]
        assert deployment.run("packet", "ada", *flags).stdout == packer.fitted(bodies, tight)


def test_the_coachs_demo_shows_a_year_of_logs_being_fitted(tmp_path):
    done = daypack("demo", "--spec", "coach", cwd=tmp_path, env={"COLUMNS": "120", "PYTHONUTF8": "1"})
    assert (done.returncode, done.stderr) == (0, b"")
    for text in ("60,000", "food_entries: 60 of 1460 shown", "presets.items: left out", "is below the floor"):
        assert text in done.stdout.decode()
    assert list(tmp_path.iterdir()) == []

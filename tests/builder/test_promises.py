"""It fits, it is deterministic, identity survives and it tells the truth: seeded, against the reference."""

import json
from random import Random

import pytest

from daypack import FloorError
from daypack.projections.views.clipping import clip
from tests.reference import packer, study
from tests.support.budgets import UNITS, assert_agrees, edges
from tests.support.data import shared
from tests.support.events import CHARACTERS, RandomStudy, event, sequenced

LANGUAGES = ("amh", "arb", "cmn_hans", "eng", "hin", "jpn", "kor", "vie")


def udhr(language):
    return shared(f"udhr/{language}.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize(("seed", "unit"), [(1, "chars"), (2, "bytes"), (3, "chars"), (4, "bytes")])
def test_every_budget_from_below_the_floor_upward_gives_the_references_bytes(pack, seed, unit):
    made = RandomStudy(Random(seed), long=0.02)
    events, citations = made.history("ada", 40), made.citations()[:3]
    pack.publish(events)
    bodies = study.states(events, citations)
    budgets = range(packer.floor(bodies, unit) - 10, packer.size(bodies[0], unit) + 10)
    assert_agrees(pack, "ada", bodies, unit, budgets, inputs={"citations": citations})


@pytest.mark.parametrize("seed", range(12))
def test_every_state_of_the_ladder_is_reached_at_exactly_its_size(pack, seed):
    random = Random(seed)
    made = RandomStudy(random, long=random.choice((0, 0.3, 0.9)))
    events, citations = made.history("ada", random.choice((3, 30, 200))), made.citations()
    lists = random.sample(("progress", "curriculum", "open_gaps", "citations"), random.randrange(3))
    limit = {name: random.randrange(8) for name in lists}
    pack.publish(events)
    bodies = study.states(events, citations, limit)
    for unit in UNITS:
        assert_agrees(pack, "ada", bodies, unit, edges(bodies, unit), inputs={"citations": citations}, limit=limit)


@pytest.mark.parametrize("language", LANGUAGES)
def test_packets_in_any_script_give_the_references_bytes(pack, language):
    text = udhr(language)
    events = RandomStudy(Random(language), text, long=0.5).history("ada", 40)
    citations = [{"title": language, "excerpt": text[at : at + 4100]} for at in range(0, len(text), 3900)]
    pack.publish(events)
    bodies = study.states(events, citations)
    for unit in UNITS:
        assert_agrees(pack, "ada", bodies, unit, edges(bodies, unit), inputs={"citations": citations})


@pytest.mark.parametrize("seed", range(4))
def test_any_order_repeats_and_batch_sizes_give_the_same_bytes(api, user, seed):
    random = Random(seed)
    history = sequenced(RandomStudy(random, long=0.1).history(user, 80))
    expected = study.states(history)[0]
    for batch in (2, 13, 1000):
        reader = f"{user}-{batch}"
        events = [one | {"subject": reader} for one in history + random.choices(history, k=20)]
        random.shuffle(events)
        for start in range(0, len(events), batch):
            position = api.publish(events[start : start + batch])
            if random.random() < 0.15:  # A read ends the batch that is being folded.
                api.packet(reader, after=position)
        assert api.packet(reader, after=position, budget=10**6) == expected


@pytest.mark.parametrize("seed", range(4))
def test_the_packet_is_right_after_each_single_event_in_any_order(pack, seed):
    random = Random(seed)
    history = RandomStudy(random, long=0).history("ada", 40)
    events = random.choices(history, k=60)
    for count, one in enumerate(events, 1):
        pack.publish(one)
        assert pack.packet("ada").body == study.states(events[:count])[0]


@pytest.mark.parametrize("seed", range(4))
def test_no_budget_cuts_the_current_state_or_an_id(pack, seed):
    events = RandomStudy(Random(seed)).history("ada", 100)
    pack.publish([*events, event("ada", "gap.opened", 999, gap_id="i" * 128, topic="t" * 999)])
    whole = packet = pack.packet("ada", budget=10**6)
    ids = [gap["gap_id"] for gap in whole.data["open_gaps"]]
    assert ids[0] == "i" * 128
    with pytest.raises(FloorError):
        while True:
            packet = pack.packet("ada", budget=packet.size - 1)
            data = json.loads(packet.body)
            assert data["current_state"] == whole.data["current_state"]
            assert [gap["gap_id"] for gap in data["open_gaps"]] == ids[: len(data["open_gaps"])]
    assert packet.data["open_gaps"] == []


def test_the_floor_is_the_smallest_state_even_if_that_is_not_the_last(pack):
    pack.publish(event("ada", "curriculum.updated", items=[{"topic": "A"}]))
    whole = pack.packet("ada")
    with pytest.raises(FloorError) as raised:
        pack.packet("ada", budget=whole.size - 1)
    assert raised.value.floor == whole.size
    assert pack.packet("ada", budget=whole.size).cuts == []


@pytest.mark.parametrize("seed", range(5))
def test_clipping_keeps_as_many_whole_characters_as_fit(seed):
    characters = Random(seed).choices(CHARACTERS, k=120)
    starts = ["".join(characters[:count]) for count in range(len(characters))]
    text = "".join(characters)
    for max_chars in range(1, len(text)):
        assert clip(text, max_chars) == [start for start in starts if len(start) < max_chars][-1] + "…"


@pytest.mark.parametrize("language", LANGUAGES)
def test_clipping_splits_no_character_anywhere_in_the_declaration_of_human_rights(language):
    words = udhr(language).replace("\n", " ").split(" ")
    for word in sorted(set(words)):
        for max_chars in range(1, len(word) + 1):
            assert clip(word + " ", max_chars) == packer.clipped(word + " ", max_chars)

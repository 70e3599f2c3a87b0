"""`margins` and `diff` measure real users from the log, with no workers."""

import json
from pathlib import Path
from random import Random
from typing import Annotated

import pytest

from daypack import BadRequest, Clip, FloorError, Groups, Id, Item, Last, Spec
from daypack.builder.analysis import survey
from daypack.projections.events.envelope import user_key
from daypack.specs import study
from daypack.testing import event, packet_from
from tests.support.data import shared
from tests.support.events import RandomStudy, gaps, json_lines, sequenced

STUDY = Path(study.__file__).read_text()
HISTORIES = {
    f"user {n}": sequenced(
        one for one in RandomStudy(Random(n)).history(f"user {n}", 6 * n) if one["type"] != "page.viewed"
    )
    for n in range(1, 21)
}
USERS = sorted(HISTORIES, key=user_key)


def interleaved():
    """Each user's events are spread over the whole log, and one in three comes twice."""
    events = [one for history in HISTORIES.values() for one in history]
    events += events[::3]
    Random(0).shuffle(events)
    return events


def test_margins_equal_what_each_users_own_packet_gives(deployment, tmp_path):
    requests = [{"citations": RandomStudy(Random(n)).citations()} for n in range(3)]
    (tmp_path / "inputs.jsonl").write_bytes(json_lines(requests))
    with deployment.open() as pack:
        pack.publish([*interleaved(), *gaps("erased", 3)])
        pack.operations.erase(user_key("erased"))
    packets, floors = {}, {}
    for at, user in enumerate(USERS):
        floors[user] = packet_floor(user, requests[at % 3])
        if floors[user] <= 1500:
            packets[user] = packet_from("study", HISTORIES[user], user, budget=1500, inputs=requests[at % 3])
    found = json.loads(
        deployment.run("margins", "--budget=1500", "--inputs", tmp_path / "inputs.jsonl", "--json").stdout
    )
    cut = sum(bool(packet.steps) for packet in packets.values())
    counts = [found[name] for name in ("uncut", "cut", "over")]
    assert counts == [len(packets) - cut, cut, 20 - len(packets)] and all(counts[1:])
    sizes = sorted(packet.size for packet in packets.values())
    assert [found["size"][name] for name in ("min", "p50", "max")] == [
        sizes[0],
        sizes[(len(sizes) - 1) // 2],
        sizes[-1],
    ]
    assert found["margin"]["min"] == 1500 - sizes[-1]
    assert found["floor"]["p90"] == sorted(floors.values())[17]
    assert sum(each["users"] for each in found["floor"]["histogram"]) == 20
    assert [floors[near["user"]] for near in found["nearest"]] == sorted(floors.values())[:-6:-1]


def packet_floor(user, inputs):
    with pytest.raises(FloorError) as raised:
        packet_from("study", HISTORIES[user], user, budget=0, inputs=inputs)
    return raised.value.floor


def test_a_sample_has_whole_histories_of_the_users_with_the_smallest_keys(pack, embedded, monkeypatch):
    monkeypatch.setattr(survey, "_BATCH_BYTES", 2000)
    pack.publish(interleaved())
    with embedded.open(namespace="few") as few:
        few.publish([one for user in USERS[:4] for one in HISTORIES[user]])
        assert pack.margins(sample=4) == few.margins()
    assert pack.margins(sample=1000)[0].users == 20


@pytest.mark.parametrize(
    ("name", "declared", "caps"),
    [
        ("open_gaps", '"gap.closed", show=6', [2, 9]),
        ("open_gaps.readings", "First(2", [1, 3]),
        ("progress", '"mean_score", show=20', [1, 25]),
        ("curriculum", '"curriculum.updated", show=20', [2, 22]),
        ("citations", '"-score", show=8', [2, 10]),
    ],
)
def test_a_tried_cap_measures_what_the_edited_spec_does(embedded, pack, tmp_path, name, declared, caps):
    pack.publish([*interleaved(), *RandomStudy(Random(5)).history("long", 600)])
    pack.publish([{"type": "answer.recorded", "subject": "long", "data": data} for data in answers(30)])
    options = {"budget": 6000, "inputs": {"citations": [{"title": "T", "excerpt": "e"}] * 11}}
    own, *tried = pack.margins({name: caps}, **options)
    for cap, found in zip(caps, tried, strict=True):
        (tmp_path / f"cap{cap}.py").write_text(STUDY.replace(declared, declared.rstrip("0123456789") + str(cap)))
        with embedded.open(spec=tmp_path / f"cap{cap}.py") as edited:
            assert vars(found) == vars(edited.margins(**options)[0]) | {"caps": {name: cap}}
        assert found.sections != own.sections
    assert pack.margins(**options) == [own]


def answers(count):
    return [{"topic": f"t{n}", "question_id": "q", "score": 1} for n in range(count)]


def test_groups_and_their_entries_take_higher_caps_too():
    class Turn(Item):
        text: Annotated[str, Clip(20)]

    class Chat(Item):
        chat: Id
        turns: Annotated[list[Turn], Last(2)]

    spec = Spec("chats", budget=9000, sections=[Groups("chats", Chat, key="chat", put_on="said", show=1)])
    events = [event("said", chat=chat, text="Hi") for chat in "abc" * 5]
    other = spec.with_caps({"chats": 2, "chats.turns": 4})
    assert [len(chat["turns"]) for chat in packet_from(other, events).data["chats"]] == [4, 4]
    assert [len(chat["turns"]) for chat in packet_from(spec, events).data["chats"]] == [2]
    assert other.fingerprint != spec.fingerprint


@pytest.mark.parametrize(
    ("caps", "options", "cause"),
    [
        ({"current_state": [1]}, {}, "has no cap. Choose from: progress, curriculum, open_gaps, open_gaps.readings"),
        ({"open_gaps": [0]}, {}, "at least 1"),
        ({"open_gaps": range(1, 6), "progress": range(1, 6)}, {}, "25 combinations"),
        ({}, {"sample": 0}, "sample: must be"),
        ({}, {"requests": [{}, {"citations": [{}]}]}, "request 2: inputs.citations.0.title: is required"),
        ({}, {"requests": [{"citatoins": []}]}, "request 1: inputs: does not apply to 'citatoins'"),
        ({}, {"requests": [7]}, "request 1: its inputs must be an object"),
    ],
)
def test_a_wrong_survey_is_refused_with_its_cause(pack, caps, options, cause):
    with pytest.raises(BadRequest, match=cause):
        pack.margins(caps, **options)


def test_all_the_real_students_fit_before_any_step(pack):
    pack.publish_file(shared("forget-se/forget_se.csv"), source="forget-se")
    found = pack.margins()[0]
    assert found.users == found.uncut == 186


def test_diff_names_what_changes_and_who_newly_passes_the_floor(deployment, tmp_path):
    odd, wordy = "[red]\x1b[2J", {"type": "state.updated", "subject": "wordy", "data": {"goal": "x" * 1000}}
    with deployment.open() as pack:
        pack.publish([*gaps(odd, 8), *gaps("many", 5), *gaps("few", 2), wordy])
    new = tmp_path / "new.py"
    new.write_text(STUDY.replace("show=6", "show=4").replace("budget=32_000", "budget=1000"))
    found = json.loads(deployment.run("diff", "study", new, "--json", spec=None).stdout)
    assert (found["users"], found["changed"], found["sections"]) == (4, 3, {"open_gaps": 2, "truncated": 2})
    assert found["newly_over"] == {"count": 1, "first": ["wordy"]}
    assert {example["user"] for example in found["examples"]} == {odd, "many"}
    assert all(example["old"] != example["new"] for example in found["examples"])
    if not deployment.kafka:
        for command in (("diff", "--new", new), ("margins", "--budget=400", "--try=open_gaps=4,8")):
            shown = deployment.run(*command).stdout.decode()
            assert "[red]\\u001b[2J" in shown and "\x1b" not in shown
            assert max(map(len, shown.splitlines())) <= 80


def test_diff_gives_each_version_of_a_spec_the_modules_beside_it(embedded, pack, tmp_path):
    pack.publish(gaps("ada", 8))
    for version, cap in (("old", 6), ("new", 3)):
        (tmp_path / version).mkdir()
        (tmp_path / version / "caps.py").write_text(f"GAPS = {cap}")
        (tmp_path / version / "spec.py").write_text("from caps import GAPS\n" + STUDY.replace("show=6", "show=GAPS"))
    ran = embedded.run("diff", "--new", tmp_path / "new/spec.py", "--json", spec=tmp_path / "old/spec.py")
    assert json.loads(ran.stdout)["changed"] == 1
    assert pack.diff(tmp_path / "old/spec.py").changed == 0

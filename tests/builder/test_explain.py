"""What did the model see, and why?"""

import json
from datetime import timedelta
from pathlib import Path
from random import Random

import pytest

from daypack import BadRequest, FloorError
from daypack.projections.events.envelope import user_key
from daypack.specs import study
from tests.support.events import START, RandomStudy, answer, event, gaps

INPUTS = {"citations": [{"title": "Notes", "excerpt": "é" * 900}] * 3}


def test_an_explanation_agrees_with_the_packet_at_every_budget(pack):
    random = RandomStudy(Random(3))
    pack.publish(random.history("ada", 200))
    whole = pack.explain("ada", inputs=INPUTS)
    assert (whole.stopped_at, {step.outcome for step in whole.steps}) == (0, {"not needed"})
    stops = set()
    for budget in range(whole.floor, whole.full, 53):
        found = pack.explain("ada", budget=budget + 10, reserve=10, inputs=INPUTS)
        packet = pack.packet("ada", budget=budget, inputs=INPUTS)
        assert (found.packet.body, found.margin, found.floor) == (packet.body, budget - len(packet.text), whole.floor)
        assert found.full - sum(step.saved for step in found.steps) == found.size == len(packet.text)
        assert [step.why for step in found.steps if step.outcome == "fired"] == [step.why for step in packet.steps]
        assert sum(section.size for section in found.sections) == found.size
        for section in found.sections[:-1]:
            text = json.dumps(packet.data[section.name], ensure_ascii=False, separators=(",", ":"))
            assert section.size == len(f'"{section.name}":{text},')
            assert section.shown in (None, len(packet.data[section.name]))
        stops.add(found.stopped_at)
    assert len(stops) >= 5
    below = pack.explain("ada", budget=whole.floor - 1, inputs=INPUTS)
    with pytest.raises(FloorError) as raised:
        pack.packet("ada", budget=whole.floor - 1, inputs=INPUTS)
    assert (below.packet, below.error) == (None, str(raised.value))
    assert {section.name: section.floor for section in below.sections} == raised.value.parts


def test_a_receipt_gives_the_served_bytes_after_later_events(running, user, tmp_path):
    position = running.api.publish(gaps(user, 8, reason="x" * 300))
    options = {"budget": 3000, "reserve": 100, "unit": "bytes", "limit": "open_gaps:3", "inputs": INPUTS}
    served = running.api.http.post(f"/v1/users/{user}/packet", json=options | {"after": position})
    running.api.publish([event(user, "gap.closed", 20, gap_id="g8"), answer(user, -5)])
    (tmp_path / "inputs.json").write_text(json.dumps(INPUTS))
    flags = ("--receipt", served.headers["Daypack-Receipt"], "--inputs", tmp_path / "inputs.json")
    assert running.run("packet", user, *flags).stdout == served.content
    explained = json.loads(running.run("explain", user, *flags, "--json").stdout)
    assert (explained["packet"], explained["size"]) == (served.json(), len(served.content))
    assert (explained["budget"], explained["reserve"], explained["stopped_at"]) == (3000, 100, 2)


def test_a_receipt_that_cannot_be_rebuilt_says_why(running, embedded, user, tmp_path):
    def refusal(pack, of=user, **options):
        with pytest.raises(BadRequest) as raised:
            pack.packet(of, **{"receipt": receipt, "inputs": INPUTS} | options)
        return str(raised.value)

    source = Path(study.__file__).read_text()
    (tmp_path / "capped.py").write_text(source.replace("show=6", "show=1"))
    (tmp_path / "roomier.py").write_text(source.replace("show=6", "show=7"))
    rule = "packets={'default': __import__('daypack').Withhold(open_gaps)}, sources=["
    (tmp_path / "withheld.py").write_text(source.replace("sources=[", rule))
    with running.open(data=tmp_path / "data") if running.kafka else running.open() as pack:
        position = pack.publish(gaps(user, 2)).position
        receipt = pack.packet(user, after=position, inputs=INPUTS).receipt
        assert "another user's" in refusal(pack, of="someone else")
        assert "had inputs" in refusal(pack, inputs=None)
        assert "had other inputs" in refusal(pack, inputs={"citations": INPUTS["citations"][1:]})
        assert "had no inputs" in refusal(pack, receipt=pack.packet(user).receipt)
        assert "budget: cannot be given" in refusal(pack, budget=900)
        assert "at: cannot be given" in refusal(pack, at=START)
        assert "the whole of a Daypack-Receipt" in refusal(pack, receipt=receipt[:-9])
        with embedded.open() as other:
            assert "another log" in refusal(other)
        with running.open(spec=tmp_path / "capped.py") as other:
            assert "another spec" in refusal(other)
        with running.open(spec=tmp_path / "roomier.py") as other:  # Another spec, and the same bytes.
            assert other.packet(user, receipt=receipt, inputs=INPUTS) == pack.packet(user, inputs=INPUTS)
        with running.open(spec=tmp_path / "withheld.py") as other:
            assert "another spec" in refusal(other)
        pack.operations.erase(user_key(user))
        assert "erased since" in refusal(pack)
        position = pack.publish({"type": "state.updated", "subject": user, "data": {"goal": "Anew"}}).position
        afresh = pack.packet(user, after=position)
        assert b"Anew" in afresh.body
        assert pack.packet(user, receipt=afresh.receipt).body == afresh.body


def test_a_packet_at_a_time_has_the_events_dated_up_to_it_and_no_repeats(deployment):
    def opened(second, gap_id, **changes):
        return event("ada", "gap.opened", second, gap_id=gap_id, topic="DNS") | changes

    time = START + timedelta(seconds=5)
    with deployment.open() as pack:
        bad = opened(9, None, id="dead first", source="daypack")
        pack.backend.append([(user_key("ada"), json.dumps(bad).encode())]).result()
        pack.publish([opened(9, "later", id="twice"), opened(1, "repeat", id="twice"), opened(6, "too late")])
        pack.publish([opened(5, "on time"), opened(2, "corrected", id="dead first")])
        found = pack.explain("ada", at=time)
    assert found.now == time
    assert [gap["gap_id"] for gap in found.packet.data["open_gaps"]] == ["on time", "corrected"]
    assert deployment.run("packet", "ada", "--at", time.isoformat()).stdout == found.packet.body
    assert b"at: has no time zone" in deployment.run("packet", "ada", "--at", "2026-01-01T00:00").stderr


def test_the_terminal_gets_the_ladder_in_80_columns_and_a_users_text_as_text(embedded):
    user = "[bold]:smile:\x1b[2J\x9b"
    with embedded.open() as pack:
        pack.publish(gaps(user, 8, reason="x" * 300))
    shown = embedded.run("explain", user, "--budget=1000").stdout.decode()
    assert "[bold]:smile:\\u001b[2J\\u009b" in shown
    assert max(map(len, shown.splitlines())) <= 80
    assert "stopped here" in next(line for line in shown.splitlines() if "DropItems(open_gaps, down_to=1)" in line)
    assert "below the floor" in embedded.run("explain", user, "--budget=10").stdout.decode()

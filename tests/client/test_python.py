import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

import daypack
from daypack import BadEvents, BadRequest
from tests.support.events import answer, event, gaps, json_lines


def test_every_public_name_can_be_imported():
    assert all(getattr(daypack, name) is not None for name in daypack.__all__)
    assert not hasattr(daypack, "Nonsense")


def test_python_values_are_published_and_read_back(running, user):
    with running.open() as pack:
        published = pack.publish(gaps(user, 1)[0] | {"time": datetime(2026, 1, 1, tzinfo=UTC)})
        packet = pack.packet(user, after=published.position, limit={"open_gaps": 0})
    assert (published.accepted, published.unhandled) == (1, {})
    assert packet.cuts == [{"field": "open_gaps", "shown": 0, "total": 1}]
    assert (packet.size, packet.unit, packet.data) == (len(packet.text), "chars", json.loads(packet.body))


def test_threads_and_another_process_share_a_log_and_count_each_event_once(running, user):
    with running.open() as pack, ThreadPoolExecutor(4) as threads:

        def publish(second):
            running.api.publish(answer(user, second))
            return pack.packet(user, after=pack.publish(answer(user, second)).position).data["progress"][0]["answers"]

        assert max(threads.map(publish, range(40))) == 40


@pytest.mark.parametrize("value", [float("nan"), object(), "\ud800"], ids=["nan", "object", "surrogate"])
def test_a_value_that_json_cannot_hold_is_named_and_nothing_is_stored(pack, value):
    with pytest.raises(BadEvents, match=r"event 2: data\.goal: cannot be written as JSON"):
        pack.publish([answer("ada"), event("ada", "state.updated", goal=value)])
    assert pack.packet("ada").data["progress"] == []


def test_a_wrong_option_raises_bad_request(pack):
    with pytest.raises(BadRequest, match="user: must be text"):
        pack.packet(7)
    with pytest.raises(BadRequest, match=r"inputs\.citations\.0\.excerpt"):
        pack.packet("ada", inputs={"citations": [{"title": "A", "excerpt": "\ud800"}]})


def test_progress_is_told_of_the_events_stored(pack):
    told = []
    pack.publish_file(io.BytesIO(json_lines(gaps("ada", 1500))), progress=lambda *counts: told.append(counts))
    assert told == [(1000, 1500), (1500, 1500)]


def test_an_acknowledged_event_survives_killing_the_service(embedded):
    api = embedded.serve()
    api.publish(gaps("ada", 2000))
    api.process.kill()
    with embedded.open() as pack:
        assert pack.packet("ada").data["current_state"] == {"open_gap_count": 2000}


def test_the_two_clocks_of_an_hour_that_a_zone_repeats_are_kept_apart(pack):
    first = datetime(2026, 11, 1, 1, 30, tzinfo=ZoneInfo("America/New_York"))
    assert [pack.explain("ada", now=first.replace(fold=fold)).now.hour for fold in (0, 1)] == [5, 6]

"""The `study` spec by example, on both back ends."""

import json
from contextlib import suppress

import apsw

from daypack.projections.events.envelope import user_key
from tests.support.events import answer, event, gaps
from tests.support.waiting import wait_until


def read(api, user, events, **options):
    return json.loads(api.packet(user, after=api.publish(events), **options))


def gap_ids(packet):
    return [gap["gap_id"] for gap in packet["open_gaps"]]


def test_a_user_with_no_events_gets_an_empty_packet(api, user):
    assert api.packet(user) == (
        b'{"current_state":{"open_gap_count":0},"progress":[],"curriculum":[],"open_gaps":[],"citations":[],'
        b'"truncated":[]}'
    )


def test_six_of_eight_open_gaps_are_shown_with_the_true_total(api, user):
    packet = read(api, user, gaps(user, 8))
    assert gap_ids(packet) == ["g8", "g7", "g6", "g5", "g4", "g3"]
    assert packet["current_state"] == {"open_gap_count": 8}
    assert packet["truncated"] == [{"field": "open_gaps", "shown": 6, "total": 8}]


def test_closing_a_shown_gap_brings_the_next_one_back(api, user):
    read(api, user, gaps(user, 8))
    packet = read(api, user, event(user, "gap.closed", 9, gap_id="g7"))
    assert gap_ids(packet) == ["g8", "g6", "g5", "g4", "g3", "g2"]
    assert packet["truncated"] == [{"field": "open_gaps", "shown": 6, "total": 7}]


def test_ten_thousand_gaps_make_the_packet_larger_only_by_its_digits(api, user):
    few = api.packet(f"{user}-few", after=api.publish(gaps(f"{user}-few", 10_000)[-8:]))
    many = api.packet(user, after=api.publish(gaps(user, 10_000)))
    assert many == few.replace(b'_count":8', b'_count":10000').replace(b'"total":8', b'"total":10000') != few


def test_ten_thousand_gaps_take_no_more_work_to_change_and_read_than_eight(pack, embedded):
    histories = {"few": gaps("few", 10_000)[-8:], "many": gaps("many", 10_000)}
    pack.publish(histories["few"] + histories["many"])
    wait_until(lambda: pack.backend.visible(None, 60) is None, "the fold")
    steps = []

    def count_steps():
        with suppress(apsw.ThreadingViolationError):  # Another thread is using a connection.
            for db in apsw.connections():
                if db and db.filename.startswith(str(embedded.folder)):
                    db.set_progress_handler(lambda: bool(steps.append(1)), 1)
            return True

    wait_until(count_steps, "the connections to be idle")

    def work(user):
        steps.clear()
        pack.publish(event(user, "gap.closed", 20_000, gap_id="g10000"))
        assert gap_ids(pack.packet(user).data)[-1] == "g9994"
        return len(steps), sum(map(len, pack.backend.read(user_key(user), None, 60).views.values()))

    (few_steps, few_bytes), (many_steps, many_bytes) = work("few"), work("many")
    assert 0 < many_steps < 1.5 * few_steps
    assert 0 < many_bytes <= few_bytes + 8


def test_a_patch_leaves_absent_fields_alone_and_null_clears(api, user):
    first = event(user, "state.updated", 1, goal="Pass", focus="DNS", timezone="Europe/Paris")
    packet = read(api, user, [event(user, "state.updated", 2, goal="Teach", focus=None), first])
    assert packet["current_state"] == {"goal": "Teach", "timezone": "Europe/Paris", "open_gap_count": 0}


def test_a_mean_is_exact_and_halves_go_up(api, user):
    packet = read(api, user, [answer(user, 1, 0.28), answer(user, 2, 0.29)])
    assert packet["progress"] == [{"topic": "DNS", "answers": 2, "mean_score": 0.29}]


def test_of_two_different_events_with_one_id_the_first_in_the_log_counts(api, user):
    read(api, user, [answer(user, score=0.25), answer(user, score=0.5)])
    assert read(api, user, answer(user, score=1))["progress"] == [{"topic": "DNS", "answers": 1, "mean_score": 0.25}]


def test_events_without_an_id_or_a_time_count_in_the_order_of_the_request(api, user):
    bare = [{name: one[name] for name in ("type", "subject", "data")} for one in gaps(user, 5)[::-1]]
    assert gap_ids(read(api, user, bare)) == ["g1", "g2", "g3", "g4", "g5"]


def test_standing_caps_are_reported_and_bookkeeping_never_shows(api, user):
    readings = [{"title": title, "rank": 1} for title in "ABC"]
    packet = read(api, user, gaps(user, 1, recall_prompt="é" * 401, reason="r" * 400, readings=readings, slug="x"))
    assert packet["open_gaps"] == [
        {
            "gap_id": "g1",
            "topic": "Subnetting",
            "reason": "r" * 400,
            "recall_prompt": "é" * 399 + "…",
            "readings": [{"title": "A"}, {"title": "B"}],
        }
    ]
    assert packet["truncated"] == [
        {"field": "open_gaps.recall_prompt", "max_chars": 400},
        {"field": "open_gaps.readings", "max_items": 2, "total": 3},
    ]

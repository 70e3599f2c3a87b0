"""Dead letters are listed, corrected and sent again."""

import io
import json

import msgspec
import pytest

from daypack import BadEvents
from daypack.projections.events.envelope import Refused, user_key
from tests.support.dead_letters import add_dead_letter
from tests.support.events import answer, json_lines
from tests.support.inbox import Inbox


def failing(user):
    return json.dumps(answer(user, score=7) | {"source": "app"}).encode()


def test_corrected_letters_count_once_and_leave_the_list(deployment, tmp_path):
    def listed():
        return [json.loads(line) for line in deployment.run("dead", "--json").stdout.splitlines()]

    nameless = {"type": "answer.recorded", "data": answer("ada")["data"]}
    deployment.with_workers()
    with deployment.open() as pack:
        add_dead_letter(pack, "ada", failing("ada"))
        if deployment.kafka:
            inbox = Inbox(deployment)
            inbox.position_after(inbox.send([nameless, b"\x1b[2J[red]"]))
        else:
            refused = [Refused("inbox/0/0", "subject: is required", json.dumps(nameless))]
            refused += [Refused("inbox/0/1", "not valid", "\x1b[2J[red]")]
            add_dead_letter(pack, "", *map(msgspec.json.encode, refused))
    shown = deployment.run("dead").stdout.decode()
    assert "data.score" in shown and "\\u001b[2J[red]" in shown and "3 dead letters" in shown
    score, junk, subject = sorted(listed(), key=lambda letter: letter["cause"])
    assert score["origin"] in shown
    score["event"]["data"]["score"], subject["event"]["subject"], junk["event"] = 0, "ada", None
    (tmp_path / "fixed.jsonl").write_bytes(json_lines([score, subject, junk]))
    assert (
        b"Resent 2 events, and discarded 1 letter"
        in deployment.run("dead", "--resend", tmp_path / "fixed.jsonl").stdout
    )
    assert listed() == []
    with deployment.open() as pack:
        again = pack.resend(io.BytesIO(json_lines([score, subject, junk])))
        assert (again.resent, len(again.gone)) == (0, 3)
        assert pack.packet("ada", after=pack.backend.end()).data["progress"] == [
            {"topic": "DNS", "answers": 2, "mean_score": 0.5}
        ]


def test_a_resend_that_stopped_before_resolving_is_safe_to_run_again(pack, monkeypatch):
    add_dead_letter(pack, "", msgspec.json.encode(Refused("inbox/0/0", "not valid", "{")))
    (letter,) = pack.dead()
    fixed = json_lines([vars(letter) | {"event": answer("ada") | {"id": None, "time": None}}])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("daypack.operations.dead_letters.record_of", lambda _: 1 / 0)
        pack.resend(io.BytesIO(fixed))
    assert pack.packet("ada").data["progress"][0]["answers"] == 1
    assert pack.resend(io.BytesIO(fixed)).resent == 1
    assert pack.packet("ada").data["progress"][0]["answers"] == 1
    assert list(pack.dead()) == []


def test_one_bad_correction_stops_them_all(pack):
    add_dead_letter(pack, "ada", failing("ada"), failing("ada"))
    first, second = map(vars, pack.dead())
    fixed = first | {"event": answer("ada")}
    for bad, cause in (
        (second, "data.score"),
        (second | {"event": "{"}, "as an object"),
        (fixed, "same origin"),
        ({}, "origin"),
    ):
        with pytest.raises(BadEvents, match=f"line 2: .*{cause}"):
            pack.resend(io.BytesIO(json_lines([fixed, bad])))
    assert (len(list(pack.dead())), pack.packet("ada").data["progress"]) == (2, [])


def test_an_old_file_does_not_bring_back_an_erased_user(pack):
    add_dead_letter(pack, "ada", failing("ada"))
    (letter,) = pack.dead()
    pack.operations.erase(user_key("ada"))
    resent = pack.resend(io.BytesIO(json_lines([vars(letter) | {"event": answer("ada") | {"id": None, "time": None}}])))
    assert (resent.gone, pack.packet("ada").data["progress"]) == ([letter.origin], [])


@pytest.mark.parametrize("users_read_singly", [0, 50])
def test_a_correction_whose_id_was_taken_meanwhile_is_refused_until_it_has_another(
    pack, monkeypatch, users_read_singly
):
    monkeypatch.setattr("daypack.operations.dead_letters._MAX_USERS_READ_SINGLY", users_read_singly)
    add_dead_letter(pack, "ada", failing("ada"))
    pack.publish(answer("ada", score=1) | {"source": "app"})
    (letter,) = map(vars, pack.dead())
    corrected = answer("ada", score=0) | {"source": "app"}
    with pytest.raises(BadEvents, match="line 1: an earlier event has this 'id'"):
        pack.resend(io.BytesIO(json_lines([letter | {"event": corrected}])))
    assert [vars(found) for found in pack.dead()] == [letter]
    assert pack.resend(io.BytesIO(json_lines([letter | {"event": corrected | {"id": None}}]))).resent == 1
    assert (list(pack.dead()), pack.packet("ada").data["progress"][0]["answers"]) == ([], 2)

"""A function of the spec that never returns, or that exits, stops no service, and is named."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from daypack import BadEvents, Unavailable
from daypack.projections.events.envelope import user_key
from daypack.projections.user_functions import time_limits as spec_code
from daypack.projections.user_functions.time_limits import stuck_functions
from tests.support.deployment import Builder
from tests.support.waiting import free_port, wait_until

SPEC = """
import re, sys, time
from pathlib import Path
from pydantic import Field, field_validator
from daypack import *

class Note(Item):
    id: Id
    then: str = Field("", max_length=40)

    @field_validator("then")
    @classmethod
    def checked(cls, then):
        act("validator", then)
        return then

class Count(Item):
    count: int

def act(place, then):
    if then == f"{place} spins":
        while True:
            pass
    if then == f"{place} sleeps":
        time.sleep(3600)
    if then == f"{place} matches":
        re.match("(a+)+b", "a" * 99)
    if then == f"{place} exits":
        sys.exit(3)
    if then == f"{place} interrupts":
        raise KeyboardInterrupt
    if then == f"{place} dawdles":
        time.sleep(0.2)
    while then == f"{place} waits" and not Path(__file__).with_name("go").exists():
        time.sleep(0.01)

notes = Collection("notes", Note, key="id", show=9)

@notes.on("saved")
def save(note: Note):
    act("handler", note.then)
    return Put(note)

@derived("count", needs=[notes])
def count(views: Views) -> Count:
    for note in views[notes]:
        act("derived", note.then)
    return Count(count=views.total(notes))

@source("foreign")
def foreign(note: Note):
    act("source", note.then)
    return []

spec = Spec("stuck", budget=999, sections=[notes, count], sources=[foreign])
"""
HANDLER_LINE = SPEC.splitlines().index('    act("handler", note.then)') + 1
HANDLER = f"'save' (stuck.py, line {HANDLER_LINE}) for the event type 'saved'"


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "stuck.py").write_text(SPEC)
    return tmp_path / "stuck.py"


def saved(user, then="", row="secret"):
    return {"type": "saved", "subject": user, "data": {"id": row, "then": then}}


def stops_on_sigterm(process):
    process.terminate()
    return process.wait(20) == 0


@pytest.mark.slow
def test_serve_refuses_and_names_what_does_not_return_and_goes_on_meanwhile(embedded, spec):
    api = embedded.builder(spec=spec).wait_until_ready()
    api.publish([saved("reader", "derived sleeps"), saved("bob")])
    with ThreadPoolExecutor(4) as senders:
        stuck = [
            senders.submit(api.http.post, "/v1/events", json=saved("ada", "handler spins")),
            senders.submit(api.http.post, "/v1/events", json=[saved("ada"), saved("ada", "validator sleeps")]),
            senders.submit(api.http.post, "/v1/sources/foreign?user=ada", json={"id": "a", "then": "source sleeps"}),
            senders.submit(api.get, "reader"),
        ]
        wait_until(lambda: HANDLER in api.http.get("/metrics").text, "the handler to be named")
        api.publish(saved("bob", "handler dawdles", "slow"))
        assert (api.status_of("/healthz"), api.status_of("/readyz")) == (200, 200)
        assert api.get("bob").json()["count"] == {"count": 2}
        assert not stuck[0].done()
    replies = [each.result() for each in stuck]
    assert [reply.status_code for reply in replies] == [422, 422, 422, 503]
    names = [HANDLER, "'checked' (stuck.py", "for the source 'foreign'", "for the section 'count'"]
    for reply, name in zip(replies, names, strict=True):
        assert name in reply.json()["detail"] and "within 5 s" in reply.text and name in api.process.log
    assert "secret" not in api.process.log + "".join(reply.text for reply in replies)
    assert api.get("ada").json()["notes"] == []
    wait_until(lambda: HANDLER not in api.http.get("/metrics").text, "the busy loop to be ended")
    assert stops_on_sigterm(api.process)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it needs signals")
def test_serve_ends_a_regex_that_lets_no_other_thread_run(embedded, spec):
    api = embedded.builder(spec=spec).wait_until_ready()
    reply = api.http.post("/v1/events", json=saved("ada", "handler matches"))
    assert reply.status_code == 422 and HANDLER in reply.json()["detail"]
    assert api.get("ada").json()["notes"] == []


def test_a_function_that_exits_fails_as_one_that_raises(embedded, spec):
    api = embedded.builder(spec=spec).wait_until_ready()
    for then in ("handler exits", "handler interrupts", "validator exits", "derived exits"):
        api.publish(saved("ada", then))
    assert api.get("ada").json()["truncated"] == [{"field": "count", "dropped": True}]
    causes = [
        letter["cause"].partition(" at stuck.py")[0] for letter in api.http.get("/v1/dead-letters").json()["letters"]
    ]
    assert causes == ["SystemExit", "KeyboardInterrupt", "SystemExit"]
    assert api.http.post("/v1/sources/foreign?user=ada", json={"id": "a", "then": "source exits"}).status_code == 422


@pytest.mark.parametrize("how", ["spins", "sleeps"])
def test_python_refuses_and_names_what_does_not_return(embedded, spec, monkeypatch, how):
    monkeypatch.setattr(spec_code, "LIMIT_S", 0.1)
    with embedded.open(spec=spec) as pack:
        with pytest.raises(BadEvents, match=r"'save' \(stuck.py, line \d+\) for the event type 'saved' did not return"):
            pack.publish([saved("ada"), saved("ada", f"handler {how}")])
        with pytest.raises(BadEvents, match="for the source 'foreign' did not return"):
            pack.publish_file(io.BytesIO(b'{"id": "a", "then": "source %b"}' % how.encode()), source="foreign")
        assert list(pack.operations.records()) == []
        assert not stuck_functions()


def test_a_read_in_python_names_a_derived_function_that_does_not_return(embedded, spec, monkeypatch):
    monkeypatch.setattr(spec_code, "LIMIT_S", 0.1)
    with embedded.open(spec=spec) as pack:
        pack.publish(saved("ada", "derived spins"))
        with pytest.raises(Unavailable, match="for the section 'count' did not return"):
            pack.packet("ada")


def logged_unchecked(deployment, events):
    """Publishes under a spec that does not handle the events, as before a change of spec."""
    with deployment.open(spec="study") as pack:
        return pack.publish(events).position


@pytest.mark.slow
def test_a_fold_that_waits_for_a_function_says_so_serves_others_and_makes_no_dead_letter(deployment, spec):
    deployment.settings |= {"spec": spec, "partitions": 2}
    folder = None
    if deployment.kafka:
        port = free_port()
        folder = Builder(deployment.start("worker", f"--metrics-port={port}"), port).wait_until_ready()
    api, patient = (deployment.builder(wait_s=wait_s).wait_until_ready() for wait_s in (0.5, 60))
    folder = folder or api
    other = "bob"
    if deployment.kafka:
        with deployment.open() as pack:
            partition_of = pack.backend.connection.topics.partition_of
            other = next(user for user in "bcdefghijk" if partition_of(user_key(user)) != partition_of(user_key("ada")))

    after = logged_unchecked(deployment, saved("ada", "handler waits"))
    wait_until(lambda: HANDLER in api.get("ada", after=after).text, "the 503 to name the handler")
    assert api.get("ada", after=after).status_code == 503
    assert HANDLER in folder.http.get("/metrics").text and HANDLER in folder.process.log
    assert (folder.status_of("/healthz"), folder.status_of("/readyz")) == (200, 200)
    assert patient.get(other, after=patient.publish(saved(other))).json()["count"] == {"count": 1}

    spec.with_name("go").touch()
    assert patient.get("ada", after=after).json()["count"] == {"count": 1}
    assert api.http.get("/v1/dead-letters").json()["letters"] == []

    after = logged_unchecked(deployment, saved("ada", "validator sleeps"))
    wait_until(lambda: "'checked'" in api.get("ada", after=after).text, "the 503 to name the validator")
    patient.publish(saved(other))  # Embedded, its fold now waits for the other process's lock.
    assert stops_on_sigterm(patient.process) and stops_on_sigterm(folder.process)

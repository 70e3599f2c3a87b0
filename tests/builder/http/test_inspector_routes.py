"""The routes behind the inspector."""

import json
import socket

import httpx
import jsonschema_rs
import pytest

from daypack.builder.http.inspector.routes import MAX_LETTER_CHARS, MAX_LETTERS, MAX_USERS
from daypack.builder.http.inspector.static_files import files
from tests.support.dead_letters import add_dead_letter
from tests.support.events import answer, event, gaps
from tests.support.problems import problem
from tests.support.waiting import wait_until

SLOW_SPEC = """
import time
from pathlib import Path

from daypack import Item, Record, Spec, Views, derived


class Number(Item):
    n: int


number = Record("number", Number, patch_on="set")


@derived("slow", needs=[number])
def slow(views: Views) -> Number | None:
    found = views.one(number)
    if views.now and found and found.n:
        with open(Path(__file__).with_name("calls"), "a") as calls:
            calls.write(f"{views.now.year}\\n")
        time.sleep(0.5 if views.now.year == 2030 else 0)
    return found


spec = Spec("slow", budget=1000, sections=[number, slow])
"""


def described(api, response, name):
    """Returns the reply's JSON, having checked it against the service's own schema."""
    assert response.status_code == 200, response.text
    assert response.headers["cache-control"] == "no-store"
    schema = {"$ref": f"#/components/schemas/{name}", "components": api.http.get("/openapi.json").json()["components"]}
    jsonschema_rs.validate(schema, response.json())
    return response.json()


def test_an_explanation_holds_the_very_packet_that_is_or_was_served(api, user):
    def explained(**question):
        return described(api, api.http.post("/v1/explain", json={"user": user, **question}), "Explanation")

    position = api.publish(gaps(user, 8))
    found, served = explained(budget=300, after=position), api.get(user, budget=300)
    assert (found["packet"], found["stopped_at"]) == (served.text, 1)
    position = api.publish(answer(user))
    assert explained(budget=300, after=position)["packet"] != served.text
    assert explained(receipt=served.headers["daypack-receipt"])["packet"] == served.text
    below = explained(budget=5)
    assert (below["packet"], below["error"]) == (None, api.get(user, budget=5).json()["detail"])


def test_the_figures_across_users_are_as_the_schema_says(api, user):
    api.packet(user, after=api.publish([answer(user), answer(f"{user}-2")]))
    assert described(api, api.http.get("/v1/users"), "Users")["users"]
    assert described(api, api.http.get("/v1/margins?sample=2&budget=5"), "Margins")["over"] == 2
    generations = described(api, api.http.get("/v1/status"), "Lag")["log"]["generations"]
    assert [each["in_use"] for each in generations if each["current"]] == [True]
    described(api, api.http.get("/v1/dead-letters"), "DeadLetters")
    assert described(api, api.http.get("/v1/spec"), "Outline")["inputs"] == ["citations"]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v1/explain", {}, "user: must be text"),
        ("/v1/explain", {"user": "ada", "receipt": 7}, "receipt: must be text"),
        ("/v1/explain", {"user": "ada", "at": "2026-01-01T00:00:00Z"}, "at: is not an option"),
        ("/v1/explain?budget=9", {"user": "ada"}, "budget: is not an option"),
        ("/v1/margins?sample=0", None, "sample: must be"),
        ("/v1/margins?sample=some", None, "sample: must be"),
        ("/v1/margins?name=other", None, "name: the spec has no packet"),
    ],
)
def test_a_wrong_question_is_refused_with_its_cause(running_embedded, path, body, cause):
    response = running_embedded.api.http.request("GET" if body is None else "POST", path, json=body)
    assert problem(response, 422)["detail"].startswith(cause)


def test_users_and_dead_letters_are_bounded_and_leave_out_the_erased(embedded, pack):
    pack.publish([answer(f"user-{number:02}") for number in range(MAX_USERS + 5)])
    bad = [answer("user-00", n, score=7) | {"source": "app", "note": "x" * 5000} for n in range(1, MAX_LETTERS + 2)]
    add_dead_letter(pack, "user-00", *(json.dumps(each).encode() for each in bad))
    api = embedded.serve()
    assert api.http.get("/v1/users").json()["users"] == [f"user-{number:02}" for number in range(MAX_USERS)]
    dead = described(api, api.http.get("/v1/dead-letters"), "DeadLetters")
    assert ([len(each["record"]) for each in dead["letters"]], dead["more"]) == ([MAX_LETTER_CHARS] * MAX_LETTERS, True)
    api.http.delete("/v1/users/user-00")
    assert api.http.get("/v1/users").json()["users"][0] == "user-01"
    assert api.http.get("/v1/dead-letters").json() == {"letters": [], "more": False}
    assert api.http.get("/v1/margins?sample=all").json()["users"] == MAX_USERS + 4


@pytest.mark.slow
def test_margins_take_turns_beside_reads_and_end_when_the_caller_leaves_or_the_server_stops(embedded, tmp_path):
    def calls(year):
        return (tmp_path / "calls").read_text().split().count(str(year))

    def slow_survey():
        before, caller = calls(2030), socket.create_connection(("127.0.0.1", api.http.base_url.port))
        caller.sendall(b"GET /v1/margins?now=2030-01-01T00:00:00Z HTTP/1.1\r\nHost: localhost\r\n\r\n")
        wait_until(lambda: calls(2030) > before, "the survey to start")
        return caller

    (tmp_path / "slow.py").write_text(SLOW_SPEC)
    (tmp_path / "calls").touch()
    api = embedded.builder(spec=tmp_path / "slow.py").wait_until_ready()
    api.publish([event(f"user-{n}", "set", n=n) for n in range(1, 101)])
    with slow_survey():
        api.packet("user-1")
        with pytest.raises(httpx.ReadTimeout):
            api.http.get("/v1/margins?now=2031-01-01T00:00:00Z&sample=1", timeout=1)
        assert calls(2031) == 0
    assert api.http.get("/v1/margins?now=2032-01-01T00:00:00Z").json()["users"] == 100
    with slow_survey() as caller:
        api.process.terminate()
        assert caller.recv(12) == b"HTTP/1.1 503"
    assert api.process.wait(60) == 0
    assert calls(2030) < 100


def test_every_file_forbids_other_hosts_sniffing_and_framing(running_embedded):
    http = running_embedded.api.http
    for path in ("/", *(f"/static/{name}" for name in files())):
        headers = http.get(path).raise_for_status().headers
        policy = dict(part.split(" ", 1) for part in headers["content-security-policy"].split("; "))
        assert (policy["default-src"], policy["frame-ancestors"]) == ("'none'", "'none'")
        assert set(policy.values()) == {"'none'", "'self'", "'script'"}
        assert headers["x-content-type-options"] == "nosniff"
    problem(http.get("/static/..%2Fhttp.py"), 404)


def test_without_tokens_a_link_from_another_site_opens_only_the_page(running_embedded):
    http, link = running_embedded.api.http, {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert http.get("/", headers=link).status_code == 200
    problem(http.get("/", headers=link | {"sec-fetch-dest": "iframe"}), 403)
    problem(http.get("/", headers=link | {"host": "site.example"}), 403)
    for path in ("/v1/users", "/v1/margins", "/v1/users/ada/packet", "/metrics"):
        problem(http.get(path, headers=link), 403)

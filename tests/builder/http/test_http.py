import json
from datetime import UTC, datetime, timedelta

import pytest

from daypack.builder.http.limits import MAX_BODY_BYTES
from tests.support.events import answer, event, gaps, json_lines
from tests.support.problems import problem


@pytest.fixture
def http(running_embedded):
    """For what is settled before a back end is asked."""
    return running_embedded.api.http


def test_a_running_service_is_alive_and_ready(api):
    assert [api.http.get(path).json() for path in ("/healthz", "/readyz")] == [{"status": "ok"}] * 2


@pytest.mark.parametrize(
    "body",
    [json_lines, lambda events: json.dumps(events, indent=2), lambda events: iter([json_lines(events)])],
    ids=["lines", "array", "chunked"],
)
def test_events_are_accepted_and_unhandled_types_are_reported(api, user, body):
    response = api.http.post("/v1/events", content=body([*gaps(user, 2), event(user, "page.viewed")]))
    position = response.json()["position"]
    assert response.status_code == 202
    assert response.json() == {"accepted": 3, "position": position, "unhandled": {"page.viewed": 1}}
    assert api.get(user, after=position).json()["current_state"] == {"open_gap_count": 2}


def test_the_size_header_is_in_the_unit_asked_for(api, user):
    position = api.publish(event(user, "state.updated", goal="語😀"))
    chars, in_bytes = api.get(user, after=position), api.get(user, unit="bytes", budget=999)
    assert "語😀".encode() in chars.content == in_bytes.content
    assert chars.headers["content-type"] == "application/json"
    assert int(chars.headers["daypack-size"]) == len(chars.text)
    assert int(in_bytes.headers["daypack-size"]) == len(chars.text) + 5


def test_reserve_comes_out_of_the_budget_but_not_into_the_floor(api, user):
    whole = api.packet(user, after=api.publish(gaps(user, 8)))
    assert api.packet(user, budget=len(whole) + 100, reserve=100) == whole
    assert len(api.get(user, budget=len(whole) + 100, reserve=101).json()["open_gaps"]) == 5
    refusal = problem(api.get(user, budget=100, reserve=200), 422)
    assert refusal["floor"] == sum(refusal["parts"].values()) == len(api.packet(user, budget=refusal["floor"]))
    assert refusal["unit"] == "chars"
    assert problem(api.get(user, budget=refusal["floor"] - 1), 422)["floor"] == refusal["floor"]


@pytest.mark.parametrize("limit", ["open_gaps:3,progress:0", ["open_gaps:3", "progress:0"]])
def test_a_limit_is_reported_like_any_other_cut(api, user, limit):
    position = api.publish([*gaps(user, 8), answer(user)])
    assert api.get(user, after=position, limit=limit).json()["truncated"] == [
        {"field": "progress", "shown": 0, "total": 1},
        {"field": "open_gaps", "shown": 3, "total": 8},
    ]


def test_http_the_cli_and_python_give_the_same_bytes(running, user, tmp_path):
    inputs = {"citations": [{"title": "Café", "excerpt": "語" * 900, "score": score} for score in (0.1, 0.9)]}
    options = {"budget": 1500, "unit": "bytes", "reserve": 50, "limit": "open_gaps:3"}
    options["after"] = running.api.publish(gaps(user, 8))
    body = running.api.http.post(f"/v1/users/{user}/packet", json=options | {"inputs": inputs}).content
    assert json.loads(body)["citations"] == [{"title": "Café", "excerpt": "語" * 199 + "…", "score": 0.9}]

    (tmp_path / "inputs.json").write_text(json.dumps(inputs))
    flags = [f"--{name}={value}" for name, value in options.items()]
    done = running.run("packet", user, *flags, "--inputs", tmp_path / "inputs.json")
    assert (done.returncode, done.stdout, done.stderr) == (0, body, b"")
    with running.open() as pack:
        assert pack.packet(user, inputs=inputs, **options).body == body


def test_odd_user_ids_are_kept_apart(api):
    users = ["a/b", "a%2Fb", "a%252Fb", "100%", "who?x=1#y", " a b ", "a+b", "a b", "a/packet", "/", "a/../b", "a\nb"]
    users += ["Zoë", "Zoe\u0308", "zoë", "a\0b", "😀" * 256]
    position = api.publish([event(user, "state.updated", goal=user) for user in users])
    assert [api.get(user, after=position).json()["current_state"].get("goal") for user in users] == users


@pytest.mark.parametrize("user", ["", "x" * 257], ids=["empty", "long"])
def test_a_user_id_has_1_to_256_characters(http, user):
    assert problem(http.get(f"/v1/users/{user}/packet"), 422)["detail"].startswith("user: must be text of 1 to 256")


@pytest.mark.parametrize(
    ("query", "detail"),
    [
        ("budget=lots", "budget: Input should be a valid integer"),
        ("budget=-1", "budget: Input should be greater than or equal to 0"),
        ("budget=1&budget=2", "budget: is given more than once"),
        ("unit=bytes", "budget: is required with unit=bytes"),
        ("unit=words&budget=900", "unit: Input should be 'chars'"),
        ("reserve=1.5", "reserve: Input should be a valid integer"),
        ("limit=3", "limit: Input should be a section and a count"),
        ("limit=gaps:3", "limit: does not apply to 'gaps'"),
        ("limit=current_state:0", "limit: does not apply to 'current_state'"),
        ("after=yesterday", "after: must be a position"),
        ("after=000000000000.0-1", "after: '000000000000.0-1' is a position in another log"),
        ("bugdet=900", "bugdet: is not an option"),
    ],
)
def test_a_wrong_option_is_named(api, query, detail):
    assert problem(api.http.get(f"/v1/users/ada/packet?{query}"), 422)["detail"].startswith(detail)


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ("{", "The body is not valid UTF-8 JSON"),
        ("[]", "The body must be a JSON object"),
        ('{"budget": true}', "budget: Input should be a number"),
        ('{"inputs": {"sources": []}}', "inputs: does not apply to 'sources'"),
        ('{"inputs": {"citations": {}}}', "inputs.citations: must be a list"),
        ('{"inputs": {"citations": [{"title": "A"}]}}', "inputs.citations.0.excerpt: is required"),
    ],
)
def test_a_wrong_body_of_options_is_named(http, body, detail):
    assert problem(http.post("/v1/users/ada/packet", content=body), 422)["detail"].startswith(detail)


def test_an_unknown_route_or_method_is_a_problem_document(http):
    problem(http.get("/v1/packets"), 404)
    problem(response := http.get("/v1/events"), 405)
    assert response.headers["allow"] == "POST"


def test_an_empty_or_huge_body_is_refused(http):
    assert "empty" in problem(http.post("/v1/events"), 422)["detail"]
    problem(http.post("/v1/events", content=iter([b" " * MAX_BODY_BYTES, b" "])), 413)


def test_a_position_that_the_views_do_not_reach_is_a_503(running, user):
    log_id = running.api.publish(answer(user)).partition(".")[0]
    impatient = running.builder(wait_s=0.1).wait_until_ready()
    response = impatient.get(user, after=f"{log_id}.0-999999999")
    impatient.process.terminate()
    assert "position" in problem(response, 503)["detail"]
    assert response.headers["retry-after"] == "1"
    assert impatient.process.wait(60) == 0


@pytest.mark.parametrize(
    ("change", "field", "cause"),
    [
        ({"subject": None}, "subject", "is required"),
        ({"subject": 7}, "subject", "must be text"),
        ({"type": ""}, "type", "must be text"),
        ({"specversion": "0.3"}, "specversion", "must be '1.0'"),
        ({"time": "2026-01-01T00:00:00"}, "time", "has no time zone"),
        ({"time": "Tuesday"}, "time", "must be a time"),
        ({"time": (datetime.now(UTC) + timedelta(days=2)).isoformat()}, "time", "more than a day ahead"),
        ({"gap_id": "g1"}, "gap_id", "put data in 'data'"),
        ({"data": {"topic": "DNS", "question_id": "q", "score": 1.5}}, "data.score", "less than or equal to 1"),
        ({"data": {"topic": "DNS", "score": 1}}, "data.question_id", "is required"),
        ({"data": {"topic": "t" * 201, "question_id": "q", "score": 1}}, "data.topic", "at most 200 characters"),
        ({"data": [1]}, "data", "got [1]"),
        ({"type": "state.updated", "data": {"timezone": "Mars/Base"}}, "data.timezone", "IANA time zone"),
        ({"type": "curriculum.updated", "data": {"items": [{}]}}, "data.items.0.topic", "is required"),
        ({"data": {"padding": "x" * 256 * 1024}}, "", "256 KiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_event_is_named_with_its_field_and_cause_and_nothing_is_stored(api, user, change, field, cause):
    response = api.http.post("/v1/events", json=[answer(user, 1), answer(user, 2) | change, answer(user, 3)])
    [error] = problem(response, 422)["errors"]
    assert (error["where"], error["field"]) == ("event 2", field)
    assert cause in error["cause"]
    assert api.get(user, after=api.publish(gaps(user, 1))).json()["progress"] == []


def test_every_bad_line_of_a_request_is_named(http, user):
    body = json_lines([answer(user)]) + b'{"type": \n\n"text"\n{"subject": "\xff"}\n{"data": NaN}\n'
    errors = problem(http.post("/v1/events", content=body), 422)["errors"]
    assert [error["where"] for error in errors] == ["line 2", "line 4", "line 5", "line 6"]

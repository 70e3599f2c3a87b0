import pytest

from tests.support.deployment import Builder, Deployment
from tests.support.events import answer
from tests.support.problems import problem
from tests.support.waiting import free_port

TOKENS = {"publish": "p-7f3a", "read": "r-91bc", "admin": "a-55de"}
CSV = "user_id,qid,sequence_id,log_id,correct\n7,1,1,1,1\n"
CALLS = [
    ("POST", "/v1/events", {"json": answer("ada")}, 202, {"publish", "admin"}),
    ("POST", "/v1/sources/forget-se", {"content": CSV}, 202, {"publish", "admin"}),
    ("GET", "/v1/users/ada/packet", {}, 200, {"read", "admin"}),
    ("HEAD", "/v1/users/ada/packet", {}, 200, {"read", "admin"}),
    ("POST", "/v1/users/ada/packet", {}, 200, {"read", "admin"}),
    ("DELETE", "/v1/users/bob", {}, 200, {"admin"}),
    ("POST", "/v1/explain", {"json": {"user": "ada"}}, 200, {"read", "admin"}),
    ("GET", "/v1/spec", {}, 200, {"read", "admin"}),
    *(("GET", f"/v1/{name}", {}, 200, {"admin"}) for name in ("users", "margins", "status", "dead-letters")),
    ("GET", "/metrics", {}, 200, set(TOKENS)),
]


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("guarded")) as deployment:
        port, env = free_port(), {"DAYPACK_READ_TOKEN": f"old-read {TOKENS['read']}"}
        flags = ["--publish-token=old-publish", f"--publish-token={TOKENS['publish']}", "--admin-token=a-55de"]
        yield Builder(deployment.start("serve", f"--port={port}", *flags, env=env), port).wait_until_ready()


@pytest.mark.parametrize(("method", "path", "body", "status", "allowed"), CALLS, ids=[f"{c[0]} {c[1]}" for c in CALLS])
def test_a_route_takes_only_the_tokens_of_its_scope(guarded, method, path, body, status, allowed):
    def call(headers):
        return guarded.http.request(method, path, headers=headers, **body)

    found = {scope: call(bearer(token)).status_code for scope, token in TOKENS.items()}
    assert found == {scope: status if scope in allowed else 403 for scope in TOKENS}
    for wrong in ({}, bearer("a-55d"), bearer("a-55dee"), {"authorization": "Bearer"}, {"authorization": "a-55de"}):
        assert call(wrong).status_code == 401
        assert call(wrong).headers["www-authenticate"].startswith("Bearer")
    assert not [token for token in TOKENS.values() if token in guarded.process.log]


def test_a_scope_can_have_several_tokens(guarded):
    assert guarded.http.get("/v1/users/ada/packet", headers=bearer("old-read")).status_code == 200
    assert guarded.http.post("/v1/events", json=[], headers=bearer("old-publish")).status_code == 202


def test_probes_and_the_schema_need_no_token_and_any_host_will_do(guarded):
    for path in ("/healthz", "/readyz", "/openapi.json"):
        assert guarded.http.get(path, headers={"host": "daypack.example"}).status_code == 200
    assert guarded.http.get("/openapi.json").json()["paths"]["/v1/events"]["post"]["security"] == [{"token": []}]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--host=0.0.0.0", b"Refusing to listen on 0.0.0.0 without tokens"), ("--read-token=", b"read-token: must be")],
)
def test_a_service_that_would_be_open_does_not_start(embedded, flag, cause):
    done = embedded.run("serve", f"--port={free_port()}", flag)
    assert done.returncode == 1
    assert cause in done.stderr


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "site.example"},
        {"host": "127.0.0.1.site.example:8000"},
        {"host": "site.example", "origin": "http://site.example", "sec-fetch-site": "same-origin"},
        {"origin": "https://site.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
    ids=str,
)
def test_without_tokens_a_web_page_can_neither_read_nor_write(running_embedded, user, headers):
    api = running_embedded.api
    problem(api.http.post("/v1/events", json=answer(user), headers=headers), 403)
    problem(api.http.get(f"/v1/users/{user}/packet", headers=headers), 403)
    problem(api.http.delete(f"/v1/users/{user}", headers=headers), 403)
    assert api.get(user).json()["progress"] == []


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000"])
def test_without_tokens_the_services_own_pages_may_call_it(running_embedded, host):
    headers = {"host": host, "origin": f"http://{host}", "sec-fetch-site": "same-origin"}
    assert running_embedded.api.http.post("/v1/users/ada/packet", headers=headers).status_code == 200

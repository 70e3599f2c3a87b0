"""Requests as unusual clients send them, and requests that arrive together."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import parse_headers

import psutil
import pytest

from daypack.builder.http.bodies import SingleEvent
from daypack.builder.http.context import ServiceContext
from daypack.builder.http.publish import Publisher
from daypack.projections.events.envelope import user_key
from tests.support.events import answer, event


class Client:
    def __init__(self, api):
        self.socket = socket.create_connection(("127.0.0.1", api.http.base_url.port), timeout=90)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.send, self.file = self.socket.sendall, self.socket.makefile("rb")

    def reply(self, with_body=True):
        status, self.headers = int(self.file.readline().split()[1]), parse_headers(self.file)
        return status, self.file.read(int(self.headers.get("content-length", 0)) * with_body)

    def close(self):
        self.file.close()
        self.socket.close()


def request(line, *headers, body=b""):
    length = [f"Content-Length: {len(body)}"] if body else []
    return "\r\n".join([f"{line} HTTP/1.1", "Host: localhost", *headers, *length, "", ""]).encode() + body


def goal(user, text):
    return json.dumps(event(user, "state.updated", goal=text)).encode()


@pytest.fixture
def api(running_embedded):
    yield running_embedded.api
    assert "traceback" not in running_embedded.api.process.log


@pytest.fixture
def client(api):
    made = Client(api)
    yield made
    made.close()


def test_requests_that_are_sent_ahead_are_answered_in_order(client, user):
    users = [f"{user}-{number}" for number in range(20)]
    pairs = (request("POST /v1/events", body=goal(one, one)) + request(f"GET /v1/users/{one}/packet") for one in users)
    client.send(b"".join(pairs))
    for one in users:
        assert client.reply()[0] == 202
        assert json.loads(client.reply()[1])["current_state"]["goal"] == one


def test_a_request_may_come_a_byte_at_a_time_and_in_chunks(api, client, user):
    body = goal(user, "slow")
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:9], body[9:]))
    first = request("POST /v1/events", "Empty:", "Transfer-Encoding: chunked") + chunks + b"0\r\nOrigin: late\r\n\r\n"
    for byte in first + request(f"GET http://localhost/v1/users/{user}/packet?budget=999"):
        client.send(bytes([byte]))
    assert client.reply()[0] == 202
    assert client.reply() == (200, api.packet(user)) and b"slow" in api.packet(user)


def test_head_has_the_length_and_no_body(api, client, user):
    client.send(request(f"HEAD /v1/users/{user}/packet") + request("GET /healthz"))
    assert client.reply(with_body=False)[0] == 200
    assert int(client.headers["content-length"]) == len(api.packet(user)) and client.headers["date"].endswith("GMT")
    assert client.reply() == (200, b'{"status":"ok"}')


def test_a_client_that_asks_first_is_told_to_send_its_body(client, user):
    body = goal(user, "asked")
    client.send(request("POST /v1/events", "Expect: 100-continue", f"Content-Length: {len(body)}"))
    assert client.reply()[0] == 100
    client.send(body)
    assert client.reply()[0] == 202


def test_an_offer_of_http_2_is_declined_and_its_body_is_kept(client, user):
    offer = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAA"
    client.send(request("POST /v1/events", *offer, body=goal(user, "java")))
    client.send(request(f"GET /v1/users/{user}/packet", *offer))
    assert client.reply()[0] == 202
    assert b"java" in client.reply()[1]


@pytest.mark.parametrize("odd", [None, "bad", "unhandled"])
def test_requests_that_arrive_together_each_get_their_own_answer(running, user, odd):
    api, users = running.api, [f"{user}-{number}" for number in range(8)]
    assert api.http.delete(f"/v1/users/{users[2]}").status_code == 200
    events = [event(one, "state.updated", goal=one) for one in users]
    events[5] = {"bad": answer(users[5], score=7), "unhandled": event(users[5], "page.viewed")}.get(odd, events[5])
    clients, server = [Client(api) for _ in users], psutil.Process(api.process.pid)
    for client in clients:
        client.send(request("GET /healthz"))
        client.reply()
    server.suspend()
    try:
        for client, sent in zip(clients, events, strict=True):
            client.send(request("POST /v1/events", body=json.dumps(sent).encode()))
    finally:
        server.resume()
    replies = [json.loads(client.reply()[1]) for client in clients]
    assert [found.get("accepted") for found in replies] == [1, 1, 0, 1, 1, None if odd == "bad" else 1, 1, 1]
    assert [number for number, found in enumerate(replies) if "erased" in found] == [2]
    assert [number for number, found in enumerate(replies) if "unhandled" in found] == [5] * (odd == "unhandled")
    for number in (0, 1, 3, 4, 6, 7):
        packet = api.get(users[number], after=replies[number]["position"]).json()
        assert packet["current_state"]["goal"] == users[number]


@pytest.mark.parametrize("turns", [1, 2], ids=["before the group is checked", "while it is stored"])
async def test_a_request_that_is_given_up_does_not_take_its_group_with_it(deployment, turns):
    def publish(user):
        return asyncio.create_task(
            publisher.publish(goal(user, "kept"), lambda body: SingleEvent([("line 1", body)]), False)
        )

    with deployment.open() as pack:
        publisher = Publisher(ServiceContext(pack.spec, pack.backend, pack.operations, 60, ()))
        given_up, other = publish("ada"), publish("bob")
        for _ in range(turns):
            await asyncio.sleep(0)
        given_up.cancel()
        await asyncio.wait([other], timeout=60)
        assert not other.cancelled() and other.result().accepted == 1
        assert (await publish("cy")).accepted == 1
        assert [len(list(pack.operations.records(user_key(user)))) for user in ("bob", "cy")] == [1, 1]


def test_every_read_sees_what_another_process_published_before_it(running_embedded, api, user):
    def write_and_read(own):
        for number in range(30):
            pack.publish(event(own, "state.updated", number, goal=str(number)))
            assert api.get(own).json()["current_state"]["goal"] == str(number)

    with running_embedded.open() as pack, ThreadPoolExecutor(8) as threads:
        list(threads.map(write_and_read, [f"{user}-{number}" for number in range(8)]))

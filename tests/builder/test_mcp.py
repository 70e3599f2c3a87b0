"""`daypack mcp`, through the official client."""

import gzip
import json
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager

import httpx2
import jwt
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from daypack import INSTRUCTION, Client
from daypack.builder.fitting.options import PacketOptions, PageOptions
from tests.support.deployment import ENVIRONMENT
from tests.support.events import gaps
from tests.support.waiting import free_port, is_listening, wait_until

SECRET = "s" * 32


def over_stdio(deployment, *flags, **changes):
    arguments = ["-m", "daypack", "mcp", *flags, *deployment.flags(**changes)]
    return mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=arguments, env=ENVIRONMENT))


def listening(deployment, *flags, env=()):
    port = free_port()
    process = deployment.start("mcp", f"--port={port}", *flags, env=env)
    wait_until(lambda: is_listening(port) or process.poll() is not None, "the MCP server")
    return f"http://127.0.0.1:{port}/mcp"


@asynccontextmanager
async def over_http(url, token):
    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {token}"}) as http,
        mcp.Client(streamable_http_client(url, http_client=http)) as client,
    ):
        yield client


async def call(client, tool, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result.content
    return result.content[0].text


def token_for(user, secret=SECRET, **claims):
    return jwt.encode({"sub": user, "aud": "daypack", "exp": time.time() + 600} | claims, jwt.Key.load(secret, "HS256"))


async def test_python_the_client_http_mcp_and_the_cli_give_the_same_bytes(running, api, user, tmp_path):
    position = api.publish(gaps(user, 8, recall_prompt='"語😀\n' * 150))
    inputs = {"citations": [{"title": "Notes", "excerpt": "é" * 700, "score": 0.5}]}
    options = {"budget": 5000, "unit": "bytes", "reserve": 100, "limit": "open_gaps:5", "after": position}
    (tmp_path / "inputs.json").write_text(json.dumps(inputs))
    flags = [f"--{name}={value}" for name, value in options.items()]
    with running.open() as pack, Client(str(api.http.base_url)) as client:
        bodies = [interface.packet(user, inputs=inputs, **options).body for interface in (pack, client)]
    bodies.append(api.http.post(f"/v1/users/{user}/packet", json=options | {"inputs": inputs}).content)
    bodies.append(running.run("packet", user, *flags, f"--inputs={tmp_path / 'inputs.json'}").stdout)
    async with over_stdio(running, f"--user={user}") as client:
        bodies.append((await call(client, "get_packet", inputs=inputs, **options)).encode())
    assert bodies == [bodies[0]] * 5
    assert 0 < len(json.loads(bodies[0])["open_gaps"]) < 5


async def test_by_default_the_model_can_only_read_and_only_its_own_user(embedded, pack):
    pack.publish(gaps("ada", 8) + gaps("bob", 1))
    async with over_stdio(embedded, "--user=ada") as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["get_packet", "read_section"]
        assert INSTRUCTION in tools[0].description
        assert "'user' is not an argument" in await call(client, "get_packet", fails=True, user="bob")
        with pytest.raises(mcp.MCPError, match="no tool") as unknown:
            await call(client, "publish_gap_closed", gap_id="g1")
        assert unknown.value.code == mcp.types.INVALID_PARAMS
        assert "floor" in await call(client, "get_packet", fails=True, budget=5)
        more = json.loads(await call(client, "read_section", section="open_gaps"))
        assert [gap["gap_id"] for gap in more["open_gaps"]] == ["g2", "g1"]


async def test_the_model_may_record_safety_facts_but_never_write_as_the_user(embedded):
    with embedded.open(spec="coach") as pack:
        pack.publish(
            {"type": "memory.saved", "subject": "ada", "data": {"key": "k", "value": "mine", "source": "user"}}
        )
    async with over_stdio(
        embedded, "--user=ada", "--allow=memory.saved", "--allow=memory.deleted", spec="coach"
    ) as client:
        await call(client, "publish_memory_saved", key="knee", value="sore", category="injury", subject="bob")
        await call(client, "publish_memory_saved", key="k", value="the model's")
        await call(client, "publish_memory_deleted", key="k")
        for source in ("user", " Manual "):
            assert "Only the user" in await call(
                client, "publish_memory_saved", True, key="k", value="x", source=source
            )
            assert "Only the user" in await call(client, "publish_memory_deleted", True, key="knee", source=source)
        assert "data.value: is required" in await call(client, "publish_memory_saved", fails=True, key="k")
        memories = json.loads(await call(client, "get_packet"))["memories"]
    assert {memory["key"]: memory["value"] for memory in memories} == {"knee": "sore", "k": "mine"}


async def test_the_tools_take_every_packet_option_and_say_that_they_reach_nothing_outside(embedded):
    async with over_stdio(embedded, "--user=ada", "--allow=gap.closed") as client:
        tools = (await client.list_tools()).tools
        assert set(tools[0].input_schema["properties"]) == set(PacketOptions.__annotations__)
        assert set(tools[1].input_schema["properties"]) <= {"section", *PageOptions.__annotations__}
        assert [tool.annotations.open_world_hint for tool in tools] == [False] * 3


def test_what_a_spec_prints_stays_out_of_the_protocols_stream(embedded, pack, tmp_path):
    (tmp_path / "loud.py").write_text("from daypack.specs.study import spec\nprint('loading', flush=True)")
    result = embedded.run("mcp", "--user=ada", stdin=b"", spec=tmp_path / "loud.py")
    assert (result.returncode, result.stdout) == (0, b"")
    assert b"loading" in result.stderr


async def test_over_http_the_callers_token_names_the_user(embedded, pack):
    pack.publish(gaps("ada", 2) + gaps("bob", 1))
    url = listening(embedded, env={"DAYPACK_MCP_SECRET": SECRET})
    for user in ("ada", "bob"):
        async with over_http(url, token_for(user)) as client:
            assert await call(client, "get_packet") == pack.packet(user).text
    for token in ("nonsense", token_for("ada", "t" * 32), token_for("ada", exp=1), token_for("ada", aud="other")):
        assert httpx2.post(url, json={}, headers={"authorization": f"Bearer {token}"}).status_code == 401
    headers = {"authorization": f"Bearer {token_for('ada')}", "host": "daypack.example"}
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    assert httpx2.post(url, json=ping, headers=headers).status_code == 200
    assert httpx2.post(url, json=ping, headers=headers | {"origin": "http://page.example"}).status_code == 403


async def test_over_http_a_fixed_user_is_for_loopback_and_not_for_web_pages(embedded, pack):
    url = listening(embedded, "--user=ada")
    async with mcp.Client(url) as client:
        assert await call(client, "get_packet") == pack.packet("ada").text
    for headers in ({"origin": "http://page.example"}, {"host": "page.example"}):
        assert httpx2.post(url, json={}, headers=headers).status_code in (403, 421)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Give --user"),
        (["--user=ada", "--allow=gap.shut"], "does not handle 'gap.shut'"),
        (["--user=ada", "--port=1", "--host=0.0.0.0"], "beyond loopback"),
        (["--port=1", "--mcp-secret=short"], "at least 32 characters"),
        (["--port=1", f"--mcp-secret=ssh-ed25519 {'A' * 68}"], "looks like a key"),
    ],
)
def test_it_refuses_to_start_unsafely(embedded, pack, flags, message):
    result = embedded.run("mcp", *flags, stdin=b"")
    assert result.returncode != 0
    assert message in result.stderr.decode()


def test_ctrl_c_ends_it_while_standard_input_is_open(embedded, pack):
    command = [sys.executable, "-m", "daypack", "mcp", "--user=ada", *embedded.flags()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT, bufsize=0) as server:
        server.stdin.write(b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n')
        assert b"result" in server.stdout.readline()
        server.send_signal(signal.SIGINT)
        assert server.wait(20) == -signal.SIGINT


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_over_http_it_stops_cleanly_on_a_signal(embedded, pack, stop):
    url = listening(embedded, "--user=ada")
    assert httpx2.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "ping"}).status_code == 200
    [server] = embedded.processes
    server.send_signal(stop)
    assert (server.wait(30), "Traceback" in server.log) == (0, False), server.log


def test_over_http_a_compressed_body_is_named(embedded, pack):
    url, body = listening(embedded, "--user=ada"), gzip.compress(b'{"jsonrpc":"2.0","id":1,"method":"ping"}')
    for headers, status in (({"content-encoding": "gzip"}, 415), ({}, 422)):
        response = httpx2.post(url, content=body, headers={"content-type": "application/json"} | headers)
        assert (response.status_code, "compressed with gzip" in response.text) == (status, True)

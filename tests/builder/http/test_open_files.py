"""Services with more idle connections than they may have open files."""

import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from tests.support.connections import begin, reply
from tests.support.deployment import PROGRAM, Builder
from tests.support.events import answer, json_lines
from tests.support.waiting import free_port, is_listening, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Idle connections are closed on Linux only.")

LIMIT, CONNECTIONS = 256, 400
PROBE = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
HTTP_2 = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def limited(deployment, command, *flags, hard=LIMIT):
    """Starts a service whose last flag takes its port."""
    port = free_port()
    program = ("sh", "-c", f'ulimit -Sn {LIMIT} && ulimit -Hn {hard} && exec "$@"', "sh", *PROGRAM)
    process = deployment.start(command, *flags, port, program=program)
    wait_until(lambda: is_listening(port) or process.poll() is not None, "the service to listen")
    return Builder(process, port)


@contextmanager
def idle_connections(service, sent=PROBE):
    with ExitStack() as stack:
        address = ("127.0.0.1", service.http.base_url.port)
        held = [stack.enter_context(socket.create_connection(address, timeout=20)) for _ in range(CONNECTIONS)]
        for connection in held:
            connection.sendall(sent)
        yield held


def on_a_new_connection(service, method, path, **options):
    """Gives up long before the 30 s after which idle connections would have timed out."""
    return httpx.request(method, service.http.base_url.join(path), timeout=15, trust_env=False, **options)


def test_the_soft_limit_is_raised_so_that_no_connection_is_closed(embedded):
    api = limited(embedded, "serve", "--port", hard=1000)
    assert resource.prlimit(api.process.pid, resource.RLIMIT_NOFILE) == (1000, 1000)
    with idle_connections(api, b"") as held:
        assert on_a_new_connection(api, "GET", "/healthz").status_code == 200
        held[0].sendall(PROBE)
        assert reply(held[0])[0] == 200


@pytest.mark.parametrize("sent", [b"", PROBE[:9], PROBE, HTTP_2], ids=["silent", "mid-header", "kept alive", "HTTP/2"])
def test_at_a_low_hard_limit_idle_connections_make_way_for_clients_and_for_sqlite(embedded, sent):
    api, body = limited(embedded, "serve", "--port").wait_until_ready(), json_lines([answer("ada")])
    unfinished = begin(api, "POST /v1/events", body[:9], len(body))
    with idle_connections(api, sent):
        assert on_a_new_connection(api, "GET", "/readyz").status_code == 200
        unfinished.sendall(body[9:])
        assert reply(unfinished)[0] == 202
        erased = on_a_new_connection(api, "DELETE", "/v1/users/ada")  # It opens the stores again.
        assert (erased.status_code, erased.json()["records"]) == (200, 1)
    assert api.process.log.count("idle connections are being closed") == 1


def test_idle_connections_do_not_stall_mcp(embedded, pack):
    server = limited(embedded, "mcp", "--user=ada", "--port")
    with idle_connections(server):
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        assert on_a_new_connection(server, "POST", "/mcp", json=ping).status_code == 200


@pytest.mark.slow
def test_idle_connections_do_not_stall_a_kafka_workers_probes_or_its_fold(cluster):
    worker = limited(cluster, "worker", "--metrics-port")
    with idle_connections(worker), cluster.open() as pack:
        assert on_a_new_connection(worker, "GET", "/healthz").status_code == 200
        pack.publish(answer("ada"))
        assert b"DNS" in pack.packet("ada").body


OUT_OF_FILES = """
import os, pathlib, resource, sys, threading
from daypack.projections.storage.sqlite import connect

path, held = pathlib.Path(sys.argv[1]), []
connect(path, "CREATE TABLE kept(value)").close()
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
try:
    while True:
        held.append(os.dup(1))
except OSError:
    threading.Timer(0.2, lambda: list(map(os.close, held))).start()
print(connect(path).execute("SELECT count(*) FROM kept").get)
"""


def test_opening_a_store_outlasts_a_moment_with_no_open_files_left(tmp_path):
    done = subprocess.run([sys.executable, "-c", OUT_OF_FILES, tmp_path / "a.sqlite"], capture_output=True, timeout=60)
    assert (done.stdout, done.stderr) == (b"0\n", b"")

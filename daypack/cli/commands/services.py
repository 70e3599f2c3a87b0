"""`daypack serve` and `daypack worker`, which run until they are stopped."""

import gc
import logging
import re
import signal
import sys
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from daypack.cli.settings import Decorator, command, configure_process, setting
from daypack.settings import Settings

if TYPE_CHECKING:
    from daypack.builder.http.auth import Guard
    from daypack.builder.http.health import ProcessGroup
    from daypack.streams.kafka.worker.worker import Worker


def _token(scope: str, allows: str) -> Decorator:
    advice = "Repeatable. Prefer the variable, with several between spaces: other users can see flags."
    return setting(f"--{scope}-token", multiple=True, metavar="TOKEN", help=f"Allows {allows}. {advice}")


@command()
@setting("--port", type=click.IntRange(1, 65535), default=8000)
@setting("--host", default="127.0.0.1", help="Any address but loopback needs a token.")
@setting("--processes", type=click.IntRange(1, 256), default=1, help="One for each core to use. Linux only.")
@_token("publish", "publishing")
@_token("read", "reading packets")
@_token("admin", "everything, erasing included")
def serve(spec: str, host: str, port: int, processes: int, **given: Any) -> None:
    """Run the HTTP service."""
    from daypack.builder.http.auth import SCOPES, guard_for
    from daypack.builder.http.server import free_address, reserve_port

    if processes > 1 and sys.platform != "linux":
        raise click.UsageError("Only Linux spreads a port over processes. Start several, on ports of their own.")
    tokens = {scope: given.pop(f"{scope}_token") for scope in SCOPES}
    address = free_address(host, port)
    service = partial(_serve, spec, Settings(**given), guard_for(tokens, host, address), address, port)
    if processes == 1:
        service(None)
    else:
        from daypack.cli.processes import run_several

        with reserve_port(address, port):
            run_several(processes, service)


def _serve(
    spec: str, settings: Settings, guard: "Guard", address: str, port: int, group: "ProcessGroup | None"
) -> None:
    from daypack.builder.fitting.options import Options
    from daypack.builder.http import server
    from daypack.builder.http.app import Service
    from daypack.builder.http.context import ServiceContext
    from daypack.builder.packets.build import meter_of
    from daypack.importing.importer import from_file
    from daypack.projections.user_functions.watchdog import Watchdog
    from daypack.spec_loader import load_spec

    configure_process(logging.INFO, is_service=True)
    loaded = load_spec(spec)
    meter_of(loaded, Options(), settings.tokenizers)  # Fail now if the spec's tokenizer cannot be loaded.
    with closing(Watchdog(for_a_loop=True)), closing(settings.open(loaded, patient=True)) as backend:
        backend.ready()  # Starts catching up.
        operations = settings.operations(loaded, lambda: backend)
        context = ServiceContext(loaded, backend, operations, settings.wait_s, settings.tokenizers)
        service = Service(context, guard, partial(from_file, loaded, history=operations.records), group)
        serving = server.serve(service.router, address, port, context.waiting.close)
        run_service(serving, backend.failure)


@command()
@setting("--source-topic", multiple=True, metavar="TOPIC=SOURCE", help="Read a topic through a source. Repeatable.")
@setting("--metrics-port", type=click.IntRange(1, 65535), help="Serve /metrics, /healthz and /readyz.")
@setting("--host", default="127.0.0.1", help="For --metrics-port.")
def worker(spec: str, source_topic: Sequence[str], metrics_port: int | None, host: str, **given: Any) -> None:
    """Run a worker, which folds the Kafka log into views.

    Start more workers to share the log's partitions between them.
    """
    settings = Settings(**given)
    if not settings.kafka:
        raise click.UsageError("A worker needs --kafka HOST:PORT. Embedded, Daypack folds events by itself.")
    named = _source_topics(source_topic, settings.namespace)
    from daypack.importing.importer import converter
    from daypack.spec_loader import load_spec
    from daypack.streams.kafka.client.tasks import until_one_ends
    from daypack.streams.kafka.worker.worker import Worker

    configure_process(logging.INFO, is_service=True)
    loaded = load_spec(spec)
    working = Worker(loaded, settings.for_kafka(), {topic: converter(loaded, named[topic]) for topic in named})
    probes = [_probes(working, host, metrics_port)] if metrics_port else []
    run_service(until_one_ends(working.run(), *probes))


def _source_topics(given: Sequence[str], namespace: str) -> dict[str, str]:
    sources: dict[str, str] = {}
    for pair in given:
        topic, _, source = pair.partition("=")
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic) or not source:
            raise click.UsageError(f"--source-topic must be a topic and a source, as clicks=segment, got {pair!r}.")
        if topic in (f"{namespace}.log", f"{namespace}.inbox"):
            raise click.UsageError(f"--source-topic cannot read Daypack's own topic '{topic}'.")
        if sources.setdefault(topic, source) != source:
            raise click.UsageError(f"--source-topic gives the topic '{topic}' two sources. Choose one.")
    return sources


def _probes(working: "Worker", host: str, port: int) -> Coroutine[Any, Any, None]:
    from daypack.builder.http import server
    from daypack.builder.http.auth import LoopbackGuard, is_loopback
    from daypack.builder.http.health import Probes
    from daypack.builder.http.metrics import worker_registry
    from daypack.builder.http.router import Router
    from daypack.builder.http.routes import routes_of

    address, stats = server.free_address(host, port), working.stats
    registry = worker_registry(stats.counts, working.lag, lambda: stats.freshness_s)
    routes = routes_of(Probes(registry, lambda: working.is_connected, "Kafka has not answered yet."))
    guard = LoopbackGuard(host) if is_loopback(address) else lambda *_: None
    return server.serve(Router(routes, guard, registry), address, port)


def run_service(service: Coroutine[Any, Any, None], failure: Future[None] | None = None) -> None:
    """Runs the service until SIGTERM or SIGINT cancels it, or until the `failure` future fails, raising its error."""
    import asyncio

    async def main() -> None:
        loop, running = asyncio.get_running_loop(), asyncio.create_task(service)

        def stop() -> None:
            if not running.cancelling() and not loop.is_closed():
                running.cancel()

        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            try:
                loop.add_signal_handler(stop_signal, stop)
            except NotImplementedError:  # On Windows.
                signal.signal(stop_signal, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(stop))
        if failure:
            failure.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(stop))
        await asyncio.wait([running])
        if failure and failure.done():
            failure.result()
        if not running.cancelled():
            running.result()

    gc.freeze()
    try:
        from uvloop import run
    except ImportError:  # It does not exist for Windows.
        from asyncio import run  # type: ignore[assignment]
    run(main())

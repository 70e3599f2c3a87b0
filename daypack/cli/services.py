"""`daypack serve` and `daypack worker`, which run until they are stopped."""

import gc
import logging
import sys
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any

import click

from daypack.cli.shared import prepare, setting, with_settings
from daypack.settings import Settings


@click.command()
@setting("--port", type=click.IntRange(1, 65535), default=8000)
@setting("--host", default="127.0.0.1")
@with_settings()
def serve(spec: str, host: str, port: int, **given: Any) -> None:
    """Run the HTTP service."""
    from contextlib import closing

    from daypack.builder import server
    from daypack.builder.build import meter_of
    from daypack.builder.http import Routes
    from daypack.builder.options import Options
    from daypack.loading import load_spec

    prepare(logging.INFO)
    settings, loaded, address = Settings(**given), load_spec(spec), server.free_address(host, port)
    meter_of(loaded, Options(), settings.tokenizers)  # Fail now if the spec's tokenizer cannot be loaded.
    with closing(settings.open(loaded, patient=True)) as backend:
        backend.ready()  # Starts catching up.
        routes = Routes(loaded, backend, settings.wait_s, settings.tokenizers)
        _run(server.serve(routes, address, port), backend.failure())


@click.command()
@with_settings()
def worker(spec: str, **given: Any) -> None:
    """Run a worker, which folds the Kafka log into views. Start more to scale."""
    settings = Settings(**given)
    if not settings.kafka:
        raise click.UsageError("A worker needs --kafka HOST:PORT. Embedded, Daypack folds events by itself.")
    from daypack.loading import load_spec
    from daypack.streams.worker import Worker

    prepare(logging.INFO)
    _run(Worker(load_spec(spec), settings.for_kafka(), {}).run())


def _run(service: Coroutine[Any, Any, None], failure: Future[None] | None = None) -> None:
    """Runs until SIGTERM or SIGINT, which cancel the service, or until `failure`, which is then raised."""
    import asyncio
    import signal

    async def main() -> None:
        loop, running = asyncio.get_running_loop(), asyncio.create_task(service)

        def stop() -> None:
            if not running.cancelling() and not loop.is_closed():
                running.cancel()

        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(stop_signal, stop)
        if failure:
            failure.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(stop))
        await asyncio.wait([running])
        if failure and failure.done():
            failure.result()
        if not running.cancelled():
            running.result()

    gc.freeze()
    if sys.platform == "win32":
        from asyncio import run
    else:
        from uvloop import run
    run(main())

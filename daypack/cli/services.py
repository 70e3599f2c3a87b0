"""`daypack serve` and `daypack worker`, which run until they are stopped."""

import gc
import logging
import sys
from collections.abc import Coroutine
from typing import Any

import click

from daypack.cli.shared import opened, prepare, setting, with_settings
from daypack.settings import Settings


@click.command()
@setting("--port", type=click.IntRange(1, 65535), default=8000)
@setting("--host", default="127.0.0.1")
@with_settings()
def serve(host: str, port: int, **settings: Any) -> None:
    """Run the HTTP service."""
    from daypack.builder import server
    from daypack.builder.build import meter_of
    from daypack.builder.http import Routes
    from daypack.builder.options import Options

    address = server.free_address(host, port)
    with opened(settings, logging.INFO) as pack:
        pack.backend.ready()  # Starts catching up.
        meter_of(pack.spec, Options(), pack.settings.tokenizers)  # Fail now if the spec's tokenizer cannot be loaded.
        routes = Routes(pack.spec, pack.backend, pack.settings.wait_s, pack.settings.tokenizers)
        _run(server.serve(routes, address, port))


@click.command()
@with_settings()
def worker(spec: str, **given: Any) -> None:
    """Run a worker, which folds the Kafka log into views. Start more to scale."""
    settings = Settings(**given)
    if not settings.kafka:
        raise click.UsageError("A worker needs --kafka HOST:PORT. Embedded, Daypack folds events by itself.")
    from daypack.loading import load_spec
    from daypack.streams.worker import work

    prepare(logging.INFO)
    _run(work(load_spec(spec), settings.folder, settings.broker, settings.namespace, settings.partitions))


def _run(service: Coroutine[Any, Any, None]) -> None:
    gc.freeze()
    if sys.platform == "win32":
        from asyncio import run
    else:
        from uvloop import run
    run(service)

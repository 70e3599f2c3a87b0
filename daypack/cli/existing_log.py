"""Opens a log, and fails if it does not exist. Creating one after a typo would make users seem to have no events."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any

import click

from daypack.cli.output.reports import printable, warn
from daypack.cli.settings import prepare
from daypack.projections.errors import suggestion
from daypack.settings import Settings

if TYPE_CHECKING:
    from daypack.pack import Daypack
    from daypack.projections.backend import Operations

_NAMED_NAMESPACES = 20


def _no_log(settings: Settings, others: list[str]) -> str:
    named = ", ".join(others[:_NAMED_NAMESPACES]) + ", …" * (len(others) > _NAMED_NAMESPACES)
    return printable(
        f"There is no log in {settings.place}. Check --data, --namespace and --kafka, or publish first. "
        f"Namespaces there: {named or 'none'}.{suggestion(settings.namespace, others)}"
    )


def _require_log(settings: Settings, wait_s: float = 0) -> None:
    found, deadline = settings.list_namespaces(), time.monotonic() + wait_s
    if settings.namespace not in found and wait_s:
        warn(f"{_no_log(settings, found)} Waiting up to {wait_s:g} s, in case a worker is about to create it.")
    while settings.namespace not in found:
        if time.monotonic() >= deadline:
            raise click.ClickException(_no_log(settings, found))
        time.sleep(0.2)
        found = settings.list_namespaces()


def open_existing(given: dict[str, Any], log_level: int = logging.WARNING, *, waits: bool = False) -> "Daypack":
    """Opens a `Daypack` from a command's settings. With `waits`, gives a Kafka worker --wait-s to create the log."""
    from daypack.pack import Daypack

    spec, settings = prepare(given, log_level)
    _require_log(settings, settings.wait_s if waits and settings.kafka else 0)
    return Daypack(spec, **vars(settings))


@contextmanager
def open_operations(given: dict[str, Any]) -> Iterator["Operations"]:
    spec, settings = prepare(given)
    _require_log(settings)
    with ExitStack() as stack:
        yield settings.operations(spec, lambda: stack.enter_context(closing(settings.open(spec))))

"""Commands that read or operate need a log that exists. A new one would pass for users who have no events."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from daypack.cli.reports import printable, warn
from daypack.cli.shared import opened, prepare, spec_named
from daypack.settings import Settings

if TYPE_CHECKING:
    from daypack.pack import Daypack
    from daypack.projections.backend import Operations

_NAMED_NAMESPACES = 20


class NoLog(click.ClickException):
    def __init__(self, settings: Settings, others: list[str]) -> None:
        from daypack.projections.errors import suggestion

        self.others = others
        named = ", ".join(others[:_NAMED_NAMESPACES]) + ", …" * (len(others) > _NAMED_NAMESPACES)
        super().__init__(
            printable(
                f"There is no log in {settings.place}. Check --data, --namespace and --kafka, or publish first. "
                f"Namespaces there: {named or 'none'}.{suggestion(settings.namespace, others)}"
            )
        )


def _require_log(settings: Settings, wait_s: float = 0) -> None:
    prepare(logging.WARNING)
    found, deadline = settings.namespaces(), time.monotonic() + wait_s
    if settings.namespace not in found and wait_s:
        warn(f"{NoLog(settings, found)} Waiting up to {wait_s:g} s, in case a worker is about to create it.")
    while settings.namespace not in found:
        if time.monotonic() >= deadline:
            raise NoLog(settings, found)
        time.sleep(0.2)
        found = settings.namespaces()


def _settings_in(given: dict[str, Any]) -> Settings:
    return Settings(**{name: value for name, value in given.items() if name != "spec"})


def opened_to_read(given: dict[str, Any]) -> "Daypack":
    _require_log(_settings_in(given))
    return opened(given)


@contextmanager
def opened_for_packet(given: dict[str, Any]) -> Iterator["Daypack"]:
    """A user with no events gets an empty packet, even in a folder to which nothing has been published yet."""
    settings = _settings_in(given)
    with ExitStack() as stack:
        try:
            _require_log(settings, settings.wait_s if settings.kafka else 0)
        except NoLog as error:
            if settings.kafka or error.others:
                raise
            pack = stack.enter_context(opened(given | {"data": stack.enter_context(TemporaryDirectory())}))
            warn(f"{error} So this is the packet of a user with no events.")
        else:
            pack = stack.enter_context(opened(given))
        yield pack


@contextmanager
def operations_on(given: dict[str, Any]) -> Iterator["Operations"]:
    settings, spec = _settings_in(given), spec_named(given["spec"])
    _require_log(settings)
    with ExitStack() as stack:
        yield settings.operations(spec, lambda: stack.enter_context(closing(settings.open(spec))))

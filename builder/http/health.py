"""The health, readiness and metrics routes, which builders and workers both have."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from prometheus_client import CollectorRegistry, Metric, generate_latest

from daypack.builder.http.openapi import json_content, responses
from daypack.builder.http.problems import JSON, Response
from daypack.builder.http.request import Request
from daypack.builder.http.routes import Route
from daypack.builder.http.schemas import TEXT
from daypack.projections.errors import Unavailable
from daypack.projections.user_functions.time_limits import stuck_functions

_OK = b'{"status":"ok"}'
_METRICS = (b"content-type", b"text/plain; version=0.0.4; charset=utf-8")


class ProcessGroup(Protocol):
    """Server processes that share a port. The one that gets a readiness or metrics request asks the others."""

    def join(self, answer: Callable[[Any], Any]) -> None: ...

    def ask_all(self, question: Any) -> list[Any]:
        """Sends `question` to every process, and returns their answers, with None for any that did not answer."""


class _GroupRegistry(CollectorRegistry):
    """The metrics of every process in a group, each labelled with its process.

    Values are not summed: a sum of gauges is meaningless, and a sum of counters would fall if a process did not answer.
    """

    def __init__(self, group: ProcessGroup) -> None:
        self._group = group

    def collect(self) -> Iterable[Metric]:
        merged: dict[str, Metric] = {}
        for number, families in enumerate(self._group.ask_all("metrics"), 1):
            for family in families or ():
                into = merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                for sample in family.samples:
                    into.add_sample(sample.name, sample.labels | {"process": str(number)}, sample.value)
        return merged.values()


class Probes:
    """Serves `/healthz`, `/readyz` and `/metrics`. Given a `group`, the last two cover all of its processes."""

    def __init__(
        self, registry: CollectorRegistry, is_ready: Callable[[], bool], why_not: str, group: ProcessGroup | None = None
    ) -> None:
        self._registry = _GroupRegistry(group) if group else registry
        self._is_ready, self._why_not, self._group = is_ready, why_not, group
        self._threads = ThreadPoolExecutor(2, "daypack-probe")
        if group:
            group.join(lambda question: is_ready() if question == "ready" else list(registry.collect()))

    @Route("GET", "/healthz", "nothing", responses("It runs.", json_content("Health")))
    async def get_health(self, _: Request) -> Response:
        """Check for life."""
        return 200, [JSON], _OK

    @Route("GET", "/readyz", "nothing", responses("They have.", json_content("Health"), 503))
    async def get_readiness(self, _: Request) -> Response:
        """Check that the views have caught up."""
        if self._group:
            answers = await asyncio.wrap_future(self._threads.submit(self._group.ask_all, "ready"))
        else:
            answers = [self._is_ready()]
        if None in answers:
            raise Unavailable(f"Process {answers.index(None) + 1} of {len(answers)} is starting, or does not answer.")
        if not all(answers):
            stuck = (f" The spec's function {function} has not returned." for function in stuck_functions().values())
            raise Unavailable(self._why_not + next(stuck, ""))
        return 200, [JSON], _OK

    @Route("GET", "/metrics", "any", responses("The metrics.", {"text/plain": {"schema": TEXT}}))
    async def get_metrics(self, _: Request) -> Response:
        """Get Prometheus metrics."""
        return 200, [_METRICS], await asyncio.wrap_future(self._threads.submit(generate_latest, self._registry))

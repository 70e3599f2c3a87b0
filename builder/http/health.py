"""The routes that builders and workers both have."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from prometheus_client import CollectorRegistry, Metric, generate_latest

from daypack.builder.http.problems import JSON, Response
from daypack.builder.http.request import Request
from daypack.builder.http.router import Route
from daypack.projections.errors import Unavailable
from daypack.projections.user_functions.time_limits import stuck_functions

_OK = b'{"status":"ok"}'
_METRICS = (b"content-type", b"text/plain; version=0.0.4; charset=utf-8")


class ProcessGroup(Protocol):
    """Processes that share a port. A probe reaches any one of them, which speaks for all."""

    def join(self, answer: Callable[[Any], Any]) -> None: ...

    def ask_all(self, question: Any) -> list[Any]:
        """Returns each process's answer, or None where there is none."""


class _Together(CollectorRegistry):
    """Labels each sample with its process. Gauges cannot be added up, and a sum would drop if one is silent."""

    def __init__(self, team: ProcessGroup) -> None:
        self._team = team

    def collect(self) -> Iterable[Metric]:
        merged: dict[str, Metric] = {}
        for number, families in enumerate(self._team.ask_all("metrics"), 1):
            for family in families or ():
                into = merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                for sample in family.samples:
                    into.add_sample(sample.name, sample.labels | {"process": str(number)}, sample.value)
        return merged.values()


def probe_routes(
    registry: CollectorRegistry, is_ready: Callable[[], bool], why_not: str, team: ProcessGroup | None = None
) -> list[Route]:
    threads = ThreadPoolExecutor(2, "daypack-probe")
    if team:
        team.join(lambda question: is_ready() if question == "ready" else list(registry.collect()))

    async def get_health(_: Request) -> Response:
        return 200, [JSON], _OK

    async def get_readiness(_: Request) -> Response:
        answers: list[Any] = await asyncio.wrap_future(threads.submit(team.ask_all, "ready")) if team else [is_ready()]
        if None in answers:
            raise Unavailable(f"Process {answers.index(None) + 1} of {len(answers)} is starting, or does not answer.")
        if not all(answers):
            stuck = (f" The spec's function {function} has not returned." for function in stuck_functions().values())
            raise Unavailable(why_not + next(stuck, ""))
        return 200, [JSON], _OK

    async def get_metrics(_: Request) -> Response:
        text = threads.submit(generate_latest, _Together(team) if team else registry)
        return 200, [_METRICS], await asyncio.wrap_future(text)

    return [
        Route("GET", "/healthz", "nothing", get_health),
        Route("GET", "/readyz", "nothing", get_readiness),
        Route("GET", "/metrics", "any", get_metrics),
    ]

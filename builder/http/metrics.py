"""Prometheus metrics. Every label comes from the code or the spec, and none from a request."""

from collections.abc import Callable, Iterator, Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from daypack.builder.fitting.packet import Packet
from daypack.projections.backend import Health
from daypack.projections.ingest.result import Published
from daypack.projections.spec.spec import Spec, Unit
from daypack.projections.user_functions.time_limits import stuck_functions

_FOLDED = {
    "events": "Events that this process has folded.",
    "repeats": "Events that had no effect, because they had been delivered before.",
    "differing_repeats": "Dead letters that had an earlier event's id and other content.",
    "dead_letters": "Records that could not be folded.",
    "late_events": "Events that the fold dropped, because an erasure covers them.",
}
_SIZES = (0, *(250 * 2**power for power in range(12)))


class _FoldCollector(Collector):
    """Reports to Prometheus the fold's counts of events, and the spec's functions that have run for over a second."""

    def __init__(self, counts: Callable[[], Mapping[str, int]]) -> None:
        self._counts = counts

    def collect(self) -> Iterator[CounterMetricFamily | GaugeMetricFamily]:
        counts = self._counts()
        for name, text in _FOLDED.items():
            yield CounterMetricFamily(f"daypack_{name}", text, counts.get(name, 0))
        text = "Calls of a function of the spec that have been running for over a second."
        family = GaugeMetricFamily("daypack_stuck_functions", text, labels=["function"])
        stuck = list(stuck_functions().values())
        for function in dict.fromkeys(stuck):
            family.add_metric([function], stuck.count(function))
        yield family


def _registry(counts: Callable[[], Mapping[str, int]], lag: Callable[[], int]) -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_FoldCollector(counts))
    _gauge(registry, "lag_records", "Records of the log that are not in the views yet.", lag)
    return registry


def _gauge(registry: CollectorRegistry, name: str, text: str, value: Callable[[], float]) -> None:
    Gauge(f"daypack_{name}", text, registry=registry).set_function(value)


def worker_registry(
    counts: Mapping[str, int], lag: Callable[[], int], freshness_s: Callable[[], float]
) -> CollectorRegistry:
    registry = _registry(lambda: counts, lag)
    _gauge(registry, "freshness_seconds", "From the log to the commit, for the last batch's oldest event.", freshness_s)
    return registry


class BuilderMetrics:
    def __init__(self, spec: Spec, health: Health, waiting: Callable[[], int], held: Callable[[], int]) -> None:
        self.registry = registry = _registry(lambda: health.stats().counts, lambda: health.stats().lag)
        staleness = "Events older than this are certain to be in the views."
        _gauge(registry, "staleness_seconds", staleness, lambda: health.stats().stale_s)
        _gauge(registry, "waiting_requests", "Requests that are waiting for the views or an erasure.", waiting)
        _gauge(registry, "held_body_bytes", "The request bodies in memory, as they count towards their limit.", held)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"daypack_{name}", text, labels, registry=registry)

        def by_unit(name: str, text: str) -> dict[str, Histogram]:
            histogram = Histogram(f"daypack_{name}", text, ["unit"], buckets=_SIZES, registry=registry)
            return {unit: histogram.labels(unit) for unit in get_args(Unit)}

        self.floor_errors = counter("floor_errors", "Requests whose budget was below the floor.")
        self._published = counter("published_events", "Events that were acknowledged.")
        self._unhandled = counter("unhandled_events", "Published events of a type that the spec does not handle.")
        self._erased = counter("erased_events", "Events that were rejected, because an erasure covers them.")
        self._sizes = by_unit("packet_size", "The sizes of the packets that were served.")
        self._margins = by_unit("packet_margin", "How much of the budget each packet left unused.")
        steps = counter("ladder_steps", "Packets that a step of the ladder cut.", "step", "kind", "sections")
        self._steps = {
            id(step): steps.labels(number, type(step).__name__, ",".join(name for name, _ in step.targets()))
            for number, (step, _) in enumerate(spec.rungs, 1)
        }

    def count_packet(self, packet: Packet) -> None:
        self._sizes[packet.unit].observe(packet.size)
        self._margins[packet.unit].observe(packet.margin)
        for step in packet.steps:
            self._steps[id(step)].inc()

    def count_published(self, published: Published) -> None:
        self._published.inc(published.accepted)
        if published.unhandled:
            self._unhandled.inc(sum(published.unhandled.values()))
        if published.erased:
            self._erased.inc(published.erased)

"""What the runtime reports about itself: commits, receipts, lag, partitions and health."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import get_args

from prometheus_client import Histogram, ProcessCollector, disable_created_metrics

from streams.messages.common import Event, Fault, ReasonCode, Receipt
from streams.runtime.metrics.market import MarketMetrics
from streams.runtime.metrics.reconciler import ReconcilerMetrics
from streams.runtime.metrics.series import Domain, Machines, Registry
from streams.topics import TOPIC_OF, Processor

STALLED_SECONDS = 120
_SURVEY_SECONDS = 5
_DOMAINS: dict[str, Callable[[Registry], Domain]] = {
    "market": MarketMetrics,
    "reconciler": ReconcilerMetrics,
}
_COMMIT_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    """One worker's metrics. The worker calls it; the server's thread only reads."""

    def __init__(self, processor: Processor) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = Registry()
        ProcessCollector(registry=registry)
        self._domain = _DOMAINS[processor.name](registry)
        self._restoring: set[int] | None = None  # None until the worker has joined its group
        self._surveyed: dict[int, float] = {}
        self._beat = time.monotonic()
        self._connected = True

        counter = registry.counter
        self._inputs = counter("inputs_total", "Input records answered.", "topic", "status")
        self._rejections = counter("rejections_total", "Rejections, by first reason.", "reason")
        self._outputs = counter("outputs_total", "Events published.", "topic")
        self._assignments = counter("assignments_total", "Partitions taken over.")
        self._commits = Histogram(
            "streams_commit_duration_seconds",
            "Time to commit a transaction.",
            buckets=_COMMIT_BUCKETS,
            registry=registry,
        )
        self._lag_records, self._lag_seconds, self._restore = (
            registry.partition_gauge(name, text, "partition", merge=max)
            for name, text in (
                ("lag_records", "Inputs not yet processed."),
                ("lag_seconds", "How far processing is behind the broker's clock."),
                ("restore_duration_seconds", "Time that loading the partition's state took."),
            )
        )
        self._last_fault = registry.gauge(
            "last_fault_timestamp_seconds", "When an input or a deadline last met a bug."
        )
        age = registry.gauge("heartbeat_age_seconds", "Time since the worker's loop last turned.")
        age.set_function(self._silence)
        ready = registry.gauge("ready", "1 while /readyz succeeds, else 0.")
        ready.set_function(lambda: self.why_unready() is None)

        # Prometheus sees an increase only in a series that it has already seen.
        for topic in processor.inputs:
            for status in ("accepted", "rejected"):
                self._inputs(topic, status)
        for topic in processor.outputs:
            self._outputs(topic)
        for code in get_args(ReasonCode):
            self._rejections(code)

    def assigned(self, partitions: Iterable[int]) -> None:
        """The group gave the worker these partitions, or none. Each is yet to be restored."""
        self._restoring = {*(self._restoring or ()), *partitions}

    def restored(self, partition: int, seconds: float) -> None:
        self._restoring = (self._restoring or set()) - {partition}
        self._assignments().inc()
        self._restore.set(partition, (str(partition),), seconds)

    def revoked(self, partitions: Iterable[int]) -> None:
        """Their gauges go, since another worker now reports them."""
        for partition in partitions:
            if self._restoring:
                self._restoring = self._restoring - {partition}
            self._surveyed.pop(partition, None)
            self.registry.drop(partition)

    def committed(self, partition: int, events: Iterable[Event], seconds: float) -> None:
        """A transaction with these events has committed, and took this long."""
        self._commits.observe(seconds)
        kinds: Counter[type[Event]] = Counter()
        inputs: Counter[tuple[str, str]] = Counter()
        reasons: Counter[ReasonCode] = Counter()
        for event in events:
            kinds[type(event)] += 1
            if isinstance(event, Receipt):
                inputs[event.topic, event.status] += 1
                if event.reasons:
                    reasons[event.reasons[0].code] += 1
            else:
                self._domain.count(partition, event)
        if kinds[Fault] or reasons["internal_error"]:
            self._last_fault.set_to_current_time()
        for code, count in reasons.items():
            self._rejections(code).inc(count)
        for kind, count in kinds.items():
            self._outputs(TOPIC_OF[kind]).inc(count)
        for (topic, status), count in inputs.items():
            self._inputs(topic.rpartition(".")[2], status).inc(count)

    def survey(self, partition: int, machines: Machines, now: int) -> None:
        """Reads the machines, at most every few seconds. All their work must be committed."""
        if time.monotonic() >= self._surveyed.get(partition, 0):
            self._surveyed[partition] = time.monotonic() + _SURVEY_SECONDS
            self._domain.survey(partition, machines, now)

    def lag(self, partition: int, records: int, seconds: float) -> None:
        """The inputs that wait, and how far the partition's clock is behind the broker's."""
        self._lag_records.set(partition, (str(partition),), records)
        self._lag_seconds.set(partition, (str(partition),), seconds)

    def heartbeat(self, *, connected: bool) -> None:
        """The loop is turning. Unless told, a worker that has lost Kafka would just look idle."""
        self._beat = time.monotonic()
        self._connected = connected

    def why_unhealthy(self) -> str | None:
        silence = self._silence()
        return f"the loop has not turned for {silence:.0f} s" if silence > STALLED_SECONDS else None

    def why_unready(self) -> str | None:
        restoring = self._restoring
        if restoring is None:
            return "joining the consumer group"
        if not self._connected:
            return "cannot reach Kafka"
        return f"restoring partitions {sorted(restoring)}" if restoring else self.why_unhealthy()

    def _silence(self) -> float:
        return time.monotonic() - self._beat

"""The pieces that keep the number of series bounded, and gauges true after a rebalance."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Protocol

from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from streams.machine import Machine
from streams.messages.common import Event

OTHERS = "(others)"

Labels = tuple[str, ...]
Merge = Callable[[list[float]], float]
Counters = Callable[..., Counter]  # gives the series with these labels
Machines = Mapping[str, Machine[Any]]


class Names:
    """The first names to come keep their own label. The rest share one.

    >>> names = Names(2)
    >>> [names.label(name) for name in "abca"]
    ['a', 'b', '(others)', 'a']
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._own: set[str] = set()

    def label(self, name: str) -> str:
        if len(self._own) < self._limit:
            self._own.add(name)
        return name if name in self._own else OTHERS


class PartitionGauge(Collector):
    """A gauge whose values belong to partitions. `merge` joins values with the same labels."""

    def __init__(self, name: str, documentation: str, labels: Labels, merge: Merge) -> None:
        self._name = name
        self._documentation = documentation
        self._labels = labels
        self._merge = merge
        self._values: dict[int, dict[Labels, float]] = {}

    def set(self, partition: int, labels: Labels, value: float) -> None:
        self._values.setdefault(partition, {})[labels] = value

    def replace(self, partition: int, values: Iterable[tuple[Labels, float]]) -> None:
        self._values[partition] = self._merged(values)

    def drop(self, partition: int) -> None:
        self._values.pop(partition, None)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        # This runs on the server's thread, and copying a dict is atomic.
        values = (item for own in self._values.copy().values() for item in own.copy().items())
        family = GaugeMetricFamily(self._name, self._documentation, labels=self._labels)
        for labels, value in self._merged(values).items():
            family.add_metric(labels, value)
        yield family

    def _merged(self, values: Iterable[tuple[Labels, float]]) -> dict[Labels, float]:
        groups: dict[Labels, list[float]] = {}
        for labels, value in values:
            groups.setdefault(labels, []).append(value)
        return {labels: self._merge(group) for labels, group in groups.items()}


def replace_all(
    gauges: Sequence[PartitionGauge], partition: int, rows: Sequence[tuple[str, Sequence[float]]]
) -> None:
    """A row is a label, and a value for each gauge."""
    for column, gauge in enumerate(gauges):
        gauge.replace(partition, (((label,), values[column]) for label, values in rows))


class Registry(CollectorRegistry):
    """Makes metrics whose names start with `streams_`."""

    def __init__(self) -> None:
        super().__init__()
        self._partition_gauges: list[PartitionGauge] = []

    def counter(self, name: str, text: str, *labels: str) -> Counters:
        counter = Counter(f"streams_{name}", text, labels, registry=self)
        return cache(counter.labels) if labels else lambda: counter  # `labels` is slow

    def gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"streams_{name}", text, labels, registry=self)

    def partition_gauge(self, name: str, text: str, *labels: str, merge: Merge) -> PartitionGauge:
        gauge = PartitionGauge(f"streams_{name}", text, labels, merge)
        self.register(gauge)
        self._partition_gauges.append(gauge)
        return gauge

    def drop(self, partition: int) -> None:
        for gauge in self._partition_gauges:
            gauge.drop(partition)


class Rivals:
    """Sums the errors of two forecasts, which the counter's last label tells apart."""

    def __init__(self, counter: Counters, forecasts: tuple[str, str]) -> None:
        self._counter = counter
        self._forecasts = forecasts
        self._totals: dict[Labels, float] = {}

    def add(self, labels: Labels, errors: tuple[float, float]) -> None:
        counters = [self._counter(*labels, forecast) for forecast in self._forecasts]
        total = self._totals.get(labels, 0)
        # After one wild value, all later errors would be rounded away. Prometheus takes a reset.
        if 0 < sum(errors) < total * 1e-12:
            total = 0
            for counter in counters:
                counter.reset()
        self._totals[labels] = total + sum(errors)
        for counter, error in zip(counters, errors, strict=True):
            counter.inc(error)


class Domain(Protocol):
    """The metrics that are particular to one kind of worker."""

    def count(self, partition: int, event: Event) -> None:
        """Takes a committed event."""

    def survey(self, partition: int, machines: Machines, now: int) -> None:
        """Reads committed state."""

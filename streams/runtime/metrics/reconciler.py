"""The metrics of hierarchies: gain over the base forecasts, coverage, tuning and gaps."""

from typing import TYPE_CHECKING, cast

from streams.messages.common import Event
from streams.messages.hierarchy import IssueScored, ReconciledForecast
from streams.runtime.metrics.series import (
    OTHERS,
    Counters,
    Machines,
    Names,
    Registry,
    Rivals,
    replace_all,
)

if TYPE_CHECKING:
    from streams.reconcile.machine import Hierarchy

HIERARCHIES = 20
DEPTHS = 6
SPANS = 12
HORIZONS = 12


class ReconcilerMetrics:
    def __init__(self, registry: Registry) -> None:
        self._hierarchies = Names(HIERARCHIES)
        self._spans = Names(SPANS)

        def counter(name: str, text: str, *labels: str) -> Counters:
            return registry.counter(f"reconciler_{name}_total", text, "hierarchy", *labels)

        self._issues = counter("issues", "Issues published.")
        self._missing = counter("missing_forecasts", "Nodes that lacked a base forecast.")
        self._windows = counter("windows", "Windows scored.")
        self._unobserved = counter("missing_observations", "Leaves with a gap in a scored window.")
        self._errors = Rivals(
            counter("squared_error", "Squared errors, summed.", "depth", "span", "forecast"),
            ("reconciled", "base"),
        )
        self._scored = counter("scored", "Values compared with an observation.", "span")
        self._covered = counter("covered", "Scored values inside their interval.", "span")
        self._nominal = counter("nominal_covered", "How many should have been inside.", "span")
        self._incoherence, self._shrinkage = (
            registry.partition_gauge(f"reconciler_{name}", text, "hierarchy", "horizon", merge=max)
            for name, text in (
                ("incoherence_ratio", "How far the latest base forecasts were from adding up."),
                ("shrinkage_ratio", "The shrinkage used in the latest issue."),
            )
        )
        self._status = [
            registry.partition_gauge(f"reconciler_{name}", text, "hierarchy", merge=sum)
            for name, text in (
                ("waiting_issues", "Issues that wait for base forecasts."),
                ("waiting_windows", "Published windows that wait for observations."),
            )
        ]

    def count(self, partition: int, event: Event) -> None:
        match event:
            case ReconciledForecast():
                self._count_issue(partition, self._hierarchies.label(event.hierarchy), event)
            case IssueScored():
                self._count_window(self._hierarchies.label(event.hierarchy), event)

    def survey(self, partition: int, machines: Machines, now: int) -> None:
        rows = [
            (self._hierarchies.label(name), cast("Hierarchy", machine).status())
            for name, machine in machines.items()
        ]
        replace_all(self._status, partition, rows)
        # Prometheus sees an increase only in a series that it has already seen.
        for hierarchy in dict(rows):
            for counter in (self._issues, self._missing, self._windows, self._unobserved):
                counter(hierarchy)

    def _count_issue(self, partition: int, hierarchy: str, issue: ReconciledForecast) -> None:
        if issue.part == 1:
            self._issues(hierarchy).inc()
            self._missing(hierarchy).inc(len(issue.missing))
        if hierarchy == OTHERS:
            return  # the latest value among many hierarchies would say nothing
        for horizon, incoherence, shrinkage in zip(
            issue.horizons, issue.incoherence, issue.shrinkage, strict=True
        ):
            if horizon <= HORIZONS:
                self._incoherence.set(partition, (hierarchy, str(horizon)), incoherence)
                if shrinkage is not None:
                    self._shrinkage.set(partition, (hierarchy, str(horizon)), shrinkage)

    def _count_window(self, hierarchy: str, window: IssueScored) -> None:
        self._windows(hierarchy).inc()
        self._unobserved(hierarchy).inc(len(window.unobserved))
        for score in window.scores:
            span = self._spans.label(score.span)
            depth = str(score.depth) if score.depth < DEPTHS else OTHERS
            errors = score.reconciled_squared_error, score.base_squared_error
            self._errors.add((hierarchy, depth, span), errors)
            self._scored(hierarchy, span).inc(score.count)
            self._covered(hierarchy, span).inc(score.covered)
            self._nominal(hierarchy, span).inc(score.count * window.interval)

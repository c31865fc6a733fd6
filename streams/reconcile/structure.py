"""The series of one window of a hierarchy, and how they add up."""

from collections.abc import Iterable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from streams.arrays import Bools, Floats, Ints
from streams.errors import InputError

# Up to this many entries a dense product is quicker than the call into a sparse one.
_DENSE_ENTRIES = 20_000


class Series(NamedTuple):
    """A node's sum over `span` steps, from step `start` of the window."""

    node: str
    span: int
    start: int


class Structure:
    """Every node at every span, over one window of the largest span.

    `edges` are (parent, child) pairs and `nodes` adds nodes that are on no edge. Span 1 is always
    present. `series` lists the upper series and then the leaves, each part sorted, so the leaves
    are `leaf_nodes` by the window's steps, and the order of the input leaves no trace.

    >>> structure = Structure([("total", "a"), ("total", "b")])
    >>> [series.node for series in structure.series]
    ['total', 'a', 'b']
    >>> structure.sum_up(np.array([1.0, 2.0]))
    array([3., 1., 2.])
    """

    def __init__(
        self,
        edges: Iterable[tuple[str, str]] = (),
        spans: Iterable[int] = (1,),
        nodes: Iterable[str] = (),
    ) -> None:
        edges = list(edges)
        under = _leaves_under(edges, nodes)
        self.spans = _nested(spans)
        self.window = self.spans[-1]
        self.nodes = tuple(sorted(under))
        self.leaf_nodes = tuple(node for node in self.nodes if node in under[node])
        self.leaf_nodes_under = under
        blocks = [(span, start) for span in self.spans for start in range(0, self.window, span)]
        every = [Series(node, *block) for node in self.nodes for block in blocks]
        is_leaf = np.array([span == 1 and node in under[node] for node, span, _ in every])
        order = np.argsort(is_leaf, kind="stable")

        self.series = tuple(every[row] for row in order)
        self.index = {series: row for row, series in enumerate(self.series)}
        self.uppers = len(every) - int(is_leaf.sum())
        """How many series are not leaves: `values[uppers:]` are the leaves' values."""
        self.leaves = self.series[self.uppers :]
        self.node_rows: Ints = order // len(blocks)
        """Each series' position in `nodes`."""

        column = {node: position for position, node in enumerate(self.leaf_nodes)}
        over_space = _indicator([sorted(column[leaf] for leaf in under[n]) for n in self.nodes])
        over_time = _indicator([range(start, start + span) for span, start in blocks])
        summing = sparse.kron(over_space, over_time, format="csr")[order[: self.uppers]]
        summing.eliminate_zeros()
        self._sparse_summing: Any = summing
        small = self.uppers * len(self.leaves) <= _DENSE_ENTRIES
        self.summing: Any = summing.toarray() if small else summing
        """S_top, (uppers, leaves): a NumPy array if small, else a SciPy sparse one."""
        self.sizes = self.sum_up(np.ones(len(self.leaves)))
        """How many leaves each series sums."""
        self.span_rows: Ints = np.searchsorted(self.spans, [series.span for series in self.series])
        """Each series' position in `spans`."""
        lengths = np.array(self.spans)[self.span_rows]
        by_node, by_size = lengths / lengths.sum(), self.sizes / self.sizes.sum()
        self.importance: Floats = 0.7 * by_node + 0.3 * by_size
        """Weights that sum to one. Mostly each node at each span counts the same, but partly each
        layer does, so that a total is not lost among its leaves."""
        self.importance_per_leaf: Floats = self.importance / self.sizes
        roots = sorted(under.keys() - {child for _, child in edges})
        rows = np.array([self.index[Series(root, self.window, 0)] for root in roots])
        self.totals: Ints = rows[rows < self.uppers]
        """The upper series that are a root over the whole window."""

    @cached_property
    def under_totals(self) -> Floats:
        """(leaves, totals), 1 where the total holds the leaf."""
        return np.ascontiguousarray(self.members(self.totals).T)

    @cached_property
    def totals_over(self) -> Floats:
        """How many totals hold each leaf, and at least one."""
        counts: Floats = np.maximum(self.under_totals.sum(axis=1), 1.0)
        return counts

    @cached_property
    def spreading(self) -> Any:
        """The transpose of `summing`."""
        return self.summing.T

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints] | None:
        """Leaf by leaf, the cells of an (uppers, uppers) matrix whose two series both hold it, and
        how many those are. None for a hierarchy so deep that they would outgrow its models."""
        by_leaf = self._sparse_summing.tocsc()
        counts = np.diff(by_leaf.indptr).astype(np.int64) ** 2
        if counts.sum() > max(self.uppers * len(self.leaves), _DENSE_ENTRIES):
            return None
        above = np.split(by_leaf.indices.astype(np.int64), by_leaf.indptr[1:-1])
        return np.concatenate([np.add.outer(own * self.uppers, own) for own in above], None), counts

    def members(self, rows: Ints) -> Floats:
        """(rows, leaves), 1 where that upper series holds the leaf."""
        members: Floats = self._sparse_summing[rows].toarray()
        return members

    def shared(self, leaves: Floats) -> Floats:
        """For each two upper series, the sum over the leaves in both: S_top diag(leaves) S_topᵀ."""
        if self._pairs is None:
            spread = self._sparse_summing.T.toarray("C") * leaves[:, None]
            return np.asarray(self._sparse_summing @ spread)
        cells, counts = self._pairs
        sums = np.bincount(cells, leaves.repeat(counts), self.uppers**2)
        return sums.astype(float, copy=False).reshape(self.uppers, self.uppers)

    def sum_up(self, leaves: Floats) -> Floats:
        """All series from finite leaves, along the first axis: the product with S."""
        return np.concatenate((self.summing.dot(leaves), leaves))

    def sum_observed(self, leaves: Floats) -> Floats:
        """Like `sum_up`, but a NaN leaf makes NaN of just the series that hold it."""
        gaps = np.isnan(leaves)
        sums = self.sum_up(np.where(gaps, 0.0, leaves))
        sums[self.share(gaps) > 0] = np.nan
        return sums

    def share(self, leaves: Bools) -> Floats:
        """The part of each series' leaves that is marked."""
        return self.sum_up(leaves.astype(float)) / self.sizes

    def incoherence(self, values: Floats) -> Floats:
        """What each upper series has beyond the sum of its leaves: the paper's x."""
        excess: Floats = values[: self.uppers] - self.summing.dot(values[self.uppers :])
        return excess


class Move:
    """Carries arrays over from one structure to another, by name. What is new gets zeros."""

    def __init__(self, old: Structure, new: Structure) -> None:
        rows = np.array([old.index.get(series, -1) for series in new.series])
        uppers, leaves = rows[: new.uppers], rows[new.uppers :]
        # Each holds the old position of every new entry, or a negative number.
        self.series: Ints = rows
        self.uppers: Ints = np.where(uppers < old.uppers, uppers, -1)
        self.leaves: Ints = leaves - old.uppers
        self.spans: Ints = np.array(
            [old.spans.index(span) if span in old.spans else -1 for span in new.spans]
        )


def carry(values: Floats, *positions: Ints) -> Floats:
    """Rearranges the last axes of `values` by one of a `Move`'s position arrays each."""
    for axis, old in enumerate(positions, -len(positions)):
        along = np.moveaxis(values, axis, 0)
        moved = np.zeros((len(old), *along.shape[1:]))
        moved[old >= 0] = along[old[old >= 0]]
        values = np.moveaxis(moved, 0, axis)
    return np.ascontiguousarray(values)


def _leaves_under(
    edges: Iterable[tuple[str, str]], nodes: Iterable[str]
) -> dict[str, frozenset[str]]:
    children: dict[str, list[str]] = {node: [] for node in sorted(nodes)}
    for parent, child in sorted(edges):
        children.setdefault(parent, []).append(child)
        children.setdefault(child, [])
    if not children:
        raise InputError("a hierarchy needs at least one node")
    try:
        upwards = list(TopologicalSorter(children).static_order())
    except CycleError as error:
        cycle = " -> ".join(repr(node) for node in reversed(error.args[1]))
        raise InputError(f"the edges form a cycle, {cycle}: no node may contain itself") from None
    under: dict[str, frozenset[str]] = {}
    for node in upwards:
        below = frozenset[str]().union(*(under[child] for child in children[node]))
        under[node] = below or frozenset([node])
    return under


def _nested(spans: Iterable[int]) -> tuple[int, ...]:
    ordered = tuple(sorted({1, *spans}))
    for span in ordered:
        if span < 1:
            raise InputError(f"a span must be at least one step, not {span}")
        if ordered[-1] % span:
            raise InputError(
                f"a span of {span} steps does not nest: "
                f"it must divide the largest span, of {ordered[-1]} steps"
            )
    return ordered


def _indicator(rows: list[Any]) -> Any:
    """A sparse matrix with ones in the listed columns of each row."""
    columns = np.concatenate(rows)
    offsets = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(len(columns)), columns, offsets))

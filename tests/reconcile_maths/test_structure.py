import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streams.errors import InputError
from streams.reconcile.structure import Series, Structure

pairs = st.tuples(st.integers(0, 7), st.integers(0, 7)).filter(lambda pair: pair[0] != pair[1])
graphs = st.lists(pairs.map(lambda pair: tuple(map(str, sorted(pair)))), min_size=1, max_size=14)
spans = st.sampled_from([(1,), (2, 4), (2, 3, 6), (1, 6, 12, 24), (4, 96)])


def reaches(edges, node, leaf):
    return node == leaf or any(reaches(edges, child, leaf) for up, child in edges if up == node)


@given(graphs, spans)
def test_a_series_sums_each_leaf_that_it_reaches_once(edges, spans):
    structure = Structure(edges, spans)
    under = {(n, m): reaches(edges, n, m) for n in structure.nodes for m in structure.leaf_nodes}
    expected = [
        [under[node, leaf.node] and start <= leaf.start < start + span for leaf in structure.leaves]
        for node, span, start in structure.series
    ]
    assert np.array_equal(structure.sum_up(np.eye(len(structure.leaves))), expected)
    uppers = np.array(expected[: structure.uppers], float)
    assert np.array_equal(structure.spreading @ np.eye(len(uppers)), uppers.T)
    assert np.array_equal(structure.members(np.arange(len(uppers))), uppers)


@given(graphs, spans)
@example([(f"sum {n}", child) for n in range(50) for child in (f"sum {n + 1}", str(n))], (1,))
def test_two_series_share_the_leaves_that_both_hold(edges, spans):
    """The example is too deep for its pairs of series to be listed."""
    structure = Structure(edges, spans)
    leaves = np.arange(len(structure.leaves)) + 1.0
    uppers = structure.sum_up(np.eye(len(leaves)))[: structure.uppers]
    assert np.array_equal(structure.shared(leaves), (uppers * leaves) @ uppers.T)


@given(graphs, spans)
def test_the_order_of_the_input_leaves_no_trace(edges, spans):
    assert Structure(edges, spans).series == Structure(edges[::-1], spans[::-1]).series


def test_a_day_of_hours():
    structure = Structure(nodes=["meter"], spans=(6, 12, 24))
    assert (structure.window, structure.uppers, len(structure.leaves)) == (24, 7, 24)
    assert structure.sizes[structure.index[Series("meter", 12, 12)]] == 12


def test_a_gap_reaches_only_the_sums_that_hold_it():
    structure = Structure([("left", "a"), ("right", "b")])
    sums = structure.sum_observed(np.array([np.nan, 2.0]))
    np.testing.assert_array_equal(sums, [np.nan, 2, np.nan, 2])


def test_a_chain_deeper_than_the_recursion_limit():
    assert Structure([(str(n), str(n + 1)) for n in range(3000)]).leaf_nodes == ("3000",)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"edges": [("a", "b"), ("b", "c"), ("c", "a")]}, "'a' -> 'b' -> 'c' -> 'a'"),
        ({"edges": [("a", "a")]}, "'a' -> 'a'"),
        ({}, "at least one node"),
        ({"nodes": ["a"], "spans": (5, 24)}, "5 steps does not nest"),
        ({"nodes": ["a"], "spans": (0,)}, "at least one step"),
    ],
)
def test_what_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        Structure(**arguments)

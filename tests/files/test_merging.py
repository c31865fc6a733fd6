"""The merge sorts on one number per row. It must give what polars' sort on every column does."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from streams.files.merging import merge
from streams.files.sheet import ROW


@pytest.mark.parametrize(("rows", "distinct"), [(0, 1), (1, 1), (300, 2), (3_000, 100_000)])
def test_the_order_is_that_of_the_keys(rows, distinct):
    """Six columns of 3,000 different values have more combinations than 64 bits can count."""
    random = np.random.default_rng(rows)
    numbers = pl.DataFrame(random.integers(distinct, size=(rows, 6)), schema=list("abcdef"))
    frame = numbers.select(
        node=pl.format("né{}", "a"),
        span=pl.when(pl.col("b") > 0).then(pl.format("P{}D", "b")),
        issued=(pl.col("c") - 1).cast(pl.Datetime("us", "UTC")),
        quantile=pl.col("d") / distinct,
        time=pl.col("e").cast(pl.Datetime("us", "UTC")),
        seller=pl.col("f").cast(pl.String),
    )
    keys, dropped = frame.columns, Counter()
    frame = frame.with_columns(value=random.random(rows)).with_row_index(ROW)
    merged = merge([frame[:100], frame[100:]], ["one", "two"], True, dropped)
    assert_frame_equal(merged, frame.drop(ROW).unique(keys, keep="last").sort(keys))
    assert dropped.total() == rows - merged.height

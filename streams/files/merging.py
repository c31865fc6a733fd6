"""Merges the rows of one or more files into a sorted table, and refuses rows that disagree."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl

from streams.arrays import Bools, Ints
from streams.errors import InputError
from streams.files.frames import starts_run
from streams.files.sheet import ROW

_FILE = " file"
_NAMES = (["market"], ["seller"], ["node"], ["parent", "child"])


def merge(
    frames: list[pl.DataFrame], files: list[str], keep_last: bool, dropped: Counter[str]
) -> pl.DataFrame:
    """Each frame has its key columns, in the order of sorting, and then `value` and `ROW`."""
    frame = pl.concat(
        frame.hstack([pl.repeat(number, frame.height, dtype=pl.Int32, eager=True).alias(_FILE)])
        for number, frame in enumerate(frames)
    )
    keys = frame.drop("value", ROW, _FILE, strict=False).columns
    frame = _by_column(frame, _coded)
    for names in _NAMES:
        if names[0] in frame:
            _refuse_twins(frame, names, files)
    ranks = _ranks(frame[keys])
    rows = ranks.argsort(kind="stable")
    ranks = ranks[rows]
    if (ranks[1:] == ranks[:-1]).any():
        rows = rows[_last_of_each(frame[rows], keys, files, keep_last, dropped)]
    order = pl.Series(rows, dtype=pl.get_index_type())
    return _by_column(frame.drop(ROW, _FILE), lambda column: _decoded(column.gather(order)))


def _last_of_each(
    frame: pl.DataFrame, keys: list[str], files: list[str], keep_last: bool, dropped: Counter[str]
) -> Bools:
    """Which rows of a sorted frame to keep."""
    first = frame.select(starts_run(*keys)).to_series()
    differs = ~first & frame.select(starts_run(*frame.drop(ROW, _FILE).columns)).to_series()
    if differs.any() and not keep_last:
        one, other = frame.slice(differs.arg_true()[0] - 1, 2).rows(named=True)
        about = ", ".join(f"{key} {one[key]}" for key in keys if one[key] not in (None, key))
        raise InputError(
            f"{_places(one, other, files)}: two values, {one['value']} and {other['value']}, for "
            f"{about}; remove one, name the column that tells them apart with --column, "
            "or pass --keep-last"
        )
    dropped["repeated"] = int((~first & ~differs).sum())
    dropped["replaced by a later row"] = int(differs.sum())
    return first.shift(-1, fill_value=True).to_numpy()


def spelling(name: str) -> str:
    """What is left of a name without the differences that typing makes.

    >>> spelling("ACME  Ltd.")
    'acme ltd'
    """
    return " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())


def _by_column(frame: pl.DataFrame, change: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    """A `select` would first copy a large file's whole frame into one piece of memory."""
    with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
        return pl.DataFrame(list(threads.map(change, frame)))


def _coded(column: pl.Series) -> pl.Series:
    """Text as small numbers in its own order, which are quicker to compare and to move."""
    if column.dtype != pl.String:
        return column
    return column.cast(pl.Enum(column.unique().drop_nulls().sort()))


def _decoded(column: pl.Series) -> pl.Series:
    if not isinstance(column.dtype, pl.Enum):
        return column
    # A cast would copy the text for each row.
    return column.dtype.categories.gather(column.to_physical()).alias(column.name)


def _ranks(keys: pl.DataFrame) -> Ints:
    """One number per row that sorts as the row does. Sorting on several columns is far slower."""
    ranks, room = np.zeros(keys.height, np.int64), 1
    for column in _by_column(keys, _rank):
        codes = column.to_numpy()
        count = int(codes.max(initial=0)) + 1
        if room * count >= 2**63:
            ranks, room = np.unique(ranks, return_inverse=True)[1], keys.height
        ranks *= count
        ranks += codes
        room *= count
    return ranks


def _rank(column: pl.Series) -> pl.Series:
    own = column.to_physical()
    if not isinstance(column.dtype, pl.Enum):
        own = own.unique().sort().search_sorted(own)
    return (own.cast(pl.UInt32) + 1).fill_null(0).alias(column.name)  # null comes first


def _refuse_twins(frame: pl.DataFrame, columns: list[str], files: list[str]) -> None:
    """Acme and ACME may be one seller or two. Either guess would move money."""
    seen: dict[str, dict[str, Any]] = {}
    for column in columns:
        firsts = frame[ROW, _FILE, column][frame[column].arg_unique()].rename({column: "name"})
        for row in firsts.iter_rows(named=True):
            twin = seen.setdefault(spelling(row["name"]), row)
            if twin["name"] != row["name"]:
                raise InputError(
                    f"{_places(twin, row, files)}: is {twin['name']!r} the same as {row['name']!r}?"
                    " Spell them alike if so, or else rename one"
                )


def _places(one: dict[str, Any], other: dict[str, Any], files: list[str]) -> str:
    elsewhere = "" if one[_FILE] == other[_FILE] else f"{files[other[_FILE]]}, "
    return f"{files[one[_FILE]]}, row {one[ROW]} and {elsewhere}row {other[ROW]}"

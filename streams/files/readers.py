"""The five kinds of input table, each read into one form.

A table comes back sorted by its other columns, with one finite value for each combination of them,
and with times in UTC.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import polars as pl

from streams import limits
from streams.errors import InputError
from streams.files import cells, layouts
from streams.files.dialect import Dialect, fold
from streams.files.instants import instants
from streams.files.merging import merge
from streams.files.sheet import ROW, Dropped, Sheet
from streams.files.sources import Source, files_in, open_sheet

DEFAULT_MARKET = "market"

_AS_SAVED = Dialect()
_PARSERS: dict[str, Callable[[Sheet, str], pl.Series]] = {
    "gate": instants,
    "issued": instants,
    "quantile": cells.levels,
    "span": cells.spans,
}


class Table(NamedTuple):
    frame: pl.DataFrame
    dropped: list[Dropped]


def read_forecasts(
    source: Source,
    dialect: Dialect = _AS_SAVED,
    *,
    market: str | None = None,
    seller: str | None = None,
    gate: datetime | None = None,
) -> Table:
    """Columns: market, gate, seller, quantile, time, value. Arguments stand in for absent ones."""

    def read(sheet: Sheet) -> pl.DataFrame:
        layouts.find_time(sheet)
        days = layouts.predico_zone(sheet)
        layouts.keep_hub_quantiles(sheet)
        _find_market(sheet, market)
        _find_or_fill(sheet, "seller", seller)
        _find_or_fill(sheet, "gate", gate)
        sheet.find("quantile")
        if not sheet.find("value"):
            layouts.stack_forecasts(sheet)
        _find_or_fill(sheet, "market", DEFAULT_MARKET)
        _find_or_fill(sheet, "seller", layouts.hub_model(sheet))
        _find_or_fill(sheet, "quantile", 0.5)
        sheet.require("seller")
        if "gate" not in sheet.roles and days:
            frame = _parse(sheet, "market", "seller", "quantile")
            return frame.insert_column(1, layouts.predico_gates(frame["time"], days).alias("gate"))
        return _after_cutoff(sheet, _parse(sheet, "market", "gate", "seller", "quantile"), "gate")

    return _read(source, dialect, "forecasts", read, ("model-output", "forecasts.csv"))


def read_outcomes(
    source: Source,
    dialect: Dialect = _AS_SAVED,
    *,
    market: str | None = None,
    markets: Collection[str] = (),
) -> Table:
    """Columns: market, time, value. The source may have a column for each of `markets`."""

    def read(sheet: Sheet) -> pl.DataFrame:
        layouts.find_time(sheet)
        _find_market(sheet, market)
        layouts.find_observed(sheet, "market", markets, market)
        _find_or_fill(sheet, "market", DEFAULT_MARKET)
        return _parse(sheet, "market")

    parts = ("measurements.csv", "target-data/time-series.csv", "target-data")
    return _read(source, dialect, "observations", read, parts)


def read_base_forecasts(
    source: Source,
    dialect: Dialect = _AS_SAVED,
    *,
    node: str | None = None,
    issued: datetime | None = None,
) -> Table:
    """Columns: issued, node, span (null for one step), time, value."""

    def read(sheet: Sheet) -> pl.DataFrame:
        layouts.find_time(sheet)
        _find_or_fill(sheet, "node", node)
        _find_or_fill(sheet, "issued", issued)
        _find_or_fill(sheet, "span", "")
        layouts.find_forecast_value(sheet)
        return _after_cutoff(sheet, _parse(sheet, "issued", "node", "span"), "issued")

    return _read(source, dialect, "base forecasts", read)


def read_node_observations(
    source: Source, dialect: Dialect = _AS_SAVED, *, node: str | None = None
) -> Table:
    """Columns: node, time, value. The source may have a column per node."""

    def read(sheet: Sheet) -> pl.DataFrame:
        layouts.find_time(sheet)
        _find_or_fill(sheet, "node", node)
        layouts.find_observed(sheet, "node", (), node)
        return _parse(sheet, "node")

    return _read(source, dialect, "observations", read)


def read_edges(source: Source, dialect: Dialect = _AS_SAVED) -> Table:
    """Columns: parent, child."""

    def read(sheet: Sheet) -> pl.DataFrame:
        sheet.require("parent", "child")
        sheet.keep(~sheet.blank("parent"), "with no parent")  # as lists of nodes show their root
        names = {role: cells.names(sheet, role) for role in ("parent", "child")}
        return pl.DataFrame({**names, ROW: sheet.frame[ROW]})

    return _read(source, dialect, "edges", read)


def _find_or_fill(sheet: Sheet, role: str, given: object) -> None:
    """What is given outranks a column that only has another tool's name for the role."""
    if not sheet.find(role, None if given is None else [role]) and given is not None:
        sheet.derive(role, pl.lit(given))


def _find_market(sheet: Sheet, given: str | None) -> None:
    _find_or_fill(sheet, "market", given)
    if "market" not in sheet.roles:
        layouts.find_hub_market(sheet)


def _parse(sheet: Sheet, *keys: str) -> pl.DataFrame:
    """These columns, then time, value and the row's number, for the rows that have a value."""
    sheet.require(*keys)
    if sheet.cells("value").has_nulls():
        sheet.keep(~(sheet.blank("time") & sheet.blank("value")), "with neither time nor value")
    values = cells.numbers(sheet, "value")
    series = pl.DataFrame({key: _PARSERS.get(key, cells.names)(sheet, key) for key in keys})
    # A row with no value still shows, by its place, which pass of a repeated hour the others are.
    times = instants(sheet, "time", series)
    sheet.frame = series.with_columns(sheet.frame[ROW], time=times, value=values)
    sheet.keep(values.is_finite(), "whose value is empty, NaN or infinite")
    most = limits.MAGNITUDE
    sheet.keep(sheet.frame["value"].is_between(-most, most), f"beyond ±{most:g}")
    return sheet.frame[[*keys, "time", "value", ROW]]  # `select` would copy them all


def _after_cutoff(sheet: Sheet, frame: pl.DataFrame, origin: str) -> pl.DataFrame:
    """Nixtla's cutoff is the last step that was known, so the forecast dates from the next."""
    if fold(sheet.roles[origin]) != "cutoff":
        return frame
    keys = [key for key in ("market", origin) if key in frame]
    return frame.with_columns(pl.col("time").min().over(keys).alias(origin))


def _read(
    source: Source,
    dialect: Dialect,
    what: str,
    read: Callable[[Sheet], pl.DataFrame],
    parts: tuple[str, ...] = (),
) -> Table:
    names, frames = [], []
    dropped: Counter[str] = Counter()
    for sheet in _sheets(source, dialect, what, parts):
        frames.append(read(sheet))
        names.append(sheet.name)
        dropped.update(sheet.dropped)
    frame = merge(frames, names, dialect.keep_last, dropped)
    counts = [Dropped(what, rows, why) for why, rows in dropped.items() if rows]
    if frame.is_empty():
        found = "; ".join(f"{count.rows:,} {count.why}" for count in counts) or "only a header"
        raise InputError(f"{names[0] if len(names) == 1 else source}: no usable rows: {found}")
    return Table(frame, counts)


def _sheets(source: Source, dialect: Dialect, what: str, parts: tuple[str, ...]) -> Iterator[Sheet]:
    """A folder stands for the first of `parts` that it has, or else for all its tables."""
    if isinstance(source, str | PathLike):
        source = next(filter(Path.exists, (Path(source, part) for part in parts)), Path(source))
    if not (isinstance(source, Path) and source.is_dir()):
        yield open_sheet(source, dialect, what)
        return
    for path in files_in(source):
        sheet = open_sheet(path, dialect, what)
        layouts.add_partition_columns(sheet, source)
        yield sheet

"""Arranges tables of forecasts and outcomes into markets and rounds.

A file does not say which levels and steps a round asked for, so the majority of its sellers does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from streams.analysis.pairing import pair_markets
from streams.analysis.replay import Delay
from streams.arrays import Bools, Floats, Ints
from streams.errors import InputError
from streams.files import Dropped
from streams.files.frames import instants, millis, runs, starts_run
from streams.messages.common import listing
from streams.times import to_millis

_SUBMISSION = ("market", "gate", "seller")


class Round(NamedTuple):
    gate: int
    times: Ints  # (steps,)
    sellers: list[str]  # those with a value for every level and step
    forecasts: Floats  # (sellers, levels, steps)
    outcomes: Floats  # (steps,) NaN where there is none


class Market(NamedTuple):
    name: str
    levels: list[float]
    rounds: list[Round]

    def outcomes(self) -> tuple[Ints, Floats]:
        """The times and values of the outcomes that the rounds ask for, each once."""
        times = np.concatenate([round.times for round in self.rounds])
        values = np.concatenate([round.outcomes for round in self.rounds])
        times, firsts = np.unique(times, return_index=True)
        known = ~np.isnan(values[firsts])
        return times[known], values[firsts][known]


@dataclass(frozen=True)
class History:
    markets: list[Market]
    outcomes: pl.DataFrame  # market, time, value: those that some round asks for
    delay: Delay
    dropped: list[Dropped]


def arrange(
    forecasts: pl.DataFrame,
    outcomes: pl.DataFrame,
    delay: Delay,
    levels: Sequence[float] | None = None,
) -> History:
    """Takes tables as `read_forecasts` and `read_outcomes` give them."""
    ahead, times, gates = forecasts, forecasts["time"], forecasts["gate"]
    if (times < gates).any():
        ahead = forecasts.filter(delay.ends(millis(times)) >= millis(gates))
    if ahead.is_empty():
        raise InputError(
            "every forecast is for a step whose outcome was known at its gate; "
            "if outcomes come late, say how late with --delay"
        )
    wanted, levels_of = _at_levels(ahead, levels)
    grids = _Grids(wanted, outcomes)
    markets = grids.markets(levels_of)
    if not any(round.sellers for market in markets for round in market.rounds):
        raise InputError(
            f"no seller has every step of a round at all the levels {markets[0].levels}; "
            "choose fewer with --levels"
        )
    used = _asked_outcomes(markets)
    if used.is_empty():
        raise InputError(
            "no observation is at a step that was forecast: the forecasts cover "
            f"{_reach(forecasts)}, and the observations {_reach(outcomes)}; "
            "check the names, the times and --timezone"
        )
    absent = f"of partial submissions ({grids.partial:,}), whose sellers count as absent"
    left_out = {
        "for steps whose outcome was known at the gate": forecasts.height - ahead.height,
        "at levels that the market does not use": ahead.height - wanted.height,
        "for steps that most sellers in the round left out": grids.extra_rows,
        absent: grids.partial_rows,
    }
    dropped = [Dropped("forecasts", rows, why) for why, rows in left_out.items()]
    dropped.append(Dropped("observations", outcomes.height - used.height, "that no round asks for"))
    return History(markets, used, delay, [each for each in dropped if each.rows])


def _at_levels(
    rows: pl.DataFrame, levels: Sequence[float] | None
) -> tuple[pl.DataFrame, dict[str, list[float]]]:
    """The rows at each market's levels, and those levels.

    By default they are those from most sellers and in most submissions, so that one keen seller
    excludes no other.
    """
    offers = rows.filter(starts_run(*_SUBMISSION, "quantile")).group_by("market", "quantile")
    offered = chosen = offers.agg(pl.len(), pl.col("seller").n_unique())
    if levels:
        chosen = offered.filter(pl.col("quantile").is_in(levels))
        if chosen.is_empty():
            raise InputError(f"no forecast is at the levels {', '.join(map(str, levels))}")
    else:
        for count in (pl.col("seller"), pl.col("len")):
            chosen = chosen.filter(2 * count > count.max().over("market"))
    if chosen.height < offered.height:
        rows = rows.join(chosen, ["market", "quantile"], "semi", maintain_order="left")
    by_market = chosen.group_by("market").agg("quantile").rows()
    return rows, {market: sorted(levels or own) for market, own in by_market}


class _Grids:
    """Cuts sorted rows into a grid per round, and counts the rows that fit none."""

    def __init__(self, rows: pl.DataFrame, outcomes: pl.DataFrame) -> None:
        self._gates, self._times = rows["gate"], millis(rows["time"])
        self._levels, self._values = rows["quantile"].to_numpy(), rows["value"].to_numpy()
        self._level_starts = starts = runs(rows, *_SUBMISSION, "quantile")
        firsts = rows[starts[:-1]]  # every longer run starts at one of these few rows
        self._markets = {
            name: slice(starts[own.start], starts[own.stop])
            for name, own in _by_market(firsts).items()
        }
        self._round_starts = starts[runs(firsts, "market", "gate")]
        self._submission_starts = starts[runs(firsts, *_SUBMISSION)]
        self._sellers = rows["seller"].gather(self._submission_starts[:-1]).to_list()
        self._observed = _by_market(outcomes)
        self._outcomes = millis(outcomes["time"]), outcomes["value"].to_numpy()
        self.partial = self.partial_rows = self.extra_rows = 0

    def markets(self, levels: dict[str, list[float]]) -> list[Market]:
        paired = pair_markets(list(self._markets), list(self._observed))
        observed = {name: self._observed[other] for name, other in paired.items()}
        return [
            Market(
                name, levels[name], self._rounds(own, levels[name], observed.get(name, slice(0)))
            )
            for name, own in self._markets.items()
        ]

    def _rounds(self, market: slice, levels: list[float], observed: slice) -> list[Round]:
        lengths = np.sort(np.diff(_within(self._level_starts, market)))
        usual_steps = lengths[(len(lengths) - 1) // 2]
        # The last entry stands for any step that has no outcome.
        known = np.append(self._outcomes[0][observed], np.iinfo(np.int64).max)
        truth = np.append(self._outcomes[1][observed], np.nan)
        rounds = []
        for start, end in pairwise(_within(self._round_starts, market).tolist()):
            steps, sellers, grid = self._grid(slice(start, end), levels)
            if grid.size > end - start:
                asked, complete = self._sift(~np.isnan(grid), usual_steps)
                steps, grid = steps[asked], grid[complete][:, :, asked]
                sellers = list(compress(sellers, complete))
            places = known.searchsorted(steps)
            outcomes = np.where(known[places] == steps, truth[places], np.nan)
            rounds.append(Round(to_millis(self._gates[start]), steps, sellers, grid, outcomes))
        return rounds

    def _grid(self, own: slice, levels: list[float]) -> tuple[Ints, list[str], Floats]:
        """Every step and seller of a round's rows, and their values, with NaN in the gaps."""
        first, last = self._submission_starts.searchsorted((own.start, own.stop))
        sellers, times = self._sellers[first:last], self._times[own]
        if len(times) % (len(sellers) * len(levels)) == 0:
            series = times.reshape(len(sellers) * len(levels), -1)
            if (series == series[0]).all() and (series[0, 1:] > series[0, :-1]).all():  # no gaps
                return series[0], sellers, self._values[own].reshape(len(sellers), len(levels), -1)
        steps = np.unique(times)
        grid = np.full((len(sellers), len(levels), len(steps)), np.nan)
        level_of = np.searchsorted(levels, self._levels[own])
        seller_of = np.arange(len(sellers)).repeat(np.diff(_within(self._submission_starts, own)))
        grid[seller_of, level_of, steps.searchsorted(times)] = self._values[own]
        return steps, sellers, grid

    def _sift(self, offered: Bools, usual_steps: int) -> tuple[Bools, Bools]:
        """The steps that a round asked for, and the sellers who offered them all.

        A step from just half of the sellers counts, unless the round would be unusually long.
        """
        offers = offered.any(axis=1).sum(axis=0)
        asked = 2 * offers >= offers.max()
        if asked.sum() > usual_steps:
            asked = 2 * offers > offers.max()
        complete = np.asarray(offered[:, :, asked].all(axis=(1, 2)))
        self.partial += int((~complete).sum())
        self.partial_rows += int(offered[~complete].sum())
        self.extra_rows += int(offered[complete][:, :, ~asked].sum())
        return asked, complete


def _by_market(table: pl.DataFrame) -> dict[str, slice]:
    starts = runs(table, "market")
    names = table["market"].gather(starts[:-1])
    return {name: slice(*own) for name, own in zip(names, pairwise(starts), strict=True)}


def _within(starts: Ints, rows: slice) -> Ints:
    """The starts of the runs that make up these rows, and then their end."""
    return starts[starts.searchsorted(rows.start) : starts.searchsorted(rows.stop) + 1]


def _asked_outcomes(markets: list[Market]) -> pl.DataFrame:
    times, values = zip(*map(Market.outcomes, markets), strict=True)
    owners = np.repeat(np.arange(len(markets)), list(map(len, times)))
    return pl.DataFrame(
        {
            "market": pl.Series([market.name for market in markets]).gather(owners),
            "time": instants(np.concatenate(times)),
            "value": np.concatenate(values),
        }
    )


def _reach(table: pl.DataFrame) -> str:
    names = listing(list(_by_market(table)), 3)
    return f"{names} from {table['time'].min()!s} to {table['time'].max()!s}"

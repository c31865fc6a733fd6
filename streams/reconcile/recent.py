"""What the latest errors and observations of the leaves suggest about the next window."""

import math
from functools import cache

import numpy as np
from msgspec import Struct

from streams.arrays import Floats
from streams.reconcile.forecast import Memo
from streams.reconcile.structure import Move, Structure, carry
from streams.reconcile.variances import Running

TO_LEVEL = 4  # the row of the candidate that pulls towards the long-run level
_BIAS_FORGETTING = 0.8
_LEVEL_WINDOWS = 20  # how many independent windows the long-run level remembers
_FADING = 4.0  # over the length of a window, the latest error falls by e to this power


class Recent(Struct):
    """All arrays are (leaves,)."""

    errors: Floats  # of the base forecasts, in the latest window; zero in a gap
    values: Floats  # as last observed
    fresh: Floats  # 1 where the latest window was observed, else 0
    bias: Running
    level: Running  # as for a window that starts at step 0, so by time of day if that is a day
    latest: int | None = None  # the first step of the latest window
    usual_age: float = 0.0  # of the latest window, at the issues that are learnt from

    @classmethod
    def empty(cls, structure: Structure) -> "Recent":
        size = len(structure.leaves)
        errors, values, fresh = np.zeros((3, size))
        return cls(errors, values, fresh, Running.empty(size), Running.empty(size))

    def age(self, step: int) -> int:
        return 0 if self.latest is None else step - self.latest

    def usual(self, structure: Structure, step: int) -> Floats:
        return _turned(self.level.mean, structure.window, step)

    def candidates(self, structure: Structure, base: Floats, step: int) -> Floats:
        """Six corrections of the leaves, in the order of the default method's beliefs."""
        by_node, age = (-1, structure.window), self.age(step)
        fading, averaging = _profiles(structure.window)
        rows = np.empty((6, len(base)))
        grids = rows.reshape(6, *by_node)
        latest, to_latest, to_profile, swing = grids[0], grids[2], grids[3], grids[5]
        np.multiply(self.errors.reshape(by_node)[:, -1:], fading, out=latest)
        rows[1] = self.bias.mean
        np.subtract(_turned(self.values, structure.window, age), base, out=rows[3])
        to_latest[:] = to_profile.dot(averaging)
        to_profile -= to_latest
        np.subtract(self.usual(structure, step), base, out=rows[TO_LEVEL])
        rows[:5] *= self.fresh
        if age > self.usual_age:  # staler than what the coefficients were learnt on
            rows[:4] *= math.exp(_FADING * (self.usual_age - age) / structure.window)
        forecast = base.reshape(by_node)
        np.subtract(forecast, forecast.dot(averaging), out=swing)
        return rows

    def plausible(self, observed: Floats, base: Floats, bound: Floats) -> Floats:
        """The observations, held to within `bound` of their forecasts or the last observations."""
        low, high = np.minimum(base, self.values), np.maximum(base, self.values)
        return np.minimum(np.maximum(observed, low - bound), high + bound)

    def add(
        self,
        structure: Structure,
        memo: Memo,
        values: Floats,
        errors: Floats,
        known: Floats | None,
        overlap: float,
    ) -> None:
        forgetting = 1 - 1 / (_LEVEL_WINDOWS * overlap)
        # `known` is the same at all of a node's steps, so it needs no turning.
        self.level.add(forgetting, _turned(values, structure.window, -memo.step), known)
        self.bias.add(_BIAS_FORGETTING, errors, known)
        if memo.age > 0:
            self.usual_age += (memo.age - self.usual_age) * (0.05 if self.usual_age else 1.0)
        if self.age(memo.step) < 0:  # a window whose observations came late is not the latest
            return
        self.latest = memo.step
        if known is None:
            self.errors, self.values = errors, values
            self.fresh.fill(1.0)
        else:
            self.errors, self.values = errors * known, np.where(known, values, self.values)
            self.fresh = known.copy()

    def moved(self, move: Move) -> "Recent":
        return Recent(
            carry(self.errors, move.leaves),
            carry(self.values, move.leaves),
            carry(self.fresh, move.leaves),
            self.bias.moved(move.leaves),
            self.level.moved(move.leaves),
            self.latest,
            self.usual_age,
        )


def _turned(values: Floats, window: int, steps: int) -> Floats:
    """The leaves of a window that starts `steps` later, if each window repeats the last."""
    if not (steps := steps % window):
        return values
    by_node = values.reshape(-1, window)
    return np.concatenate((by_node[:, steps:], by_node[:, :steps]), axis=1).ravel()


@cache
def _profiles(window: int) -> tuple[Floats, Floats]:
    """How an error fades over a window, and a column that averages one."""
    return np.exp(-_FADING * np.arange(window) / window), np.full((window, 1), 1 / window)

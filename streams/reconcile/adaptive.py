"""The default method: the paper's regression at several settings, blended online.

Three fits span shrinkage and memory: the prior alone, a long memory with little shrinkage, and a
short memory. Further candidates come from the latest errors and observations. Each is a correction
of the leaves, so any blend of them is coherent.
"""

import numpy as np
from msgspec import Struct

from streams.arrays import Bools, Floats
from streams.reconcile.blend import Beliefs, Blend
from streams.reconcile.calibration import Calibration
from streams.reconcile.forecast import Correction, Memo, Outcome
from streams.reconcile.recent import TO_LEVEL, Recent
from streams.reconcile.ridge import Moments, ShrinkagePrior
from streams.reconcile.structure import Move, Structure, carry
from streams.reconcile.tether import Tether
from streams.reconcile.variances import TINY, Running, variances

_LONG, _LONG_STRENGTH = 0.999, 8.0
_SHORT, _SHORT_STRENGTH = 0.98, 15.0
_VARIANCE_FORGETTING = 0.98
_CORRELATION_FORGETTING = 0.995
_PATIENCE = 12  # windows until a series' own errors alone give its variance
_CLIP = 6.0  # standard errors
_FAR = 30.0  # times a series' usual size: past this a value is more likely a fault than news
_NO_SCALE = 1e10 * TINY**0.5
_REACH = 20.0  # standard errors that a candidate from the recent past may span

# The first candidate is the mean of the prior's and the long memory's corrections. It is applied
# in full, and its coefficient, like the others, is what to add to that.
_BELIEFS = Beliefs(
    *np.array(
        [
            # mean, precision, lowest
            (0.0, 4.0, -2.0),  # the first candidate
            (0.0, 4.0, -2.0),  # towards the prior, away from the long memory
            (0.0, 4.0, -2.0),  # towards the short memory
            (0.05, 25.0, -1.0),  # the latest error, fading over the window
            (0.0, 10.0, -1.0),  # the mean of recent errors
            (0.0, 10.0, 0.0),  # towards the latest window's level
            (0.0, 10.0, 0.0),  # towards the latest window's profile
            (0.0, 10.0, 0.0),  # towards the long-run level
            (0.0, 10.0, -1.0),  # the forecast's own swing within the window
        ]
    ).T.copy()
)


class Adaptive(Struct, tag=True):
    long: Moments
    short: Moments
    blend: Blend
    recent: Recent
    tether: Tether
    base_squares: Running  # Δ
    summed_squares: Running  # of the errors of the leaves' base forecasts, summed up
    squares: Running  # of the published forecasts' errors
    sizes: Running  # of the base forecasts
    calibration: Calibration
    ceiling: Floats  # (series,), past which a value is in doubt; infinite while history is short
    overlap: float = 1.0  # how many windows are usually open at once

    @classmethod
    def empty(cls, structure: Structure) -> "Adaptive":
        series = len(structure.series)
        return cls(
            Moments.empty(structure),
            Moments.empty(structure),
            Blend.empty(_BELIEFS),
            Recent.empty(structure),
            Tether.empty(structure),
            Running.empty(series),
            Running.empty(series),
            Running.empty(series),
            Running.empty(series),
            Calibration.empty(structure),
            np.full(series, np.inf),
        )

    def base_variances(self, structure: Structure, base: Floats) -> Floats:
        return variances(self.base_squares, structure, base, _PATIENCE)

    def usual_leaves(self, structure: Structure, step: int) -> Floats:
        return self.recent.usual(structure, step)

    def doubtful_forecasts(self, base: Floats) -> Bools | None:
        doubtful: Bools = np.abs(base) > self.ceiling
        return doubtful if np.count_nonzero(doubtful) else None

    def screen(self, observed: Floats, base: Floats) -> Floats:
        """Turns leaves' readings far beyond both their past and their forecasts into gaps."""
        wild = np.abs(observed) > self.ceiling[-len(base) :] + np.abs(base) * _FAR
        return np.where(wild, np.nan, observed) if np.count_nonzero(wild) else observed

    def error_forgetting(self) -> float:
        return _CORRELATION_FORGETTING

    def trust_in_correlations(self) -> float:
        return self.long.count / (self.long.count + 2 * self.overlap)

    def correct(
        self, structure: Structure, base: Floats, incoherence: Floats, step: int
    ) -> Correction:
        uppers = structure.uppers
        usual = self.base_variances(structure, base)
        stretch, novelty = self._by_size(base)
        expected, independent = usual * stretch, self._independent(structure)
        # The prior takes leaves' errors to be independent, and so overrates their sum where they
        # move together. Favour the upper forecast there, and leave the rest to the regression.
        prior = ShrinkagePrior(structure, expected * np.sqrt(independent) + novelty)
        reach = np.sqrt(usual[uppers:]) * _REACH
        recent = _within(self.recent.candidates(structure, base[uppers:], step), reach)
        # Damping noisy leaves towards their level must not flatten their well-forecast sums, so
        # the prior takes back as much of that candidate as it would of any incoherence.
        spill = structure.summing.dot(recent[TO_LEVEL])
        alone, taken_back = prior.alone(np.array((incoherence, spill)).T)
        recent[TO_LEVEL] -= taken_back
        long, _ = prior.fit(self.long, _LONG_STRENGTH, incoherence)
        short, _ = prior.fit(self.short, _SHORT_STRENGTH, incoherence)
        first = (alone + long) * 0.5
        candidates = np.empty((len(recent) + 4, len(first)))
        candidates[0], candidates[1], candidates[2] = first, alone - first, short - first
        candidates[3:-1] = recent
        leaves = base[uppers:] + first + self.blend.weights.dot(candidates[:-1])
        gaps, spread = base[:uppers] - structure.summing.dot(leaves), np.sqrt(expected[uppers:])
        pull = self.tether.pull(structure, gaps, 1.0 - independent, spread, self.overlap)
        candidates[-1] = pull
        return Correction(
            leaves + pull, stretch, candidates, *self._settings(), self.recent.age(step)
        )

    def _independent(self, structure: Structure) -> Floats:
        """The part of each sum's error variance that independent leaves would have too."""
        summed = self.summed_squares.mean
        apart = structure.sum_up(summed[structure.uppers :])
        part: Floats = np.minimum((apart + TINY) / (summed + TINY), 1.0)
        return part

    def _by_size(self, base: Floats) -> tuple[Floats, Floats]:
        """A factor on the usual variance, as larger forecasts have larger errors, and a variance
        to add for a forecast far beyond the usual, of which past errors say nothing."""
        size = np.abs(base)
        usual = self.sizes.mean
        if self.sizes.least == 0:
            usual = np.where(self.sizes.weight > 0, usual, size)
        stretch = np.minimum((size + 1e-125) / (usual + 1e-125) * 0.7 + 0.3, 3.0)
        beyond = np.maximum(size - 3.0 * usual, 0.0)
        return stretch, beyond * beyond * 0.01

    def _settings(self) -> tuple[float, float]:
        """The shrinkage and forgetting of the three fits, averaged by their part in the blend."""
        more, to_prior, to_short = self.blend.weights[:3].tolist()
        half = (1 + more - to_prior - to_short) / 2
        prior, long, short = max(half + to_prior, 0.0), max(half, 1e-9), max(to_short, 0.0)
        shrinkage = (
            prior
            + long * _LONG_STRENGTH / (_LONG_STRENGTH + self.long.count)
            + short * _SHORT_STRENGTH / (_SHORT_STRENGTH + self.short.count)
        ) / (prior + long + short)
        return min(shrinkage, 1.0), (long * _LONG + short * _SHORT) / (long + short)

    def variances(
        self, structure: Structure, base: Floats, mean: Floats, stretch: Floats
    ) -> Floats:
        usual = variances(self.squares, structure, mean, _PATIENCE)
        # The variances are estimates too, from this many independent windows.
        independent = 1 + self.long.count / self.overlap
        moved = mean - base
        return usual * stretch * (1 + 1 / independent) + moved * moved * 0.05

    def quantiles(
        self, structure: Structure, mean: Floats, scale: Floats, levels: tuple[float, ...]
    ) -> tuple[Floats, Floats]:
        deviations, multiples = self.calibration.multiples(structure, levels)
        return deviations, multiples * scale + mean

    def learn(self, structure: Structure, memo: Memo, outcome: Outcome, learnt: int) -> Floats:
        uppers, known, given = structure.uppers, outcome.known, outcome.given(memo)
        self.overlap += (learnt - memo.learnt + 1 - self.overlap) / min(learnt / 4 + 1, 50)
        # No single wild value, forecast or observed, can inflate the smaller of the two.
        base_size = np.abs(memo.base)
        size = np.minimum(base_size, np.abs(outcome.values))
        bound = self._bound(structure, size)
        values = structure.sum_up(
            self.recent.plausible(outcome.values[uppers:], memo.base[uppers:], bound[uppers:])
        )
        base_errors = _within(values - memo.base, bound)
        raw_errors = values - memo.mean
        errors = _within(raw_errors, bound) / np.sqrt(memo.stretch)

        self.base_squares.add(_VARIANCE_FORGETTING, outcome.squares(base_errors), given)
        summed = structure.sum_up(base_errors[uppers:])
        self.summed_squares.add(_VARIANCE_FORGETTING, outcome.squares(summed), given)
        self.squares.add(_VARIANCE_FORGETTING, outcome.squares(errors), known)
        self.sizes.add(_VARIANCE_FORGETTING, np.minimum(base_size, size + bound), given)
        seen = None if known is None else known[uppers:]
        self.recent.add(structure, memo, values[uppers:], base_errors[uppers:], seen, self.overlap)

        untethered = raw_errors[:uppers] + structure.summing.dot(memo.candidates[-1])
        untethered = _within(untethered, bound[:uppers])
        gaps = untethered - base_errors[:uppers]
        self.tether.add(gaps, untethered, 1.0 if given is None else given[:uppers], self.overlap)

        counted = structure.importance if known is None else structure.importance * known
        precision = np.sqrt(counted / self.base_variances(structure, size))
        self._learn_fits(base_errors, summed[:uppers], precision)
        self._learn_blend(structure, memo, values, precision)
        misses = (outcome.values - memo.mean) / memo.scale
        # A series that is always zero and forecast as zero says nothing about intervals.
        self.calibration.add(structure, misses, counted * (memo.scale > _NO_SCALE))
        # Once there are many windows, one more moves these too little to be worth a refit.
        if learnt % min(1 + learnt // 100, 8) == 0:
            self.blend.refit(_BELIEFS, self.overlap)
            self.calibration = Calibration.of(self.calibration.histogram, self.overlap)
            self.ceiling = self._ceiling(structure)
        return errors

    def _ceiling(self, structure: Structure) -> Floats:
        """Never below the average leaf's size, so that an idle leaf can start up."""
        usual = self.sizes.mean + np.sqrt(self.base_squares.mean)
        ceiling = usual * _FAR + usual[structure.uppers :].mean() * structure.sizes
        return np.where(self.sizes.weight < _PATIENCE, np.inf, ceiling)

    def _bound(self, structure: Structure, size: Floats) -> Floats:
        """The largest error that is believed. Larger ones widen it, a third at a time."""
        slack = 0.4 / (self.base_squares.weight + 1.0) + 0.01
        everywhere = 1e-3 * size.dot(structure.importance_per_leaf)
        bound: Floats = np.sqrt(self.base_squares.mean) * _CLIP + size * slack + everywhere
        return bound

    def _learn_fits(self, base_errors: Floats, summed: Floats, precision: Floats) -> None:
        """`summed` (uppers,) are the leaves' errors, summed up."""
        standardised = base_errors * precision
        # A stormy window counts for more than a calm one, but not by its full square.
        weight, uppers = (0.1 + 0.9 * float(standardised.dot(standardised))) ** -0.25, len(summed)
        incoherence, leaves = (
            (summed - base_errors[:uppers]) * weight,
            base_errors[uppers:] * weight,
        )
        self.long.add(_LONG, incoherence, leaves)
        self.short.add(_SHORT, incoherence, leaves)

    def _learn_blend(
        self, structure: Structure, memo: Memo, values: Floats, precision: Floats
    ) -> None:
        uppers = structure.uppers
        left = values[uppers:] - memo.base[uppers:] - memo.candidates[0]
        leaves = np.concatenate((memo.candidates[:-1], left[None]))
        rows = np.concatenate((structure.summing.dot(leaves.T).T, leaves), axis=1)
        self.blend.add(rows * precision, self.overlap)

    def moved(self, move: Move) -> "Adaptive":
        return Adaptive(
            self.long.moved(move),
            self.short.moved(move),
            self.blend,
            self.recent.moved(move),
            self.tether.moved(move),
            self.base_squares.moved(move.series),
            self.summed_squares.moved(move.series),
            self.squares.moved(move.series),
            self.sizes.moved(move.series),
            self.calibration.moved(move, self.overlap),
            np.where(move.series < 0, np.inf, carry(self.ceiling, move.series)),
            self.overlap,
        )


def _within(values: Floats, bound: Floats) -> Floats:
    return np.minimum(np.maximum(values, -bound), bound)

"""The default way to combine: RQR on log weights, over screened forecasts, with a correction.

Nothing here has a unit: losses and gradients are taken relative to the round's own scale.
"""

import numpy as np
from msgspec import Struct

from streams.arrays import Floats, Ints
from streams.market import twins
from streams.market.combination import Blend, Combination, Workings
from streams.market.correction import Correction
from streams.market.loss import pinball
from streams.market.roster import NEW, take_pairs, take_rows
from streams.market.screening import TINY, mean, median, screen

RATE = 0.05  # of the log weights, for a gradient of the usual size
SHARED = 0.7  # the part of each level's gradient that is the mean over all levels
ABSENCE_RATE = 0.2  # of D, relative to RATE: it has n times as much to learn from the same data
ABSENCE_FADING = 0.003
LOG_WEIGHT_LIMIT = 4.0  # so that a seller who improves is not too far behind to be noticed
# A seller whose loss runs 10% above the median seller's has 0.4 taken off its log weight.
# A newcomer starts as if it had been 30% above for eight rounds.
RECORD_WEIGHT, RECORD_FADING = 4.0, 0.02
NEWCOMER_EXCESS, NEWCOMER_ROUNDS = 0.3, 8.0
RECENT_ROUNDS = 12
LEAD_FADING = 0.01


class AdaptiveModel(Struct, tag="adaptive"):
    log_weights: Floats  # w (n, m)
    absence_correction: Floats  # D (n, n), for all levels; stored in single precision
    absence: Floats  # (n,): how often each has been absent of late
    record: Floats  # (n, 2): fading sums of a seller's relative loss, and of its rounds
    distances: Floats  # (n, n), squared; NaN for two who never met; single precision
    correction: Correction
    recent: Floats  # (rounds, 2): the mean outcome, and the mean error of the sellers' median
    gradient_size: float = 0.0
    lead: float = 0.0  # over the median's loss, as a fading sum
    lead_variance: float = 0.0
    settled: int = 0

    @classmethod
    def start(cls, levels: int) -> "AdaptiveModel":
        return cls(
            log_weights=np.empty((0, levels)),
            absence_correction=np.empty((0, 0), np.float32),
            absence=np.empty(0),
            record=np.empty((0, 2)),
            distances=np.empty((0, 0), np.float32),
            correction=Correction.start(levels),
            recent=np.empty((0, 2)),
        )

    def take_sellers(self, rows: Ints) -> None:
        self.log_weights = take_rows(self.log_weights, rows)
        self.absence_correction = take_pairs(self.absence_correction, rows)
        self.absence = take_rows(self.absence, rows)
        self.record = take_rows(self.record, rows)
        self.distances = take_pairs(self.distances, rows, np.nan)

    def take_levels(self, columns: Ints) -> None:
        self.log_weights = self.log_weights.take(columns, axis=1)
        self.correction = self.correction.at_levels(columns)

    def blend(self, rows: Ints, absent: Ints, forecasts: Floats, levels: Floats) -> Blend:
        usual_outcome, usual_error = median(self.recent).tolist() if self.settled else (None, 0.0)
        # A young market keeps close to the median, until it has learnt who strays with reason.
        width = 1 + 2 * self.settled / (self.settled + 5)
        band, trust = screen(forecasts, usual_outcome or 0.0, usual_error, width)
        deviations = band.deviations(forecasts)

        surprise = self._note_absence(absent)
        weights = self._weights(rows, surprise, trust)
        shift = np.einsum("nm,nmk->mk", weights, deviations)
        disagreement = np.einsum("nm,nmk->mk", weights, np.abs(deviations - shift))
        average = band.centre + shift
        context = self.correction.context(average, disagreement, usual_outcome, usual_error)

        # A normal error's standard deviation is 1.25 times its mean size.
        error = max(context.unit, 1.25 * usual_error)
        originality = self._compare(rows, mean(forecasts - band.centre, axis=1), error)
        corrected = average + self.correction.predict(average, context, levels)
        surprise = surprise[np.concatenate([absent, rows])]
        workings = Workings(band, average, corrected, context, surprise, originality)
        return Blend(weights, corrected + self._retreat() * (band.centre - corrected), workings)

    def learn(
        self, rows: Ints, absent: Ints, combination: Combination, outcomes: Floats, loss: Floats
    ) -> None:
        """`loss` (n, m) is that of each submission."""
        blend, levels = combination.blend, combination.levels
        workings = blend.workings
        assert workings is not None
        self.settled += 1
        observed = ~np.isnan(outcomes)

        slopes = ((outcomes < workings.corrected) - levels[:, None]) * observed
        slopes /= workings.context.error * np.count_nonzero(observed)
        deviations = workings.screen.deviations(combination.forecasts)
        gradient = np.vecdot(deviations, slopes)
        gradient -= (gradient * blend.weights).sum(axis=0)
        self._descend(rows, absent, gradient, workings.surprise)

        self._keep_record(rows, loss.sum(axis=1))
        rivals = np.array([workings.screen.centre, workings.corrected])
        median_loss, own_loss = mean(pinball(outcomes, rivals, levels), axis=1).tolist()
        self._keep_lead((median_loss - own_loss) / workings.context.unit)

        rate = max(0.05, 1 / (self.settled + 1))
        self.correction.learn(
            workings.average, workings.context, levels, workings.corrected, outcomes, rate
        )
        errors = np.abs(outcomes - mean(workings.screen.centre))
        latest = mean(outcomes[observed]), mean(errors[observed])
        self.recent = np.concatenate([self.recent[1 - RECENT_ROUNDS :], [latest]])

    def _note_absence(self, absent: Ints) -> Floats:
        """α less its running mean, cut to a length of 1. So D holds nothing that w could."""
        surprise = -self.absence
        surprise[absent] += 1
        self.absence += 0.05 * surprise
        scaled: Floats = surprise / max(1.0, float(surprise @ surprise)) ** 0.5
        return scaled

    def _keep_record(self, rows: Ints, loss: Floats) -> None:
        middle = median(loss)
        self.record *= 1 - RECORD_FADING
        self.record[rows, 0] += 2 * (loss - middle) / (loss + middle + TINY)
        self.record[rows, 1] += 1

    def _keep_lead(self, lead: float) -> None:
        lead = min(max(lead, -1.0), 1.0)
        self.lead = (1 - LEAD_FADING) * self.lead + lead
        self.lead_variance = (1 - LEAD_FADING) ** 2 * self.lead_variance + lead**2

    def _retreat(self) -> float:
        """How far to retreat to the median: none at 0.5 standard errors behind it, all at 1.5."""
        behind: float = -self.lead / (self.lead_variance**0.5 + 1e-6)
        return min(max(behind - 0.5, 0.0), 1.0)

    def _compare(self, rows: Ints, paths: Floats, error: float) -> Floats:
        """Update the distances between those present, and tell how original each is."""
        pairs = rows[:, None], rows
        known, latest = self.distances[pairs], twins.squared_distances(paths, error)
        rate = min(0.15, 0.04 * paths.shape[1] ** 0.5)
        distances = np.where(np.isnan(known), latest, known + rate * (latest - known))
        self.distances[pairs] = distances
        return twins.originality(np.sqrt(distances))

    def _weights(self, rows: Ints, surprise: Floats, trust: Floats) -> Floats:
        excess, rounds = self.record[rows].T
        record = (excess + NEWCOMER_EXCESS * NEWCOMER_ROUNDS) / (rounds + NEWCOMER_ROUNDS)
        common = self.absence_correction[rows] @ surprise - RECORD_WEIGHT * record
        weights: Floats = np.exp(self.log_weights[rows] + common[:, None]) * trust[:, None]
        weights /= weights.sum(axis=0)
        return weights

    def _descend(self, rows: Ints, absent: Ints, gradient: Floats, surprise: Floats) -> None:
        gradient = gradient.clip(-10.0, 10.0)
        gradient = SHARED * mean(gradient, axis=1)[:, None] + (1 - SHARED) * gradient
        size = float(np.vdot(gradient, gradient)) / gradient.size
        self.gradient_size += max(0.1, 1 / self.settled) * (size - self.gradient_size)
        # The floor keeps rounding dust from being blown up into a step.
        step = RATE * (gradient / (self.gradient_size**0.5 + 1e-6)).clip(-4.0, 4.0)
        moved = self.log_weights[rows] - step
        self.log_weights[rows] = moved.clip(-LOG_WEIGHT_LIMIT, LOG_WEIGHT_LIMIT)
        if np.count_nonzero(surprise):
            columns = np.concatenate([absent, rows])
            known = columns != NEW
            self.absence_correction *= 1 - ABSENCE_FADING
            self.absence_correction[rows[:, None], columns[known]] -= ABSENCE_RATE * np.outer(
                mean(step, axis=1), surprise[known]
            )

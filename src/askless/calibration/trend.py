"""Whether a model does worse on later rows than on earlier ones, so that a promise would not last."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import warn
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.fitted.model import Model
from askless.tasks.classify import Classify, rule_of
from askless.tasks.decision_rule import SENSITIVITY

CLEAR = 1.645
"""The one-sided 5% point of the normal distribution: the standard errors that make a trend clear."""
FEWEST_ROWS = 20
NEAREST_CERTAINTY = 1e-6
"""Chances are kept this far from 0 and 1, so that their log odds are finite."""


class Trend(NamedTuple):
    slope: float
    """Per unit of time."""
    is_falling: bool

    @classmethod
    def of(cls, scores: Floats, sampling: Sampling) -> "Trend":
        """Fit a least-squares slope over time, and test for a fall on ranks, which outliers cannot sway."""
        from scipy.stats import rankdata

        times = sampling.times
        if times is None or len(times) < FEWEST_ROWS or not np.ptp(times):
            return cls(0.0, False)

        def centred(values: Floats) -> Floats:
            return values - sampling.mean(values)

        products = centred(rankdata(times)) * centred(rankdata(scores))
        slope = sampling.mean(centred(times) * scores) / sampling.mean(centred(times) ** 2)
        return cls(float(slope), bool(sampling.mean(products) < -CLEAR * sampling.error(products)))


def trend_of_requirement(model: Model, rows: Sample) -> Trend:
    """The trend in the predicted log odds of the cases that a sensitivity or specificity is about.

    The sign is chosen so that a falling trend means more of those cases are missed.
    """
    rule = rule_of(model.task)
    if rule.requirement is None or rows.sampling.times is None:
        return Trend(0.0, False)
    owed = rows[rule.is_owed(rows.targets)]
    if not len(owed):
        return Trend(0.0, False)
    beliefs = model.replay(owed.records, "")[1]
    return Trend.of(rule.signed(_log_odds(rule.chances(beliefs))), owed.sampling)


def coverage_is_falling(model: Model, rows: Sample) -> bool:
    """Whether later rows need a clearly larger conformal radius than earlier ones."""
    if model.conformal is None or model.task.regions is None or rows.sampling.times is None:
        return False
    beliefs = model.replay(rows.records, "")[1]
    return Trend.of(-model.task.regions.misses(beliefs, rows.targets), rows.sampling).is_falling


def allowing_for_trend(model: Model, latest: Sample) -> Model:
    """Withdraw any promise whose measure is still getting worse within the `latest` rows.

    Conformal sets or intervals are dropped. Thresholds are shifted by the trend, extrapolated one period
    ahead.
    """
    if coverage_is_falling(model, latest):
        warn(
            "The model's errors grow over time even within the latest rows, "
            "so no coverage can be promised, and "
            "there are no conformal sets or intervals. Fit on a shorter period, "
            "or add what drifts as a feature."
        )
        model = replace(model, conformal=None)
    trend = trend_of_requirement(model, latest)
    if not trend.is_falling:
        return model
    assert isinstance(model.task, Classify)
    assert latest.sampling.times is not None
    rule = model.task.rule
    assert rule.requirement is not None
    # From the middle of these rows to the end of one more period of their length.
    ahead = 1.5 * float(np.ptp(latest.sampling.times))
    shift = min(trend.slope, 0) * ahead * (1 if rule.requirement.measure == SENSITIVITY else -1)

    def moved(threshold: float | None) -> float | None:
        if threshold is None or not 0 < threshold < 1:
            return threshold
        return float(1 / (1 + np.exp(-_log_odds(np.array(threshold)) - shift)))

    warn(
        f"The {rule.requirement.measure} falls over time even within the latest rows, so it is not promised. "
        "The threshold allows for the same trend over a further period as long as theirs. Fit again by then."
    )
    rule = replace(
        rule,
        threshold=moved(rule.threshold),
        fallback_threshold=moved(rule.fallback_threshold),
        requirement=replace(rule.requirement, is_promised=False, other_share=np.nan),
    )
    return replace(model, task=replace(model.task, rule=rule))


def _log_odds(chances: Floats) -> Floats:
    chances = chances.clip(NEAREST_CERTAINTY, 1 - NEAREST_CERTAINTY)
    return np.log(chances / (1 - chances))

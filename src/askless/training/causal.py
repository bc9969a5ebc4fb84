"""What logged rows say about the outcome that each treatment would have had."""

from dataclasses import dataclass, fields

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.sample import Sample
from askless.training.nuisance import FOLDS, blended_outcomes, outcome_opinions, treatment_chances
from askless.training.splits import deal

CLIP = 0.02
"""A propensity counts as at least this part of its treatment's share of the rows: 0.01 for two even arms."""
RARE = 0.1
"""Below this part of its share, a treatment is hardly ever given to cases like the one at hand."""
OFTEN = 0.05
FEW_EFFECTIVE = 50


@dataclass(frozen=True, eq=False)
class Log:
    """What was done for each row."""

    given: Ints
    """The index of the treatment."""
    propensity: Floats | None = None
    """The chance with which that treatment was given, if it was recorded."""

    def __getitem__(self, rows: Ints | Bools) -> "Log":
        return Log(self.given[rows], None if self.propensity is None else self.propensity[rows])


@dataclass(frozen=True, eq=False)
class Counterfactuals:
    """Per row, the makings of an estimate of each treatment's outcome. No row's model saw its outcome."""

    outcome: Floats
    expected: Floats
    """Q(x, a): (rows, treatments)."""
    weights: Floats
    """Inverse propensities, zero for the treatments not given. Those of a treatment average 1."""
    clipped: Bools
    lopsided: Bools
    """Whether some treatment is hardly ever given to cases like this."""

    def __getitem__(self, rows: slice | Ints | Bools) -> "Counterfactuals":
        return Counterfactuals(*(getattr(self, part.name)[rows] for part in fields(self)))

    @property
    def doubly_robust(self) -> Floats:
        """Scores whose mean is a treatment's value if either the outcome model or the propensities hold."""
        return self.expected + self.weights * (self.outcome[:, None] - self.expected)

    def doubts(self) -> list[str]:
        """How the choice of treatments in these rows weakens any estimate."""
        lines = []
        if (share := self.lopsided.mean()) > OFTEN:
            lines.append(
                f"Overlap is poor: in {share:.0%} of the rows, some treatment was hardly ever given to such "
                "cases, so its outcome there is a guess. Look for a column that fixes the treatment."
            )
        if count := int(self.clipped.sum()):
            lines.append(
                f"The propensities of {count:,} of {len(self.clipped):,} rows were clipped, being under "
                f"{CLIP:.0%} of their treatment's share. That steadies the estimates, and may bias them."
            )
        return lines


@dataclass(frozen=True, eq=False)
class Study:
    counterfactuals: Counterfactuals
    opinions: Floats
    """Each outcome model's Q(x, a): (models, rows, treatments)."""
    hand: Ints
    """The fold of each row."""


def study(
    sample: Sample, log: Log, treatments: int, groups: Ints | None, seed: int, teaching: int | None = None
) -> Study:
    """Cross-fit the outcome, which is the sample's target, and the propensities unless they were logged.

    If `teaching` is a number, the outcome models learn from that many of the first rows alone.
    """
    units = len(sample) if groups is None else len(np.unique(groups))
    by_treatment = Sample(sample.values, np.eye(treatments)[log.given], sample.n_codes, True)
    hand, outcome = deal(by_treatment, groups, min(FOLDS, units), seed + 4), sample.targets[:, 0]
    opinions = outcome_opinions(sample, log.given, treatments, hand, seed, teaching)

    shares = by_treatment.targets.mean(axis=0)
    if log.propensity is None:
        chances = treatment_chances(sample, log.given, treatments, hand, seed)
        own, lopsided = chances[np.arange(len(sample)), log.given], (chances < RARE * shares).any(axis=1)
    else:
        own = log.propensity * _averages(by_treatment.targets / log.propensity[:, None])[log.given]
        lopsided = (own < RARE * shares[log.given]) | (1 - own < RARE * (1 - shares[log.given]))
    floor = CLIP * shares[log.given]
    weights = by_treatment.targets / np.maximum(own, floor)[:, None]
    expected = blended_outcomes(opinions, log.given[:teaching], outcome[:teaching])
    found = Counterfactuals(outcome, expected, weights / _averages(weights), own < floor, lopsided)
    return Study(found, opinions, hand)


def _averages(weights: Floats) -> Floats:
    return np.where(weights.any(axis=0), weights.mean(axis=0), 1.0)

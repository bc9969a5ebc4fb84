"""The targets of treatment choice: each treatment's net benefit, given the complete context.

A predictor that learns these from masked rows averages Q(x, a) over what it cannot see. Regressing the logged
outcome on partial evidence instead would bring the confounding back.
"""

from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.errors import listing, warn
from askless.core.sample import Sample
from askless.core.sampling import effective_size
from askless.fitted.task import Task
from askless.training.causal import FEW_EFFECTIVE, Counterfactuals, Log, Study, study
from askless.training.splits import groups_of

CONVINCING = 2.0
"""Differences between cases count only if held-out outcomes bear them out by this many standard errors."""


@dataclass(frozen=True, eq=False)
class Logged:
    """Rows whose target is the logged outcome, with all that turns it into benefits."""

    task: Task
    sample: Sample
    log: Log
    groups: Ints | None
    seed: int

    def learn(self) -> tuple[Task, Sample]:
        """Return the task with its best single treatment, and the rows with benefits as targets."""
        found, benefits = self._benefits(np.arange(len(self.sample)))
        best = int(benefits.mean(axis=0).argmax())
        for line in (*found.doubts(), *self._scarce(found)):
            warn(line)
        if not np.ptp(benefits, axis=0).any():
            warn(
                "These rows do not show that personalising beats one treatment for all. "
                f"The best single treatment seems to be {self.task.labels[best]!r}."
            )
        task = replace(self.task, treatments=replace(self.task.treatments, best=best))
        return task, replace(self.sample, targets=benefits)

    def divide(self, train: Ints, held: Ints) -> tuple[Sample, Sample, Floats]:
        """Training rows, held-out rows, and the doubly robust scores that judge the latter.

        No held-out outcome reaches a target, or noise that the outcome model had learned would pass for gain.
        """
        found, benefits = self._benefits(np.concatenate([train, held]), len(train))
        first, second = slice(len(train)), slice(len(train), None)
        return (
            replace(self.sample[train], targets=benefits[first]),
            replace(self.sample[held], targets=benefits[second]),
            self.task.treatments.benefits(found.doubly_robust[second]),
        )

    def _benefits(self, rows: Ints, teaching: int | None = None) -> tuple[Counterfactuals, Floats]:
        groups = groups_of(self.groups, rows)
        found = study(self.sample[rows], self.log[rows], len(self.task.labels), groups, self.seed, teaching)
        first = slice(teaching)
        outcomes = _levels(found.counterfactuals[first]) + _differences(found, groups, first)
        return found.counterfactuals, self.task.treatments.benefits(outcomes)

    def _scarce(self, found: Counterfactuals) -> list[str]:
        sizes = dict(zip(self.task.labels, map(effective_size, found.weights.T), strict=True))
        if not (scarce := [label for label, size in sizes.items() if size < FEW_EFFECTIVE]):
            return []
        return [
            f"The effective sample is small for the treatments {listing(scarce)}: as few as "
            f"{min(sizes.values()):.0f} rows after weighting. What is learned about them is rough."
        ]


def _levels(found: Counterfactuals) -> Floats:
    """Each treatment's mean outcome. One that few rows speak for is drawn towards the others."""
    means = found.doubly_robust.mean(axis=0)
    noise = np.square(found.outcome - found.expected[found.weights > 0]).mean()
    signal = means.var(ddof=1) * np.array([effective_size(weights) for weights in found.weights.T])
    usual = found.outcome.mean()
    levels: Floats = usual + (means - usual) * signal / np.maximum(signal + noise, 1e-300)
    return levels


def _differences(found: Study, groups: Ints | None, teaching: slice) -> Floats:
    """How each row's effects depart from the average, as far as doubly robust scores bear that out."""
    from scipy.optimize import nnls

    claims = np.stack([_departures(opinion, found.hand) for opinion in found.opinions])
    scores = _departures(found.counterfactuals.doubly_robust[teaching], found.hand[teaching])
    mix = nnls(claims[:, teaching].reshape(len(claims), -1).T, scores.ravel())[0]
    mixed: Floats = np.tensordot(mix, claims, 1)
    # The slope of the scores on the mix is 1, and this is its standard error times `size`.
    slips, size = (mixed[teaching] * (scores - mixed[teaching])).sum(axis=1), np.square(mixed[teaching]).sum()
    if groups is not None:
        slips = np.bincount(np.unique(groups[teaching], return_inverse=True)[1], slips)
    error = np.linalg.norm(slips)
    return mixed * (1 - (error / size) ** 2) if size > CONVINCING * error else np.zeros_like(mixed)


def _departures(outcomes: Floats, hand: Ints) -> Floats:
    """Less each row's mean, and each treatment's mean in the fold, whose model has a level of its own."""
    effects: Floats = outcomes - outcomes.mean(axis=1, keepdims=True)
    for own in np.unique(hand):
        effects[hand == own] -= effects[hand == own].mean(axis=0)
    return effects

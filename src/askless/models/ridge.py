"""Ridge and logistic regression on a fixed set of columns, with or without a radial kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.evidence import Evidence
from askless.core.kernels import softmax
from askless.models.networks.network import Encoder

NEWTON_STEPS = 3
"""Few steps suffice, because each fit starts from the log odds of one with nearly the same columns."""
STEP_SHARES = (1.0, 0.5, 0.25, 0.125)
"""The fractions of a Newton step that the line search tries."""
LEAST_CURVATURE = 0.003
"""Keeps a Newton step short where the classes are already told apart."""


@dataclass(frozen=True, eq=False)
class Ridge:
    """A weighted sum of some of the encoder's inputs, and of how near they lie to each landmark.

    With classes, each has its own log odds against all others. Two classes share one.
    """

    encoder: Encoder
    inputs: Ints
    landmarks: Floats
    """(landmarks, inputs): the centres of the radial kernel, if any. They are random, not real rows."""
    width: float
    """The squared distance at which nearness has fallen to 1 / e."""
    slopes: Floats
    """(inputs + landmarks + 1, outputs). The last row is the intercept."""
    classify: bool

    @property
    def work(self) -> int:
        return 5000 + self.landmarks.size + self.slopes.size

    @cached_property
    def _by_output(self) -> Floats:
        return np.ascontiguousarray(self.slopes[:-1].T)

    def predict(self, evidence: Evidence) -> Floats:
        terms = self.encoder.dense(evidence.values, self.inputs)
        if len(self.landmarks):
            # Not BLAS products, which round differently in a batch than alone.
            products = np.einsum("ri,li->rl", terms, self.landmarks)
            terms = np.hstack([terms, nearness(terms, self.landmarks, products, self.width)])
        margins = np.einsum("rt,ot->ro", terms, self._by_output) + self.slopes[-1]
        return ridge_beliefs(margins, self.classify)


def nearness(inputs: Floats, landmarks: Floats, products: Floats, width: float) -> Floats:
    """The radial kernel of each row and landmark, given their inner `products`."""
    distances = np.square(inputs).sum(axis=1)[:, None] + np.square(landmarks).sum(axis=1) - 2 * products
    return np.asarray(np.exp(-distances / width))


def ridge_beliefs(margins: Floats, classify: bool) -> Floats:
    """Turn log odds of each class against the rest into probabilities. Numbers pass unchanged."""
    if not classify:
        return margins
    if margins.shape[1] == 1:
        return softmax(np.column_stack([np.zeros(len(margins)), margins]))
    return softmax(np.minimum(margins, 0) - np.log1p(np.exp(-np.abs(margins))))


class Solution(NamedTuple):
    """A fitted regression. Its margins are the fitted values, or the log odds for classes."""

    slopes: Floats
    """(terms + 1, outputs), with the intercept last."""
    margins: Floats
    held_out: Floats
    """Each row's margins, had its fold been left out."""


def solve_ridge(
    terms: Floats, targets: Floats, weights: Floats, folds: Sequence[slice], penalties: Sequence[float]
) -> Solution:
    """Weighted least squares, under the penalty that does best when each of the `folds` is left out."""
    terms = np.column_stack([terms, np.ones(len(terms), terms.dtype)])
    roots = np.sqrt(weights)[:, None]
    scaled = terms * roots.astype(terms.dtype)
    scaled_targets = (targets * roots).astype(terms.dtype)
    grams = np.array([scaled[fold].T @ scaled[fold] for fold in folds], dtype=float)
    sums = np.array([scaled[fold].T @ scaled_targets[fold] for fold in folds], dtype=float)
    # One system without each fold, and a last one with all rows.
    grams = grams.sum(axis=0) - np.concatenate([grams, np.zeros_like(grams[:1])])
    sums = sums.sum(axis=0) - np.concatenate([sums, np.zeros_like(sums[:1])])
    shrunk = np.diag(np.append(np.ones(terms.shape[1] - 1), 1e-3))

    def under(penalty: float) -> Solution:
        slopes = np.linalg.solve(grams + penalty * shrunk, sums)
        narrow = slopes.astype(terms.dtype)
        held_out = np.vstack([terms[fold] @ own for fold, own in zip(folds, narrow, strict=False)])
        return Solution(slopes[-1], (terms @ narrow[-1]).astype(float), held_out.astype(float))

    def loss(solution: Solution) -> float:
        return float(weights @ np.square(solution.held_out - targets).sum(axis=1))

    return min(map(under, penalties), key=loss)


def solve_logistic(
    terms: Floats, targets: Floats, weights: Floats, folds: Sequence[slice], penalty: float, start: Floats
) -> Solution:
    """Newton's method from the margins `start`, for each column of 0 and 1 in `targets`.

    A fold is left out of the last step alone, which comes close to fitting again without it.
    """

    def newton_step(target: Floats, margins: Floats, left_out: Sequence[slice]) -> Solution:
        chances = 1 / (1 + np.exp(-margins.clip(-30, 30)))
        curvatures = np.maximum(chances * (1 - chances), LEAST_CURVATURE)
        working_response = margins + (target - chances) / curvatures
        return solve_ridge(terms, working_response[:, None], weights * curvatures, left_out, [penalty])

    def solve(target: Floats, margins: Floats) -> Solution:
        for _ in range(NEWTON_STEPS - 1):
            whole_step = newton_step(target, margins, [slice(None)]).margins[:, 0] - margins
            # A full step can throw a small group so far past its chance that it never comes back.
            tried = margins + np.outer(STEP_SHARES, whole_step)
            losses = np.maximum(tried, 0) + np.log1p(np.exp(-np.abs(tried))) - target * tried
            margins = tried[(losses @ weights).argmin()]
        return newton_step(target, margins, folds)

    solutions = map(solve, targets.T, start.T)
    return Solution(*map(np.hstack, zip(*solutions, strict=True)))

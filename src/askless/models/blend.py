"""A calibrated blend of predictors."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.evidence import Evidence
from askless.core.interfaces import Predictor, work_of
from askless.core.kernels import softmax
from askless.core.sampling import Sampling

NEGLIGIBLE = 0.05
"""An expert with a smaller weight than this is dropped, unless it is the heaviest."""
PRIOR_ROWS = 5.0
"""The strength, in rows, of the penalty that pulls the blend toward a plain average."""
FLOOR = 1e-5


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted sum of log probabilities, or of numbers, plus an offset.

    The predictors that are blended are called experts. With a single expert this is temperature scaling.
    """

    experts: tuple[Predictor, ...]
    weights: Floats
    """Per expert, or per expert and output."""
    offset: Floats
    classify: bool
    floor: float = FLOOR
    """Added to each probability before its log, so that no expert can rule a class out."""

    @classmethod
    def of(cls, experts: tuple[Predictor, ...], weights: Floats, offset: Floats, classify: bool) -> "Blend":
        """Leave out the experts of weight zero."""
        used = used_experts(weights)
        return cls(tuple(experts[index] for index in used), weights[used], offset, classify)

    @property
    def work(self) -> float:
        return sum(map(work_of, self.experts))

    def predict(self, evidence: Evidence) -> Floats:
        return self.combine(np.stack([expert.predict(evidence) for expert in self.experts]))

    def combine(self, opinions: Floats) -> Floats:
        """Blend beliefs of shape (experts, ..., outputs)."""
        scores = np.log(opinions + self.floor) if self.classify else opinions
        terms = (weight * score for weight, score in zip(self.weights, scores, strict=True))
        total = sum(terms, self.offset)
        return softmax(total) if self.classify else total


def used_experts(weights: Floats) -> Ints:
    """Return the indices of the experts with a nonzero weight, or [0] if there are none."""
    return np.unique(np.nonzero(weights)[0]) if weights.any() else np.arange(1)


def fit_blend(
    opinions: Floats, targets: Floats, classify: bool, rows: int, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Fit a weight per expert and an offset to held-out `opinions` (experts, cases, outputs).

    The cases come from `rows` distinct rows; with few of them the blend stays near a plain average.
    `weights` say how much each case counts. Experts that add next to nothing get exactly zero.
    """
    from scipy.optimize import minimize

    experts = len(opinions)
    scores = np.log(opinions + FLOOR) if classify else opinions
    sampling = Sampling(weights)
    shares = sampling.row_weights(len(targets))[:, None]
    shares = shares / shares.sum()
    centre, scale = (0.0, 1.0) if classify else centre_and_scale(targets, sampling)
    if not classify:
        # Scaled by the residual standard deviation, squared error is a log likelihood, like log loss.
        scale = max(float(np.sqrt(sampling.mean((scores.mean(axis=0) - targets) ** 2).mean())), 1e-3 * scale)
    scores = (scores - centre) / scale
    targets = (targets - centre) / scale
    plain = np.concatenate([np.full(experts, 1 / experts), np.zeros(targets.shape[1])])

    def loss_and_slope(settings: Floats) -> tuple[float, Floats]:
        total = np.tensordot(settings[:experts], scores, 1) + settings[experts:]
        beliefs = softmax(total) if classify else total
        losses = -targets * np.log(beliefs + 1e-300) if classify else (beliefs - targets) ** 2 / 2
        errors = shares * (beliefs - targets)
        slope = np.concatenate([np.tensordot(scores, errors, 2), errors.sum(axis=0)])
        pull = (settings - plain) * PRIOR_ROWS / rows
        return (shares * losses).sum() + pull @ (settings - plain) / 2, slope + pull

    def solve(start: Floats, allowed: list[bool]) -> Floats:
        bounds = [(0, None if used else 0) for used in allowed] + [(None, None)] * targets.shape[1]
        best: Floats = minimize(loss_and_slope, start, jac=True, bounds=bounds, method="L-BFGS-B").x
        return best

    settings = solve(plain, [True] * experts)
    useful = settings[:experts] >= min(NEGLIGIBLE, settings[:experts].max())
    if not useful.all():
        settings = solve(settings, useful.tolist())
    return settings[:experts], settings[experts:] * scale + centre * (1 - settings[:experts].sum())


def centre_and_scale(targets: Floats, sampling: Sampling) -> tuple[Floats, float]:
    """The population's mean of each output, and one standard deviation for them all; never zero."""
    centre = sampling.mean(targets)
    variance = sampling.mean((targets - centre) ** 2).mean()
    return centre, float(np.sqrt(variance)) or 1.0

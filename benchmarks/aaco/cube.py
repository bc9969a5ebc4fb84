"""The true distribution of CUBE, as a predictor and as scenarios.

In class k, columns k to k + 2 are normal around the three bits of k. All other cells are uniform on [0, 1].
"""

import numpy as np
from scipy.special import ndtri

from askless.core.arrays import uniforms
from askless.core.interfaces import Draws
from askless.core.kernels import softmax

CLASSES = 8
COLUMNS = 20
INFORMATIVE = 10
SIGMA = 0.3
IMPOSSIBLE = -50.0
"""A finite log density, as a case completed by a neighbour's values may fit no class."""

MEANS = np.full((CLASSES, COLUMNS), np.nan)
for _label in range(CLASSES):
    MEANS[_label, _label : _label + 3] = (_label >> np.arange(3)) & 1


def generate(rows, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(CLASSES, size=rows)
    return _values(labels, rng.random((rows, COLUMNS))), labels


def _values(labels, lots):
    return np.where(np.isnan(MEANS[labels]), lots, MEANS[labels] + SIGMA * ndtri(lots))


def _log_densities(values):
    """Shape (..., classes, columns); zero for a hidden cell."""
    cells = values[..., None, :]
    normal = -0.5 * ((cells - MEANS) / SIGMA) ** 2 - np.log(SIGMA * np.sqrt(2 * np.pi))
    uniform = np.where((cells < 0) | (cells > 1), IMPOSSIBLE, 0.0)
    return np.where(np.isnan(normal), uniform, normal)


class TrueCube:
    def predict(self, evidence):
        return softmax(_log_densities(evidence.values).sum(axis=-1))

    def predict_masked(self, rows, masks):
        logs = _log_densities(rows).astype(np.float32) @ masks.astype(np.float32).swapaxes(1, 2)[:, None]
        return softmax(logs.swapaxes(2, 3))

    def draw(self, evidence, count):
        """Exact conditional samples, each with the posterior given its whole row as the target."""
        lots = uniforms(evidence.keys(), count * COLUMNS).reshape(-1, count, COLUMNS)
        # Evenly spaced quantiles give each class its share of the draws.
        quantiles = (np.arange(count) + uniforms(~evidence.keys(), 1)) / count
        labels = (quantiles[..., None] > self.predict(evidence).cumsum(axis=1)[:, None, :-1]).sum(axis=2)
        values = np.where(evidence.asked[:, None], evidence.values[:, None], _values(labels, lots))
        targets = softmax(_log_densities(values).sum(axis=-1))
        return Draws(values, targets, np.full(labels.shape, 1 / count))

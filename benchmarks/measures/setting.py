"""The paper's setting: digits whose bottom half is given, and the models that every strategy shares."""

import math
from functools import cached_property
from pathlib import Path

import joblib
import numpy as np
from sklearn.datasets import load_digits

from askless.core.sample import Sample
from askless.core.schema import Column, Schema
from askless.models.circuits.fitting import fit_circuit
from askless.models.trees.training import fit_forest
from askless.tables.price_lists import build_market
from benchmarks import datasets

CACHE = Path(__file__).parents[2] / "build" / "measures"
"""Fitted models are kept here between runs. Delete it to fit them again."""


class Setting:
    """MNIST, or with `quick` scikit-learn's small digits and tiny models. Models are fitted on first use."""

    def __init__(self, quick: bool = False, tuning: bool = False):
        if quick:
            images, labels = load_digits(return_X_y=True)
            parts = images[:600], labels[:600], images[600:], labels[600:]
        else:
            data = datasets.load("mnist", tuning)
            parts = data.x_train.to_numpy(), data.y_train, data.x_test.to_numpy(), data.y_test
        self._images, self._labels = parts[:2]
        order = np.random.default_rng(0).permutation(len(parts[3]))
        self.images = parts[2][order].astype(float)
        self.labels = parts[3][order]
        self.hidden = self.images.shape[1] // 2
        schema = Schema(tuple(Column(f"p{pixel}") for pixel in range(2 * self.hidden)))
        self.market = build_market(schema, given=schema.names[self.hidden :])
        self._effort = 0.1 if quick else 1.0
        self._memory = joblib.Memory(None if quick else CACHE, verbose=0)

    @cached_property
    def forest(self):
        return self._fit(fit_forest, 30_000, effort=self._effort)

    @cached_property
    def small_forest(self):
        return self._fit(fit_forest, 15_000, effort=0.4 * self._effort, leaves=8)

    @cached_property
    def mixture(self):
        return self._fit(fit_circuit, 30_000, effort=0.25 * self._effort)

    @cached_property
    def einsum(self):
        return self._fit(fit_circuit, 7_500, kind="einsum", effort=0.25, halve=spatial_regions)

    def _fit(self, fit, rows, **options):
        images = self._images[:rows].astype(float)
        labels = self._labels[:rows]
        sample = Sample(images, np.eye(10)[labels], np.zeros(images.shape[1], dtype=int), classify=True)
        return self._memory.cache(fit)(sample, 0, **options)


def spatial_regions(columns, depth, rng):
    """Cut a square image near the middle of its longer side, `depth` times over: each pixel's region."""
    regions = np.zeros((math.isqrt(columns),) * 2, dtype=np.int64)
    patches = [regions]
    for _ in range(depth):
        regions *= 2
        halves = []
        for patch in patches:
            axis = int(np.argmax(patch.shape + rng.random(2)))
            halves += np.split(patch, [round(patch.shape[axis] * rng.uniform(0.4, 0.6))], axis=axis)
            halves[-1] += 1
        patches = halves
    return regions.ravel()

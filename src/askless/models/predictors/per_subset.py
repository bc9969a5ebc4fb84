"""One model for each subset of features, trained when that subset first occurs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from askless.core.arrays import Floats
from askless.core.evidence import Evidence
from askless.core.sample import Sample
from askless.models.trees.forest import Forest
from askless.models.trees.training import fit_forest

MOST_MODELS = 2048


@dataclass(frozen=True, eq=False)
class PerSubset:
    """Boosted trees on exactly the observed columns. It holds the training rows.

    A model depends on the rows, the seed and the subset alone, so dropping it from the cache, or two threads
    training it at once, changes no prediction.
    """

    sample: Sample
    seed: int

    @cached_property
    def _model(self) -> Callable[[tuple[int, ...]], Forest]:
        return lru_cache(MOST_MODELS)(self._fit)

    def __getstate__(self) -> dict[str, Any]:
        # Worker processes and copies start with an empty cache.
        return {"sample": self.sample, "seed": self.seed}

    def _fit(self, columns: tuple[int, ...]) -> Forest:
        sample, chosen = self.sample, list(columns)
        if not chosen:
            return Forest.of([], sample.targets.mean(axis=0), 0, "identity", sample.classify)
        return fit_forest(
            replace(sample, values=sample.values[:, chosen], n_codes=sample.n_codes[chosen]), self.seed
        )

    def predict(self, evidence: Evidence) -> Floats:
        """Return the belief for each case: (cases, outputs)."""
        beliefs = np.empty((len(evidence), self.sample.targets.shape[1]))
        subsets, index, counts = np.unique(evidence.observed, axis=0, return_inverse=True, return_counts=True)
        groups = np.split(np.argsort(index.ravel(), kind="stable"), counts.cumsum()[:-1])
        for subset, cases in zip(subsets, groups, strict=False):
            model = self._model(tuple(np.flatnonzero(subset).tolist()))
            beliefs[cases] = model.predict(evidence.values[np.ix_(cases, subset)])
        return beliefs

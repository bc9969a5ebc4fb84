"""Trees for exactly the columns that cases most often end with, beside a model for all other evidence."""

from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.evidence import Evidence
from askless.core.parallel import thread_map
from askless.core.protocols import Predictor, work_of
from askless.core.sample import Sample
from askless.models.trees.forest import Forest
from askless.models.trees.training import fit_averaged_forest, fit_forest

LEAVES, RUNS = 31, 3


@dataclass(frozen=True, eq=False)
class Specialists:
    """One model for every mask must share its trees among them, and so trails a model of just one."""

    general: Predictor
    patterns: Bools
    """(forests, columns): a forest answers the cases that have asked for exactly its columns."""
    forests: tuple[Forest, ...]

    @property
    def work(self) -> float:
        return work_of(self.general)

    def predict(self, evidence: Evidence) -> Floats:
        beliefs = np.empty((len(evidence), len(self.forests[0].base)))
        is_left = np.ones(len(evidence), dtype=bool)
        for pattern, forest in zip(self.patterns, self.forests, strict=True):
            if (cases := (evidence.asked == pattern).all(axis=1)).any():
                beliefs[cases], is_left[cases] = forest.predict(evidence.values[cases][:, pattern]), False
        if is_left.any():
            beliefs[is_left] = self.general.predict(evidence[is_left])
        return beliefs


def fit_specialists(
    general: Predictor, sample: Sample, patterns: Bools, seed: int, effort: float, averaged: int = 0
) -> Predictor:
    """Each forest learns from all rows: which cases end with its columns depends on those columns alone.

    The first `averaged` of the distinct `patterns` get a mean of several runs, which is better and slower.
    """

    def fit(place: int) -> Forest:
        pattern = patterns[place]
        narrow = replace(sample, values=sample.values[:, pattern], n_codes=sample.n_codes[pattern])
        if place < averaged:
            return fit_averaged_forest(narrow, seed, effort, RUNS)
        return fit_forest(narrow, seed, effort, LEAVES)

    firsts = np.sort(np.unique(patterns, axis=0, return_index=True)[1])
    patterns = patterns[firsts[patterns[firsts].any(axis=1)]]
    forests = tuple(thread_map(fit, range(len(patterns))))
    return Specialists(general, patterns, forests) if forests else general

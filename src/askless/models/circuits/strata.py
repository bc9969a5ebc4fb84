"""Group rows by their target, so that one kind of circuit serves classes and numbers alike."""

import numpy as np

from askless.core.arrays import Floats, Ints
from askless.core.sample import Sample

MOST_STRATA = 16


def find_strata(sample: Sample) -> Ints:
    """Number each row's class, or its group of similar targets. Every number from 0 up is used."""
    if sample.classify:
        return np.unique(sample.targets.argmax(axis=1), return_inverse=True)[1]
    count = int(np.clip(len(sample) ** (1 / 3) * 0.75, 2, MOST_STRATA))
    strata = np.zeros(len(sample), dtype=np.int64)
    for new in range(1, count):
        groups = [np.flatnonzero(strata == stratum) for stratum in range(new)]
        splits = [_split(sample.targets[rows], max(1, len(sample) // (8 * count))) for rows in groups]
        best = int(np.argmax([gain for gain, _ in splits]))
        if splits[best][0] <= 0:
            break
        strata[groups[best][splits[best][1]]] = new
    return strata


def _split(targets: Floats, least: int) -> tuple[float, Ints]:
    """The best cut across the targets' main axis: its drop in squared error, and the rows above it."""
    centred = targets - targets.mean(axis=0)
    scores = np.einsum("ro,o->r", centred, np.linalg.eigh(centred.T @ centred)[1][:, -1])
    order = np.argsort(scores, kind="stable")
    scores, below = scores[order], np.arange(1, len(scores))
    gains = scores.cumsum()[:-1] ** 2 * (1 / below + 1 / below[::-1])
    gains *= (np.diff(scores) > 0) & (np.minimum(below, below[::-1]) >= least)
    return (float(gains.max()), order[gains.argmax() + 1 :]) if gains.any() else (0.0, order)


def stratum_means(targets: Floats, strata: Ints) -> Floats:
    """(strata, outputs)."""
    return np.array([targets[strata == stratum].mean(axis=0) for stratum in range(strata.max() + 1)])

"""A regularised linear model under any mask, from one joint Gaussian over the encoded columns."""

from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, as_keys
from askless.core.evidence import Evidence
from askless.core.interfaces import predict_one_by_one
from askless.core.kernels import softmax
from askless.core.parallel import chunks
from askless.core.sample import Sample
from askless.core.sampling import effective_size
from askless.models.networks.network import Encoder

MOST_INPUTS = 250
MOST_ROWS = 50_000
CHUNK = 1024


@dataclass(frozen=True, eq=False)
class Linear:
    """Ridge regression, or linear discriminant analysis, on exactly the observed columns.

    A number enters by its standard score and by its rank, so ordered answers may be unevenly spaced.
    """

    encoder: Encoder
    column_of: Ints
    """Per input of the encoder, its column; -1 for one that never varies."""
    centre: Floats
    covariance: Floats
    """The covariance of the inputs (within a class, for classes), with the ridge penalty added."""
    effects: Floats
    """(inputs, outputs): each class's mean less `centre`, or the covariance with the target."""
    base: Floats
    """The log of the class shares, or the mean target."""
    classify: bool

    @property
    def work(self) -> int:
        return 30_000 + self.effects.size

    def predict(self, evidence: Evidence) -> Floats:
        parts = chunks(len(evidence), CHUNK) or [slice(0)]
        scores = np.concatenate([self._scores(evidence[part]) for part in parts])
        return softmax(scores) if self.classify else scores

    def predict_masked(self, rows: Floats, masks: Bools) -> Floats:
        """As `core.interfaces.predict_masked`. Whole rows of one case share the slopes of each mask."""
        if len(rows) > 1 or np.isnan(rows).any():
            return predict_one_by_one(self, rows, masks)
        slopes, offsets = self._lines(masks[0])
        scores = np.tensordot(_dense(self.encoder, rows[0]), slopes, (1, 2)).swapaxes(1, 2)[None] + offsets
        return softmax(scores) if self.classify else scores

    def _scores(self, evidence: Evidence) -> Floats:
        packed = np.packbits(evidence.observed, axis=1)
        _, first, pattern_of = np.unique(as_keys(packed), return_index=True, return_inverse=True)
        slopes, offsets = self._lines(evidence.observed[first])
        starts, slots, entries = self.encoder.encode(evidence.values)
        row = np.repeat(np.arange(len(evidence)), np.diff(starts))
        terms = slopes[:, pattern_of[row], slots[: len(row)]] * entries[: len(row)]
        sums = np.column_stack([np.bincount(row, own, len(evidence)) for own in terms])
        return np.asarray(sums + offsets[pattern_of])

    def _lines(self, patterns: Bools) -> tuple[Floats, Floats]:
        """For each set of columns, the slopes (outputs, patterns, inputs) and offsets (patterns, outputs)."""
        shown = patterns[:, self.column_of] & (self.column_of >= 0)
        slopes = np.zeros((len(self.base), *shown.shape))
        sizes = shown.sum(axis=1)
        offsets = np.tile(self.base, (len(shown), 1))
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            inputs = np.nonzero(shown[alike])[1].reshape(-1, size)
            effects = self.effects[inputs]
            solved = np.linalg.solve(self.covariance[inputs[:, :, None], inputs[:, None]], effects)
            slopes[:, alike[:, None], inputs] = np.moveaxis(solved, 2, 0)
            offsets[alike] -= (solved * (self.centre[inputs, None] + self.classify * effects / 2)).sum(axis=1)
        return slopes, offsets


def suits_linear(sample: Sample) -> bool:
    """Whether the table has few enough inputs to solve a linear system for each case in good time."""
    return len(_column_of(sample.n_codes)) <= MOST_INPUTS


def _column_of(n_codes: Ints) -> Ints:
    """Return the column of each input. A number has three inputs, and a category one for each code."""
    return np.repeat(np.arange(len(n_codes)), np.where(n_codes > 0, n_codes, 3))


def fit_linear(sample: Sample) -> Linear:
    """Estimate the inputs' covariance and their relation to the target, from rows that may have gaps."""
    sample = sample[:MOST_ROWS]
    encoder = Encoder.fit(sample.values, sample.n_codes)
    column_of = _column_of(sample.n_codes)
    weights = sample.sampling.row_weights(len(sample))[:, None]
    known = ~np.isnan(sample.values)[:, column_of]
    inputs = _dense(encoder, sample.values)
    counted = known * weights
    centre = (counted * inputs).sum(axis=0) / np.maximum(counted.sum(axis=0), 1e-9)
    centred = (inputs - centre) * known
    mean = sample.sampling.mean(sample.targets)
    varies = np.abs(centred).max(axis=0) > 1e-6
    if sample.classify:
        # A class with few rows stays near the others.
        effects = (centred * weights).T @ sample.targets / (counted.T @ sample.targets + 1)
        centred -= sample.targets @ effects.T * known
    else:
        effects = (
            (centred * weights).T @ (sample.targets - mean) / np.maximum(counted.sum(axis=0), 1)[:, None]
        )
    covariance = _covariance(centred, known, weights)
    ridge = varies.sum() / effective_size(weights)
    if not sample.classify:
        # The less noise there is, the less the slopes need holding back.
        slopes = np.linalg.solve(covariance + 1e-3 * ridge * np.eye(len(centre)), effects)
        explained = (slopes * effects).sum() / (sample.sampling.mean((sample.targets - mean) ** 2).sum() or 1)
        ridge *= np.clip(1 / max(explained, 1e-9) - 1, 1e-3, 10)
    covariance += (ridge + 1e-9) * np.eye(len(centre))
    base = np.log(mean + 0.1 / len(sample)) if sample.classify else mean
    return Linear(
        encoder, np.where(varies, column_of, -1), centre, covariance, effects, base, sample.classify
    )


def _covariance(centred: Floats, known: Bools, weights: Floats) -> Floats:
    """Estimate each covariance from the rows in which both inputs are known.

    Such pairwise estimates can give negative eigenvalues, which are replaced by their absolute values.
    """
    pairs = (known * weights).T @ known
    eigenvalues, eigenvectors = np.linalg.eigh((centred * weights).T @ centred / np.maximum(pairs, 1))
    return np.asarray((eigenvectors * np.abs(eigenvalues)) @ eigenvectors.T + 1e-9 * np.eye(len(eigenvalues)))


def _dense(encoder: Encoder, values: Floats) -> Floats:
    starts, slots, entries = encoder.encode(values)
    dense = np.zeros((len(values), encoder.size))
    dense[np.repeat(np.arange(len(values)), np.diff(starts)), slots[: starts[-1]]] = entries[: starts[-1]]
    return dense

"""A Gaussian mixture over the columns and several targets, with exact conditional means and variances."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, as_keys
from askless.core.evidence import Evidence
from askless.core.kernels import softmax
from askless.core.parallel import chunks
from askless.core.sample import Sample, random_masks
from askless.core.sampling import effective_size

MOST_INPUTS = 300
MOST_CODES = 8
MOST_ROWS = 20_000
COMPONENTS = (1, 2, 4, 8, 16)
MOST_NUMBERS = 150_000
"""The most entries in all covariance matrices together, at effort 1. They set the time of a step."""
CHUNK_NUMBERS = 2**20
ROUNDS = 25
NORMAL_95 = 1.96


class Moments(NamedTuple):
    """Each case's conditional moments. The last axis has the inputs, if asked for, then the outputs."""

    means: Floats
    variances: Floats
    covariances: Floats
    """(cases, outputs, last axis)."""


@dataclass(frozen=True, eq=False)
class Gaussians:
    """A fitted Gaussian mixture over inputs and outputs (the targets).

    An input is a standardised number, or a standardised indicator of one common category of a column.
    """

    column_of: Ints
    code_of: Floats
    """Per input, the category code that it indicates; NaN for a number."""
    centres: Floats
    scales: Floats
    log_priors: Floats
    means: Floats
    """(components, inputs and then outputs)."""
    covariances: Floats
    inflation: Floats
    """Per output, the factor that makes 95% of held-out errors fall within 1.96 standard errors."""

    @property
    def work(self) -> int:
        return 20_000 + 8 * self.covariances.size

    def inputs(self, values: Floats) -> Floats:
        cells = values[:, self.column_of]
        cells = np.where(np.isnan(self.code_of) | np.isnan(cells), cells, cells == self.code_of)
        return np.asarray((cells - self.centres) / self.scales)

    def predict(self, evidence: Evidence) -> Floats:
        return self.moments(evidence).means

    def errors(self, moments: Moments, beliefs: Floats | None = None) -> Floats:
        """The standard error of each output: of its mean, or of `beliefs` that use less of the evidence."""
        means, variances = (part[:, -len(self.inflation) :] for part in moments[:2])
        return np.asarray(
            self.inflation * np.sqrt(variances + (0 if beliefs is None else (beliefs - means) ** 2))
        )

    def unexplained(self, masks: Bools) -> Floats:
        """Per mask over the columns, the outputs' total variance about their best linear estimate."""
        priors = np.exp(self.log_priors)
        outputs = len(self.inflation)
        gaps = self.means - priors @ self.means
        pooled = np.tensordot(priors, self.covariances, 1) + (priors * gaps.T) @ gaps
        left = np.full(len(masks), np.trace(pooled[-outputs:, -outputs:]))
        for row, mask in enumerate(masks):
            seen = np.flatnonzero(mask[self.column_of])
            links = pooled[seen, -outputs:]
            left[row] -= (links * np.linalg.solve(pooled[np.ix_(seen, seen)], links)).sum()
        return left

    def moments(self, evidence: Evidence, with_inputs: bool = False) -> Moments:
        """Condition the mixture on each case, in batches of cases with equally many observed inputs."""
        inputs = self.inputs(evidence.values)
        outputs = len(self.inflation)
        width = outputs + len(self.column_of) * with_inputs
        shown = ~np.isnan(inputs)
        count = len(inputs)
        found = Moments(np.empty((count, width)), np.empty((count, width)), np.empty((count, outputs, width)))
        keys = as_keys(np.packbits(shown, axis=1))
        sizes = shown.sum(axis=1)
        for size in np.unique(sizes).tolist():
            alike = np.flatnonzero(sizes == size)
            alike = alike[np.argsort(keys[alike])]
            numbers = len(self.means) * (size + outputs) * (size + width)
            for part in chunks(len(alike), max(1, CHUNK_NUMBERS // numbers)):
                for whole, own in zip(found, self._given(inputs[alike[part]], size, width), strict=True):
                    whole[alike[part]] = own
        return found

    def _given(self, inputs: Floats, size: int, width: int) -> Moments:
        """Condition on cases that each have `size` observed inputs, for the last `width` variables.

        Cases with the same pattern of observed inputs share their matrices. In the subscripts, k is a
        component, p a pattern, c a case, o an output and w one of the `width` variables.
        """
        shown = ~np.isnan(inputs)
        outputs = len(self.inflation)
        _, first, pattern = np.unique(as_keys(shown), return_index=True, return_inverse=True)
        seen = np.nonzero(shown[first])[1].reshape(len(first), size)
        cholesky = np.linalg.cholesky(self.covariances[:, seen[:, :, None], seen[:, None]])
        whiten = np.linalg.inv(cholesky)
        links = whiten @ self.covariances[:, :, -width:][:, seen]
        centred = inputs[shown].reshape(len(inputs), size) - self.means[:, seen[pattern]]
        whitened = whiten[:, pattern] @ centred[..., None]
        log_densities = (
            -(whitened**2).sum(axis=(2, 3)) / 2
            - np.log(np.einsum("kpii->kpi", cholesky)).sum(axis=2)[:, pattern]
        )
        weights = softmax(log_densities.T + self.log_priors)
        means = self.means[:, None, -width:] + (whitened.swapaxes(2, 3) @ links[:, pattern])[:, :, 0]
        mean = np.einsum("ck,kcw->cw", weights, means)
        gaps = means - mean
        rest = self.covariances[:, None, -width:, -width:]
        within = (np.einsum("kpww->kpw", rest) - (links**2).sum(axis=2))[:, pattern]
        cross = (rest[:, :, -outputs:] - links[..., -outputs:].swapaxes(2, 3) @ links)[:, pattern]
        cross += gaps[..., -outputs:, None] * gaps[:, :, None]
        variances = np.einsum("ck,kcw->cw", weights, within + gaps**2)
        is_exact = variances < 1e-9 * np.einsum("kww->w", rest[:, 0])
        return Moments(mean, np.where(is_exact, 0, variances), np.einsum("ck,kcow->cow", weights, cross))


def fit_gaussians(sample: Sample, loadings: Floats, offsets: Floats, seed: int, effort: float) -> Gaussians:
    """Fit the mixture, choosing the number of components by the error on masked held-out rows.

    An output with nonzero `loadings` (columns, outputs) is exactly that weighted sum of columns plus its
    offset, like the total score of a questionnaire.
    """
    rng = np.random.default_rng(seed)
    sample = sample[rng.permutation(len(sample))[:MOST_ROWS]]
    blank = _choose_inputs(sample, np.any(loadings != 0, axis=1))
    is_sum = np.any(loadings != 0, axis=0)
    inputs = len(blank.column_of)
    free = int(np.count_nonzero(~is_sum))
    # The mixture models the inputs and the other outputs. This maps those to the inputs and all outputs.
    into = np.zeros((inputs + free, len(is_sum)))
    into[:inputs] = loadings[blank.column_of] * blank.scales[:, None]
    into[inputs:, ~is_sum] = np.eye(free)
    into = np.hstack([np.eye(inputs + free, inputs), into])
    shift = np.append(np.zeros(inputs), is_sum * (offsets + blank.centres @ loadings[blank.column_of]))
    points = _filled(np.hstack([blank.inputs(sample.values), sample.targets[:, ~is_sum]]), rng)
    weights = sample.sampling.row_weights(len(sample))

    def fit(rows: Ints | slice, count: int) -> Gaussians:
        priors, means, covariances = _mixture(points[rows], weights[rows], count, rng)
        means = means @ into + shift
        covariances = into.T @ covariances @ into
        return replace(blank, log_priors=np.log(priors), means=means, covariances=covariances)

    train, check = sample.sampling.hold_out(sample.classes, min(len(sample) // 5, 1500), rng)
    if len(check) < 10:
        return fit(slice(None), 1)
    held = sample[check].masked(random_masks(sample.values.shape[1]), rng)[:3000]
    evidence = Evidence.reveal(held.values)
    best = (np.inf, 1, blank.inflation)
    for count in COMPONENTS:
        if count > 1 and (count * len(shift) ** 2 > MOST_NUMBERS * effort or 50 * count > len(train)):
            break
        means, variances, _ = fit(train, count).moments(evidence)
        if (loss := float(held.sampling.mean((means - held.targets) ** 2).sum())) < best[0]:
            best = loss, count, inflation_for(means - held.targets, np.sqrt(variances))
    return replace(fit(slice(None), best[1]), inflation=best[2])


def inflation_for(misses: Floats, errors: Floats) -> Floats:
    """Return per output the factor on the standard `errors` that puts 95% of `misses` within 1.96 of them."""
    ratios = (
        np.abs(miss[error > 0]) / error[error > 0] for miss, error in zip(misses.T, errors.T, strict=True)
    )
    return np.array([np.quantile(own, 0.95) / NORMAL_95 if len(own) else 1.0 for own in ratios])


def _choose_inputs(sample: Sample, needed: Bools) -> Gaussians:
    """Choose and standardise the inputs, and return them as a mixture without components yet.

    A wide table keeps the `needed` columns, and then the inputs that covary most with some target.
    """
    pairs: list[tuple[int, float]] = []
    for column, cells in enumerate(sample.values.T):
        codes, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        common = codes[np.argsort(-counts, kind="stable")][1 : MOST_CODES + 1]
        pairs += [(column, code) for code in (common if sample.n_codes[column] else [np.nan])]
    column_of, code_of = np.array(pairs or [(0, np.nan)]).T
    none = np.empty(0)
    outputs = np.ones(sample.targets.shape[1])
    raw = Gaussians(column_of.astype(int), code_of, np.zeros(1), np.ones(1), none, none, none, outputs)
    cells = np.ma.masked_invalid(raw.inputs(sample.values))
    centres = cells.mean(axis=0).filled(0)
    spreads = cells.std(axis=0).filled(0)
    scales = np.where(spreads > 0, spreads, 1.0)
    merits = np.abs(((cells - centres) / scales).filled(0).T @ sample.targets).max(axis=1)
    order = np.lexsort((-merits, ~needed[raw.column_of]))
    kept = np.sort(order[: max(MOST_INPUTS, needed.sum())])
    return Gaussians(
        raw.column_of[kept], code_of[kept], centres[kept], scales[kept], none, none, none, outputs
    )


def _filled(points: Floats, rng: np.random.Generator) -> Floats:
    """Impute the NaN cells by a few sweeps of Gibbs sampling under a single Gaussian."""
    gaps = np.isnan(points)
    points = np.nan_to_num(points)
    for _ in range(6 * int(gaps.any())):
        centre = points.mean(axis=0)
        precision = np.linalg.inv(np.cov(points.T, bias=True) + 0.01 * np.eye(len(centre)))
        for column in np.flatnonzero(gaps.any(axis=0)):
            rows = gaps[:, column]
            own = precision[column, column]
            noise = rng.normal(size=rows.sum()) / np.sqrt(own)
            points[rows, column] += noise - (points[rows] - centre) @ precision[column] / own
    return points


def _mixture(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, ...]:
    """Fit `count` components by EM, and return their weights, means and covariances.

    Each covariance is shrunk toward the pooled one, scaled to the component's own spread, because a component
    has too few rows to estimate it alone.
    """
    rows, width = points.shape
    ridge = min(1.0, 0.5 * width / effective_size(weights)) + 0.01 * (count > 1)
    weights = weights / weights.mean()
    seeds = points[rng.choice(rows, count, replace=False)]
    shares = softmax((points @ seeds.T - (seeds**2).sum(axis=1) / 2) / np.sqrt(width))
    for _ in range(ROUNDS if count > 1 else 1):
        shares = shares * weights[:, None] + 1e-9
        sizes = shares.sum(axis=0)
        means = shares.T @ points / sizes[:, None]
        scatters = np.array([(points * own[:, None]).T @ points for own in shares.T])
        scatters -= sizes[:, None, None] * means[:, :, None] * means[:, None]
        pooled = scatters.sum(axis=0) / rows + ridge * np.eye(width)
        spreads = (np.einsum("kij,ij->k", scatters, np.linalg.inv(pooled)) / width + 5) / (sizes + 5)
        own = scatters + ((ridge * sizes)[:, None, None] * np.eye(width))
        covariances = (own + 4 * width * spreads[:, None, None] * pooled) / (sizes + 4 * width)[:, None, None]
        roots = np.linalg.cholesky(covariances)
        whitened = ((points - mean) @ np.linalg.inv(root).T for mean, root in zip(means, roots, strict=True))
        logs = np.column_stack([-np.einsum("rw,rw->r", each, each) / 2 for each in whitened])
        shares = softmax(logs + np.log(sizes) - np.log(np.einsum("kii->ki", roots)).sum(axis=1))
    return sizes / sizes.sum(), means, covariances

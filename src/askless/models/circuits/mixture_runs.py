"""One run of fitting: a flat mixture with its own components for each stratum of the target.

A stratum is a class, or a group of similar targets. A leaf is one component's distribution over the bins of
one column. Leaves are smoothed toward a *parent*, such as the distribution in the whole stratum.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.kernels import kernel, softmax
from askless.core.parallel import chunks
from askless.models.circuits.bins import Bins
from askless.models.circuits.circuit import Mixture
from askless.models.circuits.em import BinnedRows, MixtureTrainer, SparseRows, run_em

EPOCHS = 12
BATCH = 4096
MOST_ATTENTION = 95
"""The cap on the columns' total weight in the E step.

With more, every row would belong to one component from the start, and EM would stall.
"""
MEAN_ROWS = 5
"""How strongly a component's mean target is tied to its stratum's."""
TILT_ROWS = 200
"""How strongly, during EM, a numeric column's leaf is tied to a smooth shape."""
NEIGHBOURHOOD_ROWS = 0.5
"""How strongly a neighbourhood's leaf is tied to its stratum's. The overlap does most of the smoothing."""
Shares: TypeAlias = Callable[[slice], Floats]
"""Given some of a stratum's rows, each one's share in each component."""
DIRECTIONS = 64
"""Neighbourhoods are found among this many main directions of the rows."""
DIRECTION_ROWS = 5000
ROUNDS = 3
FALL = 3.0
"""The log of how much more a row counts in its nearest component than in the farthest that it joins."""
NEWTON_STEPS = 4
SETTLED = 0.003
"""Newton's method stops at a step smaller than this."""
RIDGES = (1.0, 4.0)
"""In rows: how strongly a tilt's shift and stretch are held at zero."""
STRENGTHS = (0.5, 4.0, 32.0, 256.0, 4096.0)
"""In rows: how strongly a leaf may be tied to a parent."""


@dataclass(frozen=True)
class Recipe:
    """The settings of a run."""

    density: float
    """A stratum of n rows gets `density * sqrt(n)` components, and at least one."""
    focus: float = 0.0
    """In forming components, each column is weighted by its relevance to the target, to this power."""
    sharpness: float = 1.0
    """Scales the log likelihoods. Lower values share each row among more components."""
    overlap: int = 0
    """If above zero there is no EM: the components are neighbourhoods, and each row joins this many."""
    most_components: float = 2500


class MixtureRuns:
    """Training rows, prepared once for any number of runs.

    `sizes` counts each stratum's rows, and `parents` holds its smoothed distribution over the bins.
    `relevance` is each column's information about the stratum, scaled so that the largest is 1.
    """

    def __init__(self, rows: BinnedRows, numeric: Bools) -> None:
        self.rows = rows
        self.bins = rows.bins
        self.sizes = np.bincount(rows.strata)
        self.by_stratum = [SparseRows(rows[rows.strata == stratum]) for stratum in range(len(self.sizes))]
        ordered = numeric & (self.bins.sizes > 4)
        self.positions = bin_positions(self.bins, rows.marginals, ordered).astype(np.float32)
        counts = np.vstack([own.counts(slice(None), own.weights.astype(float))[1] for own in self.by_stratum])
        self.parents = self._leaves(counts, [rows.marginals])
        information = rows.stratum_weights @ (counts * np.log(self.parents / rows.marginals))
        news = self.bins.totals(information).clip(0) + 1
        self.relevance: Floats = news / news.max() if len(self.sizes) > 1 else np.ones(len(news))

    def components(self, recipe: Recipe) -> Ints:
        """Return the number of components that the recipe gives each stratum."""
        wanted = recipe.density * np.sqrt(self.sizes)
        counts: Ints = np.rint(wanted / max(1, wanted.sum() / recipe.most_components)).astype(np.int64)
        return counts.clip(1, self.sizes)

    def run(self, recipe: Recipe, rng: np.random.Generator) -> Mixture:
        parts = [
            self._fit_stratum(stratum, count, recipe, rng)
            for stratum, count in enumerate(self.components(recipe))
        ]
        sizes, leaves, means = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        return Mixture(self.bins, leaves.astype(np.float32), sizes / sizes.sum(), means)

    def _fit_stratum(
        self, stratum: int, count: int, recipe: Recipe, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        """Return the masses, leaves and mean targets of the stratum's components."""
        rows = self.by_stratum[stratum]
        size = int(self.sizes[stratum])
        parent = self.parents[stratum]
        mass = size * self.rows.stratum_weights[stratum]
        mean = self.rows.means[stratum]
        if count == 1:
            return np.full(1, mass), parent[None], mean[None]
        residuals = self.rows.targets[self.rows.strata == stratum] - mean
        shares_of = (self._by_distance if recipe.overlap else self._by_em)(stratum, count, recipe, rng)
        sizes = np.zeros(count)
        squares = np.zeros(count)
        tallies = np.zeros((count, len(self.bins)))
        offsets = np.zeros((count, len(mean)))
        for part in chunks(size, BATCH):
            shares = shares_of(part) * rows.weights[part]
            sizes += shares.sum(axis=0)
            squares += np.square(shares, dtype=np.float64).sum(axis=0)
            tallies += rows.counts(part, shares)[1]
            offsets += shares.T @ residuals[part]
        alive = sizes > 0.5
        # Many small shares say more than a few whole rows of the same total.
        effective = tallies[alive] * (sizes[alive] / squares[alive]).clip(max=10)[:, None]
        means = mean + offsets[alive] / (sizes[alive, None] + MEAN_ROWS)
        if recipe.overlap:
            leaves = self.bins.normalised(effective + NEIGHBOURHOOD_ROWS * parent).clip(1e-30)
        else:
            leaves = self._leaves(effective, [parent, self.rows.marginals])
        return sizes[alive] * mass / sizes[alive].sum(), leaves, means

    def _by_em(self, stratum: int, count: int, recipe: Recipe, rng: np.random.Generator) -> Shares:
        """Run EM in one stratum, and return a function that gives rows' shares in the components."""
        rows = self.by_stratum[stratum]
        size = int(self.sizes[stratum])
        attention = self.relevance**recipe.focus
        attention *= min(recipe.sharpness, MOST_ATTENTION / attention[self.bins.sizes > 1].sum().clip(1))
        shape = self.parents[stratum].astype(np.float32)
        strength = np.where(self.positions, TILT_ROWS, 1).astype(np.float32)
        strength = np.maximum.reduceat(strength, self.bins.starts[:-1])[self.bins.column_of]
        trainer = MixtureTrainer(
            rows,
            lambda counts: strength * tilt(self.bins, counts, shape, self.positions),
            attention[self.bins.column_of].astype(np.float32),
        )
        counts = rows.counts(rng.choice(size, count, replace=False), np.eye(count, dtype=np.float32))
        epochs = max(3, EPOCHS // math.ceil(size / BATCH))
        return partial(trainer.shares, run_em(counts, trainer.recount, size, epochs, BATCH))

    def _by_distance(self, stratum: int, count: int, recipe: Recipe, rng: np.random.Generator) -> Shares:
        """Like `_by_em`, but the components are overlapping neighbourhoods of rows."""
        bins = self.bins
        # A cell counts as its rank in the column. Categories have no order, but equal ones stay together.
        ranks = self.rows.marginals.cumsum() - self.rows.marginals / 2
        ranks -= bins.totals(ranks * self.parents[stratum])[bins.column_of]
        ranks *= self.relevance[bins.column_of] ** recipe.focus
        # An unseen cell is -1, so it takes the appended zero: the stratum's mean.
        rows = np.append(ranks, 0).astype(np.float32)[self.rows.cells[self.rows.strata == stratum]]
        return Neighbourhoods.fit(rows, self.by_stratum[stratum].weights, count, recipe.overlap, rng).shares

    def _leaves(self, counts: Floats, parents: list[Floats]) -> Floats:
        """Turn counts into leaves, shrunk toward the `parents` and a tilted copy of the first."""
        if self.positions.any():
            parents = [*parents, tilt(self.bins, counts, parents[0], self.positions)]
        return shrink(self.bins, counts, parents).clip(1e-30)


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Components as overlapping neighbourhoods of rows, for tables too wide for EM.

    Over hundreds of columns a row's likelihoods differ so much that EM gives it to one component alone. Here
    every row counts in several, so that a leaf is estimated from many similar rows.
    """

    points: Floats
    """The rows, in their main directions."""
    centres: Floats
    overlap: int
    """How many components each row counts in."""

    @classmethod
    def fit(
        cls, rows: Floats, weights: Floats, count: int, overlap: int, rng: np.random.Generator
    ) -> "Neighbourhoods":
        """Start from `count` random rows, and move each centre to the mean of its share of the rows.

        `weights` has shape (rows, 1).
        """
        from sklearn.utils.extmath import randomized_svd

        seed = int(rng.integers(2**32))
        directions = randomized_svd(rows[:DIRECTION_ROWS], DIRECTIONS, n_iter=2, random_state=seed)[2]
        points = rows @ directions.T
        found = cls(points, points[rng.choice(len(points), count, replace=False)], min(overlap, count))
        for _ in range(ROUNDS):
            # A tiny weight on the old centre keeps it in place if no row joins it.
            sums = 1e-6 * found.centres
            sizes = np.full(count, 1e-6, np.float32)
            for part in chunks(len(points), BATCH):
                shares = found.shares(part) * weights[part]
                sums = sums + shares.T @ points[part]
                sizes = sizes + shares.sum(axis=0)
            found = cls(points, sums / sizes[:, None], found.overlap)
        return found

    def shares(self, rows: slice) -> Floats:
        """Each row's share in each component."""
        distances = np.square(self.centres).sum(axis=1) - 2 * self.points[rows] @ self.centres.T
        nearest = np.argpartition(distances, self.overlap - 1, axis=1)[:, : self.overlap]
        beyond = np.take_along_axis(distances, nearest, axis=1)
        beyond -= beyond.min(axis=1, keepdims=True)
        shares: Floats = np.zeros_like(distances)
        weights = softmax(-FALL * beyond / (beyond.max(axis=1, keepdims=True) + 1e-12))
        np.put_along_axis(shares, nearest, weights, axis=1)
        return shares


def shrink(bins: Bins, counts: Floats, parents: list[Floats]) -> Floats:
    """The posterior mean of each leaf, given its `counts` (components, bins).

    A leaf is drawn from a Dirichlet around one of the `parents`, with one of several strengths. How often
    each occurs is learned per column. So a leaf departs from its parents only where its rows insist.
    """
    from scipy.special import gammaln

    priors = [(strength, strength * parent) for parent in parents for strength in STRENGTHS]
    sizes = bins.totals(counts)
    fits = [
        bins.totals(gammaln(counts + prior) - gammaln(prior)) - gammaln(sizes + strength) + gammaln(strength)
        for strength, prior in priors
    ]
    likelihoods = softmax(np.stack(fits, axis=-1))
    chances = likelihoods
    for _ in range(5):
        chances = likelihoods * (chances.sum(axis=0) + 1 / len(priors))
        chances /= chances.sum(axis=-1, keepdims=True)
    leaves = np.zeros(counts.shape)
    for option, (strength, prior) in enumerate(priors):
        leaves += (counts + prior) * np.repeat(chances[..., option] / (sizes + strength), bins.sizes, axis=1)
    return leaves


def tilt(bins: Bins, counts: Floats, parent: Floats, positions: Floats) -> Floats:
    """Shift and stretch `parent` toward each component's counts, keeping its shape: (components, bins).

    The result is `parent * exp(a * position + b * position**2)`, fitted by a few Newton steps with a ridge.
    """
    if not positions.any():
        return parent
    leaves = np.tile(parent.astype(float), (len(counts), 1))
    _tilt(counts.astype(float), parent.astype(float), positions.astype(float), bins.starts, leaves)
    return np.asarray(np.maximum(leaves, 1e-7), counts.dtype)


@kernel
def _tilt(counts: Floats, parent: Floats, positions: Floats, starts: Ints, leaves: Floats) -> None:
    for unit in range(len(counts)):
        for column in range(len(starts) - 1):
            start = starts[column]
            end = starts[column + 1]
            slope = 0.0
            bend = 0.0
            own = counts[unit, start:end]
            leaf = leaves[unit, start:end]
            places = positions[start:end]
            for _ in range(NEWTON_STEPS * (places[0] != 0)):
                to_slope, to_bend = _newton_step(own, leaf, places, slope, bend)
                if abs(to_slope) + abs(to_bend) < SETTLED:
                    break
                slope = slope + to_slope
                bend = bend + to_bend
                total = 0.0
                for cell in range(len(leaf)):
                    x = places[cell]
                    leaf[cell] = parent[start + cell] * math.exp(slope * x + bend * (x * x - 1) / 2)
                    total += leaf[cell]
                for cell in range(len(leaf)):
                    leaf[cell] /= total


@kernel
def _newton_step(
    counts: Floats, leaf: Floats, places: Floats, slope: float, bend: float
) -> tuple[float, float]:
    """Return the Newton step for a tilt's slope and bend, capped at 1.5 in each.

    The sufficient statistics are a bin's position x and z = (x^2 - 1) / 2. The negative Hessian is [[a, b],
    [b, c]] and the gradient is (u, v), both with the ridge penalty.
    """
    size = sum_x = sum_z = mean_x = mean_z = xx = xz = zz = 0.0
    for cell in range(len(leaf)):
        x = places[cell]
        z = (places[cell] ** 2 - 1) / 2
        chance = leaf[cell]
        size = size + counts[cell]
        sum_x = sum_x + counts[cell] * x
        sum_z = sum_z + counts[cell] * z
        mean_x = mean_x + chance * x
        mean_z = mean_z + chance * z
        xx = xx + chance * x * x
        xz = xz + chance * x * z
        zz = zz + chance * z * z
    a = size * (xx - mean_x**2) + RIDGES[0]
    c = size * (zz - mean_z**2) + RIDGES[1]
    b = size * (xz - mean_x * mean_z)
    u = sum_x - size * mean_x - RIDGES[0] * slope
    v = sum_z - size * mean_z - RIDGES[1] * bend
    to_slope = c * u - b * v
    to_bend = a * v - b * u
    divisor = max(a * c - b * b, abs(to_slope) / 1.5, abs(to_bend) / 1.5)
    return to_slope / divisor, to_bend / divisor


def bin_positions(bins: Bins, marginals: Floats, ordered: Bools) -> Floats:
    """Each bin's normal score in its column, or 0 in columns that are not `ordered`."""
    from scipy.special import ndtri

    middles = marginals.cumsum() - marginals / 2 - bins.column_of
    return np.asarray(ndtri(middles.clip(1e-3, 1 - 1e-3)) * ordered[bins.column_of])

"""One run of fitting: a flat mixture with its own components for each stratum of the target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.parallel import chunks
from askless.models.circuits.bins import Bins
from askless.models.circuits.em import MixtureTrainer, SparseRows, bin_marginals, run_em
from askless.models.circuits.mixture import Mixture
from askless.models.circuits.neighbourhoods import Neighbourhoods
from askless.models.circuits.shrinkage import bin_positions, shrink, tilt
from askless.models.circuits.strata import stratum_means

EPOCHS = 12
BATCH = 4096
MOST_ATTENTION = 95
"""In columns. With more, every row would belong to one component from the start, and EM would stall."""
MEAN_ROWS = 5
"""How strongly a component's mean target is tied to its stratum's."""
TILT_ROWS = 200
"""How strongly, during EM, a numeric column's leaf is tied to a smooth shape."""
NEIGHBOURHOOD_ROWS = 0.5
"""How strongly a neighbourhood's leaf is tied to its stratum's. The overlap does most of the smoothing."""
Shares: TypeAlias = Callable[[slice], Floats]
"""Given some of a stratum's rows, each one's share in each component."""


@dataclass(frozen=True)
class Recipe:
    """The settings of a run."""

    density: float
    """A stratum of n rows gets `density * sqrt(n)` components, and at least one."""
    focus: float = 0.0
    """The power of its relevance to the target by which each column counts in forming the components."""
    sharpness: float = 1.0
    """Scales the log likelihoods. Lower values share each row among more components."""
    overlap: int = 0
    """If above zero there is no EM: the components are neighbourhoods, and each row joins this many."""
    most_components: float = 2500


class MixtureRuns:
    """Training rows, prepared once for any number of runs."""

    def __init__(self, bins: Bins, cells: Ints, strata: Ints, targets: Floats, numeric: Bools) -> None:
        strata = np.unique(strata, return_inverse=True)[1]
        self.bins, self.sizes, self.means = bins, np.bincount(strata), stratum_means(targets, strata)
        self.cells, self.strata = cells, strata
        self.rows = [SparseRows(bins, cells[strata == stratum]) for stratum in range(len(self.sizes))]
        self.residuals = [targets[strata == stratum] - mean for stratum, mean in enumerate(self.means)]
        self.marginals = bin_marginals(bins, cells)
        self.positions = bin_positions(bins, self.marginals, numeric & (bins.sizes > 4)).astype(np.float32)
        everyone = (np.ones((size, 1)) for size in self.sizes)
        counts = np.vstack([r.counts(slice(None), w)[1] for r, w in zip(self.rows, everyone, strict=True)])
        self.parents = self._leaves(counts, [self.marginals])
        news = bins.totals((counts * np.log(self.parents / self.marginals)).sum(axis=0)).clip(0) + 1
        self.relevance: Floats = news / news.max() if len(self.sizes) > 1 else np.ones(bins.columns)

    def components(self, recipe: Recipe) -> Ints:
        """Per stratum."""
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
        """Return the sizes, leaves and mean targets of the stratum's components."""
        rows, size, parent = self.rows[stratum], int(self.sizes[stratum]), self.parents[stratum]
        if count == 1:
            return np.full(1, float(size)), parent[None], self.means[stratum, None]
        shares_of = (self._by_distance if recipe.overlap else self._by_em)(stratum, count, recipe, rng)
        sizes, squares, tallies = np.zeros(count), np.zeros(count), np.zeros((count, len(self.bins)))
        offsets = np.zeros((count, self.means.shape[1]))
        for part in chunks(size, BATCH):
            shares = shares_of(part)
            sizes += shares.sum(axis=0)
            squares += np.square(shares, dtype=np.float64).sum(axis=0)
            tallies += rows.counts(part, shares)[1]
            offsets += shares.T @ self.residuals[stratum][part]
        alive = sizes > 0.5
        # Many small shares say more than a few whole rows of the same total.
        effective = tallies[alive] * (sizes[alive] / squares[alive]).clip(max=10)[:, None]
        means = self.means[stratum] + offsets[alive] / (sizes[alive, None] + MEAN_ROWS)
        if recipe.overlap:
            leaves = self.bins.normalised(effective + NEIGHBOURHOOD_ROWS * parent).clip(1e-30)
        else:
            leaves = self._leaves(effective, [parent, self.marginals])
        return sizes[alive] * size / sizes[alive].sum(), leaves, means

    def _by_em(self, stratum: int, count: int, recipe: Recipe, rng: np.random.Generator) -> Shares:
        rows, size = self.rows[stratum], int(self.sizes[stratum])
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
        epochs = max(3, EPOCHS // -(-size // BATCH))
        return partial(trainer.shares, run_em(counts, trainer.recount, size, epochs, BATCH))

    def _by_distance(self, stratum: int, count: int, recipe: Recipe, rng: np.random.Generator) -> Shares:
        bins = self.bins
        # A cell counts as its rank in the column. Categories have no order, but equal ones stay together.
        ranks = self.marginals.cumsum() - self.marginals / 2
        ranks -= bins.totals(ranks * self.parents[stratum])[bins.column_of]
        ranks *= self.relevance[bins.column_of] ** recipe.focus
        # An unseen cell is -1, so it takes the appended zero: the stratum's mean.
        rows = np.append(ranks, 0).astype(np.float32)[self.cells[self.strata == stratum]]
        return Neighbourhoods.fit(rows, count, recipe.overlap, rng).shares

    def _leaves(self, counts: Floats, parents: list[Floats]) -> Floats:
        if self.positions.any():
            parents = [*parents, tilt(self.bins, counts, parents[0], self.positions)]
        return shrink(self.bins, counts, parents).clip(1e-30)


def average(mixtures: Sequence[Mixture], weights: Floats) -> Mixture:
    """The mixture of mixtures over the same bins."""
    priors = np.concatenate([m.priors * weight for m, weight in zip(mixtures, weights, strict=True)])
    leaves, means = np.vstack([m.leaves for m in mixtures]), np.vstack([m.means for m in mixtures])
    return Mixture(mixtures[0].bins, leaves, priors / priors.sum(), means)

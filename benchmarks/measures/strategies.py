"""The paper's sampled algorithm 2 and its four baselines, as policies over single columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from askless.core.arrays import uniforms
from askless.core.interfaces import Scores, gain_per_price
from askless.models.circuits.bins import UNSEEN
from askless.models.circuits.circuit import Mixture
from askless.models.trees.forest import LEAF, Forest
from askless.models.trees.frozen_model import FrozenModel, thin


def ranked(merits):
    """Buy in order of merit until the budget is spent, as the paper's baselines do."""
    return Scores(1 + merits - merits.min(axis=1, keepdims=True), np.full(merits.shape, np.nan))


@dataclass(frozen=True)
class Random:
    seed: int = 0

    def score(self, evidence, offer):
        return ranked(uniforms(evidence.keys(self.seed), len(offer.market)))


@dataclass(frozen=True)
class Sing:
    """One order for all cases: the columns that the trees split on most often."""

    forest: Forest

    @cached_property
    def splits(self):
        return np.bincount(self.forest.column[self.forest.column != LEAF], minlength=self.forest.n_columns)

    def score(self, evidence, offer):
        return ranked(np.tile(self.splits, (len(evidence), 1)))


@dataclass(frozen=True)
class Kld:
    """The column expected to move the distribution of the other unknown ones furthest, in KL divergence.

    That is E[log P(z | x, others) - log P(z | x)], here averaged over sampled completions.
    """

    mixture: Mixture
    draws: int = 32
    components: int = 32

    def score(self, evidence, offer):
        cells = self.mixture.bins.encode(evidence.values)
        return ranked(
            np.array([self.divergences(*case) for case in zip(cells, evidence.keys(), strict=True)])
        )

    def divergences(self, cells, key):
        mixture = self.mixture
        unknown = cells == UNSEEN
        posterior = mixture.posterior(mixture.region_logs(cells[None]))[0]
        units, weights = thin(np.flatnonzero(posterior), posterior[posterior > 0], self.components)
        given = replace(mixture, leaves=mixture.leaves[units], priors=weights, means=mixture.means[units])
        drawn = given.sample(np.full((1, len(cells)), UNSEEN, dtype=np.int32), np.array([key]), self.draws)[0]
        whole = given.posterior(given.region_logs(np.where(unknown, drawn, UNSEEN)))
        # Dividing a column's leaf out of the posterior leaves the posterior given all the others.
        given_others = 1 / np.take_along_axis(whole @ (1 / given.leaves), drawn, axis=1)
        return unknown * np.log(given_others / (weights @ given.leaves)[drawn]).mean(axis=0)


@dataclass(frozen=True)
class SampleEv:
    """Expected variance from samples: the margins' variance among completions that share a column's bin."""

    model: FrozenModel
    draws: int = 128

    def score(self, evidence, offer):
        return ranked(-np.array([self.variances(case) for case in self.model.expectations.cases(evidence)]))

    def variances(self, case):
        bins = self.model.circuit.bins
        rows = case.complete(self.model.seed, self.draws)
        margins = self.model.forest.margins(rows)
        margins -= margins.mean(axis=0)
        members = np.zeros((len(bins), self.draws))
        members[bins.encode(rows)[:, case.unknown], np.arange(self.draws)[:, None]] = 1
        counts = members.sum(axis=1)
        between = bins.totals(((members @ margins) ** 2).sum(axis=1) / np.maximum(counts, 1))
        return ((margins**2).sum() - between) / (self.draws - np.maximum(bins.totals(1 * (counts > 0)), 1))


@dataclass(frozen=True)
class SampledMeasures:
    """Algorithm 2: for each candidate, the exact variance after each of a few sampled values."""

    model: FrozenModel
    draws: int = 10

    def score(self, evidence, offer):
        gains = np.zeros(offer.available.shape)
        for row, case in enumerate(self.model.expectations.cases(evidence)):
            variance = case.moment(2, central=True).sum()
            drawn = case.complete(self.model.seed, self.draws)
            for column in np.flatnonzero(offer.available[row]):
                values, counts = np.unique(drawn[:, column], return_counts=True)
                after = [case.given(column, value).moment(2, central=True).sum() for value in values]
                gains[row, column] = variance - counts @ after / self.draws
        return gain_per_price(gains, offer)

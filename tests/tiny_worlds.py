"""Joint distributions over a few binary features and a label, solved by enumeration."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np

from askless import Draws, Evidence
from askless.core.objectives import LogLoss
from askless.core.schema import Column, Schema
from askless.tables.price_lists import build_market


def numbered_schema(columns):
    return Schema(tuple(Column(f"x{index}") for index in range(columns)))


@dataclass(frozen=True, eq=False)
class World:
    """`joint[x0, x1, ..., y]`. It is its own Bayes predictor and its own exact source of scenarios."""

    joint: np.ndarray

    @classmethod
    def random(cls, seed, features=3, classes=2):
        joint = np.random.default_rng(seed).dirichlet(np.full(2**features * classes, 0.3)) + 1e-4
        return cls((joint / joint.sum()).reshape(*[2] * features, classes))

    @classmethod
    def of_rule(cls, features, rule, noise=0.01):
        joint = np.full([2] * (features + 1), noise)
        for row in itertools.product((0, 1), repeat=features):
            joint[(*row, rule(*row))] = 1 - noise
        return cls(joint / joint.sum())

    @property
    def width(self):
        return self.joint.ndim - 1

    @property
    def rows(self):
        return np.array(list(itertools.product((0.0, 1.0), repeat=self.width)))

    @property
    def table(self):
        return self.joint.reshape(len(self.rows), -1)

    @property
    def market(self):
        return build_market(numbered_schema(self.width))

    def _given(self, values):
        agrees = ((values[:, None] == self.rows) | np.isnan(values[:, None])).all(axis=2)
        table = agrees[..., None] * self.table
        return table / table.sum(axis=(1, 2), keepdims=True)

    def predict(self, evidence):
        return self._given(evidence.values).sum(axis=1)

    def draw(self, evidence, count):
        table = self._given(evidence.values)
        values = np.broadcast_to(self.rows, (len(evidence), *self.rows.shape))
        targets = np.broadcast_to(self.table / self.table.sum(axis=1, keepdims=True), table.shape)
        return Draws(values, targets, table.sum(axis=2))

    def loss_after(self, known, subset):
        """The expected log loss of a case with the values `known`, once `subset` is seen too."""
        table = self._given(known[None])[0]
        seen = ~np.isnan(known) | np.isin(np.arange(self.width), subset)
        return float(-(table * np.log(self.predict(Evidence.reveal(self.rows, seen)))).sum())

    def subsets(self, known):
        left = np.flatnonzero(np.isnan(known))
        return [s for size in range(len(left) + 1) for s in itertools.combinations(left, size)]

    def value_of(self, trace, weight):
        """The expected loss plus weighted cost of a replay of `rows`."""
        beliefs = self.predict(Evidence.reveal(self.rows, trace.asked))
        return LogLoss().loss(beliefs, self.table).sum() + weight * trace.cost @ self.table.sum(axis=1)

    def best_fixed(self, weight):
        blank = np.full(self.width, np.nan)
        return min(self.loss_after(blank, subset) + weight * len(subset) for subset in self.subsets(blank))

    def optimum(self, weight):
        @cache
        def value(state):
            known = np.array(state, dtype=float)
            chances, options = self._given(known[None])[0].sum(axis=1), [self.loss_after(known, ())]
            for column in np.flatnonzero(np.isnan(known)):
                branches = [(*state[:column], bit, *state[column + 1 :]) for bit in (0, 1)]
                shares = [chances[self.rows[:, column] == bit].sum() for bit in (0, 1)]
                options.append(weight + np.dot(shares, [value(branch) for branch in branches]))
            return min(options)

        return value((None,) * self.width)

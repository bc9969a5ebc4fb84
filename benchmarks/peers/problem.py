"""All that a peer may learn from: the training rows, the price list and the budget."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from askless.core.evidence import Evidence
from askless.core.market import Market, at_most
from askless.core.sample import Sample
from benchmarks.scoring import Scorer

FEW_DRAWS = 2500
"""With fewer rows or groups than this, every fold is held out in turn."""
FOLDS = 4


class Answers(NamedTuple):
    beliefs: np.ndarray
    asked: np.ndarray
    """Per row and column, whether the cell was requested."""


class Fitted(NamedTuple):
    setting: str
    answer: Callable[[np.ndarray], Answers]


class Trial(NamedTuple):
    """How one setting did on the validation rows."""

    setting: Any
    loss: float
    error: float
    cost: float


@dataclass(frozen=True, eq=False)
class Problem:
    train: Sample
    market: Market
    scorer: Scorer
    mean_cost: float = np.inf
    max_cost: float = np.inf

    @property
    def budget(self):
        return min(self.mean_cost, self.max_cost)

    @property
    def prices(self):
        """Per column, what it costs when it is bought alone."""
        return self.market.prices_alone[self.market.item_of]

    def bills(self, rows, asked):
        return self.market.bill(Evidence.reveal(rows, asked))

    def overspends(self, asked):
        """Whether these requests on the training rows break the mean cost."""
        return not at_most(self.bills(self.train.values, asked).mean(), self.mean_cost)

    def validation(self, most_rows):
        """Split at most `most_rows` training rows into folds, with groups whole."""
        rng = np.random.default_rng(0)
        rows = self.train[rng.permutation(len(self.train))[:most_rows]]
        fold_of = rows.sampling.assign_folds(rows.classes, FOLDS, rng)
        draws = rows.sampling.units(len(rows)).max() + 1
        used = range(FOLDS if draws < FEW_DRAWS else 1)
        folds = [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in used]
        return Validation(self, rows, folds)

    def best(self, trials):
        """The best trial within the mean cost. With no budget, the cheapest within a standard error of it."""
        allowed = [trial for trial in trials if at_most(trial.cost, self.mean_cost)]
        best = min(allowed, key=lambda trial: (trial.loss, trial.cost))
        if np.isfinite(self.budget):
            return best
        close = [trial for trial in allowed if trial.loss <= best.loss + best.error]
        return min(close, key=lambda trial: (trial.cost, trial.loss))


@dataclass(frozen=True, eq=False)
class Validation:
    problem: Problem
    rows: Sample
    folds: list[tuple[np.ndarray, np.ndarray]]
    """The indices to learn from, and those to score on."""

    def fit(self, learn):
        """Pair each fold's model, which is `learn(rows)`, with the values that it has not seen."""
        return [(learn(self.rows[train]), self.rows.values[held]) for train, held in self.folds]

    def trial(self, setting, answers):
        """Judge one `Answers` for each fold."""
        held = self.rows[np.concatenate([held for _, held in self.folds])]
        beliefs, asked = map(np.concatenate, zip(*answers, strict=True))
        losses = self.problem.scorer.losses(beliefs, held.targets, held.sampling)
        cost = self.problem.bills(held.values, asked).mean()
        return Trial(setting, losses.mean(), float(held.sampling.error(losses)), cost)


def labels(sample):
    """The target as scikit-learn and LightGBM take it."""
    return sample.classes if sample.classify else sample.targets[:, 0]


def keep_columns(sample, columns):
    return replace(sample, values=sample.values[:, columns], n_codes=sample.n_codes[columns])


def one_hot(values, n_codes):
    """Spread each category over one column per code. Also return the column that each came from."""
    blocks = [
        cells[:, None] == np.arange(codes) if codes else cells[:, None]
        for cells, codes in zip(values.T, n_codes, strict=True)
    ]
    return np.hstack(blocks).astype(float), np.repeat(np.arange(len(n_codes)), np.maximum(n_codes, 1))


def over_all_classes(chances, seen, sample):
    """A fold may lack a rare class, whose chance is then zero."""
    beliefs = np.zeros((len(chances), sample.targets.shape[1]))
    beliefs[:, seen] = chances
    return beliefs

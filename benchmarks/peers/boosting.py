"""LightGBM, plain and with its cost-efficient penalty."""

from functools import cache, partial
from itertools import islice, pairwise

import lightgbm
import numpy as np
from scipy.special import expit, softmax

from askless.core.market import at_most
from benchmarks.peers.problem import Answers, Fitted, labels

PENALTIES = np.append(20, 1.5 / 3.0 ** np.arange(10))
"""Per row, for a column of the mean price, and in variances of a numeric target. The first buys nothing."""
HALVINGS = 4
ROUNDS = (1, 2, 3, 5, 8, 12, 20, 30, 45, 70, 100)
TUNING_CELLS = 600_000


def parameters(sample, **others):
    outputs = sample.targets.shape[1]
    if outputs > 2:
        goal = {"objective": "multiclass", "num_class": outputs}
    else:
        goal = {"objective": "binary" if sample.classify else "regression"}
    # Without some L2, the leaves of a rare class blow up.
    return goal | {"lambda_l2": 1.0, "num_threads": 1, "force_col_wise": True, "verbose": -1} | others


def dataset(sample):
    categories = np.flatnonzero(sample.n_codes).tolist()
    return lightgbm.Dataset(sample.values, labels(sample), categorical_feature=categories)


def boost(sample, rounds, **others):
    return lightgbm.train(parameters(sample, **others), dataset(sample), rounds)


def as_beliefs(margins, classify):
    margins = margins.reshape(len(margins), -1)
    if not classify:
        return margins
    return softmax(margins, axis=1) if margins.shape[1] > 1 else expit(np.hstack([-margins, margins]))


def predictor(sample, rounds, **others):
    booster = boost(sample, rounds, **others)
    return lambda rows: as_beliefs(booster.predict(rows, raw_score=True), sample.classify)


def tuned_predictor(sample, validation_rows, folds):
    """Choose the size of the trees and their number on the folds, and refit on all of `sample`."""

    def stopped_early(leaves):
        options = parameters(sample, num_leaves=leaves)
        stop = lightgbm.early_stopping(20, verbose=False)
        curves = lightgbm.cv(options, dataset(validation_rows), 1000, folds, callbacks=[stop])
        (losses,) = (curve for name, curve in curves.items() if name.endswith("-mean"))
        return losses[-1], leaves, len(losses)

    _, leaves, rounds = min(map(stopped_early, (6, 31)))
    return predictor(sample, rounds, num_leaves=leaves)


def ranked_columns(problem):
    """The columns, from the most gain to the least in a small model of them all."""
    rows = problem.validation(3000).rows
    # Sampling a wide table's columns saves time, and keeps those that a correlated neighbour would hide.
    share = min(1, 100 / rows.values.shape[1])
    booster = boost(rows, 20, learning_rate=0.2, num_leaves=15, feature_fraction=share, max_bin=31)
    return np.argsort(-booster.feature_importance("gain"), kind="stable")


class CostEfficient:
    """Boosted trees that pay a penalty for each row that first meets a column."""

    def __init__(self, problem, penalty, rounds, sample):
        self.problem = problem
        self.prior = sample.targets.mean(axis=0)
        prices = problem.prices / problem.prices.mean() * (~np.isnan(sample.values)).mean(axis=0)
        scale = 1 if sample.classify else sample.targets.var()
        lazy = (penalty * scale * prices).tolist()
        self.booster = boost(sample, rounds, learning_rate=0.15, cegb_penalty_feature_lazy=lazy)
        trees = self.booster.dump_model()["tree_info"]
        self.leaves = [_leaves(tree, len(prices)) for tree in trees]

    def stages(self, rows, cap):
        """Yield the answers after each round. A row stops before the round that would break the cap."""
        reached = self.booster.predict(rows, pred_leaf=True).reshape(len(rows), -1)
        outputs = self.booster.num_model_per_iteration()
        margins = np.zeros((len(rows), outputs))
        asked = np.zeros(rows.shape, dtype=bool)
        going = np.ones(len(rows), dtype=bool)
        started = np.zeros(len(rows), dtype=bool)
        for first in range(0, len(self.leaves), outputs):
            wanted = asked.copy()
            steps = np.empty_like(margins)
            for output, (values, paths) in enumerate(self.leaves[first : first + outputs]):
                wanted |= paths[reached[:, first + output]]
                steps[:, output] = values[reached[:, first + output]]
            if np.isfinite(cap):
                going &= at_most(self.problem.bills(rows, wanted), cap)
            started |= going
            asked = np.where(going[:, None], wanted, asked)
            margins = margins + going[:, None] * steps
            beliefs = as_beliefs(margins, self.problem.train.classify)
            yield Answers(np.where(started[:, None], beliefs, self.prior), asked)

    def answers(self, rows, cap, rounds):
        """The answers after each of `rounds`. Boosting ends early once no split is worth its penalty."""
        stages = self.stages(rows, cap)
        done = 0
        for count in rounds:
            for stage in islice(stages, count - done):
                latest = stage
            done = count
            yield latest

    def answer(self, rows, cap):
        return next(self.answers(rows, cap, [len(self.leaves)]))


def _leaves(tree, columns):
    """Per leaf, its value and the columns on its path."""
    values = np.zeros(tree["num_leaves"])
    paths = np.zeros((tree["num_leaves"], columns), dtype=bool)
    pending = [(tree["tree_structure"], [])]
    while pending:
        node, path = pending.pop()
        if "split_feature" in node:
            pending += [
                (node[side], [*path, node["split_feature"]]) for side in ("left_child", "right_child")
            ]
        else:
            leaf = node.get("leaf_index", 0)
            values[leaf] = node["leaf_value"]
            paths[leaf, path] = True
    return values, paths


def cost_efficient_boosting(problem):
    """Try ever lower penalties, and close in on each point at which the bill crosses the budget."""
    cells_per_row = problem.train.values.shape[1] * max(1, problem.train.targets.shape[1] - 1)
    validation = problem.validation(max(3000, TUNING_CELLS // cells_per_row))
    trials = []

    @cache
    def appetite(penalty):
        """Try a penalty, and return what it would spend if nothing stopped it."""
        models = validation.fit(partial(CostEfficient, problem, penalty, ROUNDS[-1]))
        staged = zip(*(model.answers(rows, problem.max_cost, ROUNDS) for model, rows in models), strict=True)
        found = [validation.trial((penalty, count), each) for count, each in zip(ROUNDS, staged, strict=True)]
        trials.extend(found)
        if np.isfinite(problem.max_cost):
            found = [validation.trial(penalty, [model.answer(rows, np.inf) for model, rows in models])]
        return min(found, key=lambda trial: trial.loss).cost

    def is_within(penalty):
        return at_most(appetite(penalty), problem.budget)

    for step in pairwise(PENALTIES):
        high, low = step
        if is_within(high) != is_within(low):
            for _ in range(HALVINGS):
                middle = np.sqrt(high * low)
                high, low = (middle, low) if is_within(middle) == is_within(high) else (high, middle)
        # A lower penalty can cost less, by starting with a dear column that settles most cases.
        if appetite(step[1]) > 2 * problem.budget:
            break
    while True:
        best = problem.best(trials)
        penalty, rounds = best.setting
        # The bill jumps with the rows, so where the refit overspends, a validated model stands in.
        for sample in (problem.train, *(validation.rows[train] for train, _ in validation.folds)):
            answer = partial(CostEfficient(problem, penalty, rounds, sample).answer, cap=problem.max_cost)
            if not problem.overspends(answer(problem.train.values).asked):
                return Fitted(f"penalty {penalty:.2g}, {rounds} rounds, {len(sample)} rows", answer)
        trials[:] = [trial for trial in trials if trial.setting[0] != penalty or trial.cost < best.cost]

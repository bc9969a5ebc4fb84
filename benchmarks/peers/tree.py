"""One pruned tree, in which a case pays for the columns on its path."""

from functools import partial
from itertools import product

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from askless.core.market import at_most
from benchmarks.peers.problem import Answers, Fitted, labels, one_hot, over_all_classes

PRUNING = np.append(2.0, np.geomspace(0.03, 3e-5, 10))
"""The impurity that a leaf must remove, as a share of the root's. The first leaves only the root."""
LIMITS = (1, 1.25, 1.5, np.inf)
"""The most that one path may cost, in mean costs."""
TUNING_ROWS = 15_000


class Tree:
    def __init__(self, problem, pruning, dearest, sample):
        self.problem = problem
        self.n_codes = sample.n_codes
        kind = DecisionTreeClassifier if sample.classify else DecisionTreeRegressor
        alpha = pruning * sample.targets.var(axis=0).sum()
        model = kind(min_samples_leaf=3, max_leaf_nodes=2000, ccp_alpha=alpha, random_state=0)
        values = np.where(at_most(problem.prices, dearest), sample.values, 0)
        self.nodes = model.fit(one_hot(values, self.n_codes)[0], labels(sample)).tree_
        means = self.nodes.value[:, 0]
        self.beliefs = over_all_classes(means, model.classes_, sample) if sample.classify else means

    def answer(self, rows, limit):
        """Walk down, and answer from the node whose question would take the bill past `limit`."""
        nodes = self.nodes
        (design, column_of) = one_hot(rows, self.n_codes)
        design = design.astype(np.float32)  # as scikit-learn compares them
        at = np.zeros(len(rows), int)
        asked = np.zeros(rows.shape, dtype=bool)
        going = np.arange(len(rows))
        while len(going := going[nodes.children_left[at[going]] >= 0]):
            wanted = asked[going]
            wanted[np.arange(len(going)), column_of[nodes.feature[at[going]]]] = True
            can_pay = at_most(self.problem.bills(rows[going], wanted), limit)
            going = going[can_pay]
            asked[going] = wanted[can_pay]
            node = at[going]
            cells = design[going, nodes.feature[node]]
            left = np.where(np.isnan(cells), nodes.missing_go_to_left[node], cells <= nodes.threshold[node])
            at[going] = np.where(left, nodes.children_left[node], nodes.children_right[node])
        return Answers(self.beliefs[at], asked)


def pruned_tree(problem):
    validation = problem.validation(TUNING_ROWS)
    trials = []
    limits = sorted({min(share * problem.mean_cost, problem.max_cost) for share in LIMITS})
    # A tree is blind to prices, so it is also grown without the columns that alone break the budget.
    ceilings = sorted({min(problem.budget, problem.prices.max()), problem.prices.max()})
    for pruning, dearest in product(PRUNING, ceilings):
        trees = validation.fit(partial(Tree, problem, pruning, dearest))
        for limit in limits:
            answers = [tree.answer(rows, limit) for tree, rows in trees]
            trials.append(validation.trial((pruning, dearest, limit), answers))
    # The tree of all rows is another tree, and may cost more.
    while True:
        best = problem.best(trials)
        pruning, dearest, limit = best.setting
        tree = Tree(problem, pruning, dearest, problem.train)
        answer = partial(tree.answer, limit=limit)
        if not problem.overspends(answer(problem.train.values).asked):
            return Fitted(f"{tree.nodes.n_leaves} leaves, paths cut at {limit:g}", answer)
        trials.remove(best)

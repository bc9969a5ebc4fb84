"""Fit protocols (readable decision trees) to real rows and to synthetic ones that a teacher has labelled."""

from dataclasses import replace

import numpy as np

from askless.core.arrays import Bools
from askless.core.market import Market
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.policies.protocols.cuts import BinnedRows
from askless.policies.protocols.growing import Grower
from askless.policies.protocols.interactions import interacting_sets, rows_to_search
from askless.policies.protocols.pruning import distil
from askless.policies.protocols.tree import Protocols
from askless.tasks.classify import rule_of
from askless.training.models import Models

MOST_REAL_ROWS = 40_000
MOST_DRAWN_CELLS = 2_000_000
MOST_DRAWN = 40_000
DRAWN_PER_ROW = 10
EVEN_ROWS = 3000
"""With this many real rows, they weigh as much as the drawn ones."""
RULE_ROWS = 4000
FEWEST_RULE_ROWS = 200
RULE_LEAVES = 16
MOST_UNEXPLAINED = 0.2
"""Classes follow a rule if a small tree leaves at most this share of their variance on new rows."""


def follows_rule(rows: Sample) -> bool:
    """Whether a few sharp thresholds decide the class, as where the labels come from a guideline."""
    from scipy.stats import rankdata
    from sklearn.tree import DecisionTreeRegressor

    if not rows.classify or len(rows) < FEWEST_RULE_ROWS:
        return False
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:RULE_ROWS]]
    ranks = rankdata(rows.values, axis=0, nan_policy="omit")  # the tree works in single precision
    learned = len(rows) * 2 // 3
    tree = DecisionTreeRegressor(max_leaf_nodes=RULE_LEAVES, random_state=0)
    tree.fit(ranks[:learned], rows.targets[:learned])
    labels = rows.targets[learned:]
    unexplained = np.square(tree.predict(ranks[learned:]).reshape(labels.shape) - labels).mean()
    return bool(unexplained < MOST_UNEXPLAINED * labels.var(axis=0).mean())


def has_interactions(rows: Sample) -> bool:
    """Whether some two or three columns say far more together than apart."""
    count = rows_to_search(len(rows), len(rows.n_codes), rows.targets.shape[1])
    if not count:
        return False
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:count]]
    return bool(interacting_sets(BinnedRows.of(rows, rows).levels, rows.targets, hidden=True))


def fit_protocols(models: Models, searched: Bools, is_taught: bool) -> Protocols:
    """Fit one protocol per level of spending, with tests of the `searched` columns.

    With `is_taught`, synthetic rows labelled by the best model of whole rows join the real ones.
    """
    problem = models.problem
    settings = problem.settings
    task = problem.task
    market = problem.market
    real = models.train[:MOST_REAL_ROWS]
    if problem.imported is not None:
        real = replace(real, targets=problem.imported.predict(real.values))
    # Estimated targets come mostly from trees, whose edges another model's labels would blur.
    rows = _with_drawn_rows(models, real) if is_taught and not task.targets_are_estimates else real
    is_tested = searched & ~market.columns_of(market.forbidden)
    if market.stake:
        is_tested[market.stake.column] = True
        real, rows = (_times_stakes(own, market) for own in (real, rows))
    columns = np.flatnonzero(is_tested)
    narrow = replace(rows, values=problem.obtainable(rows).values[:, columns], n_codes=rows.n_codes[columns])
    objective = problem.objective if task.targets_are_estimates else problem.objective.smoothed()
    binned = BinnedRows.of(narrow, narrow[: len(real)])
    market = replace(market, charge_unavailable=True) if problem.fills_gaps else market
    grower = Grower(binned, columns, objective, market, problem.terms.max_cost, problem.terms.max_rounds)
    ladder = distil(grower, real, problem.objective, settings.max_leaves, settings.spending.mean_cost)
    # A test with one answer on both sides is of no use, unless it tells risks apart or awaits a threshold.
    if not task.labels or task.gives_risk or rule_of(task).requirement:
        return ladder
    merged = (tree.merged(task.choices(tree.beliefs, tree.stakes)) for tree in ladder.protocols)
    return replace(ladder, protocols=tuple(tree.trimmed(market) for tree in merged))


def _times_stakes(rows: Sample, market: Market) -> Sample:
    """Multiply each row's targets by its stake, so that its mistakes count more but its purchases do not."""
    return replace(rows, targets=rows.targets * market.stakes(rows.values)[:, None])


def _with_drawn_rows(models: Models, real: Sample) -> Sample:
    """Append synthetic rows, since a tree runs out of real ones after a few tests.

    The weights are scaled so that all rows together weigh as much as the real ones did.
    """
    most = min(MOST_DRAWN, MOST_DRAWN_CELLS // len(real.n_codes)) * models.problem.settings.effort
    drawn = models.drawn_rows(int(max(100, min(most, DRAWN_PER_ROW * len(real)))))
    own = real.sampling.row_weights(len(real))
    share = len(real) / (len(real) + EVEN_ROWS)
    weights = np.append(share * own / own.mean(), np.full(len(drawn), (1 - share) * len(real) / len(drawn)))
    values = np.vstack([real.values, drawn.values])
    targets = np.vstack([real.targets, drawn.targets])
    return Sample(values, targets, real.n_codes, real.classify, Sampling(weights))

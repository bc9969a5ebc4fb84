"""The rows from which a protocol is distilled: the real ones, and drawn ones that a teacher has labelled."""

from dataclasses import replace

import numpy as np

from askless.core.arrays import Bools
from askless.core.evidence import Evidence
from askless.core.protocols import Predictor
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.models.blend import Blend, blend_on
from askless.models.circuits.circuit import CircuitPredictor
from askless.models.linear import suits_linear
from askless.models.scenarios import CircuitScenarios
from askless.models.trees.masked_trees import MaskedTrees
from askless.policies.cuts import BinnedRows
from askless.policies.growing import Grower
from askless.policies.protocol import Protocols
from askless.policies.pruning import distil
from askless.training.predictors import BaseModels
from askless.training.settings import Problem

MOST_REAL_ROWS = 40_000
MOST_DRAWN_CELLS = 2_000_000
MOST_DRAWN, DRAWN_PER_ROW = 40_000, 10
EVEN_ROWS = 3000
"""With this many real rows, they weigh as much as the drawn ones."""


def fit_protocols(problem: Problem, models: BaseModels, searched: Bools) -> Protocols:
    """Tests are sought in the `searched` columns."""
    settings, task, market = problem.settings, problem.task, problem.market
    real = models.train[:MOST_REAL_ROWS]
    if problem.imported is not None:
        real = replace(real, targets=problem.imported.predict(real.values))
    # Estimated targets come mostly from trees, whose edges another model's labels would blur.
    rows = real if task.targets_are_estimates else _with_drawn_rows(problem, models, real)
    values = rows.values.copy()
    for item, condition in market.prerequisites:
        values[np.ix_(~condition.holds(values), market.item_of == item)] = np.nan
    columns = np.flatnonzero(searched & ~market.columns_of(market.forbidden))
    narrow = replace(rows, values=values[:, columns], n_codes=rows.n_codes[columns])
    objective = task.objective if task.targets_are_estimates else task.objective.smoothed()
    binned = BinnedRows.of(narrow, narrow[: len(real)])
    market = replace(market, charge_unavailable=True) if settings.as_live else market
    grower = Grower(binned, columns, objective, market, problem.terms.max_cost, problem.terms.max_rounds)
    return distil(grower, real, task.objective, settings.max_leaves, settings.spending.mean_cost)


def _with_drawn_rows(problem: Problem, models: BaseModels, real: Sample) -> Sample:
    """A tree runs out of real rows after a few tests. All rows together weigh as much as the real ones."""
    settings, columns = problem.settings, len(real.n_codes)
    most = min(MOST_DRAWN, MOST_DRAWN_CELLS // columns) * settings.effort
    count = int(max(100, min(most, DRAWN_PER_ROW * len(real))))
    values = (
        CircuitScenarios(models.circuit(), settings.seed).draw(Evidence.blank(1, columns), count).values[0]
    )
    targets = _teacher(problem, models).predict(Evidence.reveal(values, ~np.isnan(values)))
    values[np.isnan(real.values)[np.arange(count) % len(real)]] = np.nan
    own, share = real.sampling.row_weights(len(real)), len(real) / (len(real) + EVEN_ROWS)
    weights = np.append(share * own / own.mean(), np.full(count, (1 - share) * len(real) / count))
    values, targets = np.vstack([real.values, values]), np.vstack([real.targets, targets])
    return Sample(values, targets, real.n_codes, real.classify, Sampling(weights))


def _teacher(problem: Problem, models: BaseModels) -> Predictor:
    """The user's own trees, or a blend of our best models of whole rows."""
    if problem.imported is not None:
        return MaskedTrees(problem.imported)
    train, needs = models.train, models.needs
    if needs.ranker == "gaussians":
        return models.predictor
    experts: list[Predictor] = [CircuitPredictor(models.circuit()), models.predictor]
    experts += [models.linear()] if suits_linear(train) and not needs.network else []
    experts += [models.quick_trees()] if needs.trees else []
    if models.check is not None:
        return blend_on(tuple(experts), models.check)
    experts = experts[-1:] if needs.ranker == "trees" else experts
    evenly = np.full(len(experts), 1 / len(experts))
    return Blend.of(tuple(experts), evenly, np.zeros(train.targets.shape[1]), train.classify)

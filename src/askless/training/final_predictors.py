"""The predictors that give the answer when a policy stops. Several such *experts* are usually blended."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.interfaces import Policy, Predictor, work_of
from askless.core.loop import STOP, roll_out
from askless.core.sample import visited_masks
from askless.fitted.spending import NEVER
from askless.fitted.sweeps import Sweeper
from askless.models.blend import Blend, used_experts
from askless.models.trees.boosting import averaged_forest
from askless.models.trees.masked_trees import MaskedTrees
from askless.training.inner_rows import InnerRows
from askless.training.models import Models, lazy
from askless.training.stages import growth_for, margins_of

MOST_VISITS = 60_000
"""The most rows that a policy is run on to learn which cells it leaves known."""
VISIT_WORK = 3e10
"""Multiply-adds for one step of all the rows that a policy is run on, at effort 1."""
PROBE_ROWS = 64
MOST_TREE_CELLS = 40_000
"""Masked rows times outputs, at effort 1."""
MOST_TREE_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class Answers:
    """The experts that answer for a policy. A protocol has none, as it answers by itself."""

    trainers: tuple[Callable[[], Predictor], ...] = ()
    """A function per expert that trains it, so that an expert with no weight in the blend can be skipped."""
    is_calibrated: bool = True
    """Whether they are blended, and so calibrated, on held-out cases as the policy stops them."""

    @classmethod
    def of(cls, *experts: Predictor, is_calibrated: bool = True) -> "Answers":
        return cls(tuple(map(_at_hand, experts)), is_calibrated)

    @lazy
    def experts(self) -> tuple[Predictor, ...]:
        return tuple(train() for train in self.trainers)

    def predictor(self, blend: tuple[Floats, Floats] | None, classify: bool) -> Predictor:
        """Blend the experts by the weights and offset in `blend`. Without one, return the first expert."""
        if blend is None:
            return self.experts[0]
        weights, offset = blend
        used = used_experts(weights)
        return Blend(tuple(self.trainers[place]() for place in used), weights[used], offset, classify)


def _at_hand(expert: Predictor) -> Callable[[], Predictor]:
    """Wrap an expert that is already trained as a trainer."""
    return lambda: expert


def sole_answers(models: Models) -> Answers | None:
    """The answers of the one model that the settings name, or None if the fit is free to blend."""
    if models.sole_answerer is None:
        return None
    settings = models.problem.settings
    is_exact = models.sole_answerer is models.gaussians
    is_frozen = settings.uses_frozen_model and not settings.options.recalibrate
    return Answers.of(models.sole_answerer, is_calibrated=not is_exact and not is_frozen)


def answers_for_order(models: Models) -> Answers:
    """The experts for a policy that buys in the order of the stages."""
    if sole := sole_answers(models):
        return sole
    return Answers.of(models.stages.predictor(models.general, models.problem.market), *_gaussians(models))


def answers_for_any(models: Models, policy: Policy) -> Answers:
    """The experts for a policy that may buy any subset. Some are trained on the subsets that it buys."""
    if sole := sole_answers(models):
        return sole
    visits = cache(partial(_visits, models, policy))

    @cache
    def network() -> Predictor:
        if not models.has_full_network:
            return models.network
        learning, check = models.network_rows
        masks = visited_masks(visits()[:, learning]), visited_masks(visits()[:, check])
        return models.fit_network(models.learning, start=models.network, masks=masks)

    @cache
    def trees() -> Predictor:
        return _fit_trees(models, visits())

    trained = [network, trees] if len(models.train.n_codes) <= MOST_TREE_COLUMNS else [network]
    return Answers((*map(_at_hand, models.simple_experts), *trained, *map(_at_hand, _gaussians(models))))


def _gaussians(models: Models) -> list[Predictor]:
    """The Gaussian models that this fit has: that of several targets, or that of a target which is a sum."""
    return [model for model in (models.gaussians, models.adder) if model]


def _visits(models: Models, policy: Policy) -> Bools:
    """The cells that the policy asks of each training row at a random cost weight: (2, rows, columns).

    The first mask is where the row stops, and the second a random point on its way there.
    """
    problem = models.problem
    sample = models.train
    market = problem.market
    cap = problem.terms.max_cost
    rng = np.random.default_rng(problem.settings.seed)
    probe = sample[:PROBE_ROWS]
    sweeper = Sweeper(policy, market, probe.records, cap)
    curve = sweeper.sweep(probe.sampling, problem.settings.spending.mean_cost, points=8).curve
    # Uncapped, the lightest weights buy so much that random masks serve as well.
    most = curve.costs[-1] if cap < market.full_price else max([curve.costs[-1] / 2, *problem.budgets])
    weights = np.array([curve.weight_near(cost) for cost in most * np.linspace(0.4, 1.1, 12) ** 2])
    weights = weights[weights < NEVER] if (weights < NEVER).any() else curve.weights[-1:]

    # A costly policy visits the first rows alone, and the others borrow their masks.
    wanted = MOST_VISITS if models.has_full_network else _tree_rows(models)
    rows = sample[: min(wanted, max(100, int(models.effort * VISIT_WORK / work_of(policy))))]
    trace = roll_out(policy, market, rows.records, rng.choice(weights, len(rows)), cap)
    lengths = (trace.requests != STOP).sum(axis=1) * rng.uniform(0.3, 1, len(rows))
    is_early = np.arange(trace.requests.shape[1]) < lengths[:, None]
    on_the_way = market.known_at_start(rows.records) | market.columns_of(
        trace.items_among(is_early, len(market))
    )
    return np.stack([trace.asked, on_the_way])[:, np.arange(len(sample)) % len(rows)]


def _tree_rows(models: Models) -> int:
    """How many masked rows the trees learn from: at most two copies of each training row."""
    rows = len(models.train)
    return int(np.clip(models.effort * MOST_TREE_CELLS / margins_of(models.train), min(rows, 500), 2 * rows))


def _fit_trees(models: Models, visits: Bools) -> Predictor:
    """Boosted trees on copies of the rows, each under a mask that the policy left."""
    sample = models.train
    seed = models.problem.settings.seed
    version, row = np.divmod(np.arange(_tree_rows(models)), len(sample))
    copies = sample[row]
    # The copies of a row stay in one fold, or early stopping would reward remembering them.
    sampling = replace(copies.sampling, groups=sample.sampling.units(len(sample))[row])
    masked = replace(copies, values=np.where(visits[version, row], copies.values, np.nan), sampling=sampling)
    rows = InnerRows.of(masked, seed)
    columns = np.flatnonzero(visits.any(axis=(0, 1)))
    columns = columns if len(columns) else np.arange(1)
    growth = growth_for(2 * len(rows), len(columns), sample.classify, models.effort)
    runs = rows.boost(columns, growth, runs=2 if models.effort >= 1 else 1)
    return MaskedTrees(averaged_forest(rows.table.only(columns), runs, sample.classify))

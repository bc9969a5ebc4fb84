"""The fourth stage of a fit: the models that guide purchases, and later those that give the answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, as_keys
from askless.core.errors import AsklessError
from askless.core.evidence import Evidence
from askless.core.loop import roll_out
from askless.core.parallel import thread_map
from askless.core.protocols import Policy, Predictor, work_of
from askless.core.sample import MaskSource, Sample, random_masks, visited_masks
from askless.core.sampling import Sampling
from askless.models.blend import blend_on
from askless.models.circuits.circuit import Circuit, CircuitPredictor
from askless.models.gaussians import Gaussians
from askless.models.networks.masked_network import MaskedNetwork, fit_masked_network
from askless.models.scenarios import CircuitScenarios
from askless.models.trees.forest import Forest
from askless.models.trees.frozen import FrozenModel
from askless.models.trees.masked_trees import fit_masked_trees
from askless.models.trees.specialists import fit_specialists
from askless.models.trees.training import fit_forest, fit_per_subset, tree_outputs
from askless.training.probing import QUICK_SHARE, Needs, QuickModels
from askless.training.settings import Problem, Settings

MOST_REAL_ROWS = 20_000
MOST_COLUMNS = 100
"""Up to these sizes, the training rows are filled up with drawn ones."""
MOST_DRAWN = 40_000
MOST_VISITS = 60_000
TRAIN_VISIT_WORK, CHECK_VISIT_WORK = 3e10, 4e9
SMALL_TABLE = 6000
FEWEST_FOR_SPECIALISTS, MOST_SPECIALISTS, LEAST_SHARE = 2000, 8, 0.02
"""In rows, in trees per round of boosting, and as the share of all visits that a pattern must have."""
MOST_AVERAGED = 2
"""In trees per round too: the specialists nearest to the budget are trained with more care."""
Usage: TypeAlias = Sequence[tuple[Policy, Floats]]
"""Policies, each with the cost weights at which it is used."""


@dataclass(frozen=True, eq=False)
class BaseModels(QuickModels):
    """What policies are built on, fitted to one set of rows."""

    needs: Needs
    predictor: Predictor
    """The user's choice if that can be called by the million; otherwise the network."""
    ranker: Predictor
    """What orders the features of the fixed subset."""
    practice: Sample
    """The rows on which students are taught."""
    forest: Forest | None
    """The tree ensemble that gives every answer, if one does."""


@dataclass(frozen=True, eq=False)
class Experts:
    """The predictors whose blend answers."""

    predictors: tuple[Predictor, ...]
    visits: Bools | None = None
    """If the first is trees: the masks that they learned, over the training and then the check rows."""
    gaussians: Gaussians | None = None


def fit_base_models(problem: Problem, quick: QuickModels, needs: Needs, teaches: bool) -> BaseModels:
    """`teaches` says whether some candidate is a student."""
    settings, seed, effort = problem.settings, problem.settings.seed, problem.settings.effort
    train, check, circuit = quick.train, quick.check, quick.circuit
    is_slow = settings.predictor == "per-subset" or settings.uses_frozen_model
    kind = "network" if is_slow else settings.predictor

    def practice() -> Sample:
        # Estimated targets come mostly from trees, whose edges another model's labels would blur.
        is_real = problem.task.targets_are_estimates
        return train if is_real else _with_drawn_rows(train, check, circuit(), seed, effort)

    if needs.ranker == "gaussians" and quick.gaussians:
        predictor: Predictor = quick.gaussians()
        rows = train
    elif kind != "auto":
        predictor = fit_predictor(kind, settings, train, check, circuit)
        rows = practice() if teaches else train
    elif problem.task.targets_are_estimates:
        predictor, rows = fit_masked_trees(train, seed, effort=effort / 4), train
    elif not needs.network:
        predictor, rows = quick.quick_network(), train
    else:
        jobs: list[Callable[[], Any]] = [partial(_fit_network, settings, train, check), practice]
        predictor, rows = thread_map(lambda job: job(), jobs, "Fitting the shared parts")
        if rows is not train:
            predictor = _fit_network(settings, rows, check, start=predictor, share=0.5)
    forest = (problem.imported or fit_forest(train, seed, effort)) if settings.uses_frozen_model else None
    rankers: dict[str, Callable[[], Predictor]] = {
        "linear": quick.linear,
        "network": lambda: predictor,
        "gaussians": lambda: predictor,
        "trees": lambda: fit_masked_trees(train, seed, effort=effort / 4),
    }
    ranker = rankers[needs.ranker]()
    return BaseModels(
        **vars(quick), needs=needs, predictor=predictor, ranker=ranker, practice=rows, forest=forest
    )


def fit_predictor(
    kind: str | Predictor,
    settings: Settings,
    train: Sample,
    check: Sample | None,
    circuit: Callable[[], Circuit],
) -> Predictor:
    """One kind of predictor for any subset of the features, or the user's own."""
    if not isinstance(kind, str):
        return _checked(kind, train[:2])
    makers: dict[str, Callable[[], Predictor]] = {
        "network": lambda: _fit_network(settings, train, check),
        "trees": lambda: fit_masked_trees(train, settings.seed, effort=settings.effort),
        "per-subset": lambda: fit_per_subset(train, settings.seed),
        "circuit": lambda: CircuitPredictor(circuit()),
    }
    return makers[kind]()


def chosen_predictor(kind: str | Predictor, settings: Settings, models: BaseModels) -> Predictor:
    """The predictor of a kind that the user chose, fitted only if the base models lack it."""
    if kind == settings.predictor and kind != "per-subset":
        return models.predictor
    return fit_predictor(kind, settings, models.train, models.check, models.circuit)


def simple_experts(models: BaseModels) -> tuple[Predictor, ...]:
    """Those that answer under any mask without being trained for it."""
    if models.needs.ranker == "gaussians":
        return ()
    linear = [] if models.needs.network or models.needs.ranker == "trees" else [models.linear()]
    gaussians = [models.gaussians()] if models.gaussians else []
    return (CircuitPredictor(models.circuit()), *linear, *gaussians)


def fit_experts(problem: Problem, models: BaseModels, usage: Usage) -> Experts:
    """Unless the user chose what answers, fit what the table needs to the evidence that policies leave."""
    return replace(
        _experts(problem, models, usage), gaussians=models.gaussians() if models.gaussians else None
    )


def _experts(problem: Problem, models: BaseModels, usage: Usage) -> Experts:
    settings, train, check, needs = problem.settings, models.train, models.check, models.needs
    if models.forest:
        return Experts((FrozenModel(models.forest, models.circuit(), settings.seed),))
    for kind in (settings.options.answer, settings.predictor):
        if kind != "auto":
            return Experts((chosen_predictor(kind, settings, models),))
    if not needs.network and not needs.trees:
        return Experts((models.predictor, *simple_experts(models)))
    visits = [_visit(problem, usage, train, TRAIN_VISIT_WORK)]
    if check is not None:
        visits.append(_visit(problem, usage, check, CHECK_VISIT_WORK))

    def network() -> Predictor:
        start = models.predictor
        if not isinstance(start, MaskedNetwork):
            start = _fit_network(settings, train, check)
        masks = visited_masks(visits[0]), visited_masks(visits[-1])
        return _fit_network(settings, train, check, start, 1 if needs.network else QUICK_SHARE, masks)

    def trees() -> Predictor:
        return _fit_trees(problem, needs, train, visits[0])

    fits = [trees, network] if needs.trees else [network]
    refitted = thread_map(lambda fit: fit(), fits, "Refitting the predictors")
    return Experts((*refitted, *simple_experts(models)), np.hstack(visits) if needs.trees else None)


def with_check_rows(problem: Problem, models: BaseModels, experts: Experts) -> Experts:
    """Once the candidates are scored, a small table's trees learn from the held-out rows too."""
    most = MOST_REAL_ROWS if models.needs.ranker == "trees" else SMALL_TABLE
    if experts.visits is None or models.check is None or len(models.train) > most:
        return experts
    rows = Sample.join([models.train, models.check])
    trees = _fit_trees(problem, models.needs, rows, experts.visits, is_last=True)
    return replace(experts, predictors=(trees, *experts.predictors[1:]))


def _fit_trees(
    problem: Problem, needs: Needs, rows: Sample, visits: Bools, is_last: bool = False
) -> Predictor:
    """Trees for any mask, and for all the features. Where trees are the best model, for common masks too."""
    seed, effort, market = problem.settings.seed, problem.settings.effort, problem.market
    general = fit_masked_trees(rows, seed, visited_masks(visits), effort / 2)
    if len(rows) < FEWEST_FOR_SPECIALISTS or len(rows.n_codes) > MOST_COLUMNS:
        return general
    patterns = market.columns_of(~market.forbidden)[None]
    if needs.ranker != "trees":
        return fit_specialists(general, rows, patterns, seed, effort)
    masks = visits.reshape(-1, visits.shape[2])
    _, first, counts = np.unique(as_keys(masks), return_index=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: MOST_SPECIALISTS // tree_outputs(rows)]
    usual = masks[first[commonest[counts[commonest] >= LEAST_SHARE * len(masks)]]]
    patterns, mean_cost = np.vstack([patterns, usual]), problem.settings.spending.mean_cost
    budget = min(problem.terms.max_cost, market.full_price if mean_cost is None else mean_cost)
    distances = np.abs(market.subset_prices(market.per_item(patterns, np.logical_or)) - budget)
    nearest_first = patterns[np.argsort(distances, kind="stable")]
    return fit_specialists(
        general, rows, nearest_first, seed, 2 * effort, is_last * MOST_AVERAGED // tree_outputs(rows)
    )


def _fit_network(
    settings: Settings,
    train: Sample,
    check: Sample | None,
    start: MaskedNetwork | None = None,
    share: float = 1.0,
    masks: tuple[MaskSource, MaskSource] | None = None,
) -> MaskedNetwork:
    """Spend a `share` of the effort. `masks` are for the training and the check rows; random by default."""
    for_train, for_check = masks or (random_masks(len(train.n_codes)),) * 2
    masked = None if check is None else check.masked(for_check, np.random.default_rng(settings.seed))
    return fit_masked_network(train, settings.seed, share * settings.effort, for_train, masked, start)


def _visit(problem: Problem, usage: Usage, sample: Sample, work: float) -> Bools:
    """Where each policy leaves the rows: (policies, rows, columns)."""
    rng, cap, visits = np.random.default_rng(problem.settings.seed), problem.terms.max_cost, []
    for policy, weights in usage:
        # A costly policy visits the first rows alone, and the others borrow their masks.
        count = np.clip(problem.settings.effort * work / work_of(policy), 100, MOST_VISITS)
        rows = sample[: int(count)]
        # Uncapped, the lightest weights buy so much that random masks serve as well.
        usual = weights[1:] if cap < np.inf else weights[1 : 2 + len(weights) * 3 // 4]
        asked = roll_out(
            policy, problem.market, rows.values, rng.choice(usual, len(rows)), cap, rows.volunteered
        ).asked
        visits.append(asked[np.arange(len(sample)) % len(rows)])
    return np.stack(visits)


def _checked(predictor: Predictor, rows: Sample) -> Predictor:
    beliefs = predictor.predict(Evidence.reveal(rows.values, np.arange(rows.values.shape[1]) == 0))
    if np.shape(beliefs) != rows.targets.shape or not np.isfinite(beliefs).all():
        raise AsklessError(
            f"{type(predictor).__name__}.predict must return finite numbers of shape (cases, "
            f"{rows.targets.shape[1]}); for {len(rows)} cases it returned shape {np.shape(beliefs)}."
        )
    return predictor


def _with_drawn_rows(
    train: Sample, check: Sample | None, circuit: Circuit, seed: int, effort: float
) -> Sample:
    """Return the training rows, repeated, followed by about three times as many drawn ones.

    A masked network must average over the features that it cannot see, and a few thousand rows show it
    too few combinations. Without rows to `check` on, nothing could tell whether drawn rows mislead it.
    """
    columns = train.values.shape[1]
    if (
        check is None
        or len(train) > MOST_REAL_ROWS
        or columns > MOST_COLUMNS
        or train.volunteered is not None
    ):
        return train

    def whole(rows: Ints, _: np.random.Generator) -> Bools:
        return np.ones((len(rows), columns), dtype=bool)

    experts = (fit_masked_network(train, seed, effort / 2, whole, check), CircuitPredictor(circuit))
    count = min(int(MOST_DRAWN * min(effort, 1)), 10 * len(train))
    values = CircuitScenarios(circuit, seed).draw(Evidence.blank(1, columns), count).values[0]
    # Drawn rows take the gaps of real ones, so that a policy still meets unavailable cells.
    values[np.isnan(train.values)[np.arange(count) % len(train)]] = np.nan
    targets = blend_on(experts, check).predict(Evidence.reveal(values))
    real = train[np.tile(np.arange(len(train)), max(1, round(count / 3 / len(train))))]
    weights = np.append(real.sampling.row_weights(len(real)), np.ones(count))
    values, targets = np.vstack([real.values, values]), np.vstack([real.targets, targets])
    sampling = Sampling(None if train.sampling.weights is None else weights)
    return Sample(values, targets, train.n_codes, train.classify, sampling)

"""The third stage of a fit: the models that guide purchases, and later those that give the answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from askless.core.arrays import Bools, Floats, Ints
from askless.core.errors import AsklessError
from askless.core.evidence import Evidence
from askless.core.loop import roll_out
from askless.core.parallel import thread_map
from askless.core.protocols import Policy, Predictor, work_of
from askless.core.sample import MaskSource, Sample, random_masks, visited_masks
from askless.core.sampling import Sampling
from askless.models.blend import blend_on
from askless.models.circuits.circuit import Circuit, CircuitPredictor
from askless.models.circuits.fitting import fit_circuit
from askless.models.networks.masked_network import MaskedNetwork, fit_masked_network
from askless.models.scenarios import CircuitScenarios
from askless.models.trees.forest import Forest
from askless.models.trees.frozen import FrozenModel
from askless.models.trees.masked_trees import fit_masked_trees
from askless.models.trees.training import fit_forest, fit_per_subset
from askless.training.settings import Problem, Settings

MOST_REAL_ROWS = 20_000
MOST_COLUMNS = 100
"""Up to these sizes, the training rows are filled up with drawn ones."""
MOST_DRAWN = 40_000
MOST_VISITS = 60_000
TRAIN_VISIT_WORK, CHECK_VISIT_WORK = 3e10, 4e9
SMALL_TABLE = 6000
Usage: TypeAlias = Sequence[tuple[Policy, Floats]]
"""Policies, each with the cost weights at which it is used."""


@dataclass(frozen=True, eq=False)
class BaseModels:
    """What policies are built on, fitted to one set of rows."""

    train: Sample
    check: Sample | None
    """Other rows, for early stopping. Without them, each learner keeps back some of its own."""
    circuit: Callable[[], Circuit]
    """Fits on its first call, as not every policy and predictor needs one."""
    predictor: Predictor
    """The user's choice if that can be called by the million; otherwise the network."""
    practice: Sample
    """The rows on which students are taught."""
    forest: Forest | None
    """The tree ensemble that gives every answer, if one does."""


@dataclass(frozen=True, eq=False)
class Experts:
    """The predictors whose blend answers."""

    predictors: tuple[Predictor, ...]
    visits: Bools | None = None
    """If they were trained on what policies leave: those masks, over the training and then the check rows."""


def fit_base_models(problem: Problem, train: Sample, check: Sample | None, teaches: bool) -> BaseModels:
    """`teaches` says whether some candidate is a student."""
    settings, seed, effort = problem.settings, problem.settings.seed, problem.settings.effort
    circuit = cache(partial(fit_circuit, train, seed, settings.options.circuit, effort))
    is_slow = settings.predictor == "per-subset" or settings.uses_frozen_model
    kind = "network" if is_slow else settings.predictor

    def practice() -> Sample:
        # Estimated targets come mostly from trees, whose edges another model's labels would blur.
        is_real = problem.task.targets_are_estimates
        return train if is_real else _with_drawn_rows(train, check, circuit(), seed, effort)

    if kind != "auto":
        predictor = fit_predictor(kind, settings, train, check, circuit)
        rows = practice() if teaches else train
    elif problem.task.targets_are_estimates:
        predictor, rows = fit_masked_trees(train, seed, effort=effort / 4), train
    else:
        jobs: list[Callable[[], Any]] = [partial(_fit_network, settings, train, check), practice]
        predictor, rows = thread_map(lambda job: job(), jobs, "Fitting the shared parts")
        if rows is not train:
            predictor = _fit_network(settings, rows, check, start=predictor, share=0.5)
    forest = (problem.imported or fit_forest(train, seed, effort)) if settings.uses_frozen_model else None
    return BaseModels(train, check, circuit, predictor, rows, forest)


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


def fit_experts(problem: Problem, models: BaseModels, usage: Usage) -> Experts:
    """Unless the user chose what answers, fit a network and trees to the evidence that the policies leave."""
    settings, train, check = problem.settings, models.train, models.check
    if models.forest:
        return Experts((FrozenModel(models.forest, models.circuit(), settings.seed),))
    for kind in (settings.options.answer, settings.predictor):
        if kind != "auto":
            return Experts((chosen_predictor(kind, settings, models),))
    visits = [_visit(problem, usage, train.values, TRAIN_VISIT_WORK)]
    if check is not None:
        visits.append(_visit(problem, usage, check.values, CHECK_VISIT_WORK))
    masks = visited_masks(visits[0])

    def network() -> Predictor:
        start = models.predictor
        if not isinstance(start, MaskedNetwork):
            start = _fit_network(settings, train, check)
        return _fit_network(settings, train, check, start, masks=(masks, visited_masks(visits[-1])))

    def trees() -> Predictor:
        return fit_masked_trees(train, settings.seed, masks, settings.effort / 2)

    refitted = thread_map(lambda fit: fit(), [trees, network], "Refitting the predictors")
    return Experts((*refitted, CircuitPredictor(models.circuit())), np.hstack(visits))


def with_check_rows(settings: Settings, models: BaseModels, experts: Experts) -> Experts:
    """Once the candidates are scored, a small table's trees learn from the held-out rows too."""
    if experts.visits is None or models.check is None or len(models.train) > SMALL_TABLE:
        return experts
    rows = Sample.join([models.train, models.check])
    trees = fit_masked_trees(rows, settings.seed, visited_masks(experts.visits), settings.effort / 2)
    return Experts((trees, *experts.predictors[1:]))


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


def _visit(problem: Problem, usage: Usage, values: Floats, work: float) -> Bools:
    """Where each policy leaves the rows: (policies, rows, columns)."""
    rng, cap, visits = np.random.default_rng(problem.settings.seed), problem.terms.max_cost, []
    for policy, weights in usage:
        # A costly policy visits the first rows alone, and the others borrow their masks.
        count = np.clip(problem.settings.effort * work / work_of(policy), 100, MOST_VISITS)
        rows = values[: int(count)]
        # Uncapped, the lightest weights buy so much that random masks serve as well.
        usual = weights[1:] if cap < np.inf else weights[1 : 2 + len(weights) * 3 // 4]
        asked = roll_out(policy, problem.market, rows, rng.choice(usual, len(rows)), cap).asked
        visits.append(asked[np.arange(len(values)) % len(rows)])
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
    if check is None or len(train) > MOST_REAL_ROWS or columns > MOST_COLUMNS:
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

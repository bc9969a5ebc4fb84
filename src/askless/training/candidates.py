"""The fifth stage of a fit: which policies are tried, and how each is built on the base models."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from askless.core.arrays import Bools
from askless.core.errors import AsklessError, listing, option, warn
from askless.core.market import Market
from askless.core.objectives import LogLoss, Objective, SphericalLoss
from askless.core.parallel import thread_map
from askless.core.protocols import Policy, Predictor, Scenarios, work_of
from askless.core.sample import Sample
from askless.models.gaussians import Gaussians
from askless.models.networks.masked_network import MaskedNetwork
from askless.models.networks.network import Encoder
from askless.models.scenarios import CircuitScenarios, Neighbours, Relabelled
from askless.policies.aaco import Aaco, LocalSearch, SampledSearch, View
from askless.policies.baselines import ExactRanker, FeatureRanker, Random, Static, falling_rates
from askless.policies.information import Guided, Information, Lookahead
from askless.policies.learned import StudentInputs, StudentTrainer
from askless.policies.measures import Measures
from askless.policies.precision import Precision
from askless.policies.rounds import Rounds
from askless.tasks.base import Task
from askless.tasks.classify import rule_of
from askless.tasks.several import Several
from askless.training.distilling import fit_protocols
from askless.training.predictors import BaseModels, chosen_predictor, fit_base_models
from askless.training.probing import Needs, QuickModels
from askless.training.settings import Problem, Settings, pick
from askless.training.splits import assign_folds

BASELINE, PROTOCOL, PRECISION = "static", "protocol", "precision"
MOST_NEIGHBOURS = 20_000
MOST_SEARCHED = 64
FEW_ITEMS = 7
"""Up to here, trying every subset is no dearer than a local search."""
MOST_PLANNED = 200
TEACHER_WORK = 2e11


class Candidate(NamedTuple):
    build: Callable[[Problem, BaseModels, Static], Policy]
    """Its last argument is the best fixed order."""
    options: tuple[str, ...] = ()
    """Those that not every fit reads."""
    is_student: bool = False


def check_suitable(settings: Settings, task: type[Task]) -> None:
    """Refuse a policy that does not exist, and whatever does not suit the task."""
    pick("policy", settings.policy, POLICIES, Policy)
    for name in task.unsuited_policies.intersection((settings.policy_name, settings.options.teacher)):
        suited = [policy for policy in POLICIES if policy not in task.unsuited_policies]
        reason = "buys what sharpens a prediction, whether or not the best choice changes, so it cannot "
        reason = "needs one target" if task is Several else f"{reason}choose treatments, or teach that"
        raise AsklessError(f"The policy {name!r} {reason}. Use {listing(suited, len(suited))}.")
    if task is not Several and (
        settings.policy == PRECISION or settings.stops_by_precision or settings.target_weights
    ):
        raise AsklessError(
            f"The precision policy, {option('max_error')}, {option('min_items')} and "
            f"{option('target_weights')} "
            f"are for several targets, or {option('scales')}."
        )
    if settings.stops_by_precision and (settings.policy not in ("auto", PRECISION) or settings.max_rounds):
        raise AsklessError(
            f"{option('max_error')} and {option('min_items')} are met one question at a time, by the policy "
            f"'precision'. Leave out {option('policy')} and {option('max_rounds')}."
        )
    for name, reason in task.refusals.items():
        if settings.for_task.get(name) is not None:
            raise AsklessError(reason)


def candidate_names(problem: Problem, needs: Needs) -> list[str]:
    """The candidates to try, simplest first."""
    settings, options = problem.settings, problem.settings.options
    planning = ["learned"] if needs.network and len(problem.market) <= MOST_PLANNED else []
    if settings.policy == "auto" and settings.trees is not None:
        return ["measures"]
    if settings.policy == "auto" and needs.ranker == "gaussians":
        return [PRECISION] if settings.stops_by_precision else [BASELINE, PRECISION]
    if settings.policy == "auto":
        # The planner values a purchase by single steps after it, which rounds do not allow.
        usual = ("information", "lookahead", *([] if settings.max_rounds else planning))
        adaptive = [name for name in usual if name not in problem.task.unsuited_policies]
        # A few leaves give a threshold or a radius too few places to stand.
        is_calibrated = settings.coverage or rule_of(problem.task).requirement
        simple = [BASELINE] if is_calibrated or not needs.protocol else [PROTOCOL, BASELINE]
        return [*simple, *[PRECISION] * isinstance(problem.task, Several), *(adaptive or ["aaco"])]
    if settings.policy == "learned" and options.student == "trees":
        return ["dagger" if options.training == "dagger" else "cloning"]
    if settings.policy == "learned":
        by_training = {"auto": ["dagger", *planning], "planning": ["learned"]}
        return by_training.get(options.training, [options.training])
    return ["lookahead" if settings.policy == "information" and options.lookahead else settings.policy_name]


def rival_names(problem: Problem) -> list[str]:
    """Policies that cannot win, but are scored to show what a protocol's readability costs."""
    if problem.settings.policy != PROTOCOL:
        return []
    if isinstance(problem.task, Several):
        return [PRECISION]
    return ["aaco" if "lookahead" in problem.task.unsuited_policies else "lookahead"]


def warn_of_idle_options(problem: Problem) -> None:
    """Name the options that were set, but that nothing in this fit reads."""
    settings = problem.settings
    tried = [CANDIDATES[name] for name in candidate_names(problem, Needs()) if name in CANDIDATES]
    read = {"answer", "selection", "circuit", *(name for candidate in tried for name in candidate.options)}
    if "teacher" in read:
        read.update(CANDIDATES[_teacher(problem)].options)
    variants = {"learned": ("training", "student"), "information": ("lookahead",)}
    read.update(variants.get(settings.policy_name, ()))
    if settings.uses_frozen_model:
        read.add("recalibrate")
    if idle := [name for name in settings.options.changed() if name not in read]:
        warn(f"The policy {settings.policy_name} does not use {listing(idle)} here, so that has no effect.")
    if settings.max_leaves and CANDIDATES[PROTOCOL] not in tried:
        warn(f"Only a protocol has leaves, so {option('max_leaves')} has no effect.")


def has_student(names: Iterable[str]) -> bool:
    return any(name in CANDIDATES and CANDIDATES[name].is_student for name in names)


def fit_fixed_order(problem: Problem, models: BaseModels) -> Static:
    """The baseline, which also gives the other candidates their scale."""
    ranker = _ranker(problem, models)
    if problem.settings.options.selection == "permutation":
        return ranker.by_importance(problem.settings.seed)
    cap, mean_cost = problem.terms.max_cost, problem.settings.spending.mean_cost
    fixed, budget = ranker.forward_selection(cap), cap if mean_cost is None else min(cap, mean_cost)
    if isinstance(ranker, ExactRanker) and budget < problem.market.full_price:
        return ranker.forward_selection(cap, ranker.exchanged(fixed, budget))
    return fixed


def build_policy(name: str, problem: Problem, models: BaseModels, fixed: Static) -> Policy:
    """The policy of a candidate, or the user's own."""
    own, rounds = problem.settings.policy, problem.terms.max_rounds
    policy = (
        CANDIDATES[name].build(problem, models, fixed) if isinstance(own, str) or name == BASELINE else own
    )
    if rounds is None or name == PROTOCOL:
        return policy
    return Rounds(policy, CircuitScenarios(models.circuit(), problem.settings.seed), rounds)


def _ranker(problem: Problem, models: BaseModels) -> FeatureRanker:
    task, effort = problem.task, problem.settings.effort
    rows = int(np.clip(effort * 60_000 / len(problem.market), 400 * min(1, effort) + 100, 4000))
    objective = task.objective if task.targets_are_estimates else task.objective.smoothed()
    if isinstance(models.ranker, Gaussians):
        return ExactRanker(models.train[:rows], models.ranker, objective, problem.market)
    return FeatureRanker(models.train[:rows], models.ranker, objective, problem.market)


def _worth(fixed: Static, market: Market) -> float:
    """The loss that features remove: the natural scale of gains and cost weights."""
    _, gains, _ = fixed.items(market)
    return max(float(np.cumsum(gains).max(initial=0)), 1e-9)


def _for_accuracy(objective: Objective) -> Objective:
    """Log loss pays for firming up answers that are already clear; its stand-in does so far less."""
    return SphericalLoss(objective.weights) if isinstance(objective, LogLoss) else objective


def _random(problem: Problem, models: BaseModels, fixed: Static) -> Policy:
    return Random(_worth(fixed, problem.market), problem.settings.seed)


def _information(problem: Problem, models: BaseModels, fixed: Static) -> Policy:
    return Information(models.circuit(), problem.task.objective.smoothed(), seed=problem.settings.seed)


def _lookahead(problem: Problem, models: BaseModels, fixed: Static) -> Policy:
    objective = _for_accuracy(problem.task.objective.smoothed())
    policy = Lookahead(Information(models.circuit(), objective, seed=problem.settings.seed))
    knows_more = models.needs.network and isinstance(models.predictor, MaskedNetwork)
    # A round is planned on many imagined cases, for which the network would be too slow.
    if knows_more and isinstance(objective, SphericalLoss) and not problem.terms.max_rounds:
        return Guided(policy, models.predictor)
    return policy


def _measures(problem: Problem, models: BaseModels, fixed: Static) -> Policy:
    assert models.forest is not None
    seed, flip_risk = problem.settings.seed, problem.settings.options.flip_risk
    return Measures(models.forest, models.circuit(), seed, flip_risk, problem.task.objective)


def _precision(problem: Problem, models: BaseModels, fixed: Static) -> Policy:
    task, terms = problem.task, problem.terms
    assert isinstance(task, Several)
    assert models.gaussians is not None
    members = task.sums(len(problem.schema.columns))[0] != 0
    return Precision(models.gaussians(), task.spreads, members).until(terms.max_error, terms.min_items)


def _protocol(problem: Problem, models: BaseModels, fixed: Static) -> Policy:
    return fit_protocols(problem, models, _searched_columns(problem, models, fixed))


def _aaco(problem: Problem, models: BaseModels, fixed: Static) -> Policy:
    options, market = problem.settings.options, problem.market
    search: SampledSearch | LocalSearch = SampledSearch(options.subsets, problem.settings.seed)
    if options.search == "local" or (options.search == "auto" and len(market) > FEW_ITEMS):
        search = LocalSearch(_searched_columns(problem, models, fixed))
    return Aaco(_views(problem, models), problem.task.objective, search, options.neighbours, len(market))


def _views(problem: Problem, models: BaseModels) -> tuple[View, ...]:
    settings = problem.settings
    source, labels = settings.options.scenarios, settings.options.labels
    is_predicted = labels == "predicted" or (labels == "auto" and isinstance(source, str))

    def neighbours(rows: Sample) -> Scenarios:
        return Neighbours(rows[:MOST_NEIGHBOURS], settings.seed)

    def predictor(of: BaseModels) -> Predictor:
        return chosen_predictor(settings.predictor, settings, of)

    if source == "neighbours" and not is_predicted and isinstance(settings.predictor, str):
        # A predictor is overconfident on its own training rows, so each half judges the other's labels.
        train = models.train
        folds = assign_folds(train.sampling, train.classes, 2, settings.seed)
        halves = [train[folds == 0], train[folds == 1]]
        quick = [QuickModels.of(problem, half, models.check) for half in halves]
        fitted = thread_map(lambda half: fit_base_models(problem, half, Needs(), teaches=False), quick)
        return tuple(map(View, map(neighbours, halves), map(predictor, fitted[::-1])))
    if isinstance(source, str):
        is_drawn = source == "circuit"
        source = CircuitScenarios(models.circuit(), settings.seed) if is_drawn else neighbours(models.train)
    chosen = predictor(models)
    return (View(Relabelled(source, chosen) if is_predicted else source, chosen),)


def _searched_columns(problem: Problem, models: BaseModels, fixed: Static) -> Bools:
    """On a wide table: the best fixed subset, and what the full model leans on, which finds pairs."""
    market = problem.market
    searched = np.ones(len(market), dtype=bool)
    if len(market) > MOST_SEARCHED:
        importance = _ranker(problem, models).permutation_importance(problem.settings.seed)
        places = np.argsort(np.argsort(-importance, kind="stable"))
        places[fixed.items(market)[0][: MOST_SEARCHED // 2]] = -1
        searched[np.argsort(places, kind="stable")[MOST_SEARCHED:]] = False
    return market.columns_of(searched)


def _student_trainer(problem: Problem, models: BaseModels, fixed: Static) -> StudentTrainer:
    market, train = problem.market, models.train
    _, gains, prices = fixed.items(market)
    paid, worth = prices > 0, _worth(fixed, market)
    typical = float(prices[paid].mean()) if paid.any() else 1.0
    heaviest = max(1.5 * falling_rates(gains[paid], prices[paid]).max(initial=0), worth / typical / 3)
    lightest = min(heaviest / 60, worth / max(market.full_price, typical) / 5)
    in_use = problem.settings.spending.cost_weight or (1.0 if problem.task.prices_mistakes else lightest)
    centre = train.targets.mean(axis=0)
    spread = 0.5 if train.classify else float((train.targets - centre).std()) or 1.0
    encoder = Encoder.fit(train.values, train.n_codes)
    weights = min(lightest, in_use), max(heaviest, in_use)
    inputs = StudentInputs(encoder, models.predictor, centre, spread, *weights, typical)
    return StudentTrainer(models.practice, market, inputs, problem.terms.max_cost, problem.settings.seed)


def _states(problem: Problem, models: BaseModels) -> int:
    """How many states a student learns from."""
    return int(problem.settings.effort * np.clip(50 * len(models.train), 24_000, 240_000))


def _teacher(problem: Problem) -> str:
    if problem.settings.options.teacher != "auto":
        return problem.settings.options.teacher
    # A student's states share no searches, which makes looking ahead too dear on a wide table.
    usual = "lookahead" if len(problem.market) <= MOST_PLANNED else "information"
    return "aaco" if usual in problem.task.unsuited_policies else usual


def _imitator(rounds: int, problem: Problem, models: BaseModels, fixed: Static) -> Policy:
    settings, teacher = problem.settings, CANDIDATES[_teacher(problem)].build(problem, models, fixed)
    affordable = settings.effort * TEACHER_WORK / work_of(teacher)
    states = int(max(200, min(_states(problem, models) / 3, affordable)))
    trainer = _student_trainer(problem, models, fixed)
    return trainer.imitate(teacher, states, rounds, trees=settings.options.student == "trees")


def _planner(problem: Problem, models: BaseModels, fixed: Static) -> Policy:
    objective, worth = _for_accuracy(problem.task.objective), _worth(fixed, problem.market)
    return _student_trainer(problem, models, fixed).plan(objective, worth, _states(problem, models))


CANDIDATES = {
    PROTOCOL: Candidate(_protocol),
    PRECISION: Candidate(_precision),
    "aaco": Candidate(_aaco, ("search", "subsets", "neighbours", "scenarios", "labels")),
    "measures": Candidate(_measures, ("flip_risk",)),
    "information": Candidate(_information),
    "lookahead": Candidate(_lookahead),
    "learned": Candidate(_planner, is_student=True),
    "cloning": Candidate(partial(_imitator, 1), ("teacher", "student"), is_student=True),
    "dagger": Candidate(partial(_imitator, 4), ("teacher", "student"), is_student=True),
    BASELINE: Candidate(lambda problem, models, fixed: fixed),
    "random": Candidate(_random),
}
POLICIES = ("auto", *CANDIDATES)

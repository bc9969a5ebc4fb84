"""How each built-in policy is made from the models of one set of rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from askless.core.arrays import Bools
from askless.core.interfaces import Policy, Predictor, Scenarios, work_of
from askless.core.objectives import ErrorCosts, Objective, SphericalLoss, class_weights, only_answers_count
from askless.core.parallel import thread_map
from askless.core.sample import Sample
from askless.models.circuits.circuit import CircuitPredictor
from askless.models.networks.network import Encoder
from askless.models.scenarios import CircuitScenarios, Neighbours, Relabelled
from askless.policies.aaco import Aaco, LocalSearch, SampledSearch, View
from askless.policies.baselines import Random, falling_rates
from askless.policies.gains import CircuitGains
from askless.policies.information import Information
from askless.policies.learned import StudentInputs, StudentTrainer
from askless.policies.measures import Measures
from askless.policies.precision import Precision
from askless.policies.staged import fit_staged
from askless.tasks.several import Several
from askless.training.distillation import fit_protocols
from askless.training.folds import assign_folds
from askless.training.models import Models

WIDTHS: tuple[int, ...] = (32, 6)
"""How many first and second purchases `information` looks ahead from, if all cases share those searches."""
OWN_WIDTHS = (4,)
"""The same if cases start with values of their own, so that each needs its own search."""
MOST_STEP_WORK = 3e7
"""In multiply-adds, about 2 ms. `information` does not look ahead if a step would then take more."""
MOST_SHARED_STARTS = 16
"""Cases count as sharing their searches if they start from at most this many distinct states."""
PANEL_OUTCOMES = 24
"""`information` samples this many outcomes of an item of several columns, if it has more."""
MOST_NEIGHBOURS = 20_000
MOST_SEARCHED = 64
"""The most items that a protocol or AACO's local search considers."""
AACO_OPENING = 3.0
"""See `Aaco.opening`. With this factor, AACO can be set to a mean of about 8 pixels on MNIST."""
FEW_ITEMS = 7
"""Up to here, trying every subset is no dearer than a local search."""
MOST_PLANNED = 200
"""Above this many items, neither looking ahead nor a planning student is chosen automatically."""
TEACHER_WORK = 2e11
"""The multiply-adds that a teacher may spend on labelling states for a student, at effort 1."""


def static(models: Models) -> Policy:
    return models.fixed_order


def staged(models: Models) -> Policy:
    problem = models.problem
    stages = models.stages
    predictor = stages.predictor(models.sole_answerer or models.general, problem.market)
    seed = problem.settings.seed
    return fit_staged(
        stages.blocks, predictor, stages.rows, stages.beliefs, problem.objective, problem.market, seed
    )


def random(models: Models) -> Policy:
    return Random(_worth(models), models.problem.settings.seed)


def information(models: Models) -> Policy:
    problem = models.problem
    gains = CircuitGains(
        models.circuit,
        problem.objective.smoothed(),
        seed=problem.settings.seed,
        panel_outcomes=PANEL_OUTCOMES,
        only_answers_count=only_answers_count(problem.objective),
    )
    greedy = Information(gains)
    widths = _widths(models, greedy)
    if not widths:
        # Without a plan, what firms up a belief now is the best guide to what will decide it later.
        return greedy
    knows_more = problem.answers_by_blend and models.findings.network_repays
    # A round is planned on many imagined cases, for which the network would be too slow.
    # For numbers, the uncertainty leaves out a term that no purchase changes, so it has no meaningful ratio.
    is_guided = knows_more and models.train.classify and not problem.terms.max_rounds
    gains = replace(gains, objective=_planning_objective(problem.objective))
    return Information(gains, widths, guide=models.network if is_guided else None)


def _planning_objective(objective: Objective) -> Objective:
    """The objective for looking ahead.

    Where only the answer counts, this is a spherical loss, which values news most near a change of answer but
    is not flat elsewhere.
    """
    if isinstance(objective, ErrorCosts):
        return SphericalLoss(class_weights(objective.smoothed(), len(objective.table)))
    return SphericalLoss(objective.weights) if isinstance(objective, SphericalLoss) else objective.smoothed()


def _widths(models: Models, greedy: Information) -> tuple[int, ...]:
    """How many purchases `information` looks ahead from at each early step; empty if it is to be greedy."""
    market = models.problem.market
    asked = models.problem.settings.options.lookahead
    known = market.known_at_start(models.train.records)
    known |= market.columns_of(market.for_sale & (market.prices_alone == 0))
    cells = models.circuit.bins.encode(np.where(known, models.train.values, np.nan)[:1000])
    branches = len(models.circuit.bins) / models.circuit.bins.columns
    if len(np.unique(cells, axis=0)) <= MOST_SHARED_STARTS:
        widths = WIDTHS
        work = replace(greedy, widths=WIDTHS).work
    else:
        widths = OWN_WIDTHS
        work = greedy.work * OWN_WIDTHS[0] * branches
    # Each imagined outcome of a panel needs a belief of its own.
    panels = np.count_nonzero(np.bincount(market.item_of) > 1)
    work *= 1 + panels * PANEL_OUTCOMES * CircuitPredictor(models.circuit).work / greedy.work
    # Among hundreds of items, a short list would seldom hold the few that only help together.
    is_worthwhile = work <= MOST_STEP_WORK and len(market) <= MOST_PLANNED
    return widths if asked is True or (asked == "auto" and is_worthwhile) else ()


def measures(models: Models) -> Policy:
    settings = models.problem.settings
    objective = models.problem.task.objective
    flip_risk = settings.options.flip_risk
    return Measures(models.forest, models.circuit, settings.seed, flip_risk, objective, panel_outcomes=32)


def precision(models: Models) -> Policy:
    task = models.problem.task
    terms = models.problem.terms
    assert isinstance(task, Several)
    assert models.gaussians is not None
    members = task.sums(len(models.train.n_codes))[0] != 0
    return Precision(models.gaussians, task.spreads, members).until(terms.max_error, terms.min_items)


def protocol(models: Models, is_taught: bool = True) -> Policy:
    return fit_protocols(models, _searched_columns(models), is_taught)


def aaco(models: Models, keeps_rows: bool = True) -> Policy:
    """Build AACO.

    Without `keeps_rows`, scenarios come by default from the circuit, not from training rows.
    """
    problem = models.problem
    options = problem.settings.options
    market = problem.market
    search: SampledSearch | LocalSearch = SampledSearch(options.subsets, problem.settings.seed)
    if options.search == "local" or (options.search == "auto" and len(market) > FEW_ITEMS):
        search = LocalSearch(_searched_columns(models))
    source = options.scenarios if keeps_rows or "scenarios" in options.changed() else "circuit"
    views = _views(models, source)
    # A cost weight that the user states keeps the paper's meaning.
    opening = 1.0 if problem.settings.spending.mean_cost is None else AACO_OPENING
    return Aaco(views, problem.objective, search, options.neighbours, len(market), opening=opening)


def _views(models: Models, source: str | Scenarios) -> tuple[View, ...]:
    """Pair each source of AACO's scenarios with the predictor that is scored on them."""
    settings = models.problem.settings
    train = models.train
    labels = settings.options.labels
    is_predicted = labels == "predicted" or (labels == "auto" and isinstance(source, str))

    def neighbours(rows: Sample) -> Scenarios:
        return Neighbours(rows[:MOST_NEIGHBOURS], settings.seed)

    def predictor(of: Models) -> Predictor:
        return of.predictor_of_kind(settings.predictor)

    if source == "neighbours" and not is_predicted and isinstance(settings.predictor, str):
        # A predictor is overconfident on its own training rows, so each half judges the other's labels.
        fold_of = assign_folds(train.sampling, train.classes, 2, settings.seed)
        halves = [train[fold_of == 0], train[fold_of == 1]]
        judges = thread_map(lambda half: predictor(replace(models, train=half)), halves)
        return tuple(map(View, map(neighbours, halves), judges[::-1]))
    if isinstance(source, str):
        source = CircuitScenarios(models.circuit, settings.seed) if source == "circuit" else neighbours(train)
    chosen = predictor(models)
    return (View(Relabelled(source, chosen) if is_predicted else source, chosen),)


def _searched_columns(models: Models) -> Bools:
    """Mark the columns that a search may use.

    On a wide table these are the start of the fixed order and the columns most important to trees, and
    otherwise all.
    """
    market = models.problem.market
    searched = np.ones(len(market), dtype=bool)
    if len(market) > MOST_SEARCHED:
        places = np.argsort(np.argsort(-models.order.importance, kind="stable"))
        places[models.fixed_order.items(market)[0][: MOST_SEARCHED // 2]] = -1
        searched[np.argsort(places, kind="stable")[MOST_SEARCHED:]] = False
    return market.columns_of(searched)


def imitator(build_teacher: Callable[[Models], Policy], rounds: int, models: Models) -> Policy:
    """Train a student to copy a teacher. One round is behavioural cloning, and more are DAgger."""
    settings = models.problem.settings
    teacher = build_teacher(models)
    # A student's states share no searches, which makes looking ahead too dear on a wide table.
    if isinstance(teacher, Information) and len(models.problem.market) > MOST_PLANNED:
        teacher = replace(teacher, widths=())
    affordable = settings.effort * TEACHER_WORK / work_of(teacher)
    states = int(max(200, min(_states(models) / 3, affordable)))
    return _student_trainer(models).imitate(
        teacher, states, rounds, trees=settings.options.student == "trees"
    )


def planner(models: Models) -> Policy:
    return _student_trainer(models).plan(models.problem.objective, _worth(models), _states(models))


def _states(models: Models) -> int:
    """How many states a student learns from."""
    return int(models.problem.settings.effort * np.clip(50 * len(models.train), 24_000, 240_000))


def _student_trainer(models: Models) -> StudentTrainer:
    """Set up a student's training, over a range of cost weights from buying nothing to buying plenty."""
    problem = models.problem
    train = models.train
    market = problem.market
    worth = _worth(models)
    _, gains, prices = models.fixed_order.items(market)
    paid = prices > 0
    typical = float(prices[paid].mean()) if paid.any() else 1.0
    heaviest = max(1.5 * falling_rates(gains[paid], prices[paid]).max(initial=0), worth / typical / 3)
    lightest = min(heaviest / 60, worth / max(market.full_price, typical) / 5)
    in_use = problem.settings.spending.cost_weight or (1.0 if problem.task.prices_mistakes else lightest)
    centre = train.targets.mean(axis=0)
    spread = 0.5 if train.classify else float((train.targets - centre).std()) or 1.0
    encoder = Encoder.fit(train.values, train.n_codes)
    smallest_stake, largest_stake = np.quantile(market.stakes(train.values), [0.05, 0.99]).clip(0.01)
    weights = min(lightest, in_use / largest_stake), max(heaviest, in_use / smallest_stake)
    inputs = StudentInputs(encoder, models.predictor, centre, spread, *weights, typical)
    return StudentTrainer(models.practice, market, inputs, problem.terms.max_cost, problem.settings.seed)


def _worth(models: Models) -> float:
    """The loss that features remove: the natural scale of gains and cost weights."""
    _, gains, _ = models.fixed_order.items(models.problem.market)
    return max(float(np.cumsum(gains).max(initial=0)), 1e-9)

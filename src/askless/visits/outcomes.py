"""Learn what to measure at each visit for the sake of an outcome."""

from dataclasses import replace

import numpy as np

from askless.core import history, progress
from askless.core.arrays import Floats, Ints
from askless.core.evidence import Evidence
from askless.core.history import Visits, facts_of, settled
from askless.core.parallel import thread_map
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.fitted.spending import NEVER, Curve, Spending
from askless.fitted.visit_model import Outcome, VisitModel, worth_inputs
from askless.models.trees.forest import Forest
from askless.policies.staged import regress_worths
from askless.tasks.base import Task
from askless.training.selection import cheapest_within_noise
from askless.visits.learning import MOST_VISITS, held_out_patients, learn, some_patients, thinned

HELD_OUT_SHARE = 0.25
CURVE_VISITS = 6000
CURVE_POINTS = 16
REFINEMENTS = 4
"""How often the gap between the weights on either side of a mean cost is halved."""
WORTH_ROWS = 12_000
"""The most visits from which the worth of each test is learned."""


def fit_outcome(
    model: VisitModel, visits: Visits, task: Task, truth: Floats, spending: Spending, effort: float, seed: int
) -> VisitModel:
    """First learn from histories that are thinned at random, and then from those that the policy leaves."""
    rng = np.random.default_rng(seed)
    is_used = some_patients(visits, MOST_VISITS, rng)
    visits = visits[is_used]
    truth = truth[is_used]
    is_scored = ~np.isnan(truth[:, 0])
    scored = Sample(visits.results[is_scored], truth[is_scored], model.tests.n_codes, task.has_classes)
    task = task.with_scoring(None, scored)
    model = replace(model, max_cost=np.inf if spending.max_cost is None else spending.max_cost)
    is_held = held_out_patients(visits, HELD_OUT_SHARE, rng)
    with progress.stages() as begin:
        begin("Learning from thinned histories", 0.3)
        train = visits[~is_held]
        model = _learned(model, task, train, truth[~is_held], [thinned(train, (0.05, 1), rng)], effort, seed)
        begin("Trying it on held-out patients", 0.15)
        model, losses = _with_curve(model, visits[is_held], truth[is_held], spending, rng)
        if not spending:
            spending = Spending(mean_cost=_cheapest_that_does_as_well(model, *losses))
        begin("Learning from the policy's own histories", 0.4)
        histories = [model.adjusted(spending).run(visits)[0], thinned(visits, (0.05, 1), rng)]
        model = _learned(model, task, visits, truth, histories, effort, seed)
        begin("Measuring what it spends", 0.15)
        model = _with_curve(model, visits, truth, spending, rng)[0].adjusted(spending)
    assert model.curve is not None
    spent = model.curve.at_weight(model.cost_weight, model.curve.costs)
    note = (
        f"A visit costs about {spent:,.2f}, "
        f"where all that was ordered cost {model.bills(visits.ordered).mean():,.2f}."
    )
    return replace(model, notes=(note,))


def _learned(
    model: VisitModel,
    task: Task,
    visits: Visits,
    truth: Floats,
    histories: list[Floats],
    effort: float,
    seed: int,
) -> VisitModel:
    """Fit the predictor of the outcome, and then for each test a model of how much its result would help."""
    tests = model.width
    rows = np.vstack(histories)
    results, targets = (np.tile(array, (len(histories), 1)) for array in (visits.results, truth))
    patients = np.tile(visits.patient, len(histories))
    is_scored = ~np.isnan(targets[:, 0])
    columns = np.arange(tests, rows.shape[1])
    known = settled(rows[is_scored], tests)
    predictor = learn(
        model, known, targets[is_scored], patients[is_scored], columns, task.has_classes, effort, seed
    )
    aim = Outcome(task, predictor, ())

    picks = np.random.default_rng(seed).permutation(len(rows))[:WORTH_ROWS]
    durations = np.vstack([_visits_served(visits, own) for own in histories])[picks]
    rows = rows[picks]
    results = results[picks]
    rows[:, :tests] = np.nan
    beliefs = aim.beliefs(rows, tests)
    worths = thread_map(
        lambda test: _worth(aim, rows, beliefs, results, durations[:, test], test, seed), range(tests)
    )
    return replace(model, aim=replace(aim, worths=tuple(worths)))


def _worth(
    aim: Outcome, rows: Floats, beliefs: Floats, results: Floats, durations: Floats, test: int, seed: int
) -> Forest:
    """Regress how much one result moved the belief on what was known before it. That needs no label."""
    tests = results.shape[1]
    has_result = ~np.isnan(results[:, test])
    # A test that none of these visits ran moves nothing.
    has_result |= not has_result.any()
    rows = rows[has_result]
    before = beliefs[has_result]
    inputs = worth_inputs(rows, before, test, tests)
    rows[:, test] = results[has_result, test]
    after = aim.beliefs(rows, tests)
    loss = aim.task.objective.smoothed().loss
    gains = (loss(before, after) - loss(after, after)) * durations[has_result]
    return regress_worths(inputs, gains[:, None], Sampling(), seed)


def _visits_served(visits: Visits, rows: Floats) -> Floats:
    """For how many visits a fresh result of each test would be of use: (visits, tests).

    A first result serves all the patient's remaining visits. A repeat is taken to serve for as long as the
    last result has so far. It counts only half, since a repeat at a later visit would gain as much.
    """
    ages = facts_of(rows, visits.results.shape[1])[:, history.AGE]
    elapsed = visits.times - visits.times[visits.first_of_patient]
    # Laid end to end, the patients' times can be searched together.
    clock = elapsed + visits.patient * (elapsed.max() + 1)
    ends = np.searchsorted(visits.patient, visits.patient, side="right")[:, None]
    until = np.minimum(np.searchsorted(clock, clock[:, None] + np.nan_to_num(ages, nan=np.inf)), ends)
    return np.asarray((until - np.arange(len(visits))[:, None]) * np.where(np.isnan(ages), 1, 0.5))


def _with_curve(
    model: VisitModel, visits: Visits, truth: Floats, spending: Spending, rng: np.random.Generator
) -> tuple[VisitModel, tuple[Floats, Ints]]:
    """The model with a curve of its cost per visit, from running some patients at falling cost weights.

    Also return the losses, of shape (weights, scored visits), and the patient of each scored visit.
    """
    aim = model.aim
    assert isinstance(aim, Outcome)
    is_used = some_patients(visits, CURVE_VISITS, rng)
    visits = visits[is_used]
    truth = truth[is_used]
    weights = _weights_to_try(model, visits, rng)
    is_scored = ~np.isnan(truth[:, 0])

    def run(weight: float) -> tuple[Floats, Floats]:
        rows, orders = replace(model, cost_weight=weight).run(visits)
        return model.bills(orders), aim.task.loss(aim.beliefs(rows[is_scored], model.width), truth[is_scored])

    runs = dict(zip(weights.tolist(), thread_map(run, weights.tolist()), strict=True))
    for _ in range(REFINEMENTS if spending.mean_cost else 0):
        dear = [weight for weight, (bills, _) in runs.items() if bills.mean() > (spending.mean_cost or 0)]
        if (light := max(dear, default=NEVER)) < NEVER:
            heavy = min(weight for weight in runs if weight > light)
            middle = (light + min(heavy, 4 * light or heavy)) / 2
            runs[middle] = run(middle)
    weights = np.array(sorted(runs, reverse=True))
    bills, losses = map(np.array, zip(*map(runs.__getitem__, weights), strict=True))
    curve = Curve.of(weights, bills, Sampling(groups=visits.patient))
    # Visits differ in their histories, so between two weights the cost grows visit by visit.
    curve = replace(curve, gradual=(weights[:-1] < NEVER) & (weights[1:] > 0))
    return replace(model, curve=curve), (losses, visits.patient[is_scored])


def _weights_to_try(model: VisitModel, visits: Visits, rng: np.random.Generator) -> Floats:
    """Cost weights from buying nothing to buying all, at even quantiles of the gain per unit of price."""
    rows = thinned(visits, (0.05, 1), rng)
    rows[:, : model.width] = np.nan
    prices = model.market.prices_alone[model.market.item_of[: model.width]]
    rates = model.aim.predict(Evidence.reveal(rows)) / np.where(prices > 0, prices, np.inf)
    rates = rates[visits.ordered & (rates > 0)]
    between = np.quantile(rates, np.linspace(0.02, 0.995, CURVE_POINTS)) if len(rates) else rates
    return np.unique([0.0, *between, NEVER])[::-1].copy()


def _cheapest_that_does_as_well(model: VisitModel, losses: Floats, patients: Ints) -> float:
    assert model.curve is not None
    costs = model.curve.costs
    return float(costs[cheapest_within_noise(costs, losses, Sampling(groups=patients), widening=1.0)])

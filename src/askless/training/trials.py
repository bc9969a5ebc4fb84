"""Fit a candidate in each fold, and score it on the held-out rows at every level of spending."""

import math
from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Bools, Floats, Ints, as_keys
from askless.core.evidence import Evidence
from askless.core.interfaces import Policy, work_of
from askless.core.loop import STOP, roll_out
from askless.core.market import at_most
from askless.core.objectives import only_answers_count
from askless.core.parallel import chunks, thread_map
from askless.core.sample import Sample
from askless.core.sampling import Sampling
from askless.fitted.sweeps import MOST_FIXED_PURCHASES, Sweep, Sweeper, affordable_rows
from askless.models.blend import Blend, fit_blend
from askless.models.gaussians import inflation_for
from askless.models.trees.frozen_model import FrozenModel
from askless.policies.protocols.tree import Protocols
from askless.tasks.several import Several
from askless.training.candidates import Candidate, Entrant
from askless.training.final_predictors import Answers
from askless.training.folds import FROZEN_ROWS, Fold
from askless.training.problem import Problem

POINTS = 24
"""At effort 1, the cost weights at which a policy is run if it must be run again for each."""
LEVEL_GROWTH = 1.12
"""The ratio between neighbouring levels of mean cost, unless that would give over `MOST_LEVELS`."""
MOST_LEVELS = 40
MOST_CAPS = 12
BLEND_CASES = 8000
"""About the most pairs of a level and a row on which a blend is fitted."""


@dataclass(frozen=True, eq=False)
class Levels:
    """The spendings at which all candidates are compared. Both rise."""

    mean_costs: Floats
    caps: Floats
    """Caps that may be set after the fit."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate's run over the held-out rows. Arrays have the levels of mean cost on their first axis."""

    candidate: Candidate
    entrants: list[Entrant]
    """As fitted in each fold."""
    folds: list[Fold]
    sweeps: list[Sweep]
    sampling: Sampling
    costs: Floats
    row_losses: Floats
    """The loss by which candidates are compared, per level and row."""
    capped_row_losses: Floats
    """The same per cap and row."""
    losses: Floats
    """The mean loss that the fit reports."""
    accuracies: Floats | None
    scores: Floats | None
    """The value of the user's scoring, if that is neither the loss nor the accuracy."""
    modelled: Floats | None
    """Where targets are estimates: the mean loss against those, which is far steadier than the rows' own."""
    work: Floats
    """The multiply-adds of a case."""
    most_useful: float
    """Where only answers count, a mean cost beyond which none changed. Otherwise it is infinite."""
    blend: tuple[Floats, Floats] | None
    """The weight of each expert, and the offset."""
    inflation: Floats | None
    """With several targets: the factors that scale the mixture's standard errors to these answers."""


def run_trials(
    problem: Problem, folds: list[Fold], candidates: list[Candidate]
) -> tuple[Levels, list[Trial]]:
    """Fit every candidate in every fold, and score them all on the same rows at the same levels."""

    def enter(fold: Fold) -> list[Entrant]:
        return [candidate.fit(fold.models) for candidate in candidates]

    of_folds = thread_map(enter, folds, "Fitting the candidates")
    folds = _rows_to_score(problem, folds, [entrant.policy for entrant in of_folds[0]])
    levels = _spending_levels(problem, [fold.models.fixed_order.items(problem.market)[2] for fold in folds])
    pairs = zip(candidates, zip(*of_folds, strict=True), strict=True)
    return levels, [_run_trial(problem, folds, candidate, list(own), levels) for candidate, own in pairs]


def _spending_levels(problem: Problem, fixed_prices: list[Floats]) -> Levels:
    """Levels some 12% apart, with the user's own and those at which each fold's fixed order can stop."""
    market = problem.market
    cap = problem.terms.max_cost
    prices = market.prices_alone[market.for_sale & (market.prices_alone > 0)]
    top = min(market.full_price, cap, max([MOST_FIXED_PURCHASES * market.typical_price, *problem.budgets]))
    least = min(prices.min(initial=top), top)
    count = math.ceil(math.log(top / least, LEVEL_GROWTH)) + 1 if top else 0
    spread = np.geomspace(least, top, min(count, MOST_LEVELS)) if count else np.zeros(0)
    stops = np.unique(np.concatenate([own.cumsum()[:MOST_CAPS] for own in fixed_prices]).round(9))
    stops = stops[(stops > 0) & (stops < top)]
    stops = stops[np.unique(np.linspace(0, len(stops) - 1, min(len(stops), 2 * MOST_CAPS)).astype(int))]
    # The last level is enough for any candidate to spend all it would.
    ends = [0.0, min(market.full_price, cap)]
    mean_costs = np.unique(np.round([*ends, *spread, *stops, *problem.budgets], 9))
    return Levels(mean_costs, stops[:: math.ceil(len(stops) / MOST_CAPS) or 1])


def _rows_to_score(problem: Problem, folds: list[Fold], policies: list[Policy]) -> list[Fold]:
    """Keep as many held-out rows as the slowest policy can afford, as all must meet the same ones."""
    rows = min(affordable_rows(policy, problem.settings.effort) for policy in policies)
    rows = min(rows, FROZEN_ROWS) if problem.settings.uses_frozen_model else rows
    each = math.ceil(rows / len(folds))
    return [replace(fold, held=fold.held[:each], truth=fold.truth[:each]) for fold in folds]


def sweep_rows(problem: Problem, policy: Policy, rows: Sample, label: str = "") -> Sweep:
    """Measure what a policy spends on `rows` over the range of cost weights."""
    sweeper = Sweeper(policy, problem.market, rows.records, problem.terms.max_cost)
    points = round(POINTS * np.clip(problem.settings.effort**0.5, 1 / 3, 1))
    return sweeper.sweep(rows.sampling, problem.settings.spending.mean_cost, points, label)


def _run_trial(
    problem: Problem, folds: list[Fold], candidate: Candidate, entrants: list[Entrant], levels: Levels
) -> Trial:
    """Run one candidate on each fold's held-out rows, blend its experts, and score the pooled rows."""
    task = problem.task
    count = len(levels.mean_costs)
    held = Sample.join([fold.held for fold in folds])
    truth = np.vstack([fold.truth for fold in folds])

    def run(number: int) -> tuple[Sweep, Bools, Floats]:
        return _run_fold(problem, entrants[number], folds[number].held, levels)

    sweeps, of_folds, opinions = zip(
        *thread_map(run, range(len(folds)), f"Trying {candidate.name} on held-out rows"), strict=True
    )
    asked = np.hstack(of_folds)[:count]
    beliefs, blend = _blended(problem, entrants[0].answers, np.concatenate(opinions, axis=2), count, held)
    stakes = problem.market.stakes(held.values)[:, None]
    row_losses = np.array(
        [task.selection_loss(own * stakes, truth * stakes, held.sampling) for own in beliefs]
    )
    beliefs = beliefs[:count]

    def mean(per_level_and_row: Floats) -> Floats:
        return held.sampling.mean(per_level_and_row, axis=1)

    evidence = (held.records.only(cells) for cells in asked)
    costs = mean(np.array([problem.market.bill(own) for own in evidence]))
    scores = [task.selection_score(own, truth, held.sampling) for own in beliefs]
    hits = task.hits(beliefs, truth)
    steps = mean(problem.market.per_item(asked, np.logical_or)[..., problem.market.for_sale].sum(axis=2)) + 1
    answering = sum(map(work_of, entrants[0].answers.experts))
    return Trial(
        candidate,
        entrants,
        folds,
        list(sweeps),
        held.sampling,
        costs,
        row_losses[:count],
        row_losses[count:],
        losses=mean(task.loss(beliefs * stakes, truth * stakes)),
        accuracies=None if hits is None else mean(hits),
        scores=None if scores[0] is None else np.array(scores),
        modelled=mean(task.loss(beliefs, held.targets)) if task.targets_are_estimates else None,
        work=steps * work_of(entrants[0].policy) + answering,
        most_useful=_most_useful(problem, costs, beliefs),
        blend=blend,
        inflation=_inflation(folds, entrants[0].answers, of_folds, beliefs),
    )


def _run_fold(
    problem: Problem, entrant: Entrant, held: Sample, levels: Levels
) -> tuple[Sweep, Bools, Floats]:
    """What each row asks for at each mean cost and then each cap, and each expert's belief there."""
    policy = entrant.policy
    market = problem.market
    cap = problem.terms.max_cost
    sweep = sweep_rows(problem, policy, held)
    # The allowance for noise is left to the final curve, which has more rows.
    exact = replace(sweep.curve, cost_errors=np.zeros_like(sweep.curve.costs))
    # Between two points, a share of the rows takes the later one.
    shares = (np.arange(len(held)) + 0.5) / len(held)
    points = [(exact.position(level) + shares).astype(int) for level in levels.mean_costs]
    asked = [sweep.asked_at(own) for own in points]
    if not isinstance(policy, Protocols):
        asked += _cut_by_caps(problem, policy, held, sweep, levels.caps)
        return (
            sweep,
            np.array(asked),
            _opinions(entrant.answers, held, np.array(asked), problem.settings.effort),
        )
    in_use = [policy.at(exact.weights[own[0]], market, cap) for own in points]
    in_use += [policy.at(0.0, market, later_cap) for later_cap in levels.caps]
    beliefs = [protocol.predict(Evidence.reveal(problem.obtainable(held).values)) for protocol in in_use]
    return sweep, np.array(asked + [asked[0]] * len(levels.caps)), np.array([beliefs])


def _cut_by_caps(problem: Problem, policy: Policy, held: Sample, sweep: Sweep, caps: Floats) -> list[Bools]:
    """Roughly what each row would ask for under each cap: the start of its longest path."""
    if not len(caps):
        return []
    market = problem.market
    lightest = sweep.curve.weights[-1]
    trace = sweep.longest or roll_out(policy, market, held.records, lightest, caps[-1])
    trace = replace(trace, requests=trace.requests[:, : 3 * MOST_CAPS])
    known = market.known_at_start(held.records)
    places = np.arange(trace.requests.shape[1])

    def asked_after(lengths: Ints) -> Bools:
        return known | market.columns_of(trace.items_among(places < lengths[..., None], len(market)))

    starts = (asked_after(np.array(length + 1)) for length in places)
    bills = [market.bill(held.records.only(own)) for own in starts]
    is_made = (trace.requests != STOP).T
    return [
        asked_after((at_most(np.reshape(bills, is_made.shape), cap) & is_made).sum(axis=0)) for cap in caps
    ]


def _opinions(answers: Answers, held: Sample, asked: Bools, effort: float) -> Floats:
    """Each expert's belief where each row stopped at each level: (experts, levels, rows, outputs)."""
    quick = [one.rough(effort) if isinstance(one, FrozenModel) else one for one in answers.experts]

    def of_rows(part: slice) -> Floats:
        # A row is in few distinct states, and each is answered once.
        cells = asked[:, part]
        level, row = np.indices(cells.shape[:2]).reshape(2, -1)
        states = np.column_stack(
            [row.astype(">u2")[:, None].view(np.uint8), np.packbits(cells[level, row], 1)]
        )
        _, first, index = np.unique(as_keys(states), return_index=True, return_inverse=True)
        evidence = Evidence.reveal(held.values[part][row[first]], cells[level[first], row[first]])
        return np.stack([expert.predict(evidence)[index.reshape(cells.shape[:2])] for expert in quick])

    rows_at_once = int(np.clip(2**16 / asked.shape[2], 64, 1024))
    return np.concatenate(thread_map(of_rows, chunks(len(held), rows_at_once)), axis=2)


def _blended(
    problem: Problem, answers: Answers, opinions: Floats, levels: int, held: Sample
) -> tuple[Floats, tuple[Floats, Floats] | None]:
    """Fit one blend of the experts across the first `levels` levels, and apply it at all levels.

    Return the beliefs, and the blend's weights and offset, or None if the answers are not to be blended.
    """
    if not answers.experts or not answers.is_calibrated:
        return opinions[0], None
    stride = 1 + levels * len(held) // BLEND_CASES
    level, row = np.nonzero(np.add.outer(np.arange(levels), np.arange(len(held))) % stride == 0)
    counts = held.sampling.row_weights(len(held))[row]
    if not held.classify:
        # Otherwise the cheapest levels, whose errors are by far the largest, would decide for all.
        errors = np.square(opinions[:, :levels].mean(axis=0) - held.targets).mean(axis=(1, 2))
        counts = counts / np.maximum(errors / (errors.max() or 1.0), 1e-3)[level]
    weights, offset = fit_blend(opinions[:, level, row], held.targets[row], held.classify, len(held), counts)
    if problem.target_as_sum and weights.any():
        # Then a case of which every column is known gets just their sum.
        weights = weights / weights.sum()
        offset = 0 * offset
    if isinstance(problem.task, Several) and len(opinions) > 1:
        # Only the Gaussians, which come last, count an answered item exactly. So they alone give the scales.
        is_sum = problem.task.sums(len(held.n_codes))[0].any(axis=0)
        weights = np.where(is_sum, np.eye(len(opinions))[:, -1:], weights[:, None])
        offset = offset * ~is_sum
    return Blend((), weights, offset, held.classify).combine(opinions), (weights, offset)


def _most_useful(problem: Problem, costs: Floats, beliefs: Floats) -> float:
    """A mean cost beyond which no held-out answer changed, or infinity if more than the answer counts."""
    # A user's own model is kept for its probabilities, which every field that it reads can move.
    if not only_answers_count(problem.objective) or problem.settings.uses_frozen_model:
        return math.inf
    answers = problem.objective.answer(beliefs)
    settled = np.flatnonzero((answers != answers[-1]).any(axis=1)).max(initial=-1) + 1
    further = costs[settled:][costs[settled:] > costs[settled]]
    return float(costs[settled] + further[0]) / 2 if len(further) else math.inf


def _inflation(
    folds: list[Fold], answers: Answers, asked: tuple[Bools, ...], beliefs: Floats
) -> Floats | None:
    """The factors that scale the Gaussian mixture's standard errors to the errors of these beliefs.

    The result is None if there is no such mixture, or if the mixture itself gives the answers.
    """
    if answers.experts == (folds[0].models.gaussians,):
        return None
    misses = []
    errors = []
    start = 0
    for fold, cells in zip(folds, asked, strict=True):
        if (model := fold.models.gaussians) is None:
            return None
        case = np.arange(4 * len(fold.held))
        level = case % len(beliefs)
        row = case // 4
        stated = beliefs[level, start + row]
        moments = model.moments(Evidence.reveal(fold.held.values[row], cells[level, row]))
        misses.append(stated - fold.truth[row])
        errors.append(model.errors(moments, None if answers.experts else stated))
        start += len(fold.held)
    return inflation_for(np.vstack(misses), np.vstack(errors))

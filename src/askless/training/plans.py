"""Fit the winners and the baselines to all rows, and put them together as a model.

A *plan* is a policy together with its predictor and its spending curve.
"""

from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Floats
from askless.core.interfaces import Predictor
from askless.core.loop import roll_out
from askless.core.market import at_most
from askless.core.parallel import thread_map
from askless.core.sample import Sample
from askless.fitted.model import History, Model, Plan
from askless.fitted.spending import NEVER, Curve
from askless.fitted.sweeps import affordable_rows
from askless.policies.rounds import Rounds
from askless.training.folds import FROZEN_ROWS, Fold
from askless.training.model_comparison import train_side_by_side
from askless.training.models import Models
from askless.training.problem import Problem
from askless.training.selection import Selection
from askless.training.trials import Levels, Trial, sweep_rows
from askless.training.usual_rows import usual_rows

MOST_CURVE_ROWS = 2000
MOST_USUAL_ROWS = 10_000
LEAST_SHARE_OF_WINS = 0.25
"""On a large table, a candidate that wins this share of the levels is refitted even if not in use."""
MOST_OPTIMISM = 1.15
"""The largest factor by which spending measured on training rows is raised for new rows."""
USUAL_PURCHASES = 5
"""Without a mean cost, optimism is measured at up to this many purchases of typical price."""


@dataclass(frozen=True, eq=False)
class MeasuredPlan:
    plan: Plan
    rows: Sample
    """The rows on which its curve was measured."""
    optimism: float
    """The plan's optional spending on new rows, divided by that on `rows`."""


@dataclass(frozen=True, eq=False)
class Finished:
    """A model that is set to buy nothing optional, with what it takes to calibrate it."""

    model: Model
    measured: tuple[MeasuredPlan, ...]
    """One entry for each of the model's plans."""


def finish(
    problem: Problem,
    folds: list[Fold],
    levels: Levels,
    trials: list[Trial],
    selection: Selection,
    latest: Sample | None,
) -> Finished:
    """Refit the winners and baselines on all rows where that is worthwhile, and assemble the model.

    The spending is measured on the `latest` rows, if the rows have times.
    """
    task, all_rows = problem.learned
    settings = problem.settings
    first = folds[0]
    all_rows = all_rows[np.random.default_rng(settings.seed).permutation(len(all_rows))]
    final = first.models.final_on(all_rows)
    rows = all_rows if latest is None else latest
    rows = problem.as_live(rows[: FROZEN_ROWS if settings.uses_frozen_model else MOST_CURVE_ROWS])

    won = {*selection.by_mean_cost.tolist(), *selection.by_cap.tolist()}
    offered = [
        place
        for place, trial in enumerate(trials)
        if place in won or (trial.candidate.kept_as == "reserve" and trial.candidate.can_win)
    ]
    baselines = {trial.candidate.kept_as: place for place, trial in enumerate(trials)}
    kept = sorted({*offered, baselines["fixed"], baselines.get("cascade", baselines["fixed"])})
    refitted = [
        place for place in kept if _repays_refitting(problem, levels, trials[place], selection, place)
    ]
    if problem.answers_by_blend and baselines["fixed"] in refitted:
        train_side_by_side([final], "Fitting the models to all rows")
    fitted = {
        place: _plan(final if place in refitted else None, rows, levels, trials[place]) for place in kept
    }
    plans = {place: own.plan for place, own in fitted.items()}
    # If the baseline was not refitted, use the fold's models, as training final ones would be slow.
    models = final if baselines["fixed"] in refitted else first.models

    fixed = plans[baselines["fixed"]]
    if isinstance(fixed.policy, Rounds):  # a fixed subset is one round anyway
        fixed = replace(fixed, policy=fixed.policy.policy)
    history = History(
        settings.policy_name,
        rows=len(all_rows),
        held_out_rows=sum(len(fold.held) for fold in trials[0].folds),
        folds=len(folds),
        seed=settings.seed,
        scores=(),
        parameters=settings.history(),
        imported_trees=problem.imported is not None,
        sampled_by=problem.sampled_by,
        long=problem.long,
    )
    model = Model(
        problem.schema,
        task,
        plans=tuple(plans[place] for place in offered),
        levels=levels.mean_costs,
        winners=np.searchsorted(offered, selection.by_mean_cost),
        cap_winners=np.searchsorted(offered, selection.by_cap),
        baseline=fixed,
        cascade=plans[baselines["cascade"]] if "cascade" in baselines else None,
        complete=models.complete if problem.answers_by_blend else fixed.predictor,
        usual_rows=usual_rows(all_rows[:MOST_USUAL_ROWS], settings.seed),
        fit_terms=problem.terms,
        terms=problem.terms,
        chosen=0,
        cost_weight=NEVER,
        history=history,
        gaussians=(final if refitted else models).gaussians,
    )
    return Finished(model, tuple(fitted[place] for place in offered))


def _repays_refitting(
    problem: Problem, levels: Levels, trial: Trial, selection: Selection, place: int
) -> bool:
    """Whether to refit a candidate on all rows. On a large table, one that seldom wins is not worth it."""
    if len(trial.folds) > 1 or problem.is_timed:
        return True
    if trial.folds[0].models.is_final:
        return False
    wins = np.array([selection.by_mean_cost, selection.by_cap]) == place
    is_in_use = np.isin(levels.mean_costs, np.round(problem.budgets, 9))
    is_in_use[selection.level] |= not problem.budgets
    return bool(
        wins[:, is_in_use].any() or wins.mean() >= LEAST_SHARE_OF_WINS or trial.candidate.kept_as == "reserve"
    )


def _plan(final: Models | None, rows: Sample, levels: Levels, trial: Trial) -> MeasuredPlan:
    """Make a trial into a plan. With `final` models, refit the policy and measure its spending on `rows`.

    The plan's losses are always those of the folds.
    """
    models = final or trial.folds[0].models
    problem = models.problem
    (policy, answers) = trial.entrants[0]
    curve = trial.sweeps[0].curve
    optimism = 1.0
    if final is None:
        rows = trial.folds[0].held
    else:
        policy, answers = trial.candidate.fit(models)
        # The refitted policy reaches each cost at a different weight, so its curve is measured again.
        rows = rows[: affordable_rows(policy, problem.settings.effort)]
        curve = sweep_rows(problem, policy, rows, f"Measuring what {trial.candidate.name} spends").curve
        optimism = _optimism(problem, trial)
        curve = _inflated(curve, optimism, min(problem.terms.max_cost, problem.market.full_price))
    useful = max(1, int(np.count_nonzero(at_most(curve.costs, trial.most_useful))))
    least_weight = float(curve.weights[useful - 1]) if useful < len(curve.weights) else 0.0
    curve = curve.up_to(useful)
    # A protocol answers by itself, so any predictor will do.
    predictor = answers.predictor(trial.blend, rows.classify) if answers.trainers else _stand_in(models)
    losses = np.interp(curve.costs, levels.mean_costs, trial.losses)
    plan = Plan(trial.candidate.name, policy, predictor, curve, losses, trial.inflation, least_weight)
    return MeasuredPlan(plan, rows, optimism)


def _stand_in(models: Models) -> Predictor:
    return models.sole_answerer or models.general


def _optimism(problem: Problem, trial: Trial) -> float:
    """How many times as much the folds' policies spend on held-out rows as on rows that they learned from.

    A policy is surer of its own training rows, and stops sooner there.
    """
    market = problem.market
    folds = trial.folds

    def optional_bills(number: int) -> Floats:
        sweep = trial.sweeps[number]
        held = folds[number].held
        usual = min(USUAL_PURCHASES * market.typical_price, sweep.curve.costs[-1] / 2)
        in_use = problem.settings.spending.mean_cost or usual
        points = np.array([int(sweep.curve.position(share * in_use)) for share in (0.9, 1, 1.1)])
        new = market.bill(held.records.only(sweep.asked_at(np.resize(points, len(held)))))
        # The next fold's rows are among this one's training rows. So the same rows count on both sides.
        own = folds[(number + 1) % len(folds)].held
        if len(folds) == 1:
            own = problem.as_live(folds[0].models.train[: len(held)])
        weights = sweep.curve.weights[np.resize(points, len(own))]
        policy = trial.entrants[number].policy
        cap = problem.terms.max_cost
        known = roll_out(policy, market, own.records, weights, cap).cost
        return np.array([held.sampling.mean(new), own.sampling.mean(known)]) - float(sweep.curve.costs[0])

    on_new, on_known = np.sum(thread_map(optional_bills, range(len(folds))), axis=0)
    return float(np.clip(on_new / on_known, 1, MOST_OPTIMISM)) if on_known > 0 else 1.0


def _inflated(curve: Curve, optimism: float, most: float) -> Curve:
    """Raise the optional part of each cost by the factor `optimism`, up to the cost `most`.

    Points at which every row pays the same are left as they are.
    """
    raised = curve.costs + (optimism - 1) * (curve.costs - curve.costs[0]) * (curve.cost_errors > 1e-9)
    # Such a point also bounds those before it.
    bounds = np.minimum.accumulate(np.where(curve.cost_errors > 1e-9, most, curve.costs)[::-1])[::-1]
    return replace(curve, costs=np.minimum(raised, np.maximum(bounds, curve.costs)))

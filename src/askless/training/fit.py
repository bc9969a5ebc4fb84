"""From a prepared problem to a fitted model. docs/policies.md describes the stages."""

from dataclasses import replace

import numpy as np

from askless.calibration.coverage import share_for_coverage, with_coverage
from askless.calibration.drift import with_drift_baseline
from askless.calibration.referral import with_mistake_cost
from askless.calibration.threshold import share_for_threshold, with_threshold
from askless.calibration.trend import allowing_for_trend, coverage_is_falling, trend_of_requirement
from askless.core import progress
from askless.core.errors import option, warn
from askless.core.market import at_most
from askless.core.sample import Sample
from askless.fitted.model import Model
from askless.training.candidates import candidates_for
from askless.training.folds import latest_rows, make_folds, rows_kept_back
from askless.training.live_use import for_live_use, misjudges_bill
from askless.training.model_comparison import compare_models
from askless.training.plans import Finished, finish
from askless.training.problem import Problem
from askless.training.selection import Selection, candidate_scores, select
from askless.training.trials import Trial, run_trials


def fit_model(whole: Problem) -> Model:
    """Run the stages of a fit in order. The number beside each stage is its rough share of the work.

    The fit starts again if empty cells turn out to change the bill, or if a promise turns out to decay over
    time.
    """
    problem, kept_back = _keep_rows_for_promises(whole)
    with progress.stages() as begin:
        begin("Fitting the base models", 0.35)
        candidates = candidates_for(problem)
        folds = compare_models(problem, make_folds(problem), candidates)

        begin("Trying the candidates", 0.35)
        levels, trials = run_trials(problem, folds, candidates)
        selection = select(levels, trials)

        begin("Fitting the winners to all rows", 0.25)
        finished = finish(
            problem, folds, levels, trials, selection, latest_rows(whole) if whole.is_timed else None
        )
        if misjudges_bill(finished.model, problem, usual_cost=float(levels.mean_costs[selection.level])):
            return fit_model(for_live_use(whole))

        begin("Calibrating", 0.05)
        model = _with_spending(finished.model, problem, trials, selection)
        model = _with_held_out_figures(model, trials)
        if kept_back is not None:
            model = with_threshold(model, kept_back, whole.recorded)
            model = with_coverage(model, kept_back, whole.recorded, problem.settings.coverage)
            if whole.is_timed:
                model = allowing_for_trend(model, kept_back)
            elif trend_of_requirement(model, kept_back).is_falling or coverage_is_falling(model, kept_back):
                return fit_model(_in_order_of_dates(whole))
        return _with_drift_baseline(model, finished, kept_back)


def _in_order_of_dates(whole: Problem) -> Problem:
    """Warn of a trend, and return the problem with its date column as the time."""
    assert whole.date_column is not None
    warn(
        f"By {whole.date_column!r}, the model does worse on later rows than on earlier ones, "
        "so a promise from "
        f"all rows would not hold now. It is fitted again as with {option('time')}, "
        "and calibrated on the latest."
    )
    return replace(whole, sampled_by=whole.sampled_by | {"time": whole.date_column})


def _keep_rows_for_promises(whole: Problem) -> tuple[Problem, Sample | None]:
    """Split off the rows on which a threshold or a coverage will be calibrated, if either is asked for."""
    coverage = whole.settings.coverage if whole.task.regions else None
    share = max(share_for_threshold(whole.task, whole.recorded), share_for_coverage(whole.recorded, coverage))
    if not share and coverage is None:
        return whole, None
    is_kept_back = rows_kept_back(whole, share)
    return whole.on_rows(~is_kept_back), whole.as_live(whole.recorded[is_kept_back])


def _with_spending(model: Model, problem: Problem, trials: list[Trial], selection: Selection) -> Model:
    """Set the spending that the user asked for, or else the cheapest that is about as good as the best."""
    if problem.settings.spending:
        return model.adjusted(problem.settings.spending)
    if model.task.prices_mistakes:
        return model.at_least_total_cost()
    if not np.ptp(problem.learned[1].targets, axis=0).any():  # with nothing to learn, any gain was luck
        return model
    chosen = int(model.winners[selection.level])
    cost = trials[selection.by_mean_cost[selection.level]].costs[selection.level]
    return replace(model, chosen=chosen, cost_weight=model.plans[chosen].curve.weight_near(cost))


def _with_held_out_figures(model: Model, trials: list[Trial]) -> Model:
    """Record how every candidate did at the spending that the model now has, and what a mistake is worth."""
    winner = next(trial for trial in trials if trial.candidate.name == model.plan.name)
    spent = min(model.plan.curve.at_weight(model.cost_weight, model.plan.curve.costs), model.mean_cap)
    if model.mean_cost is not None:
        level = int(np.count_nonzero(at_most(model.levels, model.mean_cost))) - 1
    elif model.cost_weight <= model.plan.least_weight:
        level = len(model.levels) - 1
    else:
        level = int(np.abs(winner.costs - spent).argmin())
    history = replace(model.history, scores=candidate_scores(trials, winner, level))
    return with_mistake_cost(replace(model, history=history), spent, winner.costs, winner.accuracies)


def _with_drift_baseline(model: Model, finished: Finished, kept_back: Sample | None) -> Model:
    """Record the baseline for monitoring, on the kept-back rows if there are any."""
    if kept_back is not None:
        return with_drift_baseline(model, kept_back, optimism=1.0)
    measured = finished.measured[model.chosen]
    return with_drift_baseline(model, measured.rows, measured.optimism)

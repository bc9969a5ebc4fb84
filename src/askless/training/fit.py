"""From a prepared problem to a fitted model: split, probe, train, screen, score, choose and calibrate."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.parallel import thread_map
from askless.core.protocols import Policy, Predictor, work_of
from askless.core.sample import Sample
from askless.evaluation.gaps import Completer
from askless.fitted.model import History, Model, Plan
from askless.fitted.spending import MOST_STEP_WORK, NEVER, Spending, affordable_rows
from askless.policies.rounds import Rounds
from askless.tasks.conformal import Conformal
from askless.training import choosing, promising
from askless.training.candidates import (
    BASELINE,
    PRECISION,
    PROTOCOL,
    build_policy,
    candidate_names,
    fit_fixed_order,
    has_student,
    rival_names,
)
from askless.training.choosing import Choice, Fold, Result, choose, first_rows, score_candidate
from askless.training.predictors import Experts, fit_base_models, fit_experts, simple_experts, with_check_rows
from askless.training.probing import Needs, QuickModels, probe
from askless.training.settings import Problem
from askless.training.splits import MOST_HELD_OUT, Split, rows_for_coverage, split

SCREENING_ROWS = 600
FROZEN_ROWS = 1000
"""A frozen model samples for each answer, which is dearer than its policy's step."""


@dataclass(frozen=True, eq=False)
class Shortlist:
    names: list[str]
    """The candidates that run to the end, simplest first."""
    weights: dict[str, Floats]
    """The cost weights at which they, the baseline and any rivals are tried."""
    dropped: dict[str, str]
    """Why each other candidate does not."""


@dataclass(frozen=True, eq=False)
class Finalists:
    """The winners and the baseline, as they go into the model."""

    choice: Choice
    policies: dict[str, Policy]
    experts: Experts
    results: dict[str, Result]


def fit_model(problem: Problem) -> Model:
    """Fit, and calibrate a coverage or an operating point on rows that took no part in that."""
    coverage, form, share = problem.settings.coverage, problem.task.regions, promising.share_needed(problem)
    if not share and (coverage is None or form is None):
        return _fit(problem)
    is_kept_back = _rows_kept_back(problem, share)
    model, kept_back = _fit(problem.on_rows(~is_kept_back)), problem.recorded[is_kept_back]
    kept_back = _completing(problem, problem.recorded)(kept_back)
    run = kept_back.values, "Calibrating on further rows", kept_back.volunteered
    if share:
        _, beliefs = model.replay(*run)
        model = _with_expectation(promising.with_threshold(model, kept_back, beliefs), kept_back)
    if coverage is None or form is None:
        return model
    trace, beliefs = model.replay(*run)  # a threshold changes the answers
    conformal = Conformal.fit(form.misses(beliefs, kept_back.targets), kept_back.sampling, coverage)
    return replace(model, conformal=promising.widened(conformal, model, kept_back, trace.asked))


def _completing(problem: Problem, everyone: Sample) -> Callable[[Sample], Sample]:
    """Under `as_live`, the rows on which anything is measured have an answer to every request."""
    if not problem.settings.as_live:
        return lambda rows: rows
    completer = Completer.of(everyone, problem.market, problem.settings.seed)
    return lambda rows: replace(rows, values=completer.complete(rows.values, rows.targets))


def _rows_kept_back(problem: Problem, share: float) -> Bools:
    """Up to half of the rows, where a promise needs more than the usual fifth."""
    if not share:
        return rows_for_coverage(problem)
    sampling, rng = problem.recorded.sampling, np.random.default_rng(problem.settings.seed + 2)
    units = sampling.units(len(problem.recorded))
    count = math.ceil(np.clip(share, 0.2, 0.5) * (units.max() + 1))
    return np.asarray(rng.permutation(units.max() + 1)[units] < count)


def _fit(problem: Problem) -> Model:
    settings = problem.settings
    task, everyone = problem.task.learn_targets(problem.recorded, settings.seed)
    splits, complete = split(problem), _completing(problem, everyone)
    quick = [
        QuickModels.of(problem, rows.train, rows.held[:MOST_HELD_OUT], len(splits) == 1) for rows in splits
    ]
    needs = probe(problem, quick)
    splits = [replace(rows, held=complete(rows.held)) for rows in splits]
    problem = replace(problem, task=promising.aimed(problem.task, quick, settings.seed))
    task = replace(task, objective=problem.task.objective)
    wanted = candidate_names(problem, needs)
    names = [*wanted, *rival_names(problem)]
    parts = zip(quick, splits, strict=True)
    folds = thread_map(lambda part: _train(problem, names, needs, *part), parts, "Fitting the policies")
    shortlist = _screen(problem, folds, wanted, names[len(wanted) :])

    folds = _affordable(problem, folds, shortlist)
    experts = thread_map(lambda fold: fit_experts(problem, fold.models, fold.usage(shortlist.weights)), folds)
    results = {
        name: score_candidate(problem, folds, experts, name, weights)
        for name, weights in shortlist.weights.items()
    }
    if len(folds) == 1 and needs.ranker != "gaussians":
        choice = choose([results[name] for name in shortlist.names], settings.spending.mean_cost)
        answering = with_check_rows(problem, folds[0].models, experts[0])
        finalists = Finalists(choice, folds[0].policies, answering, results)
    else:
        finalists = _refit_on_all_rows(problem, everyone, complete, needs, shortlist, results)

    of_all = choosing.score_all_features(problem, folds, experts).predictor(
        finalists.experts, task.has_classes
    )
    history = History(
        settings.policy_name,
        rows=len(everyone),
        held_out_rows=sum(len(fold.held) for fold in folds),
        folds=len(folds),
        seed=settings.seed,
        scores=(),
        dropped=shortlist.dropped,
        parameters=settings.history(),
        imported_trees=problem.imported is not None,
        sampled_by=problem.sampled_by,
    )
    model = _assemble(replace(problem, task=task), finalists, of_all, history)
    has_signal = np.ptp(everyone.targets, axis=0).any()
    model = _set_spending(model, settings.spending, finalists, has_signal)
    model = promising.with_mistake_cost(model, finalists.results[model.plan.name])
    held = Sample.join([rows.held[:MOST_HELD_OUT] for rows in splits])
    return _with_expectation(_with_scores(model, list(finalists.results.values())), held)


def _with_expectation(model: Model, rows: Sample) -> Model:
    rows = rows[
        : min(affordable_rows(model.policy), FROZEN_ROWS if model.history.imported_trees else len(rows))
    ]
    weights = rows.sampling.row_weights(len(rows))
    return replace(model, expectation=model.expected_of(rows.values, weights, rows.volunteered))


def _train(problem: Problem, names: list[str], needs: Needs, quick: QuickModels, rows: Split) -> Fold:
    models = fit_base_models(problem, quick, needs, has_student(names))
    fixed = fit_fixed_order(problem, models)
    policies = {name: build_policy(name, problem, models, fixed) for name in (BASELINE, *names)}
    return Fold(models, policies, rows.held, rows.truth)


def _screen(problem: Problem, folds: list[Fold], names: list[str], rivals: list[str]) -> Shortlist:
    """Drop the candidates that are too slow, and those that clearly lose on a few rows."""
    first, always_kept = folds[0], 3 if names[0] == PROTOCOL else 1
    slow = [name for name in names[always_kept:] if work_of(first.policies[name]) > MOST_STEP_WORK]
    names, losers = [name for name in names if name not in slow], []
    weights = {
        name: first.useful_weights(problem, name) for name in dict.fromkeys([BASELINE, *names, *rivals])
    }
    if len(names) > 2:
        few = first_rows(folds, SCREENING_ROWS)
        at_hand = [Experts((fold.models.predictor, *simple_experts(fold.models))) for fold in few]
        results = [
            score_candidate(problem, few, at_hand, name, weights[name], is_rough=True) for name in names
        ]
        hopeful = choosing.still_in_reach(results, problem.settings.spending.mean_cost)
        names, losers = (
            [n for n in names if n in (*hopeful, PRECISION)],
            [n for n in names if n not in (*hopeful, PRECISION)],
        )
    dropped = dict.fromkeys(slow, "too much work per step")
    dropped |= dict.fromkeys(losers, "clearly behind on the first held-out rows")
    return Shortlist(names, {name: weights[name] for name in (BASELINE, *names, *rivals)}, dropped)


def _affordable(problem: Problem, folds: list[Fold], shortlist: Shortlist) -> list[Fold]:
    policies = [folds[0].policies[name] for name in shortlist.weights]
    rows = min(affordable_rows(policy, problem.settings.effort) for policy in policies)
    return first_rows(folds, min(rows, FROZEN_ROWS) if problem.settings.uses_frozen_model else rows)


def _refit_on_all_rows(
    problem: Problem,
    everyone: Sample,
    complete: Callable[[Sample], Sample],
    needs: Needs,
    shortlist: Shortlist,
    results: dict[str, Result],
) -> Finalists:
    """After cross-fitting, choose the winners and fit them again."""
    rows = everyone[np.random.default_rng(problem.settings.seed).permutation(len(everyone))]
    models = fit_base_models(problem, QuickModels.of(problem, rows, None), needs, teaches=False)
    fixed = fit_fixed_order(problem, models)
    final = Fold(
        models, {BASELINE: build_policy(BASELINE, problem, models, fixed)}, complete(rows), rows.targets
    )
    # Each fold's subset grows at its own weights, so pooled they pass through costs that none can spend.
    results = results | {BASELINE: choosing.as_refitted(problem, results[BASELINE], final)}
    choice = choose([results[name] for name in shortlist.names], problem.settings.spending.mean_cost)

    others = [name for name in shortlist.names if name in (*choice.winners, PRECISION) and name != BASELINE]
    policies = final.policies | {name: build_policy(name, problem, models, fixed) for name in others}
    final = replace(final, policies=policies)
    results |= {name: choosing.as_refitted(problem, results[name], final) for name in others}
    # A winner's cost may now leap over a level that it won.
    kept = [results[name] for name in shortlist.names if name in policies]
    choice = choose(kept, problem.settings.spending.mean_cost)
    return Finalists(choice, policies, fit_experts(problem, models, final.usage(shortlist.weights)), results)


def _assemble(problem: Problem, finalists: Finalists, complete: Predictor, history: History) -> Model:
    """The model, set to buy nothing optional."""

    def plan(name: str) -> Plan:
        result = finalists.results[name]
        predictor = result.predictor(finalists.experts, problem.task.has_classes)
        inflation = np.array(result.inflation) if result.inflation else None
        return Plan(name, finalists.policies[name], predictor, result.curve, result.losses, inflation)

    choice = finalists.choice
    plans = {name: plan(name) for name in finalists.results if name in choice.winners}
    if history.policy == "auto" and PRECISION in finalists.results:  # a later `max_error` needs it
        plans.setdefault(PRECISION, plan(PRECISION))
    baseline = plans.get(BASELINE) or plan(BASELINE)
    if isinstance(baseline.policy, Rounds):  # a fixed subset is one round anyway
        baseline = replace(baseline, policy=baseline.policy.policy)
    return Model(
        problem.schema,
        problem.task,
        plans=tuple(plans.values()),
        levels=choice.levels,
        winners=np.array([list(plans).index(name) for name in choice.winners]),
        baseline=baseline,
        complete=complete,
        fit_terms=problem.terms,
        terms=problem.terms,
        chosen=0,
        cost_weight=NEVER,
        history=history,
        gaussians=finalists.experts.gaussians,
    )


def _set_spending(model: Model, spending: Spending, finalists: Finalists, has_signal: bool) -> Model:
    if spending:
        return model.adjusted(spending)
    if model.task.prices_mistakes:
        return model.at_least_total_cost()
    if not has_signal:  # with nothing to learn, any gain was luck
        return model
    chosen, cost = choosing.cheapest_within_noise([finalists.results[plan.name] for plan in model.plans])
    return replace(model, chosen=chosen, cost_weight=model.plans[chosen].curve.weight_near(cost))


def _with_scores(model: Model, results: list[Result]) -> Model:
    """Record how every candidate did at the spending that the model now has."""
    curve, level = model.plan.curve, model.mean_cost
    if level is None and model.cost_weight == 0 and model.mean_cap == np.inf:
        level = model.levels[-1]
    elif level is None:
        level = curve.at_weight(model.cost_weight, curve.costs + curve.cost_errors)
    winner = next(result for result in results if result.name == model.plan.name)
    return replace(
        model, history=replace(model.history, scores=choosing.candidate_scores(results, winner, level))
    )

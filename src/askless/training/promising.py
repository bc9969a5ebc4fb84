"""The stages of a fit that serve a promise: an operating point, referral, or a coverage."""

import math
from dataclasses import replace

import numpy as np

from askless.core.arrays import Bools, Floats
from askless.core.errors import option, warn
from askless.core.evidence import Evidence
from askless.core.objectives import ErrorCosts, LogLoss
from askless.core.sample import Sample, random_masks
from askless.core.sampling import effective_size
from askless.fitted.model import Model, Plan
from askless.policies.protocol import Protocols
from askless.tasks.answering import SENSITIVITY, SPECIFICITY, Rule
from askless.tasks.base import Task
from askless.tasks.classify import Classify, rule_of
from askless.tasks.conformal import Conformal
from askless.training.choosing import Result
from askless.training.probing import QuickModels
from askless.training.settings import Problem

MOST_ODDS = 30.0
AIM = 0.3
"""Purchases aim at this part of the allowed misses. The threshold needs a margin, and cannot part the many
cases that stop with one score: if those held one miss too many, it would have to pass them all."""
HIDDEN_SHARES = (0.2, 0.4, 0.6, 0.8, 1.0)
SPARE = 1.1
"""Rows are kept back at random, so a few more than the promise needs."""
USEFUL = 0.1
"""By how much the other measure must beat that of answering at random."""
SLACK = 1e-9
"""Keeps a case that ties with the threshold on its side, on any machine."""


def share_needed(problem: Problem) -> float:
    """The share of the rows that the promise needs to have kept back."""
    rule = rule_of(problem.task)
    if rule.requirement is None:
        return 0.0
    _, weights = _promised(rule, problem.recorded, problem.recorded.targets)
    return SPARE * (rule.requirement.cases_needed + 5) / max(effective_size(weights), 1)


def aimed(task: Task, folds: list[QuickModels], seed: int) -> Task:
    """The task whose objective values purchases as the rule will use them.

    At the best threshold t, a miss counts (1 - t) / t times a false alarm. Quick models give a rough t.
    """
    if not isinstance(task, Classify):
        return task
    rule = task.rule
    if isinstance(task.objective, ErrorCosts):
        ceiling = math.inf if rule.refer_cost is None else rule.refer_cost
        return replace(task, objective=ErrorCosts(task.objective.table, ceiling))
    if rule.requirement is None:
        return task
    parts, rng = [fold.check for fold in folds if fold.check is not None], np.random.default_rng(seed)
    beliefs = [
        fold.quick_network().predict(
            Evidence.reveal(held.values, random_masks(len(held.n_codes))(np.arange(len(held)), rng))
        )
        for fold, held in zip(folds, parts, strict=True)
    ]
    held = Sample.join(parts)
    scores, _ = _promised(rule, held, np.vstack(beliefs))
    missed = (1 - rule.requirement.share) * AIM
    threshold = abs(np.quantile(scores, missed)) if len(scores) else 0.5
    odds = np.clip((1 - threshold) / max(threshold, SLACK), 1 / MOST_ODDS, MOST_ODDS)
    weights = np.where(rule.is_positive(len(task.labels)), odds, 1.0)
    return replace(task, objective=LogLoss(weights / (held.sampling.mean(held.targets) @ weights)))


def with_mistake_cost(model: Model, result: Result) -> Model:
    """Without error costs, a mistake is worth what the later half of the spending pays to avoid one."""
    task = model.task
    if not isinstance(task, Classify) or task.rule.refer_cost is None:
        return model
    if isinstance(task.objective, ErrorCosts):  # scores count the referrals apart
        return replace(model, task=replace(task, objective=ErrorCosts(task.objective.table)))
    assert result.accuracies is not None
    costs, accuracies = np.maximum.accumulate(result.curve.costs), np.maximum.accumulate(result.accuracies)
    spent = result.curve.at_weight(model.cost_weight, costs)
    for low, high in ((spent / 2, spent), (costs[0], spent), (costs[0], costs[-1])):
        if (avoided := np.diff(np.interp([low, high], costs, accuracies))[0]) > 0:
            rule = replace(task.rule, mistake_cost=float((high - low) / avoided))
            return replace(model, task=replace(task, rule=rule))
    warn(f"No purchase shows what a mistake is worth, so no case is referred. Give {option('error_costs')}.")
    return model


def with_threshold(model: Model, kept_back: Sample, beliefs: Floats) -> Model:
    """Set the threshold by an order statistic, on rows that chose nothing else."""
    from scipy.stats import binom

    task = model.task
    if not isinstance(task, Classify) or (asked := task.rule.requirement) is None:
        return model
    scores, weights = _promised(task.rule, kept_back, beliefs, by_row=True)
    count = int(effective_size(_promised(task.rule, kept_back, beliefs)[1]) + SLACK)
    # The k-th lowest score fails the promise if fewer than k cases fell below the true quantile.
    rank = int(np.sum(binom.cdf(np.arange(count), count, 1 - asked.share) <= 1 - asked.confidence))
    order, is_positive = np.argsort(scores), task.rule.chances(kept_back.targets) > 0
    others = is_positive != (asked.measure == SENSITIVITY)

    def allowing(misses: float, is_promised: bool) -> Rule:
        allowed = misses / max(count, 1) * weights.sum()
        place = np.searchsorted(weights[order].cumsum(), allowed + SLACK, side="right")
        lowest = float(scores[order[place]]) if len(scores) else -1.0
        threshold = lowest - SLACK if asked.measure == SENSITIVITY else SLACK - lowest
        is_right = (task.rule.chances(beliefs) >= threshold) == is_positive
        other = kept_back.sampling[others].estimate_mean(is_right[others] * 1.0).value
        met = replace(asked, cases=count, is_promised=is_promised, other_share=other)
        return replace(task.rule, threshold=threshold, requirement=met)

    rule, bare = allowing(max(rank - 1, 0), bool(rank)), allowing((1 - asked.share) * count, False)
    if not _is_useful(rule) and _is_useful(bare):
        warn(
            f"To promise a {asked.measure} of {asked.share:g} from {count:,} held-out cases, the threshold "
            "would have to be little better than guessing. So it just meets that share on them, without a "
            f"margin or a promise. About {4 * max(count, asked.cases_needed):,} would halve the margin."
        )
        rule = bare
    else:
        _warn_of_weak_promise(rule)
    return _without_idle_tests(replace(model, task=replace(task, rule=rule)), kept_back)


def _is_useful(rule: Rule) -> bool:
    assert rule.requirement is not None
    return not rule.requirement.other_share < 1 - rule.requirement.share + USEFUL


def _without_idle_tests(model: Model, rows: Sample) -> Model:
    """Once the threshold is set, some of a protocol's tests lead to one answer either way."""
    plan = model.plan
    if model.protocol is None or not isinstance(plan.policy, Protocols):
        return model
    tree, level = model.protocol.protocol, plan.policy.levels(model.cost_weight)
    merged = tree.merged(model.task.choices(tree.beliefs)).trimmed(model.market)
    protocols = tuple(merged if place == level else own for place, own in enumerate(plan.policy.protocols))

    def with_plan(new: Plan) -> Model:
        return replace(model, plans=tuple(new if own is plan else own for own in model.plans))

    simpler = replace(plan, policy=replace(plan.policy, protocols=protocols))
    before, after = (
        one.replay(rows.values, "", rows.volunteered)[0].cost for one in (model, with_plan(simpler))
    )
    saved = rows.sampling.mean(before - after) * (plan.policy.levels(plan.curve.weights) == level)
    return with_plan(replace(simpler, curve=replace(plan.curve, costs=(plan.curve.costs - saved).clip(0))))


def _promised(rule: Rule, rows: Sample, beliefs: Floats, by_row: bool = False) -> tuple[Floats, Floats]:
    """Of the cases that the promise is about: how surely each is got right, and each draw's weight."""
    assert rule.requirement is not None
    finds = rule.requirement.measure == SENSITIVITY
    own = (rule.chances(rows.targets) > 0) == finds
    weights, units = rows.sampling.row_weights(len(rows))[own], rows.sampling.units(len(rows))[own]
    weights = weights if by_row else np.bincount(units, weights).astype(float)
    return rule.chances(beliefs[own]) * (1 if finds else -1), weights


def widened(conformal: Conformal, model: Model, kept_back: Sample, asked: Bools) -> Conformal:
    """Add the radii for cases with more gaps than is usual, by hiding answers of the calibration rows."""
    assert model.task.regions is not None
    gaps = model.gaps(Evidence.reveal(kept_back.values, asked, kept_back.volunteered))
    shares, radii = [float(np.quantile(gaps, 0.95))], [conformal.radius]
    lots = np.random.default_rng(model.history.seed).random(asked.shape) + model.market.known_at_start(
        len(asked), kept_back.volunteered
    )
    for share in (share for share in HIDDEN_SHARES if share > shares[0] and conformal.radius < math.inf):
        beliefs = model.predictor.predict(
            Evidence.reveal(np.where(lots < share, np.nan, kept_back.values), asked)
        )
        misses = model.task.regions.misses(beliefs, kept_back.targets)
        shares.append(share)
        radii.append(max(radii[-1], Conformal.fit(misses, kept_back.sampling, conformal.coverage).radius))
    return replace(conformal, gaps=tuple(shares), wider=tuple(radii[1:]))


def _warn_of_weak_promise(rule: Rule) -> None:
    met = rule.requirement
    assert met is not None
    kind, other = ("positive", SPECIFICITY) if met.measure == SENSITIVITY else ("negative", SENSITIVITY)
    if not met.is_promised:
        in_table = math.ceil(2 * SPARE * met.cases_needed)
        warn(
            f"A {met.measure} of {met.share:g} cannot be promised from {met.cases:,} held-out {kind} cases. "
            f"It needs {met.cases_needed:,}, so about {in_table:,} in the table. "
            "The threshold is the most cautious that they allow. Add rows, or ask for less."
        )
    if not _is_useful(rule):
        warn(
            f"At this spending, a {met.measure} of {met.share:g} leaves a {other} of {met.other_share:.2f}, "
            "hardly more than guessing. Spend more, add features, or ask for less."
        )

"""The threshold that keeps a promised sensitivity or specificity."""

import math
from dataclasses import replace

import numpy as np

from askless.core.arrays import Floats
from askless.core.errors import warn
from askless.core.sample import Sample
from askless.core.sampling import effective_size
from askless.fitted.model import Model, Plan
from askless.policies.protocol import Protocols
from askless.tasks.answering import SENSITIVITY, SPECIFICITY, Rule
from askless.tasks.base import Task
from askless.tasks.classify import Classify, rule_of

SPARE = 1.1
"""Rows are kept back at random, so a few more than the promise needs."""
USEFUL = 0.1
"""By how much the other measure must beat that of answering at random."""
SLACK = 1e-9
"""Keeps a case that ties with the threshold on its side, on any machine."""


def share_needed(task: Task, recorded: Sample) -> float:
    """The share of the rows that the promise needs to have kept back."""
    rule = rule_of(task)
    if rule.requirement is None:
        return 0.0
    _, weights = _promised(rule, recorded, recorded.targets)
    return SPARE * (rule.requirement.cases_needed + 5) / max(effective_size(weights), 1)


def with_threshold(model: Model, kept_back: Sample | None) -> Model:
    """Set the threshold by an order statistic, on rows that chose nothing else."""
    from scipy.stats import binom

    task = model.task
    if not isinstance(task, Classify) or (asked := task.rule.requirement) is None or kept_back is None:
        return model
    _, beliefs = model.replay(kept_back.values, "Setting the threshold", kept_back.volunteered)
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

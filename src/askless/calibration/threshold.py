"""Set the thresholds that keep a promised sensitivity or specificity.

The *owed* cases are those that the promise is about: positives for a sensitivity, negatives for a
specificity. *Sureness* is the predicted chance of a positive, signed so that higher is safer for an owed
case. A *draw* is a group if the rows have groups, and otherwise a row.
"""

import math
from dataclasses import replace

import numpy as np

from askless.calibration.bounds import SLACK, Margin, lowest_kept, lowest_or_least
from askless.calibration.outages import lowest_under_outages
from askless.core.arrays import Bools, Floats
from askless.core.errors import warn
from askless.core.evidence import Evidence
from askless.core.sample import Sample
from askless.fitted.model import Model, Plan
from askless.policies.protocols.tree import Protocols
from askless.tasks.base import Task
from askless.tasks.classify import Classify, rule_of
from askless.tasks.decision_rule import SENSITIVITY, SPECIFICITY, Requirement, Rule

SPARE = 1.1
"""Keep back this many times the rows that the promise needs, since a random split may get too few."""
USEFUL = 0.1
"""How far a useful threshold beats guessing: at a sensitivity of 0.9, its specificity is at least 0.2."""


def share_for_threshold(task: Task, recorded: Sample) -> float:
    """The share of the rows that the promise needs to have kept back."""
    rule = rule_of(task)
    if rule.requirement is None:
        return 0.0
    draws = _owed_draws(rule, recorded)
    return float(SPARE * (rule.requirement.cases_needed + 5) * draws.max() / draws.sum()) if len(draws) else 1


def with_threshold(model: Model, kept_back: Sample, whole: Sample) -> Model:
    """Set the main and the fallback threshold on the `kept_back` rows, which took no part in the fit.

    The fallback threshold serves cases that lack some evidence. `whole` is the table that the rows came from.
    """
    rule = rule_of(model.task)
    if rule.requirement is None:
        return model
    _, beliefs = model.replay(kept_back.records, "Setting the threshold")
    # The rows that were kept back may well lack the heaviest draws, which are often the hardest.
    rule, margin = main_rule(rule, beliefs, kept_back, float(_owed_draws(rule, whole).max(initial=0)))
    model = _without_idle_tests(_with_rule(model, rule), kept_back, of_fallbacks=False)

    lowest = lowest_under_outages(model, kept_back[rule.is_owed(kept_back.targets)], margin)
    rule = replace(rule, fallback_threshold=_threshold_at(rule, lowest))
    model = _without_idle_tests(_with_rule(model, rule), kept_back, of_fallbacks=True)

    trace, beliefs = model.replay(kept_back.records, "")
    falls_back = model.falls_back(Evidence.reveal(kept_back.values, trace.asked))
    is_found = np.where(falls_back, rule.for_fallbacks.finds(beliefs), rule.finds(beliefs))
    rule = _with_other_share(rule, is_found, kept_back)
    _warn_if_useless(rule)
    return _with_rule(model, rule)


def main_rule(rule: Rule, beliefs: Floats, rows: Sample, heaviest: float) -> tuple[Rule, Margin | None]:
    """Return the rule with its main threshold set, and the safety margin that was used.

    The margin is the largest that still leaves a useful threshold: the full one, a smaller one, or none. Only
    the full margin makes a promise. `heaviest` is the largest weight of the owed cases in any one draw.
    """
    asked = _requirement(rule)
    is_owed = rule.is_owed(rows.targets)
    scores = rule.sureness(beliefs[is_owed])
    sampling = rows.sampling[is_owed]
    safe = Margin(asked.confidence, heaviest)
    can_promise = lowest_kept(scores, sampling, asked.share, safe) is not None

    def rule_with(margin: Margin | None) -> Rule:
        threshold = _threshold_at(rule, lowest_or_least(scores, sampling, asked.share, margin))
        met = replace(asked, cases=len(scores), is_promised=margin is safe)
        candidate = replace(rule, threshold=threshold, requirement=met)
        return _with_other_share(candidate, candidate.finds(beliefs), rows)

    margins = [Margin.for_like_draws(asked.confidence, sampling, len(scores)), None]
    margins = [safe, *margins] if can_promise else margins
    margin = next((margin for margin in margins if _is_useful(rule_with(margin))), margins[0])
    if margin is None or (can_promise and margin is not safe):
        kept = "a smaller margin and no promise" if margin else "without a margin or a promise"
        warn(
            f"To promise a {asked.measure} of {asked.share:g} from {len(scores):,} held-out cases, the "
            "threshold would have to be little better than guessing. So it meets that share on them, "
            f"{'with ' * bool(margin)}{kept}. Four times as many rows would halve the margin."
        )
    elif not can_promise:
        _warn_of_too_few(asked, rows[is_owed], heaviest)
    return rule_with(margin), margin


def _requirement(rule: Rule) -> Requirement:
    assert rule.requirement is not None
    return rule.requirement


def _with_rule(model: Model, rule: Rule) -> Model:
    assert isinstance(model.task, Classify)
    return replace(model, task=replace(model.task, rule=rule))


def _owed_draws(rule: Rule, rows: Sample) -> Floats:
    """The total weight of the owed cases in each draw that has any."""
    is_owed = rule.is_owed(rows.targets)
    return rows.sampling[is_owed].draw_weights(int(is_owed.sum()))


def _threshold_at(rule: Rule, sureness: float) -> float:
    """Turn a sureness into a threshold, with slack so that rounding cannot flip a case right on it."""
    sureness = sureness if math.isfinite(sureness) else -1.0
    return sureness - SLACK if _requirement(rule).measure == SENSITIVITY else SLACK - sureness


def _with_other_share(rule: Rule, is_found: Bools, rows: Sample) -> Rule:
    """Record the specificity that a required sensitivity leaves, or the other way round."""
    others = ~rule.is_owed(rows.targets)
    is_right = is_found == (rule.chances(rows.targets) > 0)
    share = rows.sampling[others].estimate_mean(is_right[others] * 1.0).value
    return replace(rule, requirement=replace(_requirement(rule), other_share=share))


def _is_useful(rule: Rule) -> bool:
    """Whether the measure that was not required clearly beats guessing. An unknown (NaN) one passes."""
    met = _requirement(rule)
    return not met.other_share < 1 - met.share + USEFUL


def _without_idle_tests(model: Model, rows: Sample, of_fallbacks: bool) -> Model:
    """Remove a protocol's tests that lead to one answer either way, now that the threshold is set.

    With `of_fallbacks`, only the nodes behind "unavailable" are simplified, and otherwise only the others.
    The spending curve is lowered by what the removal saves on `rows`.
    """
    plan = model.plan
    if model.protocol is None or not isinstance(plan.policy, Protocols):
        return model
    tree = model.protocol.protocol
    level = plan.policy.levels(model.cost_weight)
    task = model.task.for_fallbacks if of_fallbacks else model.task
    merged = tree.merged(task.choices(tree.beliefs, tree.stakes), tree.is_fallback == of_fallbacks).trimmed(
        model.market
    )
    protocols = tuple(merged if place == level else own for place, own in enumerate(plan.policy.protocols))

    def with_plan(new: Plan) -> Model:
        return replace(model, plans=tuple(new if own is plan else own for own in model.plans))

    simpler = replace(plan, policy=replace(plan.policy, protocols=protocols))
    before, after = (one.replay(rows.records, "")[0].cost for one in (model, with_plan(simpler)))
    saved = rows.sampling.mean(before - after) * (plan.policy.levels(plan.curve.weights) == level)
    return with_plan(replace(simpler, curve=replace(plan.curve, costs=(plan.curve.costs - saved).clip(0))))


def _warn_of_too_few(asked: Requirement, owed: Sample, heaviest: float) -> None:
    sampling = owed.sampling
    draws = sampling.draw_weights(len(owed))
    unit = "rows" if sampling.groups is None else "groups"
    cases = f"{len(owed):,} held-out {'positive' if asked.measure == SENSITIVITY else 'negative'} cases"
    if sampling.groups is not None:
        cases += f" in {len(draws):,} groups"
    if (counted := round(draws.sum() / (heaviest or 1))) < len(draws):
        cases += f", which weigh as much as {counted:,} of the heaviest {unit}"
    warn(
        f"A {asked.measure} of {asked.share:g} cannot be promised from {cases}. It needs "
        f"{asked.cases_needed:,} such {unit}, so about {math.ceil(2 * SPARE * asked.cases_needed):,} in the "
        f"table. The threshold has the margin that these allow. Add {unit}, or ask for less."
    )


def _warn_if_useless(rule: Rule) -> None:
    met = _requirement(rule)
    if not _is_useful(rule):
        other = SPECIFICITY if met.measure == SENSITIVITY else SENSITIVITY
        warn(
            f"At this spending, a {met.measure} of {met.share:g} leaves a {other} of {met.other_share:.2f}, "
            "hardly more than guessing. Spend more, add features, or ask for less."
        )

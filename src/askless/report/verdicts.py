"""What the report opens with: what is saved, what is lost, and what to know before approving."""

import math
from typing import NamedTuple

import numpy as np

from askless.core.errors import option
from askless.core.sampling import Estimate
from askless.evaluation.assessment import Assessment
from askless.fitted.model import Model
from askless.report.words import ORDERS, STAGED_MEANS, saving, saving_on_alternative
from askless.tasks import metrics, scoring
from askless.tasks.base import Task
from askless.tasks.classify import rule_of
from askless.tasks.metrics import (
    EVERYTHING,
    MEAN_COST,
    PRACTICE,
    REFERENCE,
    STAGED,
    TOTAL_COST,
    Metric,
    amount,
    counted,
)

LEAST_SAVING = 0.005
FEW_CASES = 200
FEW_OF_A_CLASS = 20
NOTABLE_HARM = 0.015
"""A smaller loss in the recall of a class might not even show in whole percentages."""
NEARLY_EVERYONE = 0.95
"""The report warns if at least this share of the cases gets the same answer."""
MOST_NAMED = 3
MOST_LISTED = 8
RIVALS = {
    EVERYTHING: "with all features",
    PRACTICE: "with the panel ordered today",
    REFERENCE: "for the model in use today",
}
SAME_COST = 0.02
"""Two mean costs are called about the same if they differ by less than this share."""


class Finding(NamedTuple):
    """A headline of the report, and the sentences under it."""

    headline: str
    text: str


def saved(assessment: Assessment) -> Finding:
    """What the policy saves against current practice, and against the best simple alternative."""
    market = assessment.model.market
    own = assessment.estimates
    bill, per_thousand = assessment.practice
    share = per_thousand.value / 1000 / bill.value if bill.value else 0.0
    headline = f"{_share_saved(share).capitalize()} of the cost" if share >= LEAST_SAVING else "Nothing"
    if (best := assessment.best_alternative) and share >= LEAST_SAVING:
        further = 1 - best.policy_cost / best.cost if best.cost > 0 else 0.0
        is_total = assessment.deciding_metric is TOTAL_COST
        rival = ORDERS[best.name]
        if further < LEAST_SAVING:
            headline += f", but nothing against a {rival}"
        elif is_total:
            headline += f". With mistakes, it costs {_share_saved(further)} less than a {rival}"
        else:
            headline += f", and {_share_saved(further)} against the cheapest {rival} that scores as well"
    savings = f"{saving(assessment)} {saving_on_alternative(assessment)}"
    on_offer = counted(int(market.columns_of(market.for_sale).sum()), "feature")
    return Finding(
        headline,
        f"The policy spends {MEAN_COST.show(own[MEAN_COST].value)} a case on average, for "
        f"{own[metrics.MEAN_FEATURES].value:.1f} of the {on_offer}, and at most "
        f"{amount(assessment.trace.cost.max())}. {savings}".strip(),
    )


def _share_saved(share: float) -> str:
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def lost(assessment: Assessment) -> Finding:
    """The quality that the policy loses against all features or today's panel, and against today's model.

    If the user required a sensitivity or a specificity, that makes the headline. Otherwise the first clear
    loss in a metric that matters does.
    """
    if (main := assessment.main_metric) is None:
        return Finding("Not measured", "These cases have no target to check the answers against.")
    own = assessment.estimates
    task = assessment.model.task
    today = EVERYTHING if assessment.today.panel is None else PRACTICE
    runs = {name: assessment.baselines[name] for name in (today, REFERENCE) if name in assessment.baselines}
    theirs = {name: assessment.estimate(run) for name, run in runs.items()}
    gaps = {name: assessment.gaps(run) for name, run in runs.items()}
    judged = [(name, metric) for metric in own if metric == main or _counts(task, metric) for name in runs]
    losses = [(name, metric) for name, metric in judged if metric.verdict(gaps[name][metric]) == "worse"]
    rival, metric = losses[0] if losses else (today, main)

    def compared(metric: Metric, sentence: str) -> str:
        scale = own[metric].value
        values = {name: each[metric].value for name, each in theirs.items()}
        others = [
            f"{metric.show(value, scale)} {RIVALS[name]}"
            for name, value in values.items()
            if math.isfinite(value)
        ]
        against = f", against {' and '.join(others)}" if others else ""
        return f"{sentence.format(metric.show(scale))}{against}."

    lines = [
        compared(one, one.sentence or f"Its {one.name} is {{}}") for one in dict.fromkeys([main, metric])
    ]
    size, bounds = _difference(metric, gaps[rival][metric], own[metric].value)
    if gaps[rival][metric].low < gaps[rival][metric].high:
        lines.append(f"Allowing for chance, the true difference could be anywhere from {bounds}.")
    if assessment.deciding_metric is TOTAL_COST:
        lines.append(compared(TOTAL_COST, "Prices and mistakes together come to {} a case"))
    if required := _against_requirement(assessment):
        return Finding(required.headline, " ".join([required.text, *lines]))
    if losses:
        headline = f"{size} than {RIVALS[rival]}" if metric.is_share and metric.unit else size
    elif all(main.verdict(each[main]) == "better" for each in gaps.values()):
        headline = "Nothing; it does better"
    else:
        headline = (
            "Too few cases to tell" if assessment.metrics["n_scored"] < FEW_CASES else "No clear loss overall"
        )
    return Finding(headline, " ".join(lines))


def _against_requirement(assessment: Assessment) -> Finding | None:
    requirement = rule_of(assessment.model.task).requirement
    if requirement is None:
        return None
    metric, found = next(pair for pair in assessment.estimates.items() if pair[0].key == requirement.measure)
    if math.isnan(found.value):
        return None
    allowed = 1000 * (1 - requirement.share)
    failures = 1000 * (1 - found.value)
    relation = "within the" if round(failures) <= round(allowed) else "over the"
    text = f"Its {metric.name} is {metric.brief(found)}, where {100 * requirement.share:g}% was set."
    if found.value < requirement.share:
        text += (
            " That is clearly too low." if found.high < requirement.share else " The shortfall may be chance."
        )
    if assessment.today.threshold is None:
        text += f" For the comparison, each alternative is set to the same {metric.name}."
    return Finding(f"{failures:.0f} {metric.unit}, {relation} {allowed:.0f} allowed", text)


def _counts(task: Task, metric: Metric) -> bool:
    """Whether a loss in a metric other than the main one can make the headline.

    Without a scoring or error costs, any metric with a unit can. Otherwise only the sensitivity and the
    specificity can, and only if the model gives classes rather than risks.
    """
    if task.scoring is None and not task.prices_mistakes:
        return bool(metric.unit)
    return bool(metric.unit and metric.meaning) and not task.gives_risk


def _difference(metric: Metric, gap: Estimate, scale: float) -> tuple[str, str]:
    """A gap and its interval in words. A share's is told as failures in a thousand."""
    if metric.is_share and metric.unit:
        size, most, least = (_per_thousand(-share) for share in gap)
        return f"{size} {metric.unit}", f"{least} to {most} {metric.unit}"
    unit = metric.unit or f"in {metric.name}"
    bounds = (
        f"{metric.span(gap, scale, '+')}, where {'minus' if metric.higher_is_better else 'plus'} is worse"
    )
    return f"{metric.show(gap.value, scale, '+')} {unit}", bounds


def _per_thousand(share: float) -> str:
    count = abs(1000 * share)
    return f"{count:{'.1g' if count < 1 else '.0f'}} {'more' if share >= 0 else 'fewer'}"


def questions(assessment: Assessment) -> list[tuple[str, str]]:
    """What an approver asks next, with the answers."""
    orders = [_against_order(assessment, name) for name in assessment.orders]
    return list(filter(None, [assessment.model.task.conclusion(assessment), *orders, _changed(assessment)]))


def _against_order(assessment: Assessment, name: str) -> tuple[str, str] | None:
    """Whether choosing case by case is worth the trouble, beside the staged or the fixed order."""
    if (metric := assessment.deciding_metric) is None:
        return None
    question = f"Would a {ORDERS[name]} do as well?"
    if assessment.is_itself(name):
        return question, _is_one(assessment, name)
    run = assessment.baseline(name)
    own = assessment.estimates
    theirs = assessment.estimate(run)
    cost = theirs[MEAN_COST].value
    spent = own[MEAN_COST].value
    conclusion = {
        "better": "The policy does clearly better",
        "worse": f"The {ORDERS[name]} does clearly better",
    }.get(metric.verdict(assessment.gaps(run)[metric]), "These cases do not show that either is better")
    # A total cost already allows for what each of the two spends.
    if metric is not TOTAL_COST and abs(cost - spent) > SAME_COST * max(cost, spent):
        conclusion += f", but the {ORDERS[name]} spends {'more' if cost > spent else 'less'}"
    if name == STAGED:
        subject = f"{STAGED_MEANS} Here it"
    else:
        subject = f"The fixed list that is nearest in cost ({_listed(assessment.fixed_features)})"
    return question, (
        f"{conclusion}. {subject} costs {MEAN_COST.show(cost, spent)} a case. Its {metric.name} is "
        f"{metric.show(theirs[metric].value, own[metric].value)}, against the policy's "
        f"{metric.show(own[metric].value)}."
    )


def _is_one(assessment: Assessment, name: str) -> str:
    """The answer where the policy is itself the baseline that was asked about."""
    adapting = "adapting the order" if name == STAGED else "adapting"
    reason = f", as {adapting} gained nothing clear in training" * (assessment.model.history.policy == "auto")
    detail = STAGED_MEANS if name == STAGED else f"It gets {_listed(assessment.fixed_features)}."
    return f"Yes: the policy is itself a {ORDERS[name]}{reason}. {detail}"


def _listed(features: list[str]) -> str:
    return ", ".join(features) if 0 < len(features) <= MOST_LISTED else counted(len(features), "feature")


def _changed(assessment: Assessment) -> tuple[str, str] | None:
    """How many of today's decisions change. The answer that is kept least is named, as totals hide it."""
    if not assessment.decisions:
        return None
    label, own = min(assessment.decisions.items(), key=lambda pair: pair[1].share.value)
    text = f"The policy changes {assessment.metrics['decisions_changed']:,} of {len(assessment):,}."
    if own.kept < own.cases:
        kept = f"{own.kept:,} ({own.share.value:.0%})"
        text += f" Of the {counted(own.cases, 'answer')} of {label!r}, it keeps {kept}."
    return "Do today's decisions change?", text


def same_answer_in_test(assessment: Assessment) -> str:
    """Say so if nearly all of the tested cases get one class."""
    task = assessment.model.task
    if not task.has_classes:
        return ""
    weights = assessment.cases.sampling.row_weights(len(assessment))
    shares = np.bincount(assessment.run.choices, weights) / weights.sum()
    return _same_answer(task, int(shares.argmax()), float(shares.max()), len(assessment), "these cases")


def same_answer_in_fit(model: Model) -> str:
    """Say so if nearly all of the fit's held-out rows got one class."""
    if not model.task.has_classes or model.expectation is None:
        return ""
    tally = model.expectation.tallies["prediction "]
    share, choice = max(zip(tally.shares, tally.cuts, strict=False))  # the last share is that of all others
    return _same_answer(model.task, int(choice), share, tally.cases, "the held-out cases")


def _same_answer(task: Task, choice: int, share: float, count: int, cases: str) -> str:
    if share < NEARLY_EVERYONE or count < FEW_OF_A_CLASS:
        return ""
    part = "all" if math.isclose(share, 1) else f"{min(share, 0.999):.1%}"
    text = (
        f"The answer is the same for nearly everyone: {task.answer_labels[choice]!r} for {part} of {cases}."
    )
    if task.prices_mistakes or rule_of(task).requirement or choice == len(task.labels):
        return text
    remedy = "Go by the risk, or fit" if task.gives_risk else "To find more of the others, fit"
    return (
        f"{text} {remedy} with {option('positive')} and {option('sensitivity')}, or say what each mistake "
        f"costs with {option('error_costs')}."
    )


def cautions(assessment: Assessment) -> list[str]:
    """What an average hides, and what weakens the evidence."""
    found = assessment.metrics
    lines = _class_cautions(assessment)
    if same := same_answer_in_test(assessment):
        lines.insert(0, same)
    if 0 < found["n_scored"] < FEW_CASES:
        scored_cases = counted(found["n_scored"], "scored case")
        lines.append(f"The test has only {scored_cases}, so its figures are rough.")
    task = assessment.model.task
    if assessment.members and not task.prices_mistakes and task.scoring in (None, scoring.ACCURACY):
        scored = assessment.cases.scored
        mean = assessment.cases.sampling[scored].mean
        share, commonest = max((mean(cases[scored]), label) for label, cases in assessment.members.items())
        if share >= found["accuracy_low"]:
            lines.append(
                f"Always answering {commonest} would be right in {share:.1%} of cases, with no purchase."
            )
    lines += _beaten_by_orders(assessment)
    if "coverage" in found and found["coverage_high"] < found["coverage_promised"]:
        lines.append(
            f"The conformal guarantee of {found['coverage_promised']:.1%} held for only "
            f"{found['coverage']:.1%} of these cases. They may differ from the training rows."
        )
    return lines + assessment.caveats


def _beaten_by_orders(assessment: Assessment) -> list[str]:
    if (metric := assessment.deciding_metric) is None:
        return []
    lines = []
    for name in assessment.orders:
        if assessment.is_itself(name):
            continue
        gaps = assessment.gaps(assessment.baseline(name))
        dearer_by = -gaps[MEAN_COST].value
        is_affordable = dearer_by <= SAME_COST * assessment.estimates[MEAN_COST].value
        if metric.verdict(gaps[metric]) == "worse" and is_affordable:
            cost = "about the same" if dearer_by > 0 else "no more"
            lines.append(f"A {ORDERS[name]} does better on these cases, and costs {cost}.")
    return lines


def _class_cautions(assessment: Assessment) -> list[str]:
    """Sentences on the classes that the policy recognises poorly, or that have too few cases to tell."""
    target = assessment.model.task.target
    in_full = assessment.baseline(EVERYTHING)
    ours = assessment.recalls(assessment.run)
    theirs = assessment.recalls(in_full)
    gaps = assessment.recalls(assessment.run, less=in_full)
    sizes = {label: int(cases.sum()) for label, cases in assessment.members.items()}
    harmed = [label for label in gaps if gaps[label].sign < 0 and gaps[label].value <= -NOTABLE_HARM]
    harmed.sort(key=lambda label: gaps[label].value)
    missed = [label for label in ours if ours[label].value < 0.5]
    lines = []
    for label in list(dict.fromkeys(harmed + missed))[:MOST_NAMED]:
        own = f"{ours[label].value:.0%}"
        other = f"{theirs[label].value:.0%}"
        beside = (
            "all features do no better"
            if theirs[label].value <= ours[label].value or own == other
            else f"all features recognise {other}"
        )
        lines.append(
            f"Where {target} is truly {label}, "
            f"the policy recognises {own} of the {counted(sizes[label], 'case')}; {beside}."
        )
    if rare := [label for label, size in sizes.items() if size < FEW_OF_A_CLASS]:
        rest = f" and {len(rare) - MOST_NAMED} more" if len(rare) > MOST_NAMED else ""
        named = ", ".join(rare[:MOST_NAMED]) + rest
        lines.append(
            f"Too few cases (under {FEW_OF_A_CLASS} each) show how it does where {target} is {named}."
        )
    return lines

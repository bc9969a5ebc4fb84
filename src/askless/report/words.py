"""The result in plain words, for someone who must approve the policy."""

import math
from typing import NamedTuple

import numpy as np

from askless.evaluation.assessment import Assessment
from askless.evaluation.baselines import EVERYTHING, FIXED
from askless.evaluation.intervals import Estimate, mean_of
from askless.evaluation.metrics import (
    ACCURACY,
    AUROC,
    ERROR_COST,
    MEAN_COST,
    MEAN_FEATURES,
    RMSE,
    TOTAL_COST,
    VALUE,
    estimates,
    hits_by_class,
)
from askless.report.figures import amount, counted, show, span
from askless.report.grids import main_metric, verdict

FEW_CASES = 200
FEW_OF_A_CLASS = 20
MOST_NAMED = 3
PHRASES = {
    ACCURACY.key: "It answers {} of the cases correctly",
    AUROC.key: "One class is rare, so it is judged by how well it ranks the cases (AUROC: 0.5 is guessing "
    "and 1 is perfect). It scores {}",
    ERROR_COST.key: "Its mistakes cost {} a case",
    RMSE.key: "Its typical error (RMSE) is {}",
    VALUE.key: "Its choices would lead to a mean outcome of {}",
}
NOUNS = {AUROC: "in AUROC", ERROR_COST: "in mistakes a case", RMSE: "in typical error"}


class Finding(NamedTuple):
    headline: str
    text: str


def saved(assessment: Assessment) -> Finding:
    market, own = assessment.model.market, assessment.estimates
    spent, in_full = own[MEAN_COST].value, float(assessment.baselines[EVERYTHING].cost.mean())
    share = 1 - spent / in_full if in_full else 0.0
    size = "Over 99%" if 0.99 < share < 1 else f"{share:.0%}"
    return Finding(
        f"{size} of the cost" if share >= 0.005 else "Nothing",
        f"The policy spends {show(MEAN_COST, spent)} a case on average, where getting everything costs "
        f"{show(MEAN_COST, in_full)}. It buys {own[MEAN_FEATURES].value:.1f} of the "
        f"{counted(int(market.columns_of(market.for_sale).sum()), 'feature')} on offer, and no case cost "
        f"more than {amount(assessment.costs.max())}.",
    )


def lost(assessment: Assessment) -> Finding:
    if (metric := main_metric(assessment)) is None:
        return Finding("Not measured", "These cases have no target to check the answers against.")
    run, own = assessment.baselines[EVERYTHING], assessment.estimates[metric].value
    gaps, theirs = assessment.gaps(run), estimates(assessment.model.task, run, assessment.cases)
    gap, phrase = gaps[metric], PHRASES.get(metric.key, f"Its {metric.title.lower()} is {{}}")
    in_full = show(metric, theirs[metric].value, own)
    text = f"{phrase.format(show(metric, own))}, against {in_full} with all features."
    if metric is ACCURACY:
        size = f"{_per_thousand(-gap.value)} mistakes in 1,000 cases"
        bounds = f"{_per_thousand(-gap.high)} to {_per_thousand(-gap.low)} mistakes in 1,000 cases"
    else:
        size = f"{show(metric, gap.value, own, '+')} {NOUNS.get(metric, f'in {metric.title.lower()}')}"
        bounds = span(metric, gap, own, "+")
    if gap.low < gap.high:
        text += f" Allowing for chance, the true difference could be anywhere from {bounds}."
    if TOTAL_COST in gaps:
        total = assessment.estimates[TOTAL_COST].value
        text += (
            f" Prices and mistakes together come to {show(TOTAL_COST, total)} a case, against "
            f"{show(TOTAL_COST, theirs[TOTAL_COST].value, total)}."
        )
    headline = {"worse": size, "better": "Nothing; it does better"}.get(verdict(metric, gap))
    if headline is None and assessment.metrics["n_scored"] < FEW_CASES:
        headline = "Too few cases to tell"
    return Finding(headline or "No clear loss overall", text)


def _per_thousand(share: float) -> str:
    count = abs(1000 * share)
    return f"{round(count, int(count < 1)):g} {'more' if share >= 0 else 'fewer'}"


def against_fixed(assessment: Assessment) -> str | None:
    """Whether choosing case by case is worth the trouble."""
    if (metric := main_metric(assessment)) is None:
        return None
    metric = TOTAL_COST if TOTAL_COST in assessment.estimates else metric
    run, own = assessment.baselines[FIXED], assessment.estimates
    theirs, gap = estimates(assessment.model.task, run, assessment.cases), assessment.gaps(run)[metric]
    cost, spent = theirs[MEAN_COST].value, own[MEAN_COST].value
    name = metric.title if metric.title.isupper() else metric.title.lower()
    conclusion = {
        "better": "The policy does clearly better",
        "worse": "The fixed list does clearly better",
    }.get(verdict(metric, gap), "These cases do not show that either is better")
    if abs(cost - spent) > 0.1 * max(cost, spent):
        conclusion += f", but the fixed list spends {'more' if cost > spent else 'less'}"
    return (
        f"The best fixed list of features costs {show(MEAN_COST, cost, spent)} a case. "
        f"Its {name} is {show(metric, theirs[metric].value, own[metric].value)}, against the policy's "
        f"{show(metric, own[metric].value)}. {conclusion}."
    )


def cautions(assessment: Assessment) -> list[str]:
    """What an average hides, and what weakens the evidence."""
    found, lines = assessment.metrics, _class_cautions(assessment)
    if 0 < found["n_scored"] < FEW_CASES:
        lines.append(
            f"The test has only {counted(found['n_scored'], 'scored case')}, so its figures are rough."
        )
    if "classes" in found and ERROR_COST not in assessment.estimates:
        commonest = max(found["classes"], key=lambda label: found["classes"][label]["n"])
        if (share := found["classes"][commonest]["n"] / found["n_scored"]) >= found["accuracy_low"]:
            lines.append(
                f"Always answering {commonest} would be right in {share:.1%} of cases, with no purchase."
            )
    if "coverage" in found and found["coverage_high"] < found["coverage_promised"]:
        lines.append(
            f"The conformal guarantee of {found['coverage_promised']:.1%} held for only "
            f"{found['coverage']:.1%} of these cases. They may differ from the training rows."
        )
    return lines + assessment.doubts


def _class_cautions(assessment: Assessment) -> list[str]:
    task, cases = assessment.model.task, assessment.cases
    ours, theirs = (
        hits_by_class(task, run, cases) for run in (assessment.run, assessment.baselines[EVERYTHING])
    )
    gaps: dict[str, Estimate] = {
        label: mean_of(hits - theirs[label][0], groups) for label, (hits, groups) in ours.items()
    }
    missed = [label for label, (hits, _) in ours.items() if len(hits) and hits.mean() < 0.5]
    harmed = sorted((label for label in gaps if gaps[label].sign < 0), key=lambda label: gaps[label].value)
    lines = [
        f"Where {task.target} is truly {label}, the policy recognises {np.mean(ours[label][0]):.0%} of the "
        f"{counted(len(ours[label][0]), 'case')}; all features recognise {np.mean(theirs[label][0]):.0%}."
        for label in list(dict.fromkeys(harmed + missed))[:MOST_NAMED]
    ]
    if rare := [label for label, (hits, _) in ours.items() if len(hits) < FEW_OF_A_CLASS]:
        named = ", ".join(rare[:MOST_NAMED]) + f" and {len(rare) - MOST_NAMED} more" * (
            len(rare) > MOST_NAMED
        )
        lines.append(
            f"Too few cases (under {FEW_OF_A_CLASS} each) show how it does where {task.target} is {named}."
        )
    return lines


def conditions(assessment: Assessment) -> list[tuple[str, str]]:
    """The conditions of the test."""
    model, terms = assessment.model, assessment.model.terms
    return [
        ("Policy", f"{model.plan.name}, fitted on {counted(model.history.rows, 'row')}"),
        ("Prices", "1 for every feature" if terms.prices is None else "from a price list"),
        ("Cap per case", amount(terms.max_cost) if math.isfinite(terms.max_cost) else "none"),
        ("Known for free", ", ".join(terms.given) or "nothing"),
        ("Empty results", "are paid for" if terms.charge_unavailable else "are free"),
    ]

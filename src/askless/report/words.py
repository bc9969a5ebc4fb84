"""The result in tables and in plain words, which the terminal and the page share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from askless.core.arrays import Bools
from askless.core.errors import listing
from askless.core.sampling import Estimate, effective_size
from askless.evaluation.assessment import Assessment
from askless.tasks import metrics
from askless.tasks.classify import ACCURACY, RECALL
from askless.tasks.conformal import Regions
from askless.tasks.metrics import EVERYTHING, MEAN_COST, TOTAL_COST, amount, counted

MOST_CLASSES = 20
FEW_CASES = 200
FEW_OF_A_CLASS = 20
MOST_NAMED = 3


@dataclass(frozen=True)
class Grid:
    """A table of texts. The first column names the rows."""

    caption: str
    headings: list[str]
    rows: list[list[str]]


def overview(assessment: Assessment) -> Grid:
    """Every metric of the policy, beside the baselines if there are targets to compare them on."""
    runs = assessment.baselines if assessment.main_metric else {}
    others, rows = [assessment.estimate(run) for run in runs.values()], []
    for metric, own in assessment.estimates.items():
        theirs = (metric.show(other[metric].value, own.value) for other in others)
        rows.append([metric.title, metric.show(own.value), metric.span(own), *theirs])
    return Grid(
        "", ["", "Policy", "95% interval", *(metrics.BASELINE_TITLES.get(name, name) for name in runs)], rows
    )


def differences(assessment: Assessment) -> Grid | None:
    metric = TOTAL_COST if TOTAL_COST in assessment.estimates else assessment.main_metric
    if metric is None:
        return None
    rows, scale, spent = [], assessment.estimates[metric].value, assessment.estimates[MEAN_COST].value
    for name, run in assessment.baselines.items():
        gaps = assessment.gaps(run)
        cost, gap = MEAN_COST.show(gaps[MEAN_COST].value, spent, "+"), gaps[metric]
        figures = metric.show(gap.value, scale, "+"), metric.span(gap, scale, "+")
        rows.append([metrics.BASELINE_TITLES.get(name, name), cost, *figures, metric.verdict(gap)])
    headings = ["Against", "Mean cost", metric.title, "95% interval", "The policy is"]
    return Grid("The policy less each baseline, paired case by case", headings, rows)


def recalls(assessment: Assessment) -> Grid | None:
    if not assessment.members:
        return None
    ours, in_full = assessment.recalls(assessment.run), assessment.recalls(assessment.baselines[EVERYTHING])
    present = [label for label, cases in assessment.members.items() if cases.any()]
    lowest = sorted(present, key=lambda label: ours[label].value)[:MOST_CLASSES]
    rows = []
    for label in filter(lowest.__contains__, present):
        own, count = ours[label], assessment.members[label].sum()
        with_all = RECALL.show(in_full[label].value)
        rows.append([label, f"{count:,}", RECALL.show(own.value), RECALL.span(own), with_all])
    cut = f" (the {len(lowest)} lowest)" if len(lowest) < len(present) else ""
    headings = ["Class", "Cases", "Recall", "95% interval", "All features"]
    return Grid(f"The share of each class that is recognised{cut}", headings, rows)


def breakdown(assessment: Assessment, name: str, parts: Mapping[str, Bools]) -> Grid:
    metric, rows = assessment.main_metric, []
    for label, part in parts.items():
        found = assessment.estimate(assessment.run, part)
        cost = MEAN_COST.show(found[MEAN_COST].value, assessment.estimates[MEAN_COST].value)
        rows.append([label, f"{np.count_nonzero(part):,}", cost])
        if metric:
            scale = assessment.estimates[metric].value
            rows[-1] += [metric.show(found[metric].value, scale), metric.span(found[metric], scale)]
    quality = [metric.title, "95% interval"] if metric else []
    return Grid(f"By {name}", [name, "Cases", "Mean cost", *quality], rows)


def remarks(assessment: Assessment) -> list[str]:
    """The spread of cost, the conformal guarantee, and what was irregular about the cases."""
    found, task, weights = assessment.metrics, assessment.model.task, assessment.cases.sampling.weights
    quantiles = {share: amount(cost) for share, cost in found["cost_quantiles"].items()}
    lines = [
        f"Half the cases cost at most {quantiles['0.5']}, three in four at most {quantiles['0.75']}, and 95% "
        f"at most {quantiles['0.95']}. The dearest cost {amount(found['max_cost'])}."
    ]
    lines += task.remarks(assessment, found)
    if assessment.regions is not None and task.regions:
        lines.append(_guarantee(found, task.regions))
    if weights is not None:
        size = effective_size(weights)
        lines.append(f"Means and shares are weighted. The cases count as about {size:,.0f} equal ones.")
    if found["cases_with_unavailable"]:
        lines.append(
            f"{found['unavailable_share']:.1%} of {counted(found['requests'], 'request')} came back "
            f"unavailable, in {counted(found['cases_with_unavailable'], 'case')}."
        )
    if 0 < found["n_scored"] < found["n"]:
        lacking = "a target" if weights is None else "a target or a weight"
        unscored = counted(found["n"] - found["n_scored"], "case")
        lines.append(f"Without {lacking}, and so not scored: {unscored}.")
    if unseen := found["unseen_labels"]:
        cases = counted(sum(unseen.values()), "case")
        lines.append(
            f"Counted as mistakes: {cases} with a label that training never saw ({listing(unseen)})."
        )
    if respelled := found["respelled_labels"]:
        lines.append(f"Labels {listing(respelled)} were read as {listing(respelled.values())}.")
    if strangers := found["unseen_categories"]:
        cells = counted(sum(strangers.values()), "cell")
        lines.append(
            f"Read as 'other': {cells} with a category unknown to the model, in {listing(strangers)}."
        )
    return lines


def _guarantee(found: Mapping[str, Any], form: Regions) -> str:
    promised, size = found["coverage_promised"], found[form.size_key]
    text = f"The {100 * promised:g}% conformal {form.noun} {form.describe(size)}"
    if "coverage" not in found:
        return f"{text}."
    held = Estimate(found["coverage"], found["coverage_low"], found["coverage_high"])
    return f"{text}, and held the truth in {held.value:.1%} of cases ({metrics.COVERAGE.span(held)})."


class Finding(NamedTuple):
    headline: str
    text: str


def saved(assessment: Assessment) -> Finding:
    market, own = assessment.model.market, assessment.estimates
    spent = own[MEAN_COST].value
    in_full = assessment.estimate(assessment.baselines[EVERYTHING])[MEAN_COST].value
    share = 1 - spent / in_full if in_full else 0.0
    size = "Over 99%" if 0.99 < share < 1 else f"{share:.0%}"
    return Finding(
        f"{size} of the cost" if share >= 0.005 else "Nothing",
        f"The policy spends {MEAN_COST.show(spent)} a case on average, where getting everything costs "
        f"{MEAN_COST.show(in_full)}. It buys {own[metrics.MEAN_FEATURES].value:.1f} of the "
        f"{counted(int(market.columns_of(market.for_sale).sum()), 'feature')} on offer, and no case cost "
        f"more than {amount(assessment.trace.cost.max())}.",
    )


def lost(assessment: Assessment) -> Finding:
    if (metric := assessment.main_metric) is None:
        return Finding("Not measured", "These cases have no target to check the answers against.")
    run, own = assessment.baselines[EVERYTHING], assessment.estimates[metric].value
    gaps, theirs = assessment.gaps(run), assessment.estimate(run)
    gap, phrase = gaps[metric], metric.sentence or f"Its {metric.title.lower()} is {{}}"
    in_full = metric.show(theirs[metric].value, own)
    text = f"{phrase.format(metric.show(own))}, against {in_full} with all features."
    if metric is ACCURACY:
        size = f"{_per_thousand(-gap.value)} mistakes in 1,000 cases"
        bounds = f"{_per_thousand(-gap.high)} to {_per_thousand(-gap.low)} mistakes in 1,000 cases"
    else:
        size = f"{metric.show(gap.value, own, '+')} {metric.unit or f'in {metric.title.lower()}'}"
        bounds = metric.span(gap, own, "+")
    if gap.low < gap.high:
        text += f" Allowing for chance, the true difference could be anywhere from {bounds}."
    if TOTAL_COST in gaps:
        total = assessment.estimates[TOTAL_COST].value
        text += (
            f" Prices and mistakes together come to {TOTAL_COST.show(total)} a case, against "
            f"{TOTAL_COST.show(theirs[TOTAL_COST].value, total)}."
        )
    headline = {"worse": size, "better": "Nothing; it does better"}.get(metric.verdict(gap))
    if headline is None and assessment.metrics["n_scored"] < FEW_CASES:
        headline = "Too few cases to tell"
    return Finding(headline or "No clear loss overall", text)


def _per_thousand(share: float) -> str:
    count = abs(1000 * share)
    return f"{round(count, int(count < 1)):g} {'more' if share >= 0 else 'fewer'}"


def against_fixed(assessment: Assessment) -> str | None:
    """Whether choosing case by case is worth the trouble."""
    if (metric := assessment.main_metric) is None:
        return None
    metric = TOTAL_COST if TOTAL_COST in assessment.estimates else metric
    run, own = assessment.baselines[metrics.FIXED], assessment.estimates
    theirs, gap = assessment.estimate(run), assessment.gaps(run)[metric]
    cost, spent = theirs[MEAN_COST].value, own[MEAN_COST].value
    name = metric.title if metric.title.isupper() else metric.title.lower()
    conclusion = {
        "better": "The policy does clearly better",
        "worse": "The fixed list does clearly better",
    }.get(metric.verdict(gap), "These cases do not show that either is better")
    if abs(cost - spent) > 0.1 * max(cost, spent):
        conclusion += f", but the fixed list spends {'more' if cost > spent else 'less'}"
    return (
        f"The best fixed list of features costs {MEAN_COST.show(cost, spent)} a case. "
        f"Its {name} is {metric.show(theirs[metric].value, own[metric].value)}, against the policy's "
        f"{metric.show(own[metric].value)}. {conclusion}."
    )


def cautions(assessment: Assessment) -> list[str]:
    """What an average hides, and what weakens the evidence."""
    found, lines = assessment.metrics, _class_cautions(assessment)
    if 0 < found["n_scored"] < FEW_CASES:
        scored_cases = counted(found["n_scored"], "scored case")
        lines.append(f"The test has only {scored_cases}, so its figures are rough.")
    if assessment.members and not assessment.model.task.prices_mistakes:
        scored = assessment.cases.scored
        mean = assessment.cases.sampling[scored].mean
        share, commonest = max((mean(cases[scored]), label) for label, cases in assessment.members.items())
        if share >= found["accuracy_low"]:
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
    target, in_full = assessment.model.task.target, assessment.baselines[EVERYTHING]
    ours, theirs = assessment.recalls(assessment.run), assessment.recalls(in_full)
    gaps = assessment.recalls(assessment.run, less=in_full)
    sizes = {label: int(cases.sum()) for label, cases in assessment.members.items()}
    harmed = sorted((label for label in gaps if gaps[label].sign < 0), key=lambda label: gaps[label].value)
    missed = [label for label in ours if ours[label].value < 0.5]
    lines = [
        f"Where {target} is truly {label}, the policy recognises {ours[label].value:.0%} of the "
        f"{counted(sizes[label], 'case')}; all features recognise {theirs[label].value:.0%}."
        for label in list(dict.fromkeys(harmed + missed))[:MOST_NAMED]
    ]
    if rare := [label for label, size in sizes.items() if size < FEW_OF_A_CLASS]:
        rest = f" and {len(rare) - MOST_NAMED} more" if len(rare) > MOST_NAMED else ""
        named = ", ".join(rare[:MOST_NAMED]) + rest
        lines.append(
            f"Too few cases (under {FEW_OF_A_CLASS} each) show how it does where {target} is {named}."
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

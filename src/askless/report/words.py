"""The result in tables and in plain words, which the terminal and the page share."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from askless.core.arrays import Bools
from askless.core.errors import listing
from askless.core.sampling import Estimate, effective_size
from askless.evaluation import patterns
from askless.evaluation.assessment import Assessment
from askless.evaluation.ledger import ledger
from askless.tasks import metrics
from askless.tasks.class_scores import NET_BENEFIT, RECALL
from askless.tasks.conformal import Regions
from askless.tasks.metrics import (
    EVERYTHING,
    FIXED,
    MEAN_COST,
    STAGED,
    TOTAL_COST,
    Grid,
    Metric,
    amount,
    counted,
    number,
)

STAGED_MEANS = "A staged order gets the features in one order for every case, and each case stops on its own."
ORDERS = {STAGED: "staged order", FIXED: "fixed list"}
SHARE = Metric("share", "Share", is_share=True)
RATIO = Metric("ratio", "Ratio", bounds=(0, 1))
MOST_CLASSES = 20
RISKS_SHOWN = (0.02, 0.05, 0.1, 0.2, 0.5)
Breakdowns = Mapping[str, Mapping[str, Bools]]
"""Per column, the cases of each of its segments."""


def overview(assessment: Assessment) -> Grid:
    """Every metric of the policy, beside the baselines if there are targets to compare them on."""
    runs = assessment.rivals if assessment.main_metric else {}
    others = [assessment.estimate(run) for run in runs.values()]
    rows = []
    for metric, own in assessment.estimates.items():
        theirs = (metric.show(other[metric].value, own.value) for other in others)
        rows.append([metric.title, metric.show(own.value), metric.span(own), *theirs])
    return Grid(
        "", ["", "Policy", "95% interval", *(metrics.BASELINE_TITLES.get(name, name) for name in runs)], rows
    )


def differences(assessment: Assessment) -> Grid | None:
    if (metric := assessment.deciding_metric) is None:
        return None
    rows = []
    scale = assessment.estimates[metric].value
    spent = assessment.estimates[MEAN_COST].value
    for name, run in assessment.rivals.items():
        gaps = assessment.gaps(run)
        cost = MEAN_COST.show(gaps[MEAN_COST].value, spent, "+")
        gap = gaps[metric]
        figures = metric.show(gap.value, scale, "+"), metric.span(gap, scale, "+")
        rows.append([metrics.BASELINE_TITLES.get(name, name), cost, *figures, metric.verdict(gap)])
    headings = ["Against", "Mean cost", metric.title, "95% interval", "The policy is"]
    return Grid("How the policy differs from each baseline, on the same cases", headings, rows)


def recalls(assessment: Assessment) -> Grid | None:
    if not assessment.members:
        return None
    ours = assessment.recalls(assessment.run)
    in_full = assessment.recalls(assessment.baseline(EVERYTHING))
    present = [label for label, cases in assessment.members.items() if cases.any()]
    lowest = sorted(present, key=lambda label: ours[label].value)[:MOST_CLASSES]
    rows = []
    for label in filter(lowest.__contains__, present):
        own = ours[label]
        count = assessment.members[label].sum()
        with_all = RECALL.show(in_full[label].value)
        rows.append([label, f"{count:,}", RECALL.show(own.value), RECALL.span(own), with_all])
    cut = f" (the {len(lowest)} lowest)" if len(lowest) < len(present) else ""
    headings = ["Class", "Cases", "Recall", "95% interval", "All features"]
    return Grid(f"The share of each class that is recognised{cut}", headings, rows)


def breakdown(assessment: Assessment, name: str, parts: Mapping[str, Bools]) -> Grid:
    overall = assessment.estimates
    rows = []
    shown = [MEAN_COST, *(m for m in overall if m.meaning or m == assessment.main_metric)]
    for label, part in parts.items():
        found = assessment.estimate(assessment.run, part)
        figures = (metric.brief(found[metric], overall[metric].value) for metric in shown)
        rows.append([label, f"{np.count_nonzero(part):,}", *figures])
    return Grid(f"By {name}, with 95% intervals", [name, "Cases", *(metric.title for metric in shown)], rows)


def fairness(assessment: Assessment, name: str, parts: Mapping[str, Bools]) -> Grid | None:
    """A table of how often each segment's answer is a positive class, and the ratio to the highest."""
    rows = [
        [
            label,
            SHARE.brief(own.share),
            RATIO.brief(own.ratio if own.ratio.low < own.ratio.high else _bare(own.ratio)),
        ]
        for label, own in assessment.findings(parts).items()
    ]
    headings = [name, "Answers that are findings", "Ratio to the highest"]
    return Grid(f"Findings by {name}, with 95% intervals", headings, rows) if rows else None


def _bare(found: Estimate) -> Estimate:
    """The estimate without its interval."""
    return Estimate(found.value, math.nan, math.nan)


def ledger_table(assessment: Assessment) -> Grid | None:
    """A table of what each purchase costs, and of what changes without it."""
    metric = assessment.deciding_metric
    spent = assessment.estimates[MEAN_COST].value
    rows = []
    for entry in ledger(assessment):
        row = {
            "Purchase": entry.name,
            "Bought for": SHARE.show(entry.share),
            "Cost in all": amount(entry.total),
        }
        if assessment.model.task.labels:
            changed = "" if entry.changed is None else f"{1000 * entry.changed:.0f}"
            row["Answers in 1,000 that it changes"] = changed
        cost_change = (
            "mandatory" if entry.cost_change is None else MEAN_COST.show(entry.cost_change, spent, "+")
        )
        row["Change in mean cost without it"] = cost_change
        if metric:
            scale = assessment.estimates[metric].value
            loss = entry.loss
            gap = (
                ""
                if loss is None
                else f"{metric.show(loss.value, scale, '+')} ({metric.span(loss, scale, '+')})"
            )
            row[f"Change in {metric.name} without it"] = gap
        rows.append(row)
    return Grid("", list(rows[0]), [list(row.values()) for row in rows]) if rows else None


def decisions(assessment: Assessment) -> Grid | None:
    rows = [
        [label, f"{own.cases:,}", f"{own.kept:,}", f"{own.cases - own.kept:,}", RECALL.brief(own.share)]
        for label, own in assessment.decisions.items()
    ]
    headings = ["Its answer", "Cases", "Kept", "Changed", "Share kept"]
    return Grid("The decisions of the model in use today", headings, rows) if rows else None


def net_benefits(assessment: Assessment) -> Grid | None:
    """Some points of the decision curve."""
    if not (curves := patterns.decision_curves(assessment)):
        return None
    rows = [
        [f"{risk:.0%}", *(NET_BENEFIT.brief(curve[risk], 10) for curve in curves.values())]
        for risk in RISKS_SHOWN
    ]
    return Grid(
        "Net benefit: true findings less weighted false ones, in 1,000 cases",
        ["Acting from a risk of", *curves],
        rows,
    )


def tables(assessment: Assessment, by: Breakdowns) -> list[Grid]:
    """Every table of a test."""
    grids = [overview(assessment), differences(assessment), *assessment.model.task.tables(assessment)]
    grids += [recalls(assessment), decisions(assessment), net_benefits(assessment)]
    for name, parts in by.items():
        grids += [breakdown(assessment, name, parts), fairness(assessment, name, parts)]
    return list(filter(None, grids))


def spread(assessment: Assessment) -> str:
    quantiles = {share: amount(cost) for share, cost in assessment.metrics["cost_quantiles"].items()}
    return (
        f"Half the cases cost at most {quantiles['0.5']}, three in four at most {quantiles['0.75']}, and 95% "
        f"at most {quantiles['0.95']}. The dearest cost {amount(assessment.metrics['max_cost'])}."
    )


def remarks(assessment: Assessment) -> list[str]:
    """The rounds, the conformal guarantee, and what was irregular about the cases."""
    found = assessment.metrics
    task = assessment.model.task
    weights = assessment.cases.sampling.weights
    lines = []
    if "mean_rounds" in found:
        lines.append(
            f"A case takes {found['mean_rounds']:.2f} rounds on average, and at most {found['max_rounds']}."
        )
    if assessment.main_metric:
        subject = (
            "The policy is itself a fixed subset, which"
            if assessment.is_itself(FIXED)
            else "The fixed subset"
        )
        lines.append(f"{subject} is {', '.join(assessment.fixed_features) or 'empty'}.")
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
    if unseen_categories := found["unseen_categories"]:
        cells = counted(sum(unseen_categories.values()), "cell")
        lines.append(
            f"Read as 'other': {cells} with a category unknown to the model, in {listing(unseen_categories)}."
        )
    return lines


def saving(assessment: Assessment) -> str:
    """Two sentences on what current practice costs, and what the policy saves against it."""
    bill, saved = assessment.practice
    practice = (
        "what these rows have on record" if assessment.today.panel is None else "the panel ordered today"
    )
    size = abs(saved.value)
    low, high = (number(end, size) for end in sorted(math.copysign(1, saved.value) * np.array(saved[1:])))
    span = f" ({low} to {high})" if saved.low < saved.high else ""
    return (
        f"Current practice ({practice}) costs {MEAN_COST.show(bill.value)} a case. In 1,000 cases the policy "
        f"{'saves' if saved.value >= 0 else 'adds'} {number(size)}{span}."
    )


def saving_on_alternative(assessment: Assessment) -> str:
    """What the policy saves beside a fixed list or a staged order. It is empty if that cannot be measured."""
    if assessment.deciding_metric is None:
        return ""
    tried = " or ".join(ORDERS[name] for name in assessment.orders if not assessment.is_itself(name))
    best = assessment.best_alternative
    if best is None:
        return f"No {tried} that was tried scores as well on these cases." if tried else ""
    if assessment.deciding_metric is TOTAL_COST:
        rival = f"The best simple alternative is a {ORDERS[best.name]}, whose prices and mistakes come to"
    else:
        rival = f"The cheapest simple alternative that scores as well is a {ORDERS[best.name]}, at"
    saved = 1000 * (best.cost - best.policy_cost)
    result = f"saves {number(saved)}" if saved > 0 else f"adds {number(-saved)}" if saved else "saves nothing"
    return (
        f"{rival} {MEAN_COST.show(best.cost)} a case. Against that, the policy {result} in 1,000 cases. "
        "That alternative was picked on these cases, so a small difference may be chance."
    )


def _guarantee(found: Mapping[str, Any], form: Regions) -> str:
    promised = found["coverage_promised"]
    size = found[form.size_key]
    text = f"The {100 * promised:g}% conformal {form.noun} {form.describe(size)}"
    if "coverage" not in found:
        return f"{text}."
    held = Estimate(found["coverage"], found["coverage_low"], found["coverage_high"])
    return f"{text}, and held the truth in {held.value:.1%} of cases ({metrics.COVERAGE.span(held)})."

"""The tables and remarks that the terminal and the HTML page share."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from askless.core.arrays import Bools
from askless.core.errors import listing
from askless.evaluation.assessment import Assessment
from askless.evaluation.baselines import EVERYTHING, FIXED, RANDOM, SINGLE
from askless.evaluation.intervals import Estimate
from askless.evaluation.metrics import (
    AGREEMENT,
    COVERAGE,
    MEAN_COST,
    MEAN_FEATURES,
    RECALL,
    TOTAL_COST,
    Metric,
    estimates,
    hits_by_class,
)
from askless.report.figures import amount, counted, number, show, span

TITLES = {FIXED: "Fixed subset", RANDOM: "Random", EVERYTHING: "All features", SINGLE: "One for all"}
MOST_CLASSES = 20
MOST_TREATMENTS = 6


@dataclass(frozen=True)
class Grid:
    """A table of texts. The first column names the rows."""

    caption: str
    headings: list[str]
    rows: list[list[str]]


def main_metric(assessment: Assessment) -> Metric | None:
    """The measure of quality by which runs are judged; None without targets."""
    return next((metric for metric in assessment.estimates if metric not in (MEAN_COST, MEAN_FEATURES)), None)


def overview(assessment: Assessment) -> Grid:
    """Every metric of the policy, beside the baselines if there are targets to compare them on."""
    task, cases = assessment.model.task, assessment.cases
    runs = assessment.baselines if main_metric(assessment) else {}
    others = [estimates(task, run, cases) for run in runs.values()]
    rows = [
        [
            metric.title,
            show(metric, own.value),
            span(metric, own),
            *(show(metric, other[metric].value, own.value) for other in others),
        ]
        for metric, own in assessment.estimates.items()
    ]
    return Grid("", ["", "Policy", "95% interval", *(TITLES[name] for name in runs)], rows)


def verdict(metric: Metric, gap: Estimate) -> str:
    if not gap.sign:
        return "the same" if gap.low == gap.high == 0 else "within noise"
    return "better" if (gap.sign > 0) == metric.higher_is_better else "worse"


def differences(assessment: Assessment) -> Grid | None:
    metric = TOTAL_COST if TOTAL_COST in assessment.estimates else main_metric(assessment)
    if metric is None:
        return None
    rows, scale, spent = [], assessment.estimates[metric].value, assessment.estimates[MEAN_COST].value
    for name, run in assessment.baselines.items():
        gaps = assessment.gaps(run)
        cost, gap = show(MEAN_COST, gaps[MEAN_COST].value, spent, "+"), gaps[metric]
        figures = show(metric, gap.value, scale, "+"), span(metric, gap, scale, "+")
        rows.append([TITLES[name], cost, *figures, verdict(metric, gap)])
    headings = ["Against", "Mean cost", metric.title, "95% interval", "The policy is"]
    return Grid("The policy less each baseline, paired case by case", headings, rows)


def recalls(assessment: Assessment) -> Grid | None:
    task, cases = assessment.model.task, assessment.cases
    by_class = hits_by_class(task, assessment.run, cases)
    if not by_class:
        return None
    in_full = hits_by_class(task, assessment.baselines[EVERYTHING], cases)
    found = {label: RECALL.estimate(*hits) for label, hits in by_class.items() if len(hits[0])}
    shown = set(sorted(found, key=lambda label: found[label].value)[:MOST_CLASSES])
    rows = [
        [
            label,
            f"{len(by_class[label][0]):,}",
            show(RECALL, own.value),
            span(RECALL, own),
            show(RECALL, float(in_full[label][0].mean())),
        ]
        for label, own in found.items()
        if label in shown
    ]
    caption = "The share of each class that is recognised" + f" (the {len(shown)} lowest)" * (
        len(shown) < len(found)
    )
    return Grid(caption, ["Class", "Cases", "Recall", "95% interval", "All features"], rows)


def breakdown(assessment: Assessment, name: str, parts: Mapping[str, Bools]) -> Grid:
    metric, rows = main_metric(assessment), []
    for label, part in parts.items():
        found = estimates(assessment.model.task, assessment.run[part], assessment.cases[part])
        cost = show(MEAN_COST, found[MEAN_COST].value, assessment.estimates[MEAN_COST].value)
        rows.append([label, f"{np.count_nonzero(part):,}", cost])
        if metric:
            scale = assessment.estimates[metric].value
            rows[-1] += [show(metric, found[metric].value, scale), span(metric, found[metric], scale)]
    quality = [metric.title, "95% interval"] if metric else []
    return Grid(f"By {name}", [name, "Cases", "Mean cost", *quality], rows)


def remarks(assessment: Assessment) -> list[str]:
    """The spread of cost, the conformal guarantee, and what was irregular about the cases."""
    found = assessment.metrics
    quantiles = {share: amount(cost) for share, cost in found["cost_quantiles"].items()}
    lines = [
        f"Half the cases cost at most {quantiles['0.5']}, three in four at most {quantiles['0.75']}, and 95% "
        f"at most {quantiles['0.95']}. The dearest cost {amount(found['max_cost'])}."
    ]
    if "agreement" in found:
        lines += _choices(assessment)
    if "coverage_promised" in found:
        lines.append(_guarantee(assessment))
    if found["cases_with_unavailable"]:
        lines.append(
            f"{found['unavailable_share']:.1%} of {counted(found['requests'], 'request')} came back "
            f"unavailable, in {counted(found['cases_with_unavailable'], 'case')}."
        )
    if 0 < found["n_scored"] < found["n"]:
        lines.append(
            f"Without a target, and so not scored: {counted(found['n'] - found['n_scored'], 'case')}."
        )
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


def personalising(assessment: Assessment) -> str | None:
    """Whether the cases show that choosing for each beats the best single treatment."""
    if assessment.personalising is None:
        return None
    (metric, gap), task = assessment.personalising, assessment.model.task
    singles = np.unique(task.objective.answer(assessment.baseline(SINGLE).beliefs))
    single = " or ".join(repr(task.labels[index]) for index in singles) + ", by fold," * (len(singles) > 1)
    scale, found = assessment.estimates[metric].value, verdict(metric, gap)
    size = f"the value differs by {show(metric, gap.value, scale, '+')} ({span(metric, gap, scale, '+')})"
    if found == "better":
        return f"Personalising beats giving {single} to all: {size}."
    if found == "worse":
        return f"Giving {single} to all does better than personalising: {size}."
    reason = (
        f"The policy gives {single} to all." if found == "the same" else f"Against {single} for all, {size}."
    )
    return f"These cases do not show that personalising beats one treatment for all. {reason}"


def _choices(assessment: Assessment) -> list[str]:
    found, task = assessment.metrics, assessment.model.task
    shares = sorted(found["treatment_shares"].items(), key=lambda pair: -pair[1])[:MOST_TREATMENTS]
    chosen = ", ".join(f"{label!r} for {share:.0%}" for label, share in shares if share)
    lines = [
        f"The policy chooses {chosen} of the cases, and agrees with the choice from all features in "
        f"{show(AGREEMENT, found['agreement'])}."
    ]
    if "value" in found:
        rules = task.treatments
        lines.append(
            f"The value is the mean {task.target} had the policy chosen"
            f"{', net of treatment costs' * bool(rules.costs.any())}; "
            f"{'lower' if rules.lower_is_better else 'higher'} is better. It is a doubly robust "
            f"estimate from an effective sample of {found['effective_n']:,.0f}, and holds only if the "
            "features include all that swayed both the logged treatment and the outcome."
        )
    return lines


def _guarantee(assessment: Assessment) -> str:
    found = assessment.metrics
    if "mean_set_size" in found:
        kind, size = "sets", f"hold {found['mean_set_size']:.2f} classes on average"
    else:
        width = found["mean_interval_width"]
        kind, size = "intervals", "are unbounded" if width is None else f"are {number(width)} wide on average"
    text = f"The {100 * found['coverage_promised']:g}% conformal {kind} {size}"
    if "coverage" not in found:
        return f"{text}."
    held = Estimate(found["coverage"], found["coverage_low"], found["coverage_high"])
    return f"{text}, and held the truth in {held.value:.1%} of cases ({span(COVERAGE, held)})."

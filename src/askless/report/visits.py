"""A test on visits over time, in words, in tables and as a page."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from askless.core.files import PathLike, atomic_write
from askless.core.history import Visits
from askless.core.sampling import Estimate
from askless.fitted.visit_model import Repeats, VisitModel
from askless.report.audit import origin
from askless.report.verdicts import Finding
from askless.tasks.metrics import MEAN_COST, Grid, Metric, amount, counted, number
from askless.visits.assessment import OutcomeTest, RepeatsTest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHARE = Metric("share", "Share", is_share=True)
WAYS = {"policy": "The policy", "fixed_schedule": "A fixed schedule", "all_results": "All that was ordered"}
MADE_UP_VISITS = 8
MOST_DRAWN_TESTS = 15


def saved(test: RepeatsTest | OutcomeTest) -> Finding:
    found = test.metrics
    text = (
        f"Of {counted(found['visits'], 'draw')}, {found['draws_saved']:,} are not needed at all. "
        "The tests that "
        f"are skipped would have cost {amount(found['saving'])}."
    )
    if isinstance(test, OutcomeTest):
        return Finding(f"{1 - found['share_of_results']:.0%} of the results", text)
    if not found["repeats"]:
        return Finding("Nothing", "No test was repeated in these rows.")
    return Finding(f"{found['skipped']:.0%} of the {found['repeats']:,} repeats", text)


def lost(test: RepeatsTest | OutcomeTest) -> Finding:
    return _lost_on_outcome(test) if isinstance(test, OutcomeTest) else _lost_on_repeats(test.metrics)


def _lost_on_repeats(found: dict[str, Any]) -> Finding:
    if found["skipped_accuracy"] is None:
        return Finding("Nothing", "No result was skipped.")
    promised = found["skip_accuracy_promised"]
    text = (
        f"{_share(found, 'skipped_accuracy')} are told right, where {100 * promised:g}% was promised. Of the "
        f"{found['told_wrongly']:,} others, {found['abnormal_told_normal']:,} were told as normal."
    )
    name, worst = max(found["tests"].items(), key=lambda pair: _missed_share(pair[1]))
    if worst["abnormal_told_normal"]:
        text += (
            f" It misses most for {name}: of its {worst['abnormal_repeats']:,} low or high repeats, "
            f"{worst['abnormal_told_normal']:,} were skipped and told as normal."
        )
    if found["skipped_accuracy_high"] < promised:
        text += " That is clearly short of the promise, so these patients may differ from those of training."
    return Finding(
        f"{1000 * (1 - found['skipped_accuracy']):.0f} in 1,000 skipped results are told wrongly", text
    )


def _missed_share(figures: dict[str, Any]) -> float:
    return float(figures["abnormal_told_normal"] / max(figures["abnormal_repeats"], 1))


def _lost_on_outcome(test: OutcomeTest) -> Finding:
    if not (own := test.estimates("policy", at_last_visit=True)):
        return Finding("Not measured", "These rows have no outcome to check the answers against.")
    metric = next(iter(own))
    values = {way: metric.show(test.estimates(way, True)[metric].value, own[metric].value) for way in WAYS}
    gap = test.gaps("all_results")[metric]
    headline = f"{metric.show(gap.value, own[metric].value, '+')} in {metric.name}"
    return Finding(
        headline if metric.verdict(gap) == "worse" else "No clear loss",
        f"At each patient's last visit, its {metric.name} is {values['policy']}, "
        f"against {values['all_results']} "
        f"with all that was ordered and {values['fixed_schedule']} with a fixed schedule.",
    )


def _share(found: dict[str, Any], key: str) -> str:
    parts = (found[key + end] for end in ("", "_low", "_high"))
    return SHARE.brief(Estimate(*(math.nan if part is None else part for part in parts)))


def tables(test: RepeatsTest | OutcomeTest) -> list[Grid]:
    return _outcome_tables(test) if isinstance(test, OutcomeTest) else _repeat_tables(test)


def _repeat_tables(test: RepeatsTest) -> list[Grid]:
    found = test.metrics
    unit = " hours" if test.model.is_dated else f" units of {test.model.layout.time!r}"
    ways = {"The policy": found}
    ways |= {f"No repeat within {own['interval']:,g}{unit}": own for own in found["minimum_intervals"]}
    beside = [
        [
            name,
            _share(own, "skipped"),
            _share(own, "skipped_accuracy"),
            f"{own['draws_saved']:,}",
            amount(own["saving"]),
        ]
        for name, own in ways.items()
    ]
    has_changes = any("changes_missed" in own for own in found["tests"].values())
    by_test = []
    for name, own in found["tests"].items():
        misses = (number(own[key]) if key in own else "" for key in ("median_miss", "largest_miss"))
        row = [name, f"{own['repeats']:,}", SHARE.show(own["skipped"] or 0), f"{own['told_wrongly']:,}"]
        row += [f"{own['abnormal_told_normal']:,} of {own['abnormal_repeats']:,}", *misses]
        by_test.append(row + [str(own.get("changes_missed", ""))] * has_changes)
    headings = [
        "Test",
        "Repeats",
        "Skipped",
        "Told wrongly",
        "Abnormal, told as normal",
        "Median miss",
        "Largest miss",
    ]
    return [
        Grid(
            "Beside rules that forbid an early repeat (95% intervals in brackets)",
            ["Rule", "Repeats skipped", "Told right", "Draws saved", "Saving"],
            beside,
        ),
        Grid("By test", headings + ["Changes missed"] * has_changes, by_test),
    ]


def _outcome_tables(test: OutcomeTest) -> list[Grid]:
    rows = []
    metric = next(iter(test.estimates("policy")), None)
    for way, name in WAYS.items():
        row = [name, MEAN_COST.show(float(test.ways[way].cost.mean()))]
        rows.append(
            row + [metric.brief(test.estimates(way, last)[metric]) for last in (True, False) if metric]
        )
    headings = [f"{metric.title} at {visits}" for visits in ("the last visit", "all visits") if metric]
    by_test = [
        [name, f"{own['results']:,}", SHARE.show(own["skipped"])]
        for name, own in test.metrics["tests"].items()
    ]
    return [
        Grid("Beside other ways to measure, with 95% intervals", ["", "Cost of a visit", *headings], rows),
        Grid("By test", ["Test", "Results", "Skipped"], by_test),
    ]


def method(test: RepeatsTest | OutcomeTest) -> str:
    loop = "A result that was skipped stayed hidden from all later decisions."
    if isinstance(test, OutcomeTest):
        return (
            f"{loop} The fixed schedule repeats no test within an interval that makes it cost about as "
            "much as the policy, and the same predictor answers for both."
        )
    return (
        f"{loop} Under a minimum interval, a skipped result is taken to have the level of the last one. "
        "A miss is how far a result lay from the level that was told, in the test's own unit."
    )


def write_page(
    test: RepeatsTest | OutcomeTest, path: PathLike, files: Mapping[str, Path], examples: bool
) -> None:
    """`files` are the "Test data" and the "Model" that the test rests on."""
    from askless.report.page import both_widths, template

    visits = _typical_patient(test.results.visits) if examples else _made_up_patient(test.results.visits)
    draw = partial(_timeline, test.model, visits)
    height = 1.3 + 0.26 * min(test.model.width, MOST_DRAWN_TESTS)
    page = template("visits.html").render(
        goal=test.model.goal(),
        tested=f"{counted(test.metrics['n'], 'result')} of {counted(test.metrics['patients'], 'patient')}",
        source=files["Test data"].name,
        conditions=[*origin(files).items(), *_ranges(test.model)],
        saved=saved(test),
        lost=lost(test),
        tables=tables(test),
        method=method(test),
        timeline=both_widths(draw, draw, height, "The tests that are run and skipped for one patient"),
        is_real=examples,
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def _ranges(model: VisitModel) -> Iterator[tuple[str, str]]:
    ranges = model.aim.ranges if isinstance(model.aim, Repeats) else ()
    for name, limits in zip(model.tests.names, ranges, strict=False):
        if limits is not None:
            yield name, f"normal from {limits.low:g} to {limits.high:g}"


def _typical_patient(visits: Visits) -> Visits:
    """The visits of the patient at the upper quartile of the number of visits."""
    patients, counts = np.unique(visits.patient, return_counts=True)
    return visits[visits.patient == patients[np.argsort(counts, kind="stable")[3 * len(counts) // 4]]]


def _made_up_patient(visits: Visits) -> Visits:
    """An invented patient, so that the report need not show a real one.

    Every test is ordered at the median gap between visits, and its results wander about their median.
    """
    gaps = np.diff(visits.times)[~visits.is_last[:-1]]
    times = np.arange(MADE_UP_VISITS) * (float(np.median(gaps)) if len(gaps) else 1.0)
    steps = np.random.default_rng(0).normal(0, 0.06, (MADE_UP_VISITS, visits.results.shape[1]))
    levels = (0.5 + steps.cumsum(axis=0)).clip(0.1, 0.9)
    known = (cells[~np.isnan(cells)] for cells in visits.results.T)
    results = np.column_stack(
        [
            np.quantile(cells, own) if len(cells) else own * np.nan
            for cells, own in zip(known, levels.T, strict=True)
        ]
    )
    given = np.full((MADE_UP_VISITS, visits.given.shape[1]), np.nan)
    return Visits(np.zeros(MADE_UP_VISITS, dtype=int), times, results, ~np.isnan(results), given)


def _timeline(model: VisitModel, visits: Visits, ax: "Axes") -> None:
    from askless.report.plots import BLUE, LITERAL, ORANGE, legend_above, shortened, tidy_axes

    shown = min(model.width, MOST_DRAWN_TESTS)
    is_run = model.run(visits)[1][:, :shown]
    elapsed = visits.times - visits.times[0]
    tidy_axes(ax)
    marks = {"Run": (is_run, BLUE, BLUE), "Skipped": (visits.ordered[:, :shown] & ~is_run, "white", ORANGE)}
    for label, (cells, face, edge) in marks.items():
        visit, test = np.nonzero(cells)
        ax.scatter(elapsed[visit], test, 45, facecolors=face, edgecolors=edge, label=label, zorder=3)
    ax.set_yticks(range(shown), map(shortened, model.tests.names[:shown]), **LITERAL)
    ax.set_ylim(shown - 0.5, -0.5)
    unit = "hours" if model.is_dated else shortened(str(model.layout.time))
    ax.set_xlabel(f"Time since the first visit ({unit})", **LITERAL)
    legend_above(ax, 2)

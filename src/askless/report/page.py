"""The report: one HTML page that needs nothing else."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib.axes import Axes

from askless.core import progress
from askless.core.arrays import Bools
from askless.core.files import PathLike, atomic_write
from askless.evaluation import patterns
from askless.evaluation.assessment import Assessment
from askless.evaluation.metrics import MEAN_COST
from askless.evaluation.simulation import Simulation
from askless.report import grids, plots, stories, words
from askless.report.figures import counted, number, printable, show
from askless.report.svg import as_svg

WIDE, NARROW = 9.0, 4.2
"""Inches. A wide plot is drawn twice, as its text would be too small if a phone only scaled it."""
FEATURES_SHOWN = 15
CLASSES_SHOWN = (10, 4)
"""In the wide and in the narrow drawing."""


def write_report(simulation: Simulation, path: PathLike, *, source: str = "", examples: bool = True) -> None:
    """Write the page of `askless evaluate --report`.

    Parameters
    ----------
    source : str
        What to call the test cases, such as their file's name.
    examples : bool
        Whether to show a few cases with their values.
    """
    write_page(simulation._assessment, path, source, examples, {})


def write_page(
    assessment: Assessment,
    path: PathLike,
    source: str,
    examples: bool,
    breakdowns: Mapping[str, Mapping[str, Bools]],
) -> None:
    """`breakdowns` has, per table title, a mask over the cases for each of its rows."""
    with progress.task("Writing the report"):
        lines = grids.remarks(assessment)
        page = _template().render(
            task=assessment.model.task,
            tested=counted(len(assessment), "recorded case") + f" from {source}" * bool(source),
            saved=words.saved(assessment),
            lost=words.lost(assessment),
            against_fixed=words.against_fixed(assessment),
            personalising=grids.personalising(assessment),
            cautions=words.cautions(assessment),
            curve=_curve(assessment),
            overview=grids.overview(assessment),
            differences=grids.differences(assessment),
            recalls=grids.recalls(assessment),
            breakdowns=[grids.breakdown(assessment, *pair) for pair in breakdowns.items()],
            paths=_paths(assessment),
            purchases=_purchases(assessment),
            costs=as_svg(
                partial(plots.costs, Simulation(assessment)), (NARROW, 3), "costs", "The spread of cost"
            ),
            spread=lines[0],
            calibration=_calibration(assessment),
            stories=stories.examples(assessment) if examples else [],
            remarks=lines[1:],
            conditions=words.conditions(assessment),
        )
    with atomic_write(path) as file:
        file.write(page.encode())


def _template() -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("askless.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    ).get_template("report.html")


def _both_widths(
    wide: Callable[[Axes], object], narrow: Callable[[Axes], object], height: float, description: str
) -> dict[str, Any]:
    return {
        "wide": as_svg(wide, (WIDE, height), f"wide {description}", description),
        "narrow": as_svg(narrow, (NARROW, height), f"narrow {description}", description),
    }


def _curve(assessment: Assessment) -> dict[str, Any] | None:
    if assessment.cases.truth is None:
        return None
    draw, cases = partial(plots.curve, Simulation(assessment)), assessment.curves.cases
    sampled = cases if cases < assessment.metrics["n_scored"] else 0
    return _both_widths(draw, draw, 3.9, "Quality against mean cost") | {"sampled": sampled}


def _paths(assessment: Assessment) -> list[dict[str, Any]]:
    task, rows = assessment.model.task, []
    for path in patterns.commonest_paths(assessment):
        beliefs = assessment.beliefs[path.cases]
        if task.labels:
            label, count = Counter(task.answer_texts(beliefs)).most_common(1)[0]
            answer = f"the answer is {label} in {count / len(beliefs):.0%} of these cases"
        else:
            answer = f"mean answer {number(task.answers(beliefs).mean())}"
        cost = show(MEAN_COST, assessment.costs[path.cases].mean())
        rows.append(
            {"path": path, "share": len(path.cases) / len(assessment), "cost": cost, "answer": answer}
        )
    return rows


def _purchases(assessment: Assessment) -> dict[str, Any]:
    found = patterns.purchases(assessment, max(CLASSES_SHOWN) + 1)
    shown = min(len(found.items), FEATURES_SHOWN)
    wide, narrow = (
        partial(plots.purchases, Simulation(assessment), count=shown, classes=most) for most in CLASSES_SHOWN
    )
    wide_is_cut, narrow_is_cut = (len(found.shares) > most for most in CLASSES_SHOWN)
    return _both_widths(wide, narrow, 0.85 + 0.26 * shown, "Purchases by feature and class") | {
        "rarer": len(found.items) - shown,
        "never": int(assessment.model.market.for_sale.sum()) - len(found.items),
        "wide_is_cut": wide_is_cut,
        "narrow_is_cut": narrow_is_cut,
    }


def _calibration(assessment: Assessment) -> Markup | None:
    if not patterns.calibration(assessment):
        return None
    return as_svg(
        partial(plots.calibration, Simulation(assessment)),
        (NARROW, 3),
        "calibration",
        "Stated against observed",
    )

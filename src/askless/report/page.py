"""The report: one HTML page that needs nothing else."""

import io
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import jinja2
import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from askless.core import progress
from askless.core.anonymity import SMALLEST_GROUP
from askless.core.errors import listing
from askless.core.files import PathLike, atomic_write
from askless.evaluation import patterns
from askless.evaluation.assessment import Assessment
from askless.evaluation.orders import baseline_name
from askless.report import audit, example_cases, plots, verdicts, words
from askless.report.plots import INK, printable
from askless.report.simulation import Simulation
from askless.tasks.metrics import FIXED, MEAN_COST, STAGED, counted, number
from askless.tasks.risk import product_text, risk_text

WIDE = 9.0
NARROW = 4.2
"""Widths of plots in inches. A wide plot is drawn at both, as a phone would shrink its text too far."""
FEATURES_SHOWN = 15
CLASSES_SHOWN = (10, 4)
"""The most classes in the wide and in the narrow plot of purchases."""
OPENINGS = {
    None: "The policy decides, case by case, which feature to get next and when to stop.",
    STAGED: "The policy decides, case by case, when to stop getting features.",
    FIXED: "The policy gets the same features for every case.",
}
_STYLE = {"svg.fonttype": "none", "font.size": 9.5} | dict.fromkeys(
    ("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK
)


def write_report(simulation: Simulation, path: PathLike, *, source: str = "", examples: bool = False) -> None:
    """Write the page of `askless evaluate --report`.

    Parameters
    ----------
    simulation : Simulation
    path : str or path-like
    source : str
        What to call the test cases, such as their file's name.
    examples : bool
        Whether to show a few single cases with their values, which may identify people.
    """
    write_page(simulation._assessment, path, source, examples, {})


def write_page(
    assessment: Assessment,
    path: PathLike,
    source: str,
    examples: bool,
    breakdowns: words.Breakdowns,
    files: Mapping[str, Path] | None = None,
) -> None:
    """Write the report. `files` are the inputs whose checksums it lists, by their titles on the page."""
    with progress.task("Writing the report"):
        page = template("report.html").render(
            task=assessment.model.task,
            opening=OPENINGS[baseline_name(assessment.model, assessment.model.plan)],
            product=product_text(assessment.model.task) if assessment.model.task.gives_risk else "",
            tested=counted(len(assessment), "recorded case") + f" from {source}" * bool(source),
            saved=verdicts.saved(assessment),
            lost=verdicts.lost(assessment),
            key_figures=[pair for pair in assessment.estimates.items() if pair[0].meaning],
            positive=listing(assessment.metrics.get("positive", ())),
            questions=verdicts.questions(assessment),
            cautions=verdicts.cautions(assessment),
            curve=_curve(assessment),
            tables=words.tables(assessment, breakdowns),
            decision_curve=_decision_curve(assessment),
            paths=_paths(assessment),
            purchases=_purchases(assessment),
            costs=as_svg(
                partial(plots.costs, Simulation(assessment)), (NARROW, 3), "costs", "The spread of cost"
            ),
            spread=words.spread(assessment),
            calibration=_calibration(assessment),
            stories=example_cases.examples(assessment) if examples else [],
            remarks=words.remarks(assessment),
            conditions=audit.conditions(assessment, files or {}),
            prices=audit.prices(assessment.model),
            orders=[name for name in assessment.orders if not assessment.is_itself(name)],
            error_costs=assessment.model.task.error_costs(),
            ledger=words.ledger_table(assessment),
        )
    with atomic_write(path) as file:
        file.write(page.encode())


def template(name: str) -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("askless.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    ).get_template(name)


def both_widths(
    wide: Callable[[Axes], object], narrow: Callable[[Axes], object], height: float, description: str
) -> dict[str, Any]:
    return {
        "wide": as_svg(wide, (WIDE, height), f"wide {description}", description),
        "narrow": as_svg(narrow, (NARROW, height), f"narrow {description}", description),
    }


def _curve(assessment: Assessment) -> dict[str, Any] | None:
    if assessment.cases.truth is None:
        return None
    draw = partial(plots.curve, Simulation(assessment))
    cases = assessment.curves.cases
    sampled = cases if cases < assessment.metrics["n_scored"] else 0
    return both_widths(draw, draw, 3.9, "Quality against mean cost") | {"sampled": sampled}


def _decision_curve(assessment: Assessment) -> dict[str, Any] | None:
    if not patterns.decision_curves(assessment):
        return None
    draw = partial(plots.decision_curve, Simulation(assessment))
    return both_widths(draw, draw, 3.4, "Net benefit against the risk from which one would act")


def _paths(assessment: Assessment) -> list[dict[str, Any]]:
    task = assessment.model.task
    rows = []
    for path in patterns.commonest_paths(assessment):
        answers = assessment.run.choices[path.cases]
        mean = assessment.cases.sampling[path.cases].mean
        if len(path.cases) < SMALLEST_GROUP:
            answer = ""
        elif task.gives_risk:
            risk = risk_text(task, mean(assessment.beliefs[path.cases]))
            answer = f"mean {risk[0].lower()}{risk[1:]}"
        elif task.labels:
            shares = mean(answers[:, None] == np.arange(len(task.answer_labels)))
            answer = (
                f"the answer is {task.answer_labels[shares.argmax()]} in {shares.max():.0%} of these cases"
            )
        elif answers.ndim == 1:
            answer = f"the mean answer is {number(float(mean(answers)))}"
        else:
            answer = ""
        cost = MEAN_COST.show(float(mean(assessment.trace.cost[path.cases])))
        rows.append({"path": path, "share": path.share, "cost": cost, "answer": answer})
    return rows


def _purchases(assessment: Assessment) -> dict[str, Any]:
    found = patterns.purchases(assessment, max(CLASSES_SHOWN) + 1)
    shown = min(len(found.items), FEATURES_SHOWN)
    draw = partial(plots.purchases, Simulation(assessment), count=shown)
    wide, narrow = (partial(draw, classes=most) for most in CLASSES_SHOWN)
    market = assessment.model.market
    never = [name for name in compress(market.names, market.for_sale) if name not in found.items]
    wide_is_cut, narrow_is_cut = (len(found.shares) > most for most in CLASSES_SHOWN)
    return both_widths(wide, narrow, 1.6 + 0.26 * shown, "Purchases by feature and class") | {
        "rarer": len(found.items) - shown,
        "never": listing(never, FEATURES_SHOWN) if never else "",
        "wide_is_cut": wide_is_cut,
        "narrow_is_cut": narrow_is_cut,
    }


def _calibration(assessment: Assessment) -> Markup | None:
    if not patterns.calibration(assessment):
        return None
    draw = partial(plots.calibration, Simulation(assessment))
    return as_svg(draw, (NARROW, 3), "calibration", "Stated against observed")


def as_svg(
    draw: Callable[[Axes], object], inches: tuple[float, float], name: str, description: str
) -> Markup:
    """Draw on new axes. `name` must be unique in the page; `description` is for screen readers."""
    drawn = io.BytesIO()
    with style.context(["default", _STYLE | {"svg.hashsalt": name}]), warnings.catch_warnings():
        # The browser sets the text.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=inches, layout="constrained")
        draw(figure.subplots())
        figure.savefig(drawn, format="svg", transparent=True)
    root = ElementTree.fromstring(drawn.getvalue())
    for element in list(root.iter()):
        # HTML needs no namespaces, and the style sheet and group names would leak into the whole page.
        element[:] = [child for child in element if _local(child.tag) not in ("metadata", "style")]
        element.tag = _local(element.tag)
        element.attrib = {
            _local(key): value for key, value in element.items() if (element.tag, key) != ("g", "id")
        }
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": description}
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _local(name: str) -> str:
    """An XML name without its namespace."""
    return name.rpartition("}")[2]

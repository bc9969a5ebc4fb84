"""The plots of the report. Each has these parameters, and returns the Matplotlib axes that it drew on.

Parameters
----------
simulation : Simulation
ax : matplotlib.axes.Axes, optional
    New ones by default.
"""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from askless.core.errors import AsklessError
from askless.evaluation import patterns
from askless.evaluation.baselines import IN_USE, POLICY, Point, rivals_of_curve
from askless.fitted.model import Model
from askless.fitted.spending import between
from askless.report.simulation import Simulation
from askless.tasks.metrics import BASELINE_TITLES, EVERYTHING, FIXED, MEAN_COST, RANDOM, STAGED

__all__ = ["calibration", "costs", "curve", "decision_curve", "paths", "purchases"]

BLUE, ORANGE, GREY, INK, FAINT = "#1f5fa8", "#c8620a", "#7b8491", "#1c2430", "#e4e8ee"
GREEN = "#17693f"
_LINES: dict[str, dict[str, Any]] = {
    POLICY: {"label": "The policy", "color": BLUE, "marker": "o", "linewidth": 2, "zorder": 4},
    STAGED: {"label": BASELINE_TITLES[STAGED], "color": GREEN, "marker": "^", "linestyle": "-.", "zorder": 3},
    FIXED: {"label": BASELINE_TITLES[FIXED], "color": ORANGE, "marker": "s", "linestyle": "--", "zorder": 3},
    RANDOM: {"label": BASELINE_TITLES[RANDOM], "color": GREY, "linestyle": ":"},
}
LETTERS_PER_INCH = 12
"""About how many small letters fit in an inch of the plot, allowing for the names of the rows."""
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Options for any text that holds a user's words, so that Matplotlib does not read $ as mathematics."""


def curve(simulation: Simulation, ax: Axes | None = None) -> Axes:
    """Quality against mean cost, with 95% intervals, for the policy and its baselines."""
    curves = simulation._assessment.curves
    ax = tidy_axes(ax)
    for name, style in _LINES.items():
        if name not in curves.points:
            continue
        cost, value, low, high = _columns(curves.points[name])
        ax.fill_between(cost, low, high, color=style["color"], alpha=0.13, linewidth=0)
        ax.plot(cost, value, markersize=3.5, **style)
    (cost_in_full, in_full) = curves.points[EVERYTHING][0]
    (spent, own) = curves.points[IN_USE][0]
    label = f"All features, at {MEAN_COST.show(cost_in_full)}"
    ax.axhline(in_full.value, color=INK, linewidth=1, linestyle=(0, (6, 3)), label=label)
    ax.plot(spent, own.value, "o", markersize=11, mfc="none", mec=INK, mew=1.6, zorder=5, label="As set now")
    metric = curves.metric
    ax.set_xlabel("Mean cost per case")
    ax.set_ylabel(f"{metric.title} ({'higher' if metric.higher_is_better else 'lower'} is better)")
    if metric.is_share:
        _in_percent(ax.yaxis)
    legend_above(ax, 3)
    return ax


def held_out(model: Model, ax: Axes) -> Axes:
    """What the fit measured: the loss of its policies and of the two orders at each mean cost."""
    ax = tidy_axes(ax)
    task = model.task
    plans = [model.plans[winner] for winner in model.winners]
    losses = [
        between(plan.losses, plan.curve.position(at)) for plan, at in zip(plans, model.levels, strict=True)
    ]
    ax.plot(model.levels, losses, markersize=0, **_LINES[POLICY])
    for name, plan in rivals_of_curve(model).items():
        # A staged order has hundreds of points, whose markers would hide the lines.
        ax.plot(plan.curve.costs, plan.losses, markersize=0 if name == STAGED else 3.5, **_LINES[name])
    if model.usual_cost is not None and model.terms.same_as(model.fit_terms):
        ax.axvline(model.usual_cost, color=INK, linewidth=1, label="As set now")
    ax.yaxis.set_major_formatter(lambda loss, _: task.loss_text(loss, model.baseline.losses[0]))
    ax.set(xlabel="Mean cost per case", ylabel=f"{task.loss_name} on held-out rows")
    legend_above(ax, 4)
    return ax


def decision_curve(simulation: Simulation, ax: Axes | None = None) -> Axes:
    """The net benefit of acting on the policy's chances, by the risk from which one would act."""
    if not (curves := patterns.decision_curves(simulation._assessment)):
        raise AsklessError(
            "A decision curve needs true classes and a finding. Simulate with y and positive=."
        )
    ax = tidy_axes(ax)
    top = max(found.value for curve in curves.values() for found in curve.values())
    for (title, points), colour in zip(curves.items(), (BLUE, INK, ORANGE, GREY), strict=False):
        risk, value, low, high = _columns([Point(*pair) for pair in points.items()])
        ax.plot(risk, value, color=colour, label=title, linestyle="-" if colour == BLUE else "--")
        if colour == BLUE:
            ax.fill_between(risk, low, high, color=BLUE, alpha=0.13, linewidth=0)
    ax.set(xlabel="Risk from which one would act", ylabel="Net true findings in 1,000 cases")
    ax.set_ylim(-0.1 * max(top, 1), 1.25 * max(top, 1))
    _in_percent(ax.xaxis)
    legend_above(ax, 4)
    return ax


def paths(simulation: Simulation, ax: Axes | None = None, count: int = 6) -> Axes:
    """The share of cases that took each of the commonest paths."""
    found = patterns.commonest_paths(simulation._assessment, count)
    ax = tidy_axes(ax, grid="x")
    chains = [[*map(shortened, path.purchases), *["\u2026"] * path.goes_on] for path in found]
    labels = [textwrap.fill(" \u2192 ".join(chain) or "(nothing)", 40) for chain in chains]
    ax.barh(range(len(found)), [path.share for path in found], color=BLUE, height=0.6)
    ax.set_yticks(range(len(found)), labels, **LITERAL)
    ax.set_ylim(len(found) - 0.5, -0.5)
    ax.set_xlabel("Share of cases")
    _in_percent(ax.xaxis)
    return ax


def purchases(simulation: Simulation, ax: Axes | None = None, count: int = 15, classes: int = 10) -> Axes:
    """How often each of the `count` commonest features was bought, in all and for the largest `classes`."""
    found = patterns.purchases(simulation._assessment, classes)
    ax = tidy_axes(ax, grid=None)
    if not found.items:
        ax.text(0.5, 0.5, "Nothing was bought", ha="center", transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    shares = np.column_stack([found.overall, *found.shares.values()])[:count]
    colours = LinearSegmentedColormap.from_list("bought", ["#f4f7fb", BLUE])
    ax.pcolormesh(shares, cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=1.5)
    for (row, column), share in np.ndenumerate(shares):
        text = "<1%" if 0 < share < 0.005 else f"{share:.0%}" if share else ""
        colour = "white" if share > 0.65 else INK
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", fontsize="small", color=colour)
    _head_columns(ax, ["All", *map(shortened, found.shares)])
    ax.set_yticks(np.arange(len(shares)) + 0.5, map(shortened, found.items[:count]), **LITERAL)
    ax.set_ylim(len(shares), 0)
    ax.set_xlabel(shortened(found.segmented_by, 40), **LITERAL)
    ax.xaxis.set_label_position("top")
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    return ax


def _head_columns(ax: Axes, headings: list[str]) -> None:
    """Break headings between words only. If a word is wider than its column, turn them all."""
    room = max(1, int(LETTERS_PER_INCH * ax.bbox.width / ax.figure.dpi / len(headings)))
    fits = all(len(word) <= room for heading in headings for word in heading.split())
    texts = (
        [textwrap.fill(heading, room, break_on_hyphens=False) for heading in headings] if fits else headings
    )
    ax.set_xticks(np.arange(len(texts)) + 0.5, texts, fontsize="small", rotation=0 if fits else 90, **LITERAL)


def costs(simulation: Simulation, ax: Axes | None = None) -> Axes:
    """The spread of the cost per case."""
    bills = simulation.costs
    sampling = simulation._assessment.cases.sampling
    ax = tidy_axes(ax)
    weights = sampling.row_weights(len(bills))
    mean = float(sampling.mean(bills))
    whole = bool((bills == bills.round()).all()) and bills.max() <= 60
    edges = np.arange(bills.max() + 2) - 0.5 if whole else np.linspace(0, bills.max(), 25)
    ax.hist(bills, edges.tolist(), weights=weights / weights.sum(), color=BLUE, rwidth=0.88)
    ax.axvline(mean, color=ORANGE, linestyle="--", label=f"Mean, {MEAN_COST.show(mean)}")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=whole, steps=[1, 2, 5, 10]))
    ax.set(xlabel="Cost of a case", ylabel="Share of cases")
    _in_percent(ax.yaxis)
    ax.legend(frameon=False, fontsize="small")
    return ax


def calibration(simulation: Simulation, ax: Axes | None = None) -> Axes:
    """What the model stated where it stopped against what happened, with 95% intervals."""
    if not (found := patterns.calibration(simulation._assessment)):
        raise AsklessError("A calibration plot needs true classes or numbers. Simulate with y.")
    (statements, bins) = found
    ax = tidy_axes(ax, grid="both")
    stated, value, low, high = _columns([Point(one.stated, one.observed) for one in bins])
    sizes = np.array([one.cases for one in bins])
    ax.axline((stated[0], stated[0]), slope=1, color=GREY, linewidth=1, linestyle="--")
    ax.vlines(stated, low, high, color=BLUE, linewidth=1.2, alpha=0.6)
    ax.scatter(stated, value, 14 + 70 * np.sqrt(sizes / sizes.max()), color=BLUE, zorder=3)
    if statements.are_chances:
        ax.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
        _in_percent(ax.xaxis)
        _in_percent(ax.yaxis)
    ax.set_xlabel(shortened(statements.titles[0], 48), **LITERAL)
    ax.set_ylabel(shortened(statements.titles[1], 34), **LITERAL)
    return ax


def tidy_axes(ax: Axes | None, grid: Any = "y") -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(color=GREY)
    if grid:
        ax.grid(axis=grid, color=FAINT)
        ax.set_axisbelow(True)
    return ax


def legend_above(ax: Axes, columns: int) -> None:
    place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": columns}
    ax.legend(**place, frameon=False, columnspacing=1, handlelength=1.5, fontsize="small")


def _columns(points: list[Point]) -> np.ndarray:
    """Four arrays: the points' positions, their values, and the two ends of their intervals."""
    return np.array([(place, *found) for place, found in points]).T


def _in_percent(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):zg}%")


def shortened(text: str, most: int = 24) -> str:
    """Cut the middle, since long names often differ at their ends."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most - 8]}\u2026{text[-7:]}"


def printable(text: str) -> str:
    """Spell out control characters, which could reorder a line or break a drawing."""
    return "".join(
        sign if sign.isprintable() else " " if sign.isspace() else ascii(sign)[1:-1] for sign in text
    )

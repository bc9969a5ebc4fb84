"""Tables and plots from saved results."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from askless.core.sampling import Sampling
from benchmarks.aaco.plan import ALL, PURCHASES
from benchmarks.common import markdown, save, share_cell

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "os^vDP"


class Curve(NamedTuple):
    """One line's results. `right` and `features` have shape (levels, cases)."""

    levels: tuple[float, ...]
    right: np.ndarray
    features: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None
    by_class: np.ndarray | None
    seconds: float

    @classmethod
    def of(cls, levels, blocks):
        def each(key):
            return [block[key] for block in blocks]

        joined = (np.hstack(each(key)) for key in ("right", "features", "labels"))
        groups = np.hstack(each("groups")) if "groups" in blocks[0] else None
        by_class = np.sum(each("by_class"), axis=0) if "by_class" in blocks[0] else None
        return cls(levels, *joined, groups, by_class, sum(each("seconds")))


def write(experiments, blocks, folder):
    """Write tables.md and the plots for the experiments that have results, and return the tables."""
    sections = []
    for key, experiment in experiments.items():
        curves = {
            name: Curve.of(line.levels, found)
            for name, line in experiment.lines.items()
            if (found := blocks.get(f"{experiment.data}: {name}"))
        }
        if curves:
            sections += [f"## {experiment.title}", table(curves)]
        if any(len(curve.levels) > 1 for curve in curves.values()):
            plot_curves(experiment.title, curves).savefig(folder / f"{key}.png")
        name, level = PURCHASES.get(key, (None, None))
        if name in curves:
            title = f"{name} at weight {level} (figure 9)"
            index = curves[name].levels.index(level)
            sections += [f"Features by class, {title}:", class_table(curves[name], index)]
            plot_purchases(title, curves[name], index).savefig(folder / f"{key}_purchases.png")
    save(folder / "tables.md", text := "\n\n".join(sections))
    return text


def mean_cell(counts, groups=None):
    return "{:.1f} ({:.1f}-{:.1f})".format(*Sampling(groups=groups).estimate_mean(counts.astype(float)))


def table(curves):
    header = [
        "Line",
        "Cases",
        "Weight or count",
        "Accuracy (95%)",
        "Features (95%)",
        "CPU s per 1,000, all levels",
    ]
    rows = [
        [
            name,
            len(right),
            level,
            share_cell(right, curve.groups),
            mean_cell(features, curve.groups),
            f"{1000 * curve.seconds / len(right):.1f}",
        ]
        for name, curve in curves.items()
        for level, right, features in zip(curve.levels, curve.right, curve.features, strict=True)
    ]
    return markdown(header, rows)


def class_table(curve, level):
    parts = {label: curve.features[level, curve.labels == label] for label in np.unique(curve.labels)}
    rows = [[label, len(part), mean_cell(part), part.max()] for label, part in parts.items()]
    return markdown(["Class", "Cases", "Features (95%)", "Most"], rows)


def plot_curves(title, curves):
    figure = Figure((7, 3.4), dpi=90, layout="constrained")
    axes = figure.subplots()
    styles = zip(COLOURS, MARKERS, strict=True)
    dashes = iter(("--", ":"))
    for name, curve in curves.items():
        estimate = Sampling(groups=curve.groups).estimate_share
        shares, lows, highs = np.transpose([estimate(1.0 * right) for right in curve.right])
        if name.startswith(ALL):
            axes.axhline(shares[0], color="0.35", linestyle=next(dashes), linewidth=1, label=name)
            continue
        (colour, marker) = next(styles)
        counts = curve.features.mean(axis=1)
        # Points that buy nothing stay in the tables; here they would squash the rest.
        shown = counts > 0
        axes.plot(counts[shown], shares[shown], color=colour, marker=marker, markersize=4, label=name)
        axes.vlines(counts[shown], lows[shown], highs[shown], color=colour, alpha=0.3)
    axes.set(title=title, xlabel="Mean features bought", ylabel="Accuracy, with 95% intervals")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return figure


def plot_purchases(title, curve, level):
    figure = Figure((7, 2.8), dpi=90, layout="constrained")
    axes = figure.subplots()
    if curve.by_class is None:
        counts = curve.features[level]
        axes.hist(counts, np.arange(counts.max() + 2) - 0.5, color=COLOURS[0])
        axes.set(title=title, xlabel="Features bought", ylabel="Cases")
        return figure
    bought = curve.by_class[level]
    shares = bought / np.maximum(np.bincount(curve.labels, minlength=len(bought)), 1)[:, None]
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto"), label="Share that bought it"
    )
    axes.set(title=title, xlabel="Feature", ylabel="Class", xticks=range(shares.shape[1]))
    return figure

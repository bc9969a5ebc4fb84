"""The experiments: which lines each has, at which cost weights or counts, and on how many cases."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.aaco import lines
from benchmarks.aaco.speed import WEIGHT as TABLE_1_WEIGHT
from benchmarks.aaco.variants import GreedySearch


class Line(NamedTuple):
    make: Callable
    levels: tuple[float, ...]
    cases: int


class Experiment(NamedTuple):
    """Lines of the same name on the same data are one line, which is run once."""

    title: str
    data: str
    lines: dict[str, Line]


CUBE = (0.4, 0.3, 0.2, 0.12, 0.06, 0.03)
GRID = (0.06, 0.05, 0.04, 0.02, 0.01, 0.004)
GAS = (0.1, 0.06, 0.04, 0.02, 0.005)
BIG_FIVE = (0.25, 0.15, 0.08, 0.04, 0.025)
MNIST = (0.16, 0.08, 0.04)
PIXELS = (5, 10, 15, 20)
ALL = "All features"


def baselines(counts, columns, cases):
    return {"Static": Line(lines.static, counts, cases), ALL: Line(lines.everything, (columns,), cases)}


def ablations(weights, counts, cases, demonstrations, subsets=10_000):
    fixed = partial(lines.fixed_count, weight=weights[len(weights) // 2], subsets=subsets)
    cloned = partial(lines.cloned, demonstrations=demonstrations, subsets=subsets)
    return {
        "AACO, greedy": Line(lines.greedy, weights, cases),
        "AACO, fixed count": Line(fixed, counts, cases),
        "AACO + cloning": Line(cloned, weights, cases),
        "Cheating + cloning": Line(partial(cloned, cheating=True), weights, cases),
        "Greedy cheating + cloning": Line(
            partial(cloned, cheating=True, search=GreedySearch()), weights, cases
        ),
    }


def table(weights, cases):
    return {"AACO": Line(lines.aaco, weights, cases), "askless default": Line(lines.default, weights, cases)}


def digits(subsets, cases):
    return {f"AACO, {subsets:,} subsets": Line(partial(lines.aaco, subsets=subsets), MNIST, cases)}


def timing(data, weight, cases):
    """One weight alone, as a sweep shares its searches."""
    return Experiment(
        f"Run time on {data} (table 2)", data, {"AACO, timed": Line(lines.aaco, (weight,), cases)}
    )


def cube_ladder(cases):
    return {
        "ACO": Line(partial(lines.bayes, true_scenarios=True), CUBE, cases),
        "ACO-knn": Line(lines.bayes, CUBE, cases),
        "ACO-knn+10k": Line(partial(lines.bayes, every_subset=False), CUBE, cases),
        **table(CUBE, cases),
        **baselines((3, 4, 5, 6, 7, 8), 20, cases),
        f"{ALL}, true classifier": Line(partial(lines.everything, true_classifier=True), (20,), cases),
    }


COUNTS = (2, 3, 4, 5, 6, 7, 8)
EXPERIMENTS = {
    "cube": Experiment("CUBE (figure 3)", "cube", cube_ladder(800)),
    "neighbours": Experiment(
        "CUBE by k (table 1)",
        "cube",
        {f"k={k}": Line(partial(lines.aaco, k=k), (TABLE_1_WEIGHT,), 300) for k in (5, 10, 25, 50)},
    ),
    "grid": Experiment(
        "Grid (figure 2)",
        "grid",
        table(GRID, 1000)
        | {"AACO, answers per subset": Line(lines.per_subset, (0.04,), 1000)}
        | baselines(COUNTS, 11, 1000),
    ),
    "grid_ablations": Experiment(
        "Grid, ablations (figure 11)",
        "grid",
        {"AACO": Line(lines.aaco, GRID, 1000)} | ablations(GRID, COUNTS, 1000, 600),
    ),
    "grid_time": timing("grid", 0.04, 300),
    "gas": Experiment("Gas (figure 2)", "gas", table(GAS, 1000) | baselines(COUNTS, 10, 1000)),
    "gas_ablations": Experiment(
        "Gas, ablations (figure 11)",
        "gas",
        {"AACO": Line(lines.aaco, GAS, 1000)} | ablations(GAS, COUNTS, 1000, 300),
    ),
    "gas_time": timing("gas", 0.06, 300),
    "big5": Experiment(
        "Big Five (figure 5)",
        "big5",
        table(BIG_FIVE, 300)
        | {"Rescale": Line(lines.rescale, (*COUNTS, 10), 300)}
        | baselines((*COUNTS, 10), 50, 300),
    ),
    "mnist256": Experiment(
        "MNIST-256 by subsets (figures 2 and 10)",
        "mnist256",
        digits(10, 300)
        | digits(100, 300)
        | digits(1000, 200)
        | digits(10_000, 80)
        | baselines(PIXELS, 256, 300),
    ),
    "mnist256_ablations": Experiment(
        "MNIST-256, ablations with 100 subsets (figure 11)",
        "mnist256",
        digits(100, 300) | ablations(MNIST, PIXELS, 300, 400, subsets=100),
    ),
    "mnist256_time": timing("mnist256", 0.04, 20),
    "mnist784": Experiment(
        "MNIST-784 (figure 6)",
        "mnist784",
        digits(1000, 100)
        | {f"AACO, greedy, k={k}": Line(partial(lines.greedy, k=k), MNIST, 400) for k in (5, 50)}
        | baselines(PIXELS, 784, 200),
    ),
}
QUICK_EXPERIMENTS = {
    "cube": Experiment("A small generated CUBE", "cube", cube_ladder(20)),
    "cube_ablations": Experiment(
        "The same, ablations",
        "cube",
        {"AACO, answers per subset": Line(lines.per_subset, (0.2,), 4)} | ablations(CUBE[2:4], COUNTS, 20, 6),
    ),
}
PURCHASES = {"cube": ("AACO", TABLE_1_WEIGHT), "mnist256": ("AACO, 1,000 subsets", 0.04)}
"""For figure 9: per experiment, the line and level whose purchases are shown."""

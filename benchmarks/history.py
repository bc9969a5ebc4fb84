"""How well `as_live` recovers the bill and the accuracy from rows whose cells were ordered selectively.

A model is fitted on gappy training rows. Each draw takes test rows at random and hides cells anew. The truth
is what the same model does with all the complete test rows.
"""

import numpy as np

import askless
from benchmarks.common import command_line, markdown, on_two_cores
from benchmarks.datasets import load

MEAN_COSTS = {"cube": 5, "spam": 4, "grid": 6}
KEYS = ("mean_cost", "accuracy")
DRAWN_ROWS = 1500
ALWAYS_RECORDED = 2


def hidden(table, rng, by_own_value=False):
    """Hide 40% of the cells, with a chance that rises with one of the first columns, or with the cell."""
    ranks = table.rank(pct=True).to_numpy()
    drivers = ranks if by_own_value else ranks[:, np.arange(table.shape[1]) % ALWAYS_RECORDED]
    is_hidden = rng.random(table.shape) < (0.8 * drivers if by_own_value else 0.2 + 0.4 * drivers)
    is_hidden[:, :ALWAYS_RECORDED] = False
    return table.mask(is_hidden)


def measure(name, draws, effort, by_own_value=False):
    data = load(name)
    rng = np.random.default_rng(0)
    model = askless.AcquisitionClassifier(mean_cost=MEAN_COSTS[name], as_live=True, effort=effort)
    model.fit(hidden(data.x_train, rng, by_own_value), data.y_train)
    truth = model.simulate(data.x_test, data.y_test).metrics
    found = {False: [], True: []}
    for _ in range(draws):
        rows = rng.integers(len(data.y_test), size=min(DRAWN_ROWS, len(data.y_test)))
        gappy = hidden(data.x_test.iloc[rows], rng, by_own_value)
        for as_live, runs in found.items():
            runs.append(
                model.simulate(gappy, data.y_test[rows], as_live=as_live, as_recorded=not as_live).metrics
            )
    rows = []
    for key in KEYS:
        plain, mended = (np.mean([run[key] for run in runs]) for runs in found.values())
        held = sum(run[f"{key}_low"] <= truth[key] <= run[f"{key}_high"] for run in found[True])
        title = name + ", by its own value" * by_own_value
        figures = (f"{value:.3f}" for value in (truth[key], plain, mended))
        rows.append([title, key, *figures, f"{held} of {draws}"])
    return rows


def physionet(as_live, effort):
    data = load("physionet")
    model = askless.AcquisitionClassifier(
        mean_cost=8, as_live=as_live, as_recorded=not as_live, effort=effort
    )
    model.fit(data.x_train, data.y_train)
    runs = [
        model.simulate(data.x_test, data.y_test, as_live=way, as_recorded=not way).metrics
        for way in (False, True)
    ]
    return [f"as_live={as_live}", *(f"{run['auroc']:.3f} at {run['mean_cost']:.2f}" for run in runs)]


def main(arguments=None):
    parser = command_line(__doc__)
    names = [*MEAN_COSTS, "failing", "physionet"]
    parser.add_argument("--sets", nargs="+", choices=names, default=names)
    parser.add_argument("--draws", type=int, default=40)
    options = parser.parse_args(arguments)
    effort = 0.02 if options.quick else 1
    jobs = [(name, options.draws, effort) for name in MEAN_COSTS if name in options.sets]
    jobs += [("cube", min(options.draws, 10), effort, True)] * ("failing" in options.sets)
    rows = [row for pair in on_two_cores(measure, jobs) for row in pair]
    print(markdown(["Set", "Figure", "Truth", "As recorded", "As live", "Intervals that hold"], rows))
    if "physionet" in options.sets:
        rows = on_two_cores(physionet, [(False, effort), (True, effort)])
        print(markdown(["PhysioNet, fitted with", "AUROC as recorded", "As live"], rows))


if __name__ == "__main__":
    main()

"""The three tables of the SEFA paper (Norcliffe et al., 2025), by its own measure.

That is the mean of the metric over hard budgets of one feature, two, and so on up to all. One model is fitted
without a budget, and each cap is set afterwards.
"""

import time
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.common import command_line, markdown, on_two_cores
from benchmarks.datasets import load

PIXELS = (153, 154, 210, 211, 243, 269, 271, 295, 327, 348, 350, 375, 405, 409, 427, 430, 461, 514, 543, 655)


def with_features(data, change):
    return replace(data, x_train=change(data.x_train), x_test=change(data.x_test))


def bank():
    def merge_dates(table):
        dates = pd.to_datetime("2001 " + table.month + " " + table.day.astype(str), format="%Y %b %d")
        return table.drop(columns="month").assign(day=dates.dt.day_of_year)

    return with_features(load("bank"), merge_dates)


def california():
    def per_household(table):
        totals = ["total_rooms", "total_bedrooms", "population"]
        shares = table[totals].div(table.households, axis=0).set_axis(["rooms", "bedrooms", "people"], axis=1)
        return table.drop(columns=["total_rooms", "total_bedrooms", "households"]).join(shares)

    data = with_features(load("california"), per_household)
    edges = np.quantile(data.y_train, [0.25, 0.5, 0.75])
    classes = {part: np.digitize(getattr(data, part), edges) for part in ("y_train", "y_test")}
    return replace(data, regression=False, **classes)


def mnist():
    return with_features(load("mnist"), lambda table: table.iloc[:, list(PIXELS)])


TABLES = {
    "bank": (bank, "auroc", 0.919, 0.907),
    "California": (california, "accuracy", 0.676, 0.661),
    "MNIST at 20 pixels": (mnist, "accuracy", 0.761, 0.731),
}
"""Each with its metric, and the figures that are quoted for SEFA and DIME."""


def measure(name, seed, effort):
    make, metric, *_ = TABLES[name]
    data = make()
    start = time.process_time()
    model = data.fit(random_state=seed, effort=effort)
    seconds = time.process_time() - start
    caps = range(1, data.x_train.shape[1] + 1)
    scores = [model.adjust(max_cost=cap).simulate(data.x_test, data.y_test).metrics[metric] for cap in caps]
    return {
        "table": name,
        "score": float(np.mean(scores)),
        "seconds": seconds,
        "by cap": np.round(scores, 3).tolist(),
    }


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args(arguments)
    jobs = [(name, seed, 1) for seed in range(options.seeds) for name in options.tables]
    records = pd.DataFrame(on_two_cores(measure, [("California", 0, 0.02)] if options.quick else jobs))
    means = records.groupby("table", sort=False)[["score", "seconds"]].mean()
    rows = [
        [name, *TABLES[name][1:], f"{score:.3f}", f"{seconds:.0f}"]
        for name, score, seconds in means.itertuples()
    ]
    print(markdown(["Table", "Metric", "SEFA", "DIME", "askless", "Fit, CPU s"], rows))


if __name__ == "__main__":
    main()

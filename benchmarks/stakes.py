"""Loans of different sizes: what is spent on each quarter of them, and what it all comes to."""

import time

import lightgbm
import numpy as np

from benchmarks.common import command_line, markdown
from benchmarks.datasets import load

ERROR_COSTS = np.array([[0, 0.2], [0.5, 0]])
"""Per unit lent, by truth and answer: refusing a good loan, and granting a bad one."""


def on_all_panels(data):
    """LightGBM with every field, and each test loan's answer of the least expected loss."""
    texts = dict.fromkeys(data.x_train.select_dtypes(exclude="number"), "category")
    trees = lightgbm.LGBMClassifier(n_estimators=250, num_leaves=8, learning_rate=0.03, verbose=-1)
    trees.fit(data.x_train.astype(texts), data.y_train)
    return trees, (trees.predict_proba(data.x_test.astype(texts)) @ ERROR_COSTS).argmin(axis=1)


def row(name, data, bills, answers, seconds=""):
    amounts = data.x_test["amount"].to_numpy()
    low, high = np.quantile(amounts, [0.25, 0.75])
    mistakes = amounts * ERROR_COSTS[np.asarray(data.y_test), answers]
    figures = bills[amounts <= low], bills[amounts >= high], bills, mistakes, bills + mistakes
    return [name, *(f"{figure.mean():,.0f}" for figure in figures), seconds]


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args(arguments)
    data = load("lending")
    trees, answers = on_all_panels(data)
    variants = {f"`auto`, seed {seed}": {"random_state": seed} for seed in range(options.seeds)}
    variants |= {"`protocol`": {"policy": "protocol"}, "`--trees`": {"trees": trees}}
    rows = []
    for name, settings in list(variants.items())[: 1 if options.quick else None]:
        start = time.process_time()
        model = data.fit(
            error_costs=ERROR_COSTS, stake="amount", effort=0.02 if options.quick else 1, **settings
        )
        seconds = f"{time.process_time() - start:.0f}"
        run = model.simulate(data.x_test)
        rows.append(row(name, data, run.costs, run.predictions, seconds))
    in_full = np.full(len(answers), model._model.market.full_price)
    rows.append(row("LightGBM on all panels", data, in_full, answers))
    header = ["Policy", "Spent on the smallest quarter", "On the largest", "On all", "Mistakes", "Total"]
    print(markdown([*header, "Fit, CPU s"], rows))


if __name__ == "__main__":
    main()

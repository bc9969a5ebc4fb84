"""Several scales from one interview, beside the best fixed form: forward selection with a linear model.

Errors are the mean over scales of the test RMSE, in standard deviations of the test scores.
"""

import time

import numpy as np
import pandas as pd

import askless
from benchmarks.common import command_line, markdown, on_two_cores
from benchmarks.datasets import DATA, load

LENGTHS = {"big5": (15, 20, 25), "spi": (15, 20, 30), "spi-narrow": (40, 54)}


def questionnaire(name, tuning=False):
    """The training and test answers, and the key."""
    if name == "big5":
        data = load("big5", tuning)
        items = pd.read_csv(DATA / "big5/items.csv")
        signs = np.where(items.key == "+", 1, -1)
        return (
            data.x_train,
            data.x_test,
            pd.DataFrame({"scale": items.trait, "item": items.item, "sign": signs}),
        )
    train, test = (
        pd.read_parquet(DATA / f"spi/{part}.parquet").filter(like="q_") for part in ("train", "test")
    )
    keys = pd.read_csv(DATA / "spi" / ("scales.csv" if name == "spi" else "narrow-scales.csv"))
    return (train[:-640], train[-640:], keys) if tuning else (train, test, keys)


def signed_sums(answers, keys):
    signs = keys.pivot(index="item", columns="scale", values="sign").reindex(answers.columns).fillna(0)
    return answers.to_numpy(float) @ signs.to_numpy()


def fixed_form(train, test, keys, length):
    x = train.to_numpy(float)
    y = signed_sums(train, keys)
    rest = x - x.mean(axis=0)
    left = (y - y.mean(axis=0)) / y.std(axis=0)
    chosen = []
    for _ in range(length):
        sizes = (rest**2).sum(axis=0)
        chosen.append(
            int((((rest.T @ left) ** 2).sum(axis=1) / np.where(sizes > 1e-6, sizes, np.inf)).argmax())
        )
        unit = rest[:, [chosen[-1]]] / np.sqrt(sizes[chosen[-1]])
        rest = rest - unit @ (unit.T @ rest)
        left = left - unit @ (unit.T @ left)
    slopes = np.linalg.lstsq(np.insert(x[:, chosen], 0, 1, axis=1), y)[0]
    truth = signed_sums(test, keys)
    misses = np.insert(test.to_numpy(float)[:, chosen], 0, 1, axis=1) @ slopes - truth
    return (np.sqrt((misses**2).mean(axis=0)) / truth.std(axis=0)).mean()


def step_milliseconds(model, answers):
    """The slowest step of one interview."""
    known = {}
    slowest = 0
    while True:
        start = time.perf_counter()
        step = model.next(known)
        slowest = max(slowest, time.perf_counter() - start)
        if step.action == "stop":
            return 1000 * slowest
        known[step.feature] = answers[step.feature]


def measure(name, length, options):
    train, test, keys = questionnaire(name, options.tuning)
    train, test = (train[:300], test[:50]) if options.quick else (train, test)
    spreads = dict(zip(sorted(set(keys.scale)), signed_sums(test, keys).std(axis=0), strict=True))
    runs = []
    for seed in range(options.seeds):
        start = time.process_time()
        effort = 0.05 if options.quick else 1
        model = askless.AcquisitionRegressor(scales=keys, mean_cost=length, random_state=seed, effort=effort)
        model.fit(train)
        seconds = time.process_time() - start
        found = model.simulate(test).metrics
        error = np.mean([own["rmse"] / spreads[scale] for scale, own in found["targets"].items()])
        coverage = np.mean([own["coverage"] for own in found["targets"].values()])
        runs.append([error, found["mean_cost"], coverage, seconds, step_milliseconds(model, test.iloc[0])])
    error, items, coverage, seconds, step = np.mean(runs, axis=0)
    peer = fixed_form(train, test, keys, length)
    cells = f"{error:.3f} at {items:.1f}", f"{peer:.3f}", f"{error / peer - 1:+.1%}", f"{coverage:.1%}"
    return [f"{name}, {len(spreads)} scales", length, *cells, f"{seconds:.0f}", f"{step:.1f}"]


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--sets", nargs="+", choices=LENGTHS, default=list(LENGTHS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tuning", action="store_true", help="score training rows that are held out")
    options = parser.parse_args(arguments)
    header = [
        "Set",
        "Items",
        "askless",
        "Fixed form",
        "Gap",
        "95% intervals hold",
        "Fit, CPU s",
        "Slowest step, ms",
    ]
    jobs = [(name, length, options) for name in options.sets for length in LENGTHS[name]]
    print(markdown(header, on_two_cores(measure, jobs[:1] if options.quick else jobs)))


if __name__ == "__main__":
    main()

"""Readable protocols, rounds, operating points and volunteered features, on the test rows."""

import time

import numpy as np
import pandas as pd

import askless
from benchmarks.common import command_line, markdown, on_two_cores
from benchmarks.datasets import DATA, Dataset, load

PROMISED = 0.9
ROWS = {
    "protocols": [
        (name, {"policy": "protocol", "mean_cost": cost, "max_leaves": leaves})
        for name, cost, leaves in [
            ("thyroid", 25, 15),
            ("spam", 4, 16),
            ("spam", 4, 64),
            ("grid", 6, 64),
            ("cube", 5, 64),
            ("big5", 5, 64),
        ]
    ],
    "rounds": [
        ("cube", {"mean_cost": 5, "max_rounds": 3}),
        ("thyroid", {"mean_cost": 27, "max_rounds": 2}),
        ("spam", {"mean_cost": 4, "max_rounds": 2}),
    ],
    "points": [
        ("thyroid", {"mean_cost": 25, "positive": [1, 2], "sensitivity": 0.98}),
        ("spam", {"mean_cost": 4, "positive": [1], "sensitivity": 0.95}),
        ("physionet", {"mean_cost": 8, "positive": [1], "sensitivity": 0.95}),
        ("bank", {"mean_cost": 4, "positive": ["yes"], "sensitivity": 0.95}),
    ],
    "volunteered": [("dxy", {"mean_cost": 3, "volunteered": "volunteered"})],
}


def dataset(name, tuning):
    if name != "dxy":
        return load(name, tuning)
    train, test = (pd.read_parquet(DATA / f"symptoms_dxy/{part}.parquet") for part in ("train", "test"))
    if tuning:
        train, test = train.drop(train.index[::4]), train[::4]
    return Dataset(train.drop(columns="disease"), train.disease, test.drop(columns="disease"), test.disease)


def specificity_at(model, run, truth, positive, sensitivity):
    """With the threshold moved on these very rows until it finds that share."""
    scores = run.probabilities[:, np.isin(model.classes_, positive)].sum(axis=1)
    is_positive = np.isin(truth, positive)
    return (scores[~is_positive] < np.quantile(scores[is_positive], 1 - sensitivity, method="lower")).mean()


def measure(data, terms, seed, effort):
    shared = {"costs": data.costs, "as_recorded": data.as_recorded, "random_state": seed, "effort": effort}
    start = time.process_time()
    model = askless.AcquisitionClassifier(**terms, **shared).fit(data.x_train, data.y_train)
    seconds = time.process_time() - start
    run = model.simulate(data.x_test, data.y_test)
    found = {
        key: run.metrics.get(key, np.nan) for key in ("accuracy", "mean_cost", "sensitivity", "specificity")
    }
    found["moved"] = np.nan
    if "sensitivity" in terms:
        plain = askless.AcquisitionClassifier(mean_cost=terms["mean_cost"], **shared).fit(
            data.x_train, data.y_train
        )
        run = plain.simulate(data.x_test)
        found["moved"] = specificity_at(plain, run, data.y_test, terms["positive"], found["sensitivity"])
    return [*found.values(), seconds], model.policy_


def table_row(name, terms, options):
    data = dataset(name, options.tuning)
    effort = 0.02 if options.quick else 1
    figures, policies = zip(
        *(measure(data, terms, seed, effort) for seed in range(options.seeds)), strict=True
    )
    *shares, seconds = np.mean(figures, axis=0)
    asked = ", ".join(f"{key} {value}" for key, value in terms.items() if key != "policy")
    cells = ["" if np.isnan(share) else f"{share:.4f}" for share in shares]
    return [name, asked, *cells, f"{seconds:.0f}", ", ".join(sorted(set(policies)))]


def is_promise_kept(seed):
    """Whether a whole fit on a draw from a known world finds as many of the ill as it promised."""
    rng = np.random.default_rng(seed)
    shifts = np.array([2.0, 1.0])
    y = rng.random(1000) < 0.3
    terms = {"positive": True, "sensitivity": PROMISED, "mean_cost": 1.5, "effort": 0.01}
    model = askless.AcquisitionClassifier("information", predictor="circuit", **terms)
    model.fit(rng.normal(size=(1000, 2)) + np.outer(y, shifts), y)
    return model.predict(rng.normal(size=(20_000, 2)) + shifts).mean() >= PROMISED


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--kinds", nargs="+", choices=[*ROWS, "promise"], default=[*ROWS, "promise"])
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tuning", action="store_true", help="score training rows that are held out")
    options = parser.parse_args(arguments)
    jobs = [(*row, options) for kind in options.kinds for row in ROWS.get(kind, ())]
    rows = on_two_cores(table_row, [job for job in jobs if job[0] in (options.sets or job)])
    header = ["Set", "Terms", "Accuracy", "Mean cost", "Sensitivity", "Specificity", "Moved afterwards"]
    print(markdown([*header, "Fit, CPU s", "Policy"], rows))
    if "promise" in options.kinds:
        kept = list(on_two_cores(is_promise_kept, [(seed,) for seed in range(2 if options.quick else 100)]))
        print(f"A sensitivity of {PROMISED} held in {sum(kept)} of {len(kept)} draws.")


if __name__ == "__main__":
    main()

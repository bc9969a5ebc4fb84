"""The accuracy table: each policy with default options on each data set, as the mean over seeds.

Every fit is saved as it ends, so a stopped run goes on where it was. `auto` runs first.
"""

import json
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass

import numpy as np

import askless
from benchmarks.common import command_line, markdown, peak_memory, save
from benchmarks.datasets import RESULTS, load

POLICIES = ("auto", "information", "learned", "aaco", "measures", "static", "random")
SLOW_POLICY_CELLS = 40_000
"""`aaco` and `measures` take milliseconds a step, so they are tested on this many cells, or 500 rows."""


@dataclass(frozen=True)
class Row:
    dataset: str
    spending: dict
    policies: tuple = ("auto",)
    metric: str = "accuracy"
    seeds: int = 3

    def __str__(self):
        ((control, amount),) = self.spending.items()
        return f"{self.dataset}, {'mean' if control == 'mean_cost' else 'cap'} {amount:g}"


ROWS = [
    Row("cube", {"mean_cost": 5}, POLICIES),
    Row("grid", {"mean_cost": 6}, POLICIES),
    Row("spam", {"mean_cost": 4}, POLICIES),
    Row("thyroid", {"mean_cost": 26}, POLICIES),
    Row("big5", {"mean_cost": 5}, POLICIES),
    Row("context", {"max_cost": 5}, POLICIES),
    Row("physionet", {"mean_cost": 8}, POLICIES, "auroc"),
    Row("mnist", {"mean_cost": 10}, POLICIES, seeds=1),
    Row("mnist", {"max_cost": 10}, POLICIES, seeds=1),
    Row("thyroid", {"max_cost": 38}),
    Row("cube", {"mean_cost": 6}, ("aaco",)),
    Row("grid", {"mean_cost": 6.5}, ("aaco",)),
    Row("heart", {"mean_cost": 50}),
    Row("pima", {"mean_cost": 15}),
    Row("adult", {"mean_cost": 4}),
    Row("gas", {"mean_cost": 3}),
    Row("wine", {"mean_cost": 4}, metric="rmse"),
]


def measure(row, policy, seed, quick=False):
    """Fit on the training rows and simulate on the test rows, as a user would."""
    warnings.simplefilter("ignore", askless.AsklessWarning)
    data, start = load(row.dataset), time.process_time()
    kind = askless.AcquisitionRegressor if data.regression else askless.AcquisitionClassifier
    model = kind(
        policy, costs=data.costs, **row.spending, effort=0.02 if quick else 1, random_state=seed, n_jobs=1
    )
    train = slice(300 if quick else None)
    model.fit(
        data.x_train[train], data.y_train[train], groups=None if data.groups is None else data.groups[train]
    )
    seconds, peak = time.process_time() - start, peak_memory()
    few = max(500, SLOW_POLICY_CELLS // data.x_test.shape[1])
    test = slice(100 if quick else few if policy in ("aaco", "measures") else None)
    rows = data.x_test[test], data.y_test[test], None if data.test_groups is None else data.test_groups[test]
    run = model.simulate(*rows)
    return {
        "score": run.metrics[row.metric],
        "cost": run.metrics["mean_cost"],
        "winner": model.policy_,
        "fit_seconds": seconds,
        "peak_bytes": peak,
    } | (against_fixed_subset(row, model, run, rows) if policy == "auto" else {})


def against_fixed_subset(row, model, run, rows):
    """A subset's cost goes in steps, so the policy is run again at the mean cost of the nearest one."""
    fixed = run.compare()[0]
    if row.spending.get("mean_cost", fixed["mean_cost"]) != fixed["mean_cost"]:
        run = model.adjust(mean_cost=fixed["mean_cost"]).simulate(*rows)
        fixed = run.compare()[0]
    return {
        "fixed_score": fixed[row.metric],
        "fixed_cost": fixed["mean_cost"],
        "matched_score": run.metrics[row.metric],
        "matched_cost": run.metrics["mean_cost"],
        "gap": [fixed[f"{row.metric}_gap{end}"] for end in ("", "_low", "_high")],
    }


def tables(records, rows):
    def runs(row, policy):
        return [records[key] for seed in range(row.seeds) if (key := f"{row}/{policy}/{seed}") in records]

    def mean(found, key):
        return np.mean([record[key] for record in found], axis=0)

    def cell(row, policy, prefix=""):
        if not (found := runs(row, policy)):
            return ""
        partial = f" ({len(found)} of {row.seeds} seeds)" * (len(found) < row.seeds)
        return f"{mean(found, prefix + 'score'):.3f} at {mean(found, prefix + 'cost'):.1f}{partial}"

    def against_fixed(row):
        found = runs(row, "auto")
        gap, winners = (
            "{:+.3f} ({:+.3f} to {:+.3f})".format(*mean(found, "gap")),
            (r["winner"] for r in found),
        )
        return [
            row,
            row.metric,
            cell(row, "auto"),
            cell(row, "auto", "fixed_"),
            cell(row, "auto", "matched_"),
            gap,
            ", ".join(dict.fromkeys(winners)),
        ]

    singles = [row for row in rows if any(runs(row, policy) for policy in POLICIES[1:])]
    return "\n\n".join(
        [
            markdown(
                [
                    "Set",
                    "Score",
                    "`auto`",
                    "Best fixed subset",
                    "`auto` at that cost",
                    "Paired gap (95% interval)",
                    "Won by",
                ],
                [against_fixed(row) for row in rows if runs(row, "auto")],
            ),
            markdown(
                ["Set", *(f"`{policy}`" for policy in POLICIES[1:])],
                [[row, *(cell(row, policy) for policy in POLICIES[1:])] for row in singles],
            ),
        ]
    )


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--sets", nargs="+", choices=sorted({row.dataset for row in ROWS}))
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=POLICIES)
    parser.add_argument("--seeds", type=int, default=3, help="0 only prints what is saved")
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args(arguments)
    sets = ["context"] if options.quick else options.sets
    rows = [row for row in ROWS if not sets or row.dataset in sets]
    path = RESULTS / "accuracy.json"
    records = json.loads(path.read_text()) if path.exists() and not options.quick else {}
    todo = {
        key: (row, policy, seed, options.quick)
        for seed in range(1 if options.quick else options.seeds)
        for policy in options.policies
        for row in rows
        if policy in row.policies and seed < row.seeds and (key := f"{row}/{policy}/{seed}") not in records
    }
    with ProcessPoolExecutor(options.processes, max_tasks_per_child=1) as pool:
        ordered = sorted(todo, key=lambda key: todo[key][1] != "auto")
        keys = {pool.submit(measure, *todo[key]): key for key in ordered}
        for done in as_completed(keys):
            records[keys[done]] = done.result()
            print(keys[done], records[keys[done]], flush=True)
            if not options.quick:
                save(path, json.dumps(records, indent=1))
    print(tables(records, rows if options.quick else ROWS))


if __name__ == "__main__":
    main()

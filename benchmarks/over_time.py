"""Routine tests in intensive care: skipping repeats, and measuring for an outcome, both in a closed loop."""

import time

import pandas as pd

import askless
from benchmarks.common import command_line, markdown, on_two_cores, peak_memory
from benchmarks.datasets import DATA

FOLDER = DATA / "icu_labs"
LAYOUT = {"long": ("test", "value"), "id": "stay", "time": "minute"}


def results(part, copies=1):
    """With `copies`, each stay occurs that often, under new numbers."""
    table = pd.read_parquet(FOLDER / f"{part}.parquet")
    return pd.concat(
        [table.assign(stay=table.stay + 10**6 * copy) for copy in range(copies)], ignore_index=True
    )


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def repeats(seed, copies=1, effort=1):
    planner = askless.VisitPlanner(**LAYOUT, ranges=FOLDER / "ranges.csv", random_state=seed, effort=effort)
    _, fitting = timed(lambda: planner.fit(results("train", copies)))
    found, testing = timed(lambda: planner.evaluate(results("test", copies)))
    figures = f"{fitting:.0f}", f"{testing:.0f}", f"{peak_memory() / 2**20:,.0f}"
    rules = {f"askless, seed {seed}" + f", {copies} times the stays" * (copies > 1): (found, figures)}
    if copies > 1:  # copies of a stay leak between the halves, so only the times mean anything
        return [[name, "", "", *figures] for name in rules]
    if seed == 0:
        rules |= {
            f"No repeat within {own['interval']:g} minutes": (own, [""] * 3)
            for own in found["minimum_intervals"]
        }
    return [
        [name, f"{own['skipped']:.1%}", f"{own['skipped_accuracy']:.2%}", *rest]
        for name, (own, rest) in rules.items()
    ]


def outcome(seed, effort=1):
    train = results("train")
    test = results("test")
    a_third = len(train) / len(train.groupby(["stay", "minute"])) / 3
    planner = askless.VisitPlanner(**LAYOUT, mean_cost=a_third, random_state=seed, effort=effort)
    _, seconds = timed(lambda: planner.fit(train.drop(columns="died"), train.died))
    found = planner.evaluate(test.drop(columns="died"), test.died)
    scores = (f"{way['last_visit']['auroc']:.3f}" for way in (found, *found["baselines"]))
    return [seed, f"{found['share_of_results']:.1%}", *scores, f"{seconds:.0f}"]


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args(arguments)
    seeds, effort = (range(1), 0.02) if options.quick else (range(options.seeds), 1)
    jobs = [(seed, 1, effort) for seed in seeds] + [(0, 10, effort)] * (not options.quick)
    header = ["Rule", "Repeats skipped", "Told right", "Fit, CPU s", "Test, CPU s", "Peak, MB"]
    print(markdown(header, [row for rows in on_two_cores(repeats, jobs) for row in rows]), end="\n\n")
    header = [
        "Seed",
        "Results run",
        "AUROC at the last visit",
        "A fixed schedule",
        "All results",
        "Fit, CPU s",
    ]
    print(markdown(header, list(on_two_cores(outcome, [(seed, effort) for seed in seeds]))))


if __name__ == "__main__":
    main()

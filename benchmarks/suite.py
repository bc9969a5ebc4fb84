"""The default on real tables that it was not built on, beside a fixed and a staged order.

Each table's peers.npz holds those two peers' beliefs and costs for the test rows. A lead is askless less a
peer, in paired standard errors, and is positive where askless is ahead. Figures are means over the seeds.
"""

import time

import numpy as np

from askless.core.sampling import Sampling
from benchmarks.common import command_line, markdown, on_two_cores
from benchmarks.datasets import CHECKING_TABLES, DATA, SUITE, TUNING_TABLES, load
from benchmarks.scoring import Scorer

PEERS = ("fixed", "staged")


def case_scores(name, data, beliefs):
    """One score per test row. Their mean is the table's metric, with RMSE in standard deviations."""
    scorer = Scorer.of(data, SUITE[name].metric)
    unit = data.y_test.std() if data.regression else 1
    return scorer.scores(beliefs, scorer.targets(data.y_test), Sampling()) / unit


def lead(name, ours, theirs):
    gaps = (theirs - ours) if SUITE[name].metric == "rmse" else (ours - theirs)
    return float(gaps.mean() / Sampling().error(gaps)) if gaps.any() else 0.0


def measure(name, seed, effort):
    data = load(name)
    start = time.process_time()
    model = data.fit(mean_cost=SUITE[name].mean_cost, random_state=seed, effort=effort)
    record = {"table": name, "winner": model.policy_, "seconds": time.process_time() - start}
    run = model.simulate(data.x_test)
    ours = case_scores(name, data, data.beliefs_of(run))
    record |= {"score": float(ours.mean()), "cost": float(run.costs.mean())}
    with np.load(DATA / "suite" / name / "peers.npz") as outcomes:
        for peer in PEERS:
            theirs = case_scores(name, data, outcomes[peer][:, :-1].astype(float))
            record |= {peer: float(theirs.mean()), f"over {peer}": lead(name, ours, theirs)}
    return record


def summary(records):
    """A table of the means per data set, and a sentence on them all."""
    names = list(dict.fromkeys(record["table"] for record in records))

    def mean(name, key):
        return np.mean([record[key] for record in records if record["table"] == name])

    def row(name):
        winners = dict.fromkeys(record["winner"] for record in records if record["table"] == name)
        return [
            name,
            SUITE[name].metric,
            f"{SUITE[name].mean_cost:g}",
            *(f"{mean(name, peer):.3f}" for peer in PEERS),
            f"{mean(name, 'score'):.3f} at {mean(name, 'cost'):.1f}",
            *(f"{mean(name, f'over {peer}'):+.1f}" for peer in PEERS),
            ", ".join(winners),
            f"{mean(name, 'seconds'):.0f}",
        ]

    header = ["Table", "Metric", "Mean cost", "Fixed", "Staged", "askless"]
    header += ["Lead over fixed", "Lead over staged", "Won by", "Fit, CPU s"]
    median = np.median([mean(name, "over staged") for name in names])
    least = min(mean(name, f"over {peer}") for name in names for peer in PEERS)
    most_spent = max(mean(name, "cost") / SUITE[name].mean_cost for name in names)
    return (
        f"{markdown(header, map(row, names))}\n\n"
        f"The median lead over the staged peer is {median:+.1f}, and the least lead over either is "
        f"{least:+.1f}. No table spends more than {most_spent:.0%} of its budget."
    )


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--checking", action="store_true", help="the eight tables that are kept from tuning")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args(arguments)
    names = CHECKING_TABLES if options.checking else TUNING_TABLES
    jobs = [(name, seed, 1) for seed in range(options.seeds) for name in names]
    if options.quick:
        jobs = [("german", 0, 0.02), ("saratoga", 0, 0.02)]
    print(summary(list(on_two_cores(measure, jobs))))


if __name__ == "__main__":
    main()

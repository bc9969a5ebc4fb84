"""The accuracy tables: each policy with default options on each data set, and `auto` beside its peers.

Figures are means over seeds. Every fit is saved as it ends, so a stopped run goes on where it was.
The peers run first, then `auto`, and then each policy alone.
After a change to askless, delete results/accuracy.json. The peers' answers in results/peers still hold.
After a change to a peer or a data set, delete both.
"""

import json
import math
import re
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

import askless
from benchmarks import peers
from benchmarks.common import command_line, markdown, peak_memory, save
from benchmarks.datasets import RESULTS, load
from benchmarks.peers.adaptive_test import has_mirt
from benchmarks.scoring import METRICS, Scorer, paired_gap, sampling_of

POLICIES = ("auto", "information", "learned", "aaco", "measures", "static", "random")
SLOW_POLICY_CELLS = 40_000
"""`aaco` and `measures` take milliseconds a step, so they are tested on this many cells, or 500 rows."""
NOTES = f"""\
A gap is `auto` less the peer, paired over the test rows, with `auto` set to that peer's mean cost.
A lead is a gap in standard errors, and is positive where `auto` is ahead.
The best peer has the best test score; the least lead is over all peers, each at its own cost.
On MNIST the peers choose among {peers.MOST_COLUMNS} shortlisted pixels, as all 784 would take too long."""


@dataclass(frozen=True)
class Row:
    dataset: str
    spending: dict
    policies: tuple = ("auto",)
    metric: str = "accuracy"
    seeds: int = 3
    unit: float = 1
    """Scores are divided by this standard deviation of the target."""
    questionnaire: bool = False

    def __str__(self):
        if not self.spending:
            return f"{self.dataset}, default"
        ((control, amount),) = self.spending.items()
        return f"{self.dataset}, {'mean' if control == 'mean_cost' else 'cap'} {amount:g}"

    @property
    def peers(self):
        suited = [peer for peer in peers.PEERS if peer != peers.MIRT or self.questionnaire]
        return suited if "auto" in self.policies else []

    @property
    def sign(self):
        return 1 if METRICS[self.metric].higher_is_better else -1


ROWS = [
    Row("cube", {"mean_cost": 5}, POLICIES),
    Row("grid", {"mean_cost": 6}, POLICIES),
    Row("spam", {"mean_cost": 4}, POLICIES),
    Row("thyroid", {"mean_cost": 24.6}, POLICIES),
    Row("big5", {"mean_cost": 5}, POLICIES),
    Row("context", {"max_cost": 5}, POLICIES),
    Row("physionet", {"mean_cost": 8}, POLICIES, "auroc"),
    Row("mnist", {"mean_cost": 10}, POLICIES, seeds=1),
    Row("mnist", {"max_cost": 10}, POLICIES, seeds=1),
    Row("promis", {"mean_cost": 4}, metric="rmse", unit=20.09, questionnaire=True),
    Row("california", {"mean_cost": 3}, metric="rmse"),
    Row("bank", {"mean_cost": 4}, metric="auroc"),
    Row("heart", {}),
    Row("gas", {"mean_cost": 3}),
    Row("triples", {"max_cost": 3}),
    Row("thyroid", {"max_cost": 38}),
    Row("cube", {"mean_cost": 6}, ("aaco",)),
    Row("grid", {"mean_cost": 6.5}, ("aaco",)),
    Row("heart", {"mean_cost": 50}),
    Row("pima", {"mean_cost": 15}),
    Row("adult", {"mean_cost": 4}),
    Row("wine", {"mean_cost": 4}, metric="rmse"),
]


def load_rows(row, quick):
    data = load(row.dataset)
    if not quick:
        return data
    few = {"x_train": data.x_train.iloc[:300, :8], "x_test": data.x_test.iloc[:100, :8]}
    return replace(data, y_train=data.y_train[:300], y_test=data.y_test[:100], **few)


def case_scores(row, data, beliefs):
    scorer = Scorer.of(data, row.metric)
    return scorer.scores(beliefs, scorer.targets(data.y_test), sampling_of(data.test_groups)) / row.unit


def peer_path(results, row, peer):
    return results / "peers" / (re.sub(r"[, ]+", "-", f"{row} {peer}") + ".npz")


def measure_peers(row, names, results, quick=False):
    """Score each peer from its saved answers, and fit those that have none."""
    data = load_rows(row, quick)
    records = {}
    posed = cache(lambda: peers.pose(data, row.metric, row.spending))
    for peer in names:
        if not (path := peer_path(results, row, peer)).exists():
            if peer == peers.MIRT and not has_mirt():
                print(
                    f"{row}: mirt is skipped, as it needs Rscript on PATH and its package.", file=sys.stderr
                )
                continue
            peers.run(peer, *posed()).write(path)
        outcome = peers.Outcome.read(path)
        records[f"{row}/{peer}"] = {
            "score": case_scores(row, data, outcome.beliefs).mean(),
            "cost": outcome.bills.mean(),
            "setting": outcome.setting,
            "fit_seconds": outcome.seconds,
        }
    return records


def measure(row, policy, seed, results, quick=False):
    """Fit on the training rows and simulate on the test rows, as a user would."""
    warnings.simplefilter("ignore", askless.AsklessWarning)
    data = load_rows(row, quick)
    start = time.process_time()
    model = data.fit(policy=policy, **row.spending, effort=0.02 if quick else 1, random_state=seed)
    seconds = time.process_time() - start
    peak = peak_memory()
    few = max(500, SLOW_POLICY_CELLS // data.x_test.shape[1])
    test = slice(few if policy in ("aaco", "measures") else None)
    groups = None if data.test_groups is None else data.test_groups[test]
    run = model.simulate(data.x_test[test], data.y_test[test], groups)
    record = {
        "score": run.metrics[row.metric] / row.unit,
        "cost": run.metrics["mean_cost"],
        "winner": model.policy_,
        "fit_seconds": seconds,
        "peak_bytes": peak,
    }
    of_auto = results / "auto" / peer_path(results, row, seed).name
    if policy == "auto":
        peers.Outcome(data.beliefs_of(run), run.costs, model.policy_, seconds).write(of_auto)
        paths = {peer: path for peer in row.peers if (path := peer_path(results, row, peer)).exists()}
        record["against"] = {
            peer: against(peers.Outcome.read(path), row, data, model, run) for peer, path in paths.items()
        }
    elif of_auto.exists():
        tested = replace(data, y_test=data.y_test[test], test_groups=groups)
        both = peers.Outcome.read(of_auto).beliefs[test], data.beliefs_of(run)
        record["gap"] = paired_gap(*(case_scores(row, tested, own) for own in both), sampling_of(groups))
    return {f"{row}/{policy}/{seed}": record}


def against(outcome, row, data, model, run):
    """A peer's cost goes in steps. Unless it is just the budget, the policy is run again at that cost."""
    cost = float(outcome.bills.mean())
    if not any(math.isclose(cost, budget) for budget in row.spending.values()):
        run = model.adjust(mean_cost=cost).simulate(data.x_test, data.y_test, data.test_groups)
    ours = case_scores(row, data, data.beliefs_of(run))
    gap = paired_gap(ours, case_scores(row, data, outcome.beliefs), sampling_of(data.test_groups))
    return {"score": ours.mean(), "cost": run.metrics["mean_cost"], "gap": gap}


def scored_peers(records, row):
    return {peer: records[key] for peer in row.peers if (key := f"{row}/{peer}") in records}


def saved_fit(records, row, policy, seed):
    """The record of a fit, or None if there is none or it has not met every peer."""
    record = records.get(f"{row}/{policy}/{seed}")
    if (
        record
        and policy == "auto"
        and not scored_peers(records, row).keys() <= set(record.get("against", ()))
    ):
        return None
    return record


def figure(value, sign=""):
    return f"{value:{sign},.{3 if abs(value) < 100 else 0}f}"


def mean(found, key):
    return np.mean([record[key] for record in found], axis=0)


def cell(found, seeds=1):
    if not found:
        return ""
    partial = f" ({len(found)} of {seeds} seeds)" * (len(found) < seeds)
    return f"{figure(mean(found, 'score'))} at {mean(found, 'cost'):.1f}{partial}"


def lead_of(row, found):
    gap, _, _, error = mean(found, "gap")
    return row.sign * gap / error if gap else 0.0


def least_lead(row, singles):
    """Of `auto` over each policy alone, at the same spending and seed."""
    paired = {policy: [fit for fit in fits if "gap" in fit] for policy, fits in singles.items()}
    leads = [(lead_of(row, fits), policy) for policy, fits in paired.items() if fits]
    return "{:+.1f}, `{}`".format(*min(leads)) if leads else ""


def comparison(row, fits, rivals):
    """The cells that set the fits of `auto` against the best peer."""
    matched = {peer: [fit["against"][peer] for fit in fits] for peer in rivals}

    def lead(peer):
        return lead_of(row, matched[peer])

    best = max(rivals, key=lambda peer: row.sign * rivals[peer]["score"])
    closest = min(rivals, key=lead)
    return [
        f"{best} {cell([rivals[best]])}",
        cell(matched[best]),
        "{} ({} to {})".format(*(figure(part, "+") for part in mean(matched[best], "gap")[:3])),
        f"{lead(best):+.1f}",
        f"{lead(closest):+.1f}, {closest}",
        ", ".join(dict.fromkeys(fit["winner"] for fit in fits)),
        f"{mean(fits, 'fit_seconds'):.1f}",
    ]


def tables(records, rows):
    def fits(row, policy):
        return [fit for seed in range(row.seeds) if (fit := saved_fit(records, row, policy, seed))]

    gaps = []
    scores = []
    singles = []
    for row in rows:
        auto = fits(row, "auto")
        rivals = scored_peers(records, row)
        start = [row, row.metric + " in SDs" * (row.unit != 1), cell(auto, row.seeds)]
        if rivals or (auto and row.peers):
            scores.append(start + [cell([rivals[peer]]) if peer in rivals else "" for peer in peers.PEERS])
        if rivals and auto:
            gaps.append(start + comparison(row, auto, rivals))
        alone = {policy: fits(row, policy) for policy in POLICIES[1:]}
        if any(alone.values()):
            singles.append([row, *(cell(own, row.seeds) for own in alone.values()), least_lead(row, alone)])
    start = ["Set", "Score", "`auto`"]
    compared = ["Best peer", "`auto` at that cost", "Paired gap (95% interval)", "Lead", "Least lead"]
    return "\n\n".join(
        [
            markdown([*start, *compared, "Won by", "Fit, CPU s"], gaps),
            markdown([*start, *peers.PEERS], scores),
            NOTES,
            markdown(["Set", *(f"`{policy}`" for policy in POLICIES[1:]), "Least lead"], singles),
        ]
    )


def fill(results, rows, options):
    """Run what the records in `results` lack, and return them all."""
    path = results / "accuracy.json"
    records = json.loads(path.read_text()) if path.exists() else {}

    def run(work, jobs):
        with ProcessPoolExecutor(options.processes, max_tasks_per_child=1) as pool:
            for done in as_completed([pool.submit(work, *job, results, options.quick) for job in jobs]):
                for key, record in done.result().items():
                    records[key] = record
                    print(key, json.dumps(record), flush=True)
                save(path, json.dumps(records, indent=1))

    def lacking(row):
        return [
            peer
            for peer in row.peers
            if f"{row}/{peer}" not in records or not peer_path(results, row, peer).exists()
        ]

    if options.seeds and "auto" in options.policies and not options.without_peers:
        run(measure_peers, [(row, names) for row in rows if (names := lacking(row))])
    if not options.only_peers:
        todo = [
            (row, policy, seed)
            for seed in range(1 if options.quick else options.seeds)
            for policy in options.policies
            for row in rows
            if policy in row.policies and seed < row.seeds and not saved_fit(records, row, policy, seed)
        ]
        run(measure, [job for job in todo if job[1] == "auto"])
        run(measure, [job for job in todo if job[1] != "auto"])
    return records


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--sets", nargs="+", choices=sorted({row.dataset for row in ROWS}))
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=POLICIES)
    parser.add_argument("--seeds", type=int, default=3, help="0 only prints what is saved")
    parser.add_argument("--only-peers", action="store_true", help="fit the peers, and not askless")
    parser.add_argument("--without-peers", action="store_true", help="fit askless, and no further peer")
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args(arguments)
    sets = ["context"] if options.quick else options.sets
    rows = [row for row in ROWS if not sets or row.dataset in sets]
    if options.quick:
        with tempfile.TemporaryDirectory() as folder:
            print(tables(fill(Path(folder), rows, options), rows))
    else:
        print(tables(fill(RESULTS, rows, options), ROWS))


if __name__ == "__main__":
    main()

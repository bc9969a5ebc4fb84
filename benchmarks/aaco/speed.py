"""AACO on CUBE (masked trees, k=5, 10,000 subsets) against a twin that calls scikit-learn's predict.

python -m benchmarks.aaco.speed [--quick]
"""

import json
import time

import numpy as np
from threadpoolctl import threadpool_limits

from askless.core.evidence import Evidence
from askless.core.loop import STOP, replay
from askless.policies.aaco import subset_pool
from benchmarks.aaco.setting import Setting
from benchmarks.common import command_line, save
from benchmarks.datasets import RESULTS

WEIGHT = 0.06
"""The cost weight at which about as many features are bought as in the paper's table 1."""


def plain_episode(policy, model, row, first):
    """The paper's loop as written, on the same neighbours and subsets. Returns the purchases in order."""
    bought = [first]
    while len(bought) < len(row):
        seen = np.isin(np.arange(len(row)), bought)
        draws = policy.views[0].scenarios.draw(Evidence.reveal(row[None], seen), policy.draws)
        left = np.flatnonzero(~seen)
        sampled = subset_pool(len(left), policy.search.count, policy.search.seed, policy.search.largest)
        subsets = np.vstack([np.eye(len(left) + 1, len(left), -1, dtype=bool), sampled])
        masks = np.tile(seen, (len(subsets), 1))
        masks[:, left] = subsets
        losses = np.zeros(len(subsets))
        for values, target in zip(draws.values[0], draws.targets[0], strict=True):
            beliefs = model.predict_proba(np.where(masks, np.where(seen, row, values), np.nan))
            losses += policy.objective.loss(beliefs, target) / policy.draws
        best = subsets[np.argmin(losses + WEIGHT * subsets.sum(axis=1))]
        if not best.any():
            break
        bought.append(int(left[np.argmin(np.where(best, losses[1 : len(left) + 1], np.inf))]))
    return bought


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def measure(setting, cases, twin_cases):
    policy = setting.aaco()
    model = setting.boosters.models[0]

    def ours(rows):
        requests = replay(policy, setting.market, Evidence.reveal(rows), WEIGHT).requests
        return [path[path != STOP].tolist() for path in requests]

    # Neither side is timed on compiling, or on the first purchase, which all cases share.
    first = ours(setting.practice.values[:20])[0][0]
    few = setting.rows[:twin_cases]
    plain, plain_seconds = timed(lambda: [plain_episode(policy, model, row, first) for row in few])
    fast, fast_seconds = timed(lambda: ours(few))
    paths, seconds = timed(lambda: ours(setting.rows[:cases]))
    return {
        "trees": len(setting.trees.forest.roots),
        "twin_cases": twin_cases,
        "twin_purchases": sum(map(len, plain)),
        "same_purchases": sum(a == b for a, b in zip(plain, fast, strict=True)) / twin_cases,
        "twin_seconds_per_case": round(plain_seconds / twin_cases, 3),
        "ratio": round(plain_seconds / fast_seconds, 1),
        "cases": cases,
        "mean_features": round(float(np.mean([len(path) for path in paths])), 2),
        "seconds_per_case": round(seconds / cases, 4),
    }


def main(arguments=None):
    quick = command_line(__doc__).parse_args(arguments).quick
    with threadpool_limits(1):
        report = json.dumps(measure(Setting("cube", quick), *((10, 5) if quick else (200, 8))), indent=1)
    print(report)
    if not quick:
        save(RESULTS / "aaco_speed.json", report)


if __name__ == "__main__":
    main()

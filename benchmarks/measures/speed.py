"""The time of one MEASURES step over all candidates, and its ratio to the paper's sampled algorithm 2.

python -m benchmarks.measures.speed [--quick]
"""

import json
import time

import numpy as np

from askless.core.evidence import Evidence
from askless.core.loop import step
from askless.policies.measures import Measures
from benchmarks.common import command_line, save
from benchmarks.datasets import RESULTS
from benchmarks.measures.setting import Setting
from benchmarks.measures.strategies import SampledMeasures


def first_steps(policy, setting, digits):
    """Return the CPU milliseconds per digit of the first step, which is the dearest, and its choices."""
    # A step with fewer pixels left to buy compiles the kernels.
    warm_up = Evidence.reveal(
        setting.images[:1], np.arange(2 * setting.hidden) % 4 + setting.market.given > 0
    )
    step(policy, setting.market, warm_up, 0.0, np.inf)
    evidence = Evidence.reveal(setting.images[:digits], setting.market.given)
    started = time.process_time()
    items = step(policy, setting.market, evidence, 0.0, np.inf).item
    return 1000 * (time.process_time() - started) / digits, items


def measure(setting, digits):
    mixture = setting.mixture
    units = len(setting.mixture.priors)
    steps = []
    exact = None
    for components in (units, None):
        policy = Measures(setting.forest, mixture, 0, components=components)
        milliseconds, items = first_steps(policy, setting, digits)
        exact = items if exact is None else exact
        agreement = float((items == exact).mean())
        steps.append({"components": policy.kept, "ms": round(milliseconds, 2), "same_choice": agreement})

    # Algorithm 2 drops no component, so neither does its rival here.
    small = Measures(setting.small_forest, mixture, 0, components=units)
    ours, theirs = (first_steps(policy, setting, 2)[0] for policy in (small, SampledMeasures(small.model)))
    return {
        "candidates": setting.hidden,
        "trees": len(setting.forest.roots),
        "steps": steps,
        "small_trees": len(setting.small_forest.roots),
        "small_ms": round(ours, 2),
        "algorithm_2_ms": round(theirs),
        "ratio": round(theirs / ours),
    }


def main(arguments=None):
    quick = command_line(__doc__).parse_args(arguments).quick
    report = json.dumps(measure(Setting(quick), 5 if quick else 200), indent=1)
    print(report)
    if not quick:
        save(RESULTS / "measures_speed.json", report)


if __name__ == "__main__":
    main()

"""The tables and plots of the AACO paper.

python -m benchmarks.aaco.reproduce [--quick] [--scale FACTOR] [--only NAME ...] [--output FOLDER]

Results are saved after each block of cases. A second run resumes from them, also with a larger --scale.
"""

import math
import time
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.aaco import report
from benchmarks.aaco.plan import EXPERIMENTS, QUICK_EXPERIMENTS
from benchmarks.aaco.setting import Setting
from benchmarks.common import Results, command_line
from benchmarks.datasets import RESULTS

BLOCKS = 4


def run_block(setting, make, cases):
    run = make()
    labels = setting.labels[cases]
    started = time.process_time()
    answers, asked = run(setting.rows[cases])
    block = {
        "seconds": round(time.process_time() - started, 3),
        "right": (1 * (answers == labels)).tolist(),
        "features": asked.sum(axis=2).tolist(),
        "labels": labels.tolist(),
    }
    if setting.groups is not None:
        block["groups"] = setting.groups[cases].tolist()
    if setting.name == "cube":
        block["by_class"] = (np.eye(setting.train.targets.shape[1], dtype=int)[labels].T @ asked).tolist()
    return block


def run_experiment(experiment, setting, results, scale):
    for name, line in experiment.lines.items():
        wanted = min(len(setting.rows), math.ceil(scale * line.cases))
        # Nothing is fitted for a line that is already done.
        make = cache(partial(line.make, setting, line.levels))
        size = math.ceil(line.cases / BLOCKS)
        results.extend(f"{experiment.data}: {name}", wanted, size, partial(run_block, setting, make))


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of test cases")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, metavar="NAME", help=", ".join(EXPERIMENTS))
    parser.add_argument("--output", type=Path, help="where results are saved; delete it to start again")
    options = parser.parse_args(arguments)
    if not 0 < options.scale < math.inf:
        parser.error("--scale must be a number above 0")
    if options.quick and options.only:
        parser.error("--quick has its own experiments; leave out --only")
    output = options.output or RESULTS / ("aaco_quick" if options.quick else "aaco")
    experiments = QUICK_EXPERIMENTS if options.quick else EXPERIMENTS
    if options.quick and not options.output:
        (output / "results.json").unlink(missing_ok=True)  # or a second check would run nothing
    results = Results(output / "results.json")
    setting_of = lru_cache(1)(partial(Setting, quick=options.quick))
    with threadpool_limits(1):
        for name in options.only or experiments:
            run_experiment(experiments[name], setting_of(experiments[name].data), results, options.scale)
    print(report.write(experiments, results.blocks, output))


if __name__ == "__main__":
    main()

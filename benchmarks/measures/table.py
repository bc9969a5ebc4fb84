"""Table 1 of the paper: accuracy after buying a share of the top half of each digit.

python -m benchmarks.measures.table [--quick] [--output FILE]

Results are saved after each block of digits, and a second run resumes from them.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from askless.core.evidence import Evidence
from askless.core.loop import STOP, replay
from askless.models.trees.frozen_model import FrozenModel
from askless.policies.measures import Measures
from benchmarks.common import Results, command_line, markdown, share_cell
from benchmarks.datasets import RESULTS
from benchmarks.measures.setting import Setting
from benchmarks.measures.strategies import Kld, Random, SampleEv, Sing

BUDGETS = (0.1, 0.3, 0.5)
BLOCK = 50
QUICK_DIGITS = 8
ANSWERS = {"expected": "Answering with the expected prediction", "zeros": "With zeros for unseen pixels"}


class Row(NamedTuple):
    policy: Callable[[FrozenModel], object]
    digits: int
    forest: str = "forest"
    circuit: str = "mixture"


def measures(model):
    return Measures(model.forest, model.circuit, model.seed)


ROWS = {
    "Random": Row(lambda model: Random(), 1000),
    "SING": Row(lambda model: Sing(model.forest), 1000),
    "KLD": Row(lambda model: Kld(model.circuit), 100),
    "SampleEV": Row(SampleEv, 100),
    "MEASURES, mixture": Row(measures, 1000),
    "Random, Einsum network": Row(lambda model: Random(), 100, "small_forest", "einsum"),
    "MEASURES, Einsum network": Row(measures, 100, "small_forest", "einsum"),
}


def run_block(setting, row, digits):
    """Count the right answers. A greedy run to the largest budget passes through the smaller ones."""
    model = FrozenModel(getattr(setting, row.forest), getattr(setting, row.circuit), 0)
    policy = row.policy(model)
    started = time.process_time()
    images = setting.images[digits]
    labels = setting.labels[digits]
    caps = [int(budget * setting.hidden) for budget in BUDGETS]
    requests = replay(policy, setting.market, Evidence.reveal(images), 0.0, max(caps)).requests

    def right(beliefs):
        return int((beliefs.argmax(axis=1) == labels).sum())

    block = {"all": right(model.forest.predict(images)), "expected": [], "zeros": []}
    for cap in caps:
        asked = np.tile(setting.market.given, (len(images), 1))
        cases, steps = np.nonzero(requests[:, :cap] != STOP)
        asked[cases, requests[cases, steps]] = True
        block["expected"].append(right(model.predict(Evidence.reveal(images, asked))))
        block["zeros"].append(right(model.forest.predict(images * asked)))
    return block | {"trees": len(model.forest.roots), "seconds": round(time.process_time() - started, 1)}


def show(results):
    for answer, title in ANSWERS.items():
        rows = []
        for name, blocks in results.items():
            digits, whole = (sum(block[key] for block in blocks) for key in ("digits", "all"))
            counts = np.sum([block[answer] for block in blocks], axis=0)
            cells = [share_cell(np.arange(digits) < right) for right in counts]
            rows.append([name, digits, blocks[0]["trees"], *cells, f"{whole / digits:.3f}"])
        print(f"\n{title}, with 95% intervals:\n")
        print(markdown(["Strategy", "Digits", "Trees", *BUDGETS, "All pixels"], rows))


def main(arguments=None):
    parser = command_line(__doc__)
    parser.add_argument("--output", type=Path, help="where results are saved; delete it to start again")
    options = parser.parse_args(arguments)
    results = Results(
        options.output or (None if options.quick else RESULTS / "measures_table.json"), "digits"
    )
    setting = Setting(options.quick)
    for name, row in ROWS.items():
        results.extend(
            name, QUICK_DIGITS if options.quick else row.digits, BLOCK, partial(run_block, setting, row)
        )
    show(results.blocks)


if __name__ == "__main__":
    main()

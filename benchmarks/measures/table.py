"""Table 1 of the paper: accuracy after buying a share of the top half of each digit.

python -m benchmarks.measures.table [--quick] [--output FILE]

Results are saved after each block of digits, and a second run resumes from them.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from askless.core.evidence import Evidence
from askless.core.files import atomic_write
from askless.core.loop import STOP, replay
from askless.policies.measures import Measures
from askless.predictors.frozen import FrozenModel
from benchmarks.datasets import RESULTS
from benchmarks.measures.setting import Setting
from benchmarks.measures.strategies import Kld, Random, SampleEv, Sing

BUDGETS = (0.1, 0.3, 0.5)
BLOCK, QUICK_DIGITS = 50, 8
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


def run_block(setting, model, policy, digits):
    """Count the right answers. A greedy run to the largest budget passes through the smaller ones."""
    started, images, labels = time.process_time(), setting.images[digits], setting.labels[digits]
    caps = [int(budget * setting.hidden) for budget in BUDGETS]
    requests = replay(policy, setting.market, images, 0.0, max(caps)).requests

    def right(beliefs):
        return int((beliefs.argmax(axis=1) == labels).sum())

    block = {"digits": len(labels), "all": right(model.forest.predict(images)), "expected": [], "zeros": []}
    for cap in caps:
        asked = np.tile(setting.market.given, (len(images), 1))
        cases, steps = np.nonzero(requests[:, :cap] != STOP)
        asked[cases, requests[cases, steps]] = True
        block["expected"].append(right(model.predict(Evidence.reveal(images, asked))))
        block["zeros"].append(right(model.forest.predict(images * asked)))
    return block | {"trees": len(model.forest.roots), "seconds": round(time.process_time() - started, 1)}


def show(results):
    def cell(right, digits):
        low, high = binomtest(right, digits).proportion_ci(method="wilson")
        return f"{right / digits:.3f} ({low:.2f}-{high:.2f})"

    for answer, title in ANSWERS.items():
        print(f"\n{title}, with 95% intervals:\n")
        print("| Strategy | Digits | Trees |", " | ".join(map(str, BUDGETS)), "| All pixels |")
        print("| --- " * (4 + len(BUDGETS)) + "|")
        for name, blocks in results.items():
            digits, whole = (sum(block[key] for block in blocks) for key in ("digits", "all"))
            cells = [cell(int(right), digits) for right in np.sum([b[answer] for b in blocks], axis=0)]
            print(
                f"| {name} | {digits} | {blocks[0]['trees']} | {' | '.join(cells)} | {whole / digits:.3f} |"
            )


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="a few small digits, to check that it runs")
    parser.add_argument("--output", type=Path, help="where results are saved; delete it to start again")
    options = parser.parse_args(arguments)
    output = options.output or (None if options.quick else RESULTS / "measures_table.json")
    results = json.loads(output.read_text()) if output and output.exists() else {}
    setting = Setting(options.quick)
    for name, row in ROWS.items():
        wanted, blocks = QUICK_DIGITS if options.quick else row.digits, results.setdefault(name, [])
        while (done := sum(block["digits"] for block in blocks)) < wanted:
            print(f"{name}: {done} of {wanted} digits done", file=sys.stderr)
            model = FrozenModel(getattr(setting, row.forest), getattr(setting, row.circuit), 0)
            blocks.append(
                run_block(setting, model, row.policy(model), slice(done, min(done + BLOCK, wanted)))
            )
            if output:
                output.parent.mkdir(exist_ok=True)
                with atomic_write(output) as file:
                    file.write(json.dumps(results).replace("}], ", "}],\n ").encode() + b"\n")
    show(results)


if __name__ == "__main__":
    main()

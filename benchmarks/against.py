"""How much faster `auto` fits and evaluates than in an older askless, on one thread and in CPU time."""

import argparse
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import askless
from benchmarks.accuracy import ROWS
from benchmarks.common import markdown
from benchmarks.datasets import load

# It uses only the released interface, so that it runs under both sources.
MEASURE = """
import json, pickle, sys, time, askless
kind, settings, x_train, y_train, x_test = pickle.load(sys.stdin.buffer)
model = getattr(askless, kind)(**settings, n_jobs=1)
model.set_params(effort=0.02).fit(x_train[:300], y_train[:300])  # compiles the kernels
start = time.process_time()
model.set_params(effort=1).fit(x_train, y_train)
fitted = time.process_time()
model.simulate(x_test)
print(json.dumps([fitted - start, 1e3 * (time.process_time() - fitted) / len(x_test)]))
"""


def measure(data, settings, source):
    """The seconds of a fit, and the milliseconds that a test case takes."""
    kind = "AcquisitionRegressor" if data.regression else "AcquisitionClassifier"
    job = (kind, {"costs": data.costs, **settings}, data.x_train, data.y_train, data.x_test)
    environment = os.environ | {"PYTHONPATH": str(source.resolve())}
    command = [sys.executable, "-c", MEASURE]
    done = subprocess.run(
        command, input=pickle.dumps(job), env=environment, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the src folder of the older askless")
    parser.add_argument("--sets", nargs="+", default=["cube", "thyroid", "promis", "heart"])
    options, table = parser.parse_args(arguments), []
    if not (options.source / "askless").is_dir():
        parser.error(f"{options.source} holds no askless package; name a src folder")
    for name in options.sets:
        row = next(row for row in ROWS if row.dataset == name)
        sources = Path(askless.__file__).parents[1], options.source
        (fit, case), (old_fit, old_case) = (measure(load(name), row.spending, source) for source in sources)
        table.append(
            [row, f"{fit:.1f} s", f"{old_fit / fit:.1f}", f"{case:.3f} ms", f"{old_case / case:.1f}"]
        )
    print(markdown(["Set", "`fit`", "Times as fast", "A test case", "Times as fast"], table))


if __name__ == "__main__":
    main()

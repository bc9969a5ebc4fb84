"""How much faster askless is than an older source. Each version fits its own default model."""

import argparse
import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import askless
from benchmarks import live
from benchmarks.aaco.cube import generate
from benchmarks.accuracy import ROWS
from benchmarks.common import markdown
from benchmarks.datasets import load

# It uses only the released interface, so that it runs under both sources.
MEASURE = """
import json, pickle, sys, time, askless
kind, settings, x_train, y_train, x_test = pickle.load(sys.stdin.buffer)
clock = time.process_time if settings["n_jobs"] == 1 else time.perf_counter
model = getattr(askless, kind)(**settings)
model.set_params(effort=0.02).fit(x_train[:300], y_train[:300])  # compiles the kernels
start = clock()
model.set_params(effort=1).fit(x_train, y_train)
fitted = clock()
model.simulate(x_test)
print(json.dumps([fitted - start, 1e3 * (clock() - fitted) / len(x_test)]))
"""
MILLION = 1_000_000


def fit_and_simulate(job, source):
    """The seconds of a fit, and the milliseconds that a test case takes."""
    command, environment = [sys.executable, "-c", MEASURE], live.environment(source)
    done = subprocess.run(
        command, input=pickle.dumps(job), env=environment, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def fits(source, sets):
    for name in sets:
        row, data = next(row for row in ROWS if row.dataset == name), load(name)
        kind = "AcquisitionRegressor" if data.regression else "AcquisitionClassifier"
        settings = {"costs": data.costs, **row.spending, "n_jobs": 1}
        fit, case = fit_and_simulate((kind, settings, data.x_train, data.y_train, data.x_test), source)
        yield f"`fit` on {row}, CPU s", fit
        yield f"A test case of {name}, CPU ms", case


def million_rows(source, _):
    (X, y), (x_test, _) = generate(MILLION, seed=0), generate(100, seed=1)
    job = ("AcquisitionClassifier", {"mean_cost": 5, "n_jobs": 2}, X, y, x_test)
    yield "`fit` on a million rows of CUBE, s", fit_and_simulate(job, source)[0]


def first_use(source, _):
    with tempfile.TemporaryDirectory() as folder:
        uncompiled = {"NUMBA_CACHE_DIR": f"{folder}/cache"}
        for what in ("at first use", "again"):
            seconds, _, _ = live.run("demo", "--out", f"{folder}/{what}", source=source, **uncompiled)
            yield f"`askless demo` {what}, s", seconds


def live_use(source, _):
    data = load("thyroid", tuning=True)
    with tempfile.TemporaryDirectory() as name:
        model, cases, steps = (Path(name) / file for file in ("thyroid.askless", "open.csv", "steps.csv"))
        live.fit(data, model, source)
        for size in (100, MILLION):  # the first compiles the kernels
            live.write_worklist(data.x_test, size, cases)
            seconds, _, peak = live.run("next", model, cases, "-o", steps, source=source)
        yield "`next` on a million cases, s", seconds
        yield "Its peak memory, MB", peak
        requests = live.interviews(model, data.x_test)
        with live.serving(model, requests, source) as (_, port):
            times = [milliseconds for milliseconds, _, _ in live.client(port, requests)]
        yield "An HTTP step, p99, ms", np.percentile(times, 99)


PARTS = {"fits": fits, "first-use": first_use, "live": live_use, "million": million_rows}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the src folder of the older askless")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sets", nargs="+", default=["cube", "thyroid", "promis", "heart"])
    options, table = parser.parse_args(arguments), []
    if not (options.source / "askless").is_dir():
        parser.error(f"{options.source} holds no askless package; name a src folder")
    for part in options.parts:
        ours, older = (
            PARTS[part](source, options.sets)
            for source in (Path(askless.__file__).parents[1], options.source)
        )
        for (what, new), (_, old) in zip(list(ours), older, strict=True):
            table.append([what, f"{new:.3g}", f"{old:.3g}", f"{old / new:.1f}"])
            print(*table[-1], sep="\t", file=sys.stderr, flush=True)
    print(markdown(["Work", "Now", "Older", "Ratio"], table))


if __name__ == "__main__":
    main()

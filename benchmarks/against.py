"""How much faster askless is than an older source. Each version fits its own default model."""

import argparse
import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np

import askless
from benchmarks import live
from benchmarks.aaco.cube import generate
from benchmarks.common import markdown
from benchmarks.datasets import TUNING_TABLES, load

# It uses only the released interface, so that it runs under both sources.
MEASURE = """
import json, pickle, resource, sys, time, warnings, askless
warnings.simplefilter("ignore")
kind, settings, x_train, y_train, x_test = pickle.load(sys.stdin.buffer)
clock = time.process_time if settings["n_jobs"] == 1 else time.perf_counter
model = getattr(askless, kind)(**settings)
start = clock()
model.fit(x_train, y_train)
fitted = clock()
model.simulate(x_test)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(json.dumps([fitted - start, 1e3 * (clock() - fitted) / len(x_test), peak]))
"""
MILLION = 1_000_000
MOST_CASES = 1000
LENDING = {"error_costs": [[0, 3200], [8000, 0]]}
SETTINGS = {
    "cube": {"mean_cost": 5},
    "thyroid": {"mean_cost": 24.6},
    "mnist": {"mean_cost": 10},
    "lending": LENDING,
    "model_scores": {"max_cost": 50},
    "wide200": {"mean_cost": 6},
    **{name: {"mean_cost": table.mean_cost} for name, table in TUNING_TABLES.items()},
}
SEEDS = {"cube": 3, "thyroid": 3}
"""These are quick, and their times depend on which candidate wins."""
OURS = Path(askless.__file__).parents[1]


class Timing(NamedTuple):
    fit_seconds: float
    case_milliseconds: float
    peak_megabytes: float


def time_job(job, source):
    command = [sys.executable, "-c", MEASURE]
    environment = live.environment(source)
    done = subprocess.run(
        command, input=pickle.dumps(job), env=environment, stdout=subprocess.PIPE, check=True
    )
    return Timing(*json.loads(done.stdout))


def time_set(name, source, settings, seeds=1):
    data = load(name)
    kind = "AcquisitionRegressor" if data.regression else "AcquisitionClassifier"
    tables = data.x_train, data.y_train, data.x_test[:MOST_CASES]
    shared = {"costs": data.costs, "n_jobs": 1, **settings}
    timings = [time_job((kind, shared | {"random_state": seed}, *tables), source) for seed in range(seeds)]
    return Timing(*np.mean(timings, axis=0))


def compile_kernels(source):
    """They are kept on disk, so the timed fits only load them."""
    for name in ("german", "saratoga", "vehicle"):
        time_set(name, source, {"mean_cost": 4, "effort": 0.05})


def fits(source, sets):
    compile_kernels(source)
    for name in sets:
        timing = time_set(name, source, SETTINGS[name], SEEDS.get(name, 1))
        yield f"`fit` on {name}, CPU s", timing.fit_seconds
        yield f"A test case of {name}, CPU ms", timing.case_milliseconds
        yield f"Peak memory on {name}, MB", timing.peak_megabytes


def growth():
    """Ratios within today's source, as the older one does not finish these fits."""
    data = load("lending")
    texts = dict.fromkeys(data.x_train.select_dtypes(exclude="number"), "category")
    trees = lightgbm.LGBMClassifier(n_estimators=250, num_leaves=8, learning_rate=0.03, verbose=-1)
    trees.fit(data.x_train.astype(texts), data.y_train)
    pairs = {
        "`fit` on lending with `--trees`, against without": [
            ("lending", LENDING | {"trees": trees}),
            ("lending", LENDING),
        ],
        "`fit` on 1,000 rows of 2,000 columns, against 200": [
            (name, SETTINGS["wide200"]) for name in ("wide2000", "wide200")
        ],
    }
    for what, pair in pairs.items():
        larger, smaller = (time_set(name, OURS, settings) for name, settings in pair)
        figures = *larger, larger.fit_seconds / smaller.fit_seconds
        yield [what, *(f"{figure:.3g}" for figure in figures)]


def million_rows(source, _):
    compile_kernels(source)
    (X, y) = generate(MILLION, seed=0)
    (x_test, _) = generate(100, seed=1)
    job = ("AcquisitionClassifier", {"mean_cost": 5, "n_jobs": 2}, X, y, x_test)
    yield "`fit` on a million rows of CUBE, s", time_job(job, source).fit_seconds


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
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "growth"], default=[*PARTS, "growth"])
    parser.add_argument("--sets", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    options = parser.parse_args(arguments)
    table = []
    if not (options.source / "askless").is_dir():
        parser.error(f"{options.source} holds no askless package; name a src folder")
    for part in (PARTS[name] for name in options.parts if name in PARTS):
        # The two take turns, so that a change in the machine's speed meets both.
        for (what, new), (_, old) in zip(
            part(OURS, options.sets), part(options.source, options.sets), strict=True
        ):
            table.append([what, new, old])
            print(*table[-1], sep="\t", file=sys.stderr, flush=True)
    tuning = [row[1:] for row in table if row[0] in {f"`fit` on {name}, CPU s" for name in TUNING_TABLES}]
    if len(tuning) == len(TUNING_TABLES):
        table.append(["`fit` on all tuning tables, CPU s", *np.sum(tuning, axis=0)])
    rows = [[what, f"{new:.3g}", f"{old:.3g}", f"{old / new:.1f}"] for what, new, old in table]
    print(markdown(["Work", "Now", "Older", "Ratio"], rows))
    if "growth" in options.parts:
        print("\n" + markdown(["Work", "CPU s", "A case, CPU ms", "Peak, MB", "Times as long"], growth()))


if __name__ == "__main__":
    main()

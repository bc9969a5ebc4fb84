"""Start-up, HTTP latency, load and large worklists, on a thyroid model: python -m benchmarks.live"""

import argparse
import http.client
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import askless
from benchmarks import datasets

ASKLESS = [sys.executable, "-m", "askless"]
CLIENTS = 32
REQUESTS = 20_000
STAGES = 5
MALFORMED = [b"", b"{", b"[]", b'{"age": 1}', b'{"answers": {"age": "old"}}', b'{"answers": {"nope": 1}}']
FIT = """
import pickle, sys, askless
X, y, costs = pickle.load(sys.stdin.buffer)
askless.AcquisitionClassifier(costs=costs, mean_cost=26).fit(X, y).save(sys.argv[1])
"""


def report(what: str, figures: str) -> None:
    print(f"{what:<34}{figures}", flush=True)


def environment(source: Path | None) -> dict[str, str]:
    """For a process that imports askless from another folder, if one is given."""
    return os.environ | ({"PYTHONPATH": str(source.resolve())} if source else {})


def fit(data: datasets.Dataset, model: Path, source: Path | None) -> None:
    training = pickle.dumps((data.x_train, data.y_train, data.costs))
    subprocess.run([sys.executable, "-c", FIT, model], input=training, env=environment(source), check=True)


def run(*arguments: object, source: Path | None = None, **variables: str) -> tuple[float, float, float]:
    """Run the command; return its seconds, its CPU seconds and its peak resident megabytes."""
    start = time.perf_counter()
    before = os.times()
    peak = 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([*ASKLESS, *map(str, arguments)], env=environment(source) | variables, **quiet)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"askless {arguments} failed")
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - start, cpu, peak / 2**20


def open_cases(rows: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Cases with about a quarter of their cells filled. Ages are redrawn, so that no two share work."""
    rng = np.random.default_rng(seed)
    cases = rows.iloc[rng.integers(len(rows), size=count)].reset_index(drop=True)
    cases = cases.mask(rng.random(cases.shape) > 0.25)
    return cases.assign(age=rng.uniform(rows.age.min(), rows.age.max(), count).round(6))


def start_up(model: Path, rows: pd.DataFrame, folder: Path) -> None:
    open_cases(rows, 1, 0).to_csv(one := folder / "one.csv", index=False)
    for what, arguments in {"askless --help": ["--help"], "one-row next": ["next", model, one]}.items():
        seconds, cpu, _ = np.median([run(*arguments) for _ in range(6)][1:], axis=0)
        report(what, f"{seconds:.2f} s, {cpu:.2f} s of CPU, median of 5")


def write_worklist(rows: pd.DataFrame, size: int, path: Path) -> None:
    with path.open("w") as file:
        for first in range(0, size, 50_000):
            part = open_cases(rows, min(50_000, size - first), first)
            part = part.set_axis(part.index + first)
            part.to_csv(file, header=not first, index_label="id", float_format="%g")


def worklist(model: Path, rows: pd.DataFrame, folder: Path, size: int, jobs: int, other: Path | None) -> None:
    """Time `next`, and beside it that of the `other` source, whose columns ours must repeat."""
    cases, few, ours, theirs = (folder / f"{name}.csv" for name in ("open", "few", "ours", "theirs"))
    write_worklist(rows, size, cases)
    write_worklist(rows, 100, few)

    def measure(what: str, output: Path, source: Path | None) -> np.ndarray:
        run("next", model, few, "-o", output, source=source)  # compiles the kernels
        seconds, cpu, peak = run("next", model, cases, "-o", output, "--jobs", jobs, source=source)
        report(what, f"{seconds:.1f} s, {cpu:.1f} s of CPU, peak {peak:.0f} MB")
        return np.array([seconds, cpu])

    times = measure(f"next, {size:,} cases", ours, None)
    with ours.open() as file:
        if sum(1 for _ in file) != size + 1:
            raise SystemExit("next lost rows")
    if other:
        by_clock, by_cpu = measure("  the other source", theirs, other) / times
        older = pd.read_csv(theirs, dtype=str)
        if not older.equals(pd.read_csv(ours, dtype=str)[older.columns]):
            raise SystemExit("The two sources wrote different steps")
        report("  times as fast", f"{by_clock:.2f} by the clock, {by_cpu:.2f} by CPU, same steps")


def interviews(model: Path, rows: pd.DataFrame) -> list[tuple[bytes, object]]:
    """Every request of a whole interview with each row, and the step that Python takes for it."""
    estimator = askless.load(model)
    pairs = []
    for row in rows.to_dict("records"):
        answers = {}
        while True:
            pairs.append((json.dumps({"answers": answers}).encode(), step := estimator.next(answers)))
            if step.action == "stop":
                break
            answers[step.feature] = row[step.feature]
    return pairs


def is_right(status: int, content: bytes, step: object) -> bool:
    if step is None:
        return 400 <= status < 500
    if status != 200:
        return False
    reply = json.loads(content)
    got = [reply["feature"], reply["prediction"], reply["cost"], list(reply["probabilities"].values())]
    return got == [
        getattr(step, "feature", None),
        step.prediction,
        step.cost,
        list(step.probabilities.values()),
    ]


def client(port: int, pairs: list[tuple[bytes, object]]) -> list[tuple[float, bool, bool]]:
    """Per request on one connection: its milliseconds, whether it was right, and whether it was a 5xx."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    results = []
    for body, step in pairs:
        start = time.perf_counter()
        connection.request("POST", "/v1/next", body, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        content = reply.read()
        elapsed = time.perf_counter() - start
        results.append((1000 * elapsed, is_right(reply.status, content, step), reply.status >= 500))
    connection.close()
    return results


def summary(results: list[tuple[float, bool, bool]]) -> str:
    times, right, failed = np.array(results).T
    median, slow = np.percentile(times, [50, 99])
    return f"median {median:.1f} ms, p99 {slow:.1f} ms, {(1 - right).sum():.0f} wrong, {failed.sum():.0f} 5xx"


@contextmanager
def serving(
    model: Path, pairs: list[tuple[bytes, object]], source: Path | None = None
) -> Iterator[tuple[psutil.Popen, int]]:
    """A server that has answered the first of the `pairs`, and its port."""
    command = [*ASKLESS, "serve", str(model), "--port", "0"]
    server = psutil.Popen(command, env=environment(source), stderr=subprocess.PIPE, text=True)
    try:
        port = next(
            int(found[1]) for line in server.stderr if (found := re.search(r"http://\S+:(\d+)", line))
        )
        client(port, pairs[:1])  # waits until the server accepts
        yield server, port
    finally:
        server.terminate()
        server.wait()


def service(model: Path, rows: pd.DataFrame) -> None:
    pairs = interviews(model, rows)
    with serving(model, pairs) as (server, port):
        report(f"one client, {len(pairs):,} requests", summary(client(port, pairs)))
        rng = np.random.default_rng(0)
        results = []
        memory = []
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            for picks in rng.integers(len(pairs), size=(STAGES, CLIENTS, REQUESTS // STAGES // CLIENTS)):
                for part in pool.map(lambda own: client(port, [pairs[pick] for pick in own]), picks):
                    results += part
                memory.append(f"{server.memory_info().rss / 2**20:.1f}")
            rate = len(results) / (time.perf_counter() - start)
            report(
                f"{CLIENTS} clients, {len(results):,} requests", f"{rate:.0f} a second, {summary(results)}"
            )
            report("server memory after each fifth", f"{', '.join(memory)} MB")
            parts = pool.map(client, [port] * CLIENTS, [[(body, None) for body in MALFORMED] * 5] * CLIENTS)
            results = [result for part in parts for result in part]
            report(f"{len(results):,} malformed requests", summary(results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", type=Path, help="a thyroid model; by default one is fitted at a mean of $26"
    )
    parser.add_argument("--cases", type=int, nargs="*", default=[100_000, 1_000_000], help="worklist sizes")
    parser.add_argument("--jobs", type=int, default=-1, help="threads for a worklist; by default every core")
    parser.add_argument(
        "--against",
        type=Path,
        metavar="SRC",
        help="compare only the worklists, with the src folder of an older askless, which also fits the model",
    )
    options = parser.parse_args()
    data = datasets.load("thyroid", tuning=True)
    if options.against and not (options.against / "askless").is_dir():
        parser.error(f"{options.against} holds no askless package; name a src folder")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = options.model or folder / "thyroid.askless"
        if options.model is None:
            fit(data, model, options.against)
        report("policy", askless.load(model).policy_)
        if not options.against:
            start_up(model, data.x_test, folder)
            service(model, data.x_test)
        for size in options.cases:
            worklist(model, data.x_test, folder, size, options.jobs, options.against)


if __name__ == "__main__":
    main()

"""How long `auto` takes to fit and to evaluate, by rows and by threads. Each run has a process of its own."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor

import askless
from benchmarks.aaco.cube import generate
from benchmarks.common import markdown, peak_memory

TEST_ROWS = 20_000


def measure(rows, jobs, effort):
    """Fit on generated CUBE rows of 20 features, and simulate on fresh ones."""
    (X, y) = generate(rows, seed=0)
    (x_test, y_test) = generate(min(TEST_ROWS, 2 * rows), seed=1)
    start = time.perf_counter()
    model = askless.AcquisitionClassifier(mean_cost=5, effort=effort, n_jobs=jobs).fit(X, y)
    fit_seconds = time.perf_counter() - start
    metrics = model.simulate(x_test, y_test).metrics
    return fit_seconds, metrics["seconds"] / metrics["n"], peak_memory(), metrics["accuracy"]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    sizes = parser.parse_args(arguments).rows
    runs = [(sizes[0], 1), *((rows, 2) for rows in sizes)]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        pool.submit(measure, 2600, 1, 0.01).result()  # compiles the kernels
        results = [pool.submit(measure, rows, jobs, 1.0).result() for rows, jobs in runs]
    reference = results[1][0] / sizes[0]
    table = [
        [
            f"{rows:,}",
            jobs,
            f"{fit:.0f} s",
            f"{fit / rows / reference:.2f}",
            f"{peak / 2**20:,.0f} MB",
            f"{1e3 * case:.3f} ms",
            f"{accuracy:.3f}",
        ]
        for (rows, jobs), (fit, case, peak, accuracy) in zip(runs, results, strict=True)
    ]
    print(
        markdown(
            [
                "Rows",
                "Threads",
                "`fit`",
                "Per row, relative",
                "Peak memory",
                "`evaluate`, a case",
                "Accuracy",
            ],
            table,
        )
    )


if __name__ == "__main__":
    main()

"""Hand-written exp, log, thread map and cluster map, against those of NumPy and joblib.

python -m benchmarks.plumbing [--quick]

Each ratio is the library's figure over the hand-written one's, so above 1 the hand-written is better.
askless uses NumPy's exp, and its own log and maps.
"""

import math
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import joblib
import numpy as np
from distributed import Client, LocalCluster

import askless
from askless.core import kernels, parallel
from askless.core.kernels import kernel
from benchmarks.aaco.cube import generate
from benchmarks.common import command_line, markdown

POLICIES = ("information", "aaco", "learned", "static")
THREADS = 2
LOG_2 = math.log(2)
LEAST_EXPONENT = -708.0
EXPONENT_BIAS = 1023
EXP_SERIES = np.array([1 / math.factorial(power) for power in range(12, -1, -1)])


@kernel
def _softmax_rows(scores):
    for row in scores:
        top = row[0]
        for index in range(len(row)):
            top = row[index] if row[index] > top else top
        for index in range(len(row)):
            row[index] -= top
    flat = scores.ravel()
    for index in range(len(flat)):
        score = flat[index]
        # exp(x) = 2^k exp(x - k log 2), and the series converges fast on that remainder.
        twos = np.floor((score if score > LEAST_EXPONENT else 0.0) * (1 / LOG_2) + 0.5)
        rest = score - twos * LOG_2
        total = 0.0
        for term in range(len(EXP_SERIES)):
            total = total * rest + EXP_SERIES[term]
        scale = np.int64(np.int64(np.int32(twos) + EXPONENT_BIAS) << kernels.MANTISSA_BITS).view(np.float64)
        flat[index] = 0.0 if score <= LEAST_EXPONENT else total * scale
    for row in scores:
        total = 0.0
        for index in range(len(row)):
            total += row[index]
        for index in range(len(row)):
            row[index] *= 1 / total


def own_softmax(scores, numpys=kernels.softmax):
    if scores.dtype != np.float64:
        return numpys(scores)
    shares = scores.copy()
    _softmax_rows(shares.reshape(-1, shares.shape[-1]))
    return shares


@contextmanager
def own_exp():
    """Put `own_softmax` in every module that has imported `softmax`."""
    modules = [module for name, module in sys.modules.items() if name.startswith("askless.")]
    users = [module for module in modules if vars(module).get("softmax") is kernels.softmax]
    with ExitStack() as stack:
        for module in users:
            stack.enter_context(patch.object(module, "softmax", own_softmax))
        yield


def numpy_floored_log(values, floor):
    np.maximum(values, floor, out=values)
    np.log(values, out=values)


def numpy_total_entropies(masses, scales, floor, totals):
    totals -= (masses * np.log(np.maximum(masses * scales[:, None], floor))).sum(axis=1)


def joblib_map(work, pieces, **settings):
    return joblib.Parallel(return_as="generator", **settings)(map(joblib.delayed(work), pieces))


def joblib_threads(work, pieces):
    return joblib_map(work, pieces, n_jobs=parallel.thread_count(), backend="threading")


NUMPY_LOG = partial(
    patch.multiple, kernels, _floored_log=numpy_floored_log, _total_entropies=numpy_total_entropies
)
JOBLIB_THREADS = partial(patch.object, parallel, "_on_threads", joblib_threads)


def ratio(job, library, repeats, ours=ExitStack):
    """The two take turns and the best run of each counts, so that other load matters little."""
    best = {}
    for version in (ours, library) * repeats:
        with version():
            started = time.process_time()
            job()
            best[version] = min(time.process_time() - started, best.get(version, np.inf))
    return f"{best[library] / best[ours]:.2f}"


def pieces_held(version):
    """The most of 500 pieces that wait in memory while a slow writer takes results, as in `askless next`."""
    taken = []
    most = 0
    pieces = (taken.append(piece) for piece in range(500))
    with parallel.using(THREADS), version():
        for written, _ in enumerate(parallel.spread(str, pieces)):
            most = max(most, len(taken) - written)
            time.sleep(0.01)
    return most


def memory_row(where, library, ours=ExitStack):
    theirs = pieces_held(library)
    own = pieces_held(ours)
    return f"{where}: pieces in memory ({theirs} against {own})", f"{theirs / own:.0f}"


def logarithm_rows(models, cases, repeats):
    for name, model in models.items():
        job = partial(model.predict_proba, cases)
        with own_exp():  # compiles the kernels
            job()
        yield f"`{name}`", ratio(job, ExitStack, repeats, ours=own_exp), ratio(job, NUMPY_LOG, repeats)


def thread_rows(model, cases, repeats):
    model.set_params(n_jobs=THREADS)
    job = partial(model.predict_proba, cases)
    yield "Threads: CPU time", ratio(job, JOBLIB_THREADS, repeats)
    yield memory_row("Threads", JOBLIB_THREADS)


def cluster_rows(model, cases, repeats):
    """The workers are threads of this process, so that its CPU time includes theirs."""
    settings = {"processes": False, "n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", protocol="tcp", **settings) as cluster, Client(cluster) as client:

        @contextmanager
        def joblib_cluster():
            with joblib.parallel_config("dask", n_jobs=-1), patch.object(parallel, "_on_threads", joblib_map):
                yield

        job = partial(model.predict_proba, cases)
        own_cluster = partial(askless.on_cluster, client)
        yield "Dask: CPU time", ratio(job, joblib_cluster, repeats, own_cluster)
        yield memory_row("Dask", joblib_cluster, own_cluster)


def main(arguments=None):
    quick = command_line(__doc__).parse_args(arguments).quick
    rows, effort, repeats = (400, 0.02, 1) if quick else (4000, 0.3, 3)
    X, y = generate(rows, seed=0)
    cases = generate(5 * rows, seed=1)[0]
    models = {
        name: askless.AcquisitionClassifier(policy=name, max_cost=5, effort=effort, n_jobs=1).fit(X, y)
        for name in POLICIES
    }
    steps = logarithm_rows(models, cases[: rows // 20], repeats)
    print(markdown(["Steps of, in CPU time", "NumPy's exp", "NumPy's log"], steps), end="\n\n", flush=True)
    maps = [*thread_rows(models["learned"], cases, repeats), *cluster_rows(models["learned"], cases, repeats)]
    print(markdown(["Job", "joblib"], maps))


if __name__ == "__main__":
    main()

"""Independent pieces of work, on threads or on a Dask cluster. Results never depend on which.

joblib's maps are as fast, but run ahead of a slow reader without bound; see benchmarks/plumbing.py.
"""

import pickle
import secrets
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypeVar

from askless.core import progress
from askless.core.errors import AsklessError, holding, keeping_wording

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_threads: ContextVar[int] = ContextVar("threads", default=1)
_client: ContextVar[Any] = ContextVar("client", default=None)
CONNECT_SECONDS = 5
WORKER_SECONDS = 60


def thread_count() -> int:
    """The threads that the caller may use: 1 outside `using`, and inside a piece of work."""
    return _threads.get()


@contextmanager
def using(jobs: int | None) -> Iterator[None]:
    """Let `thread_map` use `jobs` threads: -1 means every core, -2 all but one, and so on.

    None is one thread, unless `joblib.parallel_config` says otherwise, as in scikit-learn.
    """
    import scipy.linalg  # noqa: F401  Load SciPy's own BLAS now, so that the thread limit covers it.
    from joblib import cpu_count, effective_n_jobs
    from threadpoolctl import threadpool_limits

    if jobs == 0:
        raise AsklessError("The number of jobs is 0; use 1 or more, or -1 for every core.")
    if jobs is None:
        jobs = effective_n_jobs(None)
    count = jobs if jobs > 0 else max(1, cpu_count() + 1 + jobs)
    # One BLAS thread keeps rounding the same on any number of cores, and ours do not fight with it.
    with holding(_threads, count), threadpool_limits(1, user_api="blas"):
        yield


def thread_map(work: Callable[[Piece], Result], pieces: Iterable[Piece], label: str = "") -> list[Result]:
    """Apply `work` to each piece and return the results in order. A label shows a progress bar."""
    todo = list(pieces)
    results = _on_threads(keeping_wording(work), todo) if len(todo) > 1 else map(work, todo)
    return list(_counted(results, label, len(todo)))


def spread(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], label: str = "", total: int | None = None
) -> Iterator[Result]:
    """Like `thread_map`, but on the cluster if there is one, and with only a few pieces in memory at a time.

    `work` and the pieces must pickle.
    """
    mapper = _on_threads if _client.get() is None else _on_workers
    return _counted(mapper(keeping_wording(work), pieces), label, total)


def _in_order(
    submit: Callable[[Piece], Any], pieces: Iterable[Piece], threads: Callable[[], int]
) -> Iterator[Any]:
    """Submit the pieces and yield their results in order, with at most three pending per thread."""
    pending: deque[Any] = deque()
    try:
        for piece in pieces:
            pending.append(submit(piece))
            if len(pending) >= 3 * max(1, threads()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _on_threads(work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
    if thread_count() == 1:
        yield from map(work, pieces)
        return
    pool = ThreadPoolExecutor(thread_count())
    try:
        yield from _in_order(lambda piece: pool.submit(work, piece), pieces, thread_count)
    finally:
        pool.shutdown(wait=False)


def _counted(results: Iterable[Result], label: str, total: int | None) -> Iterator[Result]:
    with progress.task(label, total) as advance:
        for result in results:
            advance()
            yield result


def chunks(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into consecutive slices of at most `size`."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@contextmanager
def on_cluster(cluster: Any) -> Iterator[None]:
    """Within this block, simulations and the roll-outs that teach `learned` run on Dask workers.

    Parameters
    ----------
    cluster : distributed.Client, a Dask cluster such as LocalCluster, or str
        A client, a cluster or a scheduler's address. Its workers need the same version of askless.
    """
    try:
        from distributed import Client
    except ImportError:
        raise AsklessError('A cluster needs Dask. Run: pip install "askless[cluster]"') from None
    with ExitStack() as stack:
        client: Any = cluster
        if not isinstance(cluster, Client):
            if not isinstance(getattr(cluster, "scheduler_address", cluster), str):
                raise AsklessError(f"{cluster!r} is no Dask client, cluster or address. Give one of those.")
            try:
                connect: Any = Client
                client = stack.enter_context(connect(cluster, timeout=CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError) as error:
                raise AsklessError(
                    f"Cannot reach a Dask scheduler at {cluster} ({error}). Check that it runs there."
                ) from None
        try:
            # An adaptive cluster starts no worker until it has a task.
            client.submit(int, pure=False).result(timeout=WORKER_SECONDS)
        except TimeoutError:
            raise AsklessError(
                f"No worker joined the cluster within {WORKER_SECONDS} s. Start one."
            ) from None
        with holding(_client, client):
            yield


def _on_workers(work: Callable[[Any], Any], pieces: Iterable[Any]) -> Iterator[Any]:
    import cloudpickle
    from distributed import KilledWorker

    client = _client.get()
    # As the result of a task, the model reaches each worker once and, unlike scattered data, outlives them.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        sent = client.submit(bytes, cloudpickle.dumps(work), key=f"askless-model-{secrets.token_hex(8)}")

    def submit(piece: Any) -> Any:
        # Pickled, so that Dask does not search the piece for tasks.
        return client.submit(_run, sent, cloudpickle.dumps(piece), pure=False)

    try:
        yield from _in_order(submit, pieces, lambda: sum(client.nthreads().values()))
    except (KilledWorker, CancelledError) as error:
        raise AsklessError(
            f"The cluster lost the work ({error}). Check its workers, then run again."
        ) from None


_open_work = lru_cache(maxsize=1)(pickle.loads)
"""The latest model stays open on a worker, so that what it caches serves every chunk."""


def _run(work: bytes, piece: bytes) -> Any:
    return _open_work(work)(pickle.loads(piece))

"""Threads over independent pieces of work. Results never depend on the number of threads."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from askless.core import progress
from askless.core.errors import AsklessError

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_threads: ContextVar[int] = ContextVar("threads", default=1)


def thread_count() -> int:
    """The threads that the caller may use: 1 outside `using`, and inside a piece of work."""
    return _threads.get()


@contextmanager
def using(jobs: int | None) -> Iterator[None]:
    """Let `thread_map` use `jobs` threads. None or -1 means every core, -2 all but one, and so on."""
    from joblib import cpu_count
    from threadpoolctl import threadpool_limits

    if jobs == 0:
        raise AsklessError("The number of jobs is 0; use 1 or more, or -1 for every core.")
    jobs = -1 if jobs is None else jobs
    token = _threads.set(jobs if jobs > 0 else max(1, cpu_count() + 1 + jobs))
    try:
        # One BLAS thread keeps rounding the same on any number of cores, and ours do not fight with it.
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        _threads.reset(token)


def thread_map(work: Callable[[Piece], Result], pieces: Iterable[Piece], label: str = "") -> list[Result]:
    """Apply `work` to each piece and return the results in order. A label shows a progress bar."""
    todo = list(pieces)
    threads = min(thread_count(), len(todo))
    pool = ThreadPoolExecutor(threads) if threads > 1 else None
    results = []
    try:
        with progress.task(label, len(todo)) as advance:
            for result in pool.map(work, todo) if pool else map(work, todo):
                results.append(result)
                advance()
    finally:
        if pool:
            pool.shutdown(wait=False, cancel_futures=True)
    return results


def chunks(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into consecutive slices of at most `size`."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]

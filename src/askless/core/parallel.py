"""Threads over independent pieces of work. Results never depend on the number of threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

from askless.core import progress
from askless.core.errors import AsklessError

Piece = TypeVar("Piece")
Result = TypeVar("Result")
Mapper: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_threads: ContextVar[int] = ContextVar("threads", default=1)
_elsewhere: ContextVar[Mapper | None] = ContextVar("elsewhere", default=None)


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
    return list(_counted(map(work, todo) if len(todo) < 2 else _on_threads(work, todo), label, len(todo)))


def spread(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], label: str = "", total: int | None = None
) -> Iterator[Result]:
    """Like `thread_map`, but on the cluster if there is one, and with only a few pieces in memory at a time.

    `work` and the pieces must pickle.
    """
    return _counted((_elsewhere.get() or _on_threads)(work, pieces), label, total)


@contextmanager
def spreading_by(mapper: Mapper) -> Iterator[None]:
    """Let `mapper` do the work of `spread`."""
    token = _elsewhere.set(mapper)
    try:
        yield
    finally:
        _elsewhere.reset(token)


def in_order(submit: Callable[[Piece], Any], pieces: Iterable[Piece], ahead: int) -> Iterator[Any]:
    """Yield the results of the futures that `submit` makes, keeping at most `ahead` of them open."""
    pending: deque[Any] = deque()
    try:
        for piece in pieces:
            pending.append(submit(piece))
            if len(pending) >= ahead:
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
        yield from in_order(lambda piece: pool.submit(work, piece), pieces, 3 * thread_count())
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

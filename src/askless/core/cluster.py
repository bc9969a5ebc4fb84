"""Run chunks of cases on an existing Dask cluster."""

import pickle
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from askless.core import parallel
from askless.core.errors import AsklessError

CONNECT_SECONDS = 5
WORKER_SECONDS = 60


@contextmanager
def on_cluster(cluster: Any) -> Iterator[None]:
    """Within this block, simulations and the roll-outs that teach `learned` run on Dask workers.

    Parameters
    ----------
    cluster : distributed.Client or str
        A client, or a scheduler's address. Its workers need the same version of askless.
    """
    try:
        from distributed import Client
    except ImportError:
        raise AsklessError('A cluster needs Dask. Run: pip install "askless[cluster]"') from None
    with ExitStack() as stack:
        client: Any = cluster
        if isinstance(cluster, str):
            try:
                connect: Any = Client
                client = stack.enter_context(connect(cluster, timeout=CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError) as error:
                raise AsklessError(
                    f"Cannot reach a Dask scheduler at {cluster} ({error}). Check that it runs there."
                ) from None
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise AsklessError(
                f"No worker joined the cluster within {WORKER_SECONDS} s. Start one."
            ) from None
        with parallel.spreading_by(partial(_on_workers, client)):
            yield


def _on_workers(client: Any, work: Callable[[Any], Any], pieces: Iterable[Any]) -> Iterator[Any]:
    import cloudpickle
    from distributed import KilledWorker

    # As the result of a task, the model reaches each worker once and, unlike scattered data, outlives them.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        sent = client.submit(bytes, cloudpickle.dumps(work), key=f"askless-model-{secrets.token_hex(8)}")

    def submit(piece: Any) -> Any:
        return client.submit(_run, sent.key, sent, _Sealed(piece), pure=False)

    try:
        yield from parallel.in_order(submit, pieces, 3 * max(1, sum(client.nthreads().values())))
    except (KilledWorker, CancelledError) as error:
        raise AsklessError(
            f"The cluster lost the work ({error}). Check its workers, then run again."
        ) from None


class _Sealed:
    """Keeps Dask from searching a piece for tasks."""

    def __init__(self, piece: Any) -> None:
        self.piece = piece


_opened: dict[str, Callable[[Any], Any]] = {}


def _run(key: str, payload: bytes, sealed: _Sealed) -> Any:
    """On a worker. The latest model stays open, so that what it caches serves every chunk."""
    if (work := _opened.get(key)) is None:
        _opened.clear()
        work = _opened[key] = pickle.loads(payload)
    return work(sealed.piece)

"""The map over many machines, on Dask distributed."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import TypeVar

import eosin
from eosin.core.errors import EosinError
from eosin.runtime.extras import require_extra
from eosin.runtime.progress import log

T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 10


def cluster_map(
    function: Callable[[T], R],
    items: Iterable[T],
    scheduler: str,
    lost: Callable[[T], R] | None = None,
) -> Iterator[R]:
    """Results in order. `function` may be large: it is sent once, not with every item.

    A worker's exception is raised here. The work of a worker that dies goes to another; an item
    that keeps killing workers gives `lost(item)`, or without that an error.
    """
    require_extra("cluster", "--scheduler")
    import distributed
    from distributed.comm.addressing import resolve_address

    try:
        # A client that is given a malformed address hangs as it closes.
        resolve_address(scheduler)
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EosinError(
            f"No Dask scheduler answers at {scheduler} ({error}). Give the address that "
            "'dask scheduler' prints, such as tcp://HOST:8786."
        ) from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        if not client.nthreads():
            log.info("Waiting for a worker to join %s.", scheduler)
        # As a task's result it is made again if its worker dies. Scattered data would be lost.
        shared = client.submit(_load, pickle.dumps(function), eosin.__version__, pure=False)
        sent = [(item, client.submit(_call, shared, item, pure=False)) for item in items]
        sent.reverse()
        while sent:
            item, future = sent.pop()
            try:
                yield future.result()
            except distributed.KilledWorker as error:
                if lost is None:
                    raise EosinError(f"Workers died on {item}. Give them more memory.") from error
                yield lost(item)
            except ImportError as error:
                raise EosinError(
                    f"A worker of {scheduler} cannot run Eosin ({error}). Start the workers from "
                    "the same installation as this command."
                ) from error
            except (CancelledError, distributed.comm.core.CommClosedError) as error:
                raise EosinError(
                    f"The scheduler at {scheduler} went away. Start it, and run this again."
                ) from error


def _load(pickled: bytes, version: str) -> object:
    # Dask compares only its own versions, and results are recorded as this one's.
    if eosin.__version__ != version:
        raise ImportError(f"it has version {eosin.__version__}, not {version}")
    return pickle.loads(pickled)


def _call(function: Callable[[T], R], item: T) -> R:
    return function(item)

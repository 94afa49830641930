"""ONNX graphs on ONNX Runtime, or on the GPU once one is selected."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from numpy.typing import NDArray

from eosin.core.errors import EosinError

Run: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]


@dataclass(frozen=True)
class Accelerator:
    name: str
    """As torch names the device."""
    load: Callable[[bytes, Run, NDArray[Any]], Run]
    """Given a graph, its run on the CPU and a first batch: a run that gives the same, faster."""
    after: int = 0
    """How many images a network takes on the CPU first, so that a small job does not wait."""


# A device belongs to the process, as in torch: steps are called from threads that know no verb.
_accelerator: Accelerator | None = None


def accelerator() -> Accelerator | None:
    return _accelerator


def set_accelerator(chosen: Accelerator | None) -> None:
    global _accelerator
    _accelerator = chosen


@contextmanager
def on_cpu() -> Iterator[None]:
    chosen = accelerator()
    set_accelerator(None)
    try:
        yield
    finally:
        set_accelerator(chosen)


class Network:
    """A graph with one input and one output.

    Each call uses one thread. Calling from one thread per core is faster than spreading each call
    over the cores, and lets decoding overlap with inference.
    """

    def __init__(self, graph: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        # A memory plan is kept for every input shape, and images come in many.
        options.enable_mem_pattern = False
        # The switch in the environment is too late if the caller imported the library first.
        onnxruntime.disable_telemetry_events()
        try:
            self._session = onnxruntime.InferenceSession(
                graph,
                options,
                ["CPUExecutionProvider"],
                enable_fallback=False,
                read_config_from_model=False,
            )
        except Exception as error:  # Its errors have no base of their own.
            reason = str(error).partition("\n")[0][:200]
            raise EosinError(
                f"ONNX Runtime {onnxruntime.__version__} cannot load this network ({reason}). "
                "Upgrade onnxruntime, or train again here."
            ) from error
        self._input = self._session.get_inputs()[0].name
        self._graph = graph
        self._images = 0
        self._accelerated: dict[str, Run] = {}
        self._lock = threading.Lock()

    @property
    def side(self) -> int | None:
        """The side of the square images that it takes, or None if it takes any size."""
        side = self._session.get_inputs()[0].shape[1]
        return side if isinstance(side, int) else None

    def __call__(self, batch: NDArray[Any]) -> NDArray[Any]:
        chosen = accelerator()
        self._images += len(batch)
        if chosen is None or self._images <= chosen.after:
            return self.run_on_cpu(batch)
        with self._lock:
            if chosen.name not in self._accelerated:
                self._accelerated[chosen.name] = chosen.load(self._graph, self.run_on_cpu, batch)
        return self._accelerated[chosen.name](batch)

    def run_on_cpu(self, batch: NDArray[Any]) -> NDArray[Any]:
        output: NDArray[Any] = self._session.run(None, {self._input: batch})[0]
        return output


@lru_cache(maxsize=4)
def network_of(graph: bytes) -> Network:
    """One session for all the copies of a step, which then hold nothing that cannot be pickled."""
    return Network(graph)

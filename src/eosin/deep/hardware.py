"""Making the most of a device. Each function also works, more plainly, on the CPU."""

import ctypes
import platform
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from eosin.runtime.inference import accelerator
from eosin.runtime.progress import log

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3
WARM_UP_CALLS = 3
MOST_RECORDINGS = 12
"""Each holds its own activations, so rare shapes are not recorded without end."""


def usable_device(name: str) -> Any:
    """The named device, or the CPU if torch was built without support for it."""
    if name != "cpu" and not torch.cuda.is_available():
        log.warning("There is a GPU, but torch %s cannot use it. Using the CPU.", torch.__version__)
        return torch.device("cpu")
    if name != "cpu":
        torch.backends.cudnn.benchmark = True
    return torch.device(name)


def selected_device() -> Any:
    chosen = accelerator()
    return usable_device(chosen.name if chosen else "cpu")


def training_type(device: Any) -> Any:
    """A 16-bit type where the hardware has one. Emulated, it is slower than float32."""
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return {7: torch.float16}.get(
            generation, torch.bfloat16 if generation > 7 else torch.float32
        )
    has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if has_bfloat16 else torch.float32


def mixed_precision(device: Any, kind: Any) -> Any:
    if kind == torch.float32:
        return torch.autocast(device.type, enabled=False)
    # A CUDA graph cannot record the cache of cast weights.
    return torch.autocast(device.type, kind, cache_enabled=False)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Left alone, glibc returns each step's activations to the system: an eighth of the time."""
    tune = ctypes.CDLL(None).mallopt if platform.libc_ver()[0] == "glibc" else lambda *_: 0
    tune(MMAP_THRESHOLD, 2**25)
    tune(TRIM_THRESHOLD, 2**30)
    try:
        yield
    finally:
        tune(TRIM_THRESHOLD, 2**26)  # With the other, where glibc's own adjustment ends.


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error)


class Replayed:
    """A function of tensors that, on a GPU, is recorded as a CUDA graph once it has warmed up.

    A network at a modest batch spends longer launching kernels than running them, and a graph is
    one launch. The function must not wait for the device. Its result lasts until the next call.
    """

    def __init__(self, function: Callable[..., Any], device: Any, record: bool = True) -> None:
        self.function, self.device = function, device
        self.stream = torch.cuda.Stream(device) if record and device.type == "cuda" else None
        self.calls: Counter[object] = Counter()
        self.recordings: dict[object, tuple[Any, list[Any], Any]] = {}

    def forget(self) -> None:
        """Give the recordings' memory back."""
        self.calls.clear()
        self.recordings.clear()
        torch.cuda.empty_cache()

    def __call__(self, *inputs: Any) -> Any:
        inputs = tuple(tensor.to(self.device, non_blocking=True) for tensor in inputs)
        if self.stream is None:
            return self.function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        self.calls[shapes] += 1
        with torch.cuda.device(self.device):
            if self.calls[shapes] == WARM_UP_CALLS + 1 and len(self.recordings) < MOST_RECORDINGS:
                self._record(shapes, [tensor.clone() for tensor in inputs])
            if shapes not in self.recordings:
                return self._on_own_stream(self.stream, inputs)
            graph, slots, output = self.recordings[shapes]
            for slot, tensor in zip(slots, inputs, strict=True):
                slot.copy_(tensor)
            graph.replay()
            return output

    def _on_own_stream(self, stream: Any, inputs: tuple[Any, ...]) -> Any:
        """Real calls serve as the warm-up, which must use the stream that will be recorded."""
        stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(stream):
                return self.function(*inputs)
        finally:
            torch.cuda.current_stream().wait_stream(stream)

    def _record(self, shapes: object, slots: list[Any]) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            # Other threads pin memory meanwhile. The outer block restores the stream on failure.
            with (
                torch.cuda.stream(self.stream),
                torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"),
            ):
                self.recordings[shapes] = graph, slots, self.function(*slots)
        except RuntimeError as error:
            self.recordings.pop(shapes, None)
            log.info("Running without a CUDA graph (%s).", str(error).partition("\n")[0])

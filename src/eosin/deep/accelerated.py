"""ONNX graphs on a GPU, through torch, so that any model file runs there with no other runtime."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from eosin.deep import hardware
from eosin.deep.operators import OPERATORS
from eosin.runtime.inference import Run
from eosin.runtime.progress import log

MOST_IMAGES = 256
TOLERANCE = 0.01
"""How far a device's features may be from the CPU's, relative to their length."""
ROUNDED_TOLERANCE = 0.08
"""The same for int8 graphs, in which a slight difference can move a value by a whole level."""
PRODUCTS = ("Conv", "Gemm", "MatMul")

_device_lock = threading.Lock()
"""Networks take turns, since nothing else may be launched while one is being recorded."""


class TorchGraph:
    """A graph with one input and one output. Products are taken in the type `kind`."""

    def __init__(self, graph: bytes, device: Any, kind: Any) -> None:
        model = onnx.ModelProto.FromString(graph)
        self.device, self.kind = device, kind
        self.input, self.output = model.graph.input[0].name, model.graph.output[0].name
        arrays = {item.name: onnx.numpy_helper.to_array(item) for item in model.graph.initializer}
        values = {name: torch.tensor(array) for name, array in arrays.items()} | {"": None}
        self.nodes = []
        for node in model.graph.node:
            if all(name in values for name in node.input):
                values.update(zip(node.output, _fold(node, values, model), strict=True))
            elif node.op_type in OPERATORS:
                self.nodes.append((node.op_type, _attributes(node), [*node.input], [*node.output]))
            else:
                raise NotImplementedError(f"the operator {node.op_type}")
        self.is_rounded = any(name == "QuantizeLinear" for name, *_ in self.nodes)
        self.constants: dict[str, Any] = {}
        self.last_use = {}
        for position, (operator, _, inputs, _) in enumerate(self.nodes):
            for name in inputs:
                self.last_use[name] = position
                if name in values and name not in self.constants:
                    # Reading Resize's factors back from the device would stall it.
                    placed = self._place(values[name], operator in PRODUCTS)
                    self.constants[name] = values[name] if operator == "Resize" else placed
        self.last_use.pop(self.output, None)

    def _place(self, constant: Any, is_weight: bool) -> Any:
        if constant is None or constant.dtype == torch.int64:
            return constant
        layout = torch.channels_last if constant.ndim == 4 else torch.contiguous_format
        return constant.to(self.device, self.kind if is_weight else None, memory_format=layout)

    def __call__(self, batch: Any) -> Any:
        values = self.constants | {self.input: batch}
        for position, (operator, attributes, inputs, outputs) in enumerate(self.nodes):
            arguments = [values[name] for name in inputs]
            if operator in PRODUCTS:
                arguments = [None if item is None else item.to(self.kind) for item in arguments]
            results = OPERATORS[operator](*arguments, **attributes)
            values.update(zip(outputs, _several(results), strict=False))
            for name in inputs:
                if self.last_use.get(name) == position:
                    values.pop(name, None)
        return values[self.output].float()


def _several(results: Any) -> Any:
    return results if isinstance(results, tuple) else (results,)


def _attributes(node: Any) -> dict[str, Any]:
    read = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
    return {key: value.decode() if type(value) is bytes else value for key, value in read.items()}


def _fold(node: Any, values: dict[str, Any], model: Any) -> list[Any]:
    """The outputs of a node whose inputs are all constant, whatever its operator."""
    import onnxruntime

    if node.op_type in OPERATORS:
        inputs = (values[name] for name in node.input)
        return list(_several(OPERATORS[node.op_type](*inputs, **_attributes(node))))
    given = [onnx.numpy_helper.from_array(values[n].numpy(), n) for n in set(node.input) - {""}]
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output]
    alone = onnx.helper.make_model(
        onnx.helper.make_graph([node], "constant", [], outputs, given),
        opset_imports=model.opset_import,
        ir_version=model.ir_version,
    )
    session = onnxruntime.InferenceSession(
        alone.SerializeToString(), None, ["CPUExecutionProvider"]
    )
    return [torch.tensor(array) for array in session.run(None, {})]


@dataclass(eq=False)
class _Request:
    images: NDArray[Any]
    result: NDArray[Any] | None = None


class Batcher:
    """Joins what the decoding threads ask for while the device is busy into its next batch."""

    def __init__(self, graph: TorchGraph, on_cpu: Run) -> None:
        self.replayed = hardware.Replayed(graph, graph.device)
        self.on_cpu = on_cpu
        self.most = MOST_IMAGES
        self.waiting: list[_Request] = []

    def __call__(self, images: NDArray[Any]) -> NDArray[Any]:
        mine = _Request(images)
        self.waiting.append(mine)
        with _device_lock:
            if mine.result is None:
                alike = [r for r in [*self.waiting] if r.images.shape[1:] == images.shape[1:]]
                results = self._run(np.concatenate([request.images for request in alike]))
                for request in alike:
                    request.result, results = np.split(results, [len(request.images)])
                    self.waiting.remove(request)
        assert mine.result is not None
        # float16 overflows on some images in some networks.
        return mine.result if np.isfinite(mine.result).all() else self.on_cpu(images)

    def _run(self, images: NDArray[Any]) -> NDArray[Any]:
        while self.most:
            try:
                starts = range(0, len(images), self.most)
                return np.concatenate([self._padded(images[at : at + self.most]) for at in starts])
            except RuntimeError as error:
                if not hardware.is_out_of_memory(error):
                    raise
            self.most = min(self.most, len(images)) // 2
            self.replayed.forget()
            log.warning("The GPU is out of memory: going on %s.", self._fallback())
        return self.on_cpu(images)

    def _fallback(self) -> str:
        return f"with batches of {self.most}" if self.most else "with the CPU"

    def _padded(self, images: NDArray[Any]) -> NDArray[Any]:
        """Batches are filled to a power of two, so that few shapes need tuning and recording."""
        size = min(self.most, 1 << (len(images) - 1).bit_length())
        pinned = self.replayed.device.type == "cuda"
        batch = torch.empty((size, *images.shape[1:]), dtype=torch.uint8, pin_memory=pinned)
        batch.numpy()[: len(images)] = images
        with torch.no_grad():
            return np.array(self.replayed(batch)[: len(images)].cpu().numpy())


def accelerate(name: str, graph: bytes, on_cpu: Run, batch: NDArray[Any]) -> Run:
    """The fastest way to run `graph` on the named device that agrees with the CPU on `batch`."""
    device = hardware.usable_device(name)
    if device.type != torch.device(name).type:
        return on_cpu
    expected, reason = on_cpu(batch[:2]), "its results differ from the CPU's"
    # float16 is eight times as exact as bfloat16, and nothing here needs the other's range.
    has_half = device.type == "cuda" and hardware.training_type(device) != torch.float32
    try:
        for kind in [torch.float16] * has_half + [torch.float32]:
            with _device_lock, torch.no_grad():
                ported = TorchGraph(graph, device, kind)
                found = ported(torch.tensor(batch[:2], device=device)).cpu().numpy()
            tolerance = ROUNDED_TOLERANCE if ported.is_rounded else TOLERANCE
            if np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected):
                return Batcher(ported, on_cpu)
    except Exception as error:  # Whatever the cause, the CPU can still do the work.
        reason = str(error).partition("\n")[0]
    log.warning("A network cannot run on %s (%s), so it stays on the CPU.", name, reason)
    return on_cpu

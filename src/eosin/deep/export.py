"""From torch to ONNX, checked against torch."""

import logging
import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from eosin.core.errors import EosinError
from eosin.deep.networks import brief
from eosin.features.quantise import is_faithful
from eosin.runtime.inference import Network

MAX_GRAPH_BYTES = 2_000_000_000


class _ByteLinear(torch.nn.Module):  # type: ignore[misc]
    """A linear layer whose weights are stored in 8 bits, and used in float32."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        weights = layer.weight.detach().T.contiguous()
        self.bias = layer.bias
        self.register_buffer("unit", weights.abs().amax(0).clamp(min=1e-12) / 127)
        self.register_buffer("levels", (weights / self.unit).round().to(torch.int8))

    def forward(self, values: Any) -> Any:
        product = (values @ self.levels.float()) * self.unit
        return product if self.bias is None else product + self.bias


def _size(network: Any) -> int:
    return sum(tensor.nbytes for tensor in network.state_dict().values())


def export(network: Any, images: NDArray[Any], name: str, stride: int = 0) -> bytes:
    """The graph of a network that gives one tensor for a batch, channels last, such as `images`.

    That has three examples. With `stride`, the graph takes any sides that are multiples of it.
    """
    free = dict.fromkeys(range(images.ndim - 1 if stride else 1), torch.export.Dim.DYNAMIC)
    network.to(memory_format=torch.contiguous_format)
    traced = torch.from_numpy(images[:2])
    if stride:  # Checked at another size than it is traced at.
        images = np.pad(images, [(0, 0), (0, stride), *[(0, 0)] * (images.ndim - 2)], "symmetric")
    with torch.no_grad():
        expected = network.eval()(torch.from_numpy(images)).numpy()
    is_packed = _size(network) > MAX_GRAPH_BYTES
    for key in [k for k, part in network.named_modules() if type(part) is torch.nn.Linear]:
        if is_packed:
            network.set_submodule(key, _ByteLinear(network.get_submodule(key)))
    if _size(network) > MAX_GRAPH_BYTES:
        raise EosinError(
            f"{name} is over 2 GB even in 8 bits, more than a graph holds. Use a smaller one."
        )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            model = torch.onnx.export(
                network,
                (traced,),
                input_names=["rgb"],
                dynamic_shapes=(free,),
                verbose=False,
            ).model_proto
        # The exporter notes source paths on each node, which do not belong in a shared model file.
        graph = model.graph
        for part in (graph, *graph.node, *graph.value_info, *graph.initializer):
            del part.metadata_props[:]
        exported = bytes(model.SerializeToString())
        found = Network(exported).run_on_cpu(images)
    except Exception as error:  # The exporter raises whatever the network's own code does.
        raise EosinError(
            f"{name} cannot be exported ({brief(error)}). Choose another network."
        ) from error
    is_close = np.abs(found - expected).max() <= 1e-2 * np.abs(expected).max()
    if not (is_close or (is_packed and is_faithful(found, expected))):
        raise EosinError(f"{name} gives other values once exported. Choose another network.")
    return exported

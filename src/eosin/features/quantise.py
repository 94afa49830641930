"""int8 copies of networks, and the two checks that decide whether to use one."""

import logging
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from eosin.core.arrays import Matrix, Pixels
from eosin.core.synthetic import KINDS, draw_tissue
from eosin.runtime.inference import Network

LEAST_MEAN_COSINE = 0.985
LEAST_COSINE = 0.9
LEAST_SPEED_UP = 1.1


def drawn_images(side: int) -> list[Pixels]:
    """With ranges from drawn tissue, one int8 network serves every cohort and learns from none."""
    tissue = [draw_tissue(KINDS[seed % len(KINDS)], side, seed, seed) for seed in range(12)]
    return [*tissue, np.full((side, side, 3), 255, np.uint8)]


def quantise(graph: bytes, side: int) -> bytes:
    from onnx import ModelProto

    model = ModelProto.FromString(graph)
    matrices = {item.name: item for item in model.graph.initializer if len(item.dims) == 2}
    products = [n for n in model.graph.node if n.op_type == "MatMul" and n.input[1] in matrices]
    if 2 * sum(matrices[node.input[1]].ByteSize() for node in products) > len(graph):
        return _quantise_tokens(model, {node.input[1] for node in products})
    return quantise_convolutions(graph, drawn_images(side))


def _quantise_tokens(model: Any, weights: set[str]) -> bytes:
    """For transformers. Each token has its own range, measured as it passes.

    A fixed range is set by a few huge tokens. ONNX Runtime's own dynamic range spans the batch,
    which would make an image's features depend on its neighbours.
    """
    from onnx import TensorProto, helper, numpy_helper

    graph = model.graph
    arrays: dict[str, Any] = {
        "int8/zero": np.uint8(128),
        "int8/last": np.array([-1]),
        "int8/least": np.float32(1e-12),
        "int8/level": np.float32(1 / 127),
    }
    for item in graph.initializer:
        if item.name in weights:
            values = numpy_helper.to_array(item)
            unit = np.abs(values).max(axis=0).clip(1e-12) / 63  # 7 bits, as for convolutions.
            arrays[f"{item.name}/unit"] = unit / 127
            arrays[f"{item.name}/levels"] = np.rint(values / unit).astype(np.int8)
    nodes: list[Any] = []

    def add(kind: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"int8/{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    @cache
    def rounded(tokens: str) -> tuple[str, str]:
        peaks = add("Max", add("ReduceMax", add("Abs", tokens), "int8/last"), "int8/least")
        return add("QuantizeLinear", add("Div", tokens, peaks), "int8/level", "int8/zero"), peaks

    for node in graph.node:
        if node.op_type == "MatMul" and (name := node.input[1]) in weights:
            levels, peaks = rounded(node.input[0])
            product = add("MatMulInteger", levels, f"{name}/levels", "int8/zero")
            product = add("Mul", add("Cast", product, to=TensorProto.FLOAT), f"{name}/unit")
            node = helper.make_node("Mul", [product, peaks], node.output)
        nodes.append(node)
    used = {name for node in nodes for name in node.input}
    constants = [item for item in graph.initializer if item.name in used]
    constants += [numpy_helper.from_array(np.asarray(v), name) for name, v in arrays.items()]
    small = helper.make_graph(nodes, graph.name, graph.input, graph.output, constants)
    versions = {"opset_imports": model.opset_import, "ir_version": model.ir_version}
    return bytes(helper.make_model(small, **versions).SerializeToString())


def quantise_convolutions(graph: bytes, sample: Sequence[Pixels]) -> bytes:
    """With the ranges that the values take on these images."""
    from onnxruntime.quantization import QuantType, quantize_static

    batches = iter(sample)

    class Reader:
        def get_next(self) -> dict[str, Any] | None:
            rgb = next(batches, None)
            return None if rgb is None else {"rgb": rgb[None]}

    # The quantiser gives its author's advice through the root logger.
    def quiet(record: logging.LogRecord) -> bool:
        return "quantization" not in record.pathname

    logging.getLogger().addFilter(quiet)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        source.write_bytes(graph)
        quantize_static(
            source,
            target,
            Reader(),
            # Means stay in float32: rounding them to 8 bits costs more than all the rest.
            op_types_to_quantize=["Conv", "Add", "Relu", "Clip", "MaxPool", "Resize"],
            per_channel=True,
            # 7-bit weights cannot overflow on processors without VNNI, so models are portable.
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
        )
        return target.read_bytes()


def is_faster(small: Network, full: Network, side: int) -> bool:
    batch = draw_tissue(KINDS[0], side, 0)[None]

    def seconds(network: Network) -> float:
        start = time.perf_counter()
        network.run_on_cpu(batch)
        return time.perf_counter() - start

    small_time, full_time = np.min([(seconds(small), seconds(full)) for _ in range(6)], axis=0)
    return bool(small_time * LEAST_SPEED_UP < full_time)


def is_faithful(small: Matrix, full: Matrix) -> bool:
    lengths = np.linalg.norm(small, axis=1) * np.linalg.norm(full, axis=1)
    cosines = (small * full).sum(axis=1) / lengths.clip(1e-30)
    return bool(cosines.mean() >= LEAST_MEAN_COSINE and cosines.min() >= LEAST_COSINE)

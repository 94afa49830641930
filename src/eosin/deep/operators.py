"""ONNX's operators (sets 18 to 22) in torch, as far as image networks use them.

Each takes a node's inputs in order and its attributes by name, so that an attribute it does not
know is an error. Shapes, axes and indices are int64 tensors that stay on the host.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnx import TensorProto
from torch.nn import functional

TYPES = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.INT64: torch.int64,
    TensorProto.INT32: torch.int32,
    TensorProto.UINT8: torch.uint8,
    TensorProto.BOOL: torch.bool,
}
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Pow": torch.pow,
    "Abs": torch.abs,
    "Max": torch.maximum,
    "ReduceMax": lambda x, axes, keepdims=1: x.amax(axes.tolist(), bool(keepdims)),
    # The sums would overflow float16.
    "MatMulInteger": lambda x, weights, zero: (x.float() - zero) @ weights.float(),
    "Neg": torch.neg,
    "Sqrt": torch.sqrt,
    "Reciprocal": torch.reciprocal,
    "Erf": torch.erf,
    "Tanh": torch.tanh,
    "Sigmoid": torch.sigmoid,
    "Relu": torch.relu,
    "HardSwish": functional.hardswish,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "Gelu": lambda x, approximate="none": functional.gelu(x, approximate=approximate),
    "Clip": lambda x, low=None, high=None: torch.clamp(x, low, high),
    "Softmax": lambda x, axis=-1: torch.softmax(x, axis),
    "IsNaN": torch.isnan,
    "Where": torch.where,
    "MatMul": torch.matmul,
    "Identity": lambda x: x,
    "Cast": lambda x, to, saturate=1: x.to(TYPES[to]),
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Transpose": lambda x, perm: x.permute(perm),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(axes.tolist()),
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True, dtype=torch.float32),
}


def operator(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda function: OPERATORS.setdefault(name, function)


def _padding(pads: Sequence[int], auto_pad: str) -> Sequence[int]:
    if auto_pad != "NOTSET" or pads[:2] != pads[2:]:
        raise NotImplementedError("uneven padding")
    return pads[:2]


@operator("Conv")
def convolve(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    strides: Any = 1,
    pads: Sequence[int] = (0,) * 4,
    dilations: Any = 1,
    group: int = 1,
    kernel_shape: Any = None,
    auto_pad: str = "NOTSET",
) -> Any:
    return functional.conv2d(x, weights, bias, strides, _padding(pads, auto_pad), dilations, group)


@operator("MaxPool")
def pool_maximum(
    x: Any,
    *,
    kernel_shape: Any,
    strides: Any = 1,
    pads: Sequence[int] = (0,) * 4,
    dilations: Any = 1,
    ceil_mode: int = 0,
    storage_order: int = 0,
    auto_pad: str = "NOTSET",
) -> Any:
    padding = _padding(pads, auto_pad)
    return functional.max_pool2d(x, kernel_shape, strides, padding, dilations, bool(ceil_mode))


@operator("AveragePool")
def pool_mean(
    x: Any,
    *,
    kernel_shape: Any,
    strides: Any = 1,
    pads: Sequence[int] = (0,) * 4,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    auto_pad: str = "NOTSET",
) -> Any:
    edges = _padding(pads, auto_pad), bool(ceil_mode), bool(count_include_pad)
    return functional.avg_pool2d(x, kernel_shape, strides, *edges)


@operator("Gemm")
def linear(x: Any, weights: Any, bias: Any = None, **settings: float) -> Any:
    product = (x.T if settings.get("transA") else x) @ (
        weights.T if settings.get("transB") else weights
    )
    product = product * settings.get("alpha", 1)
    return product if bias is None else product + settings.get("beta", 1) * bias


@operator("LayerNormalization")
def normalise_layer(
    x: Any,
    gain: Any,
    bias: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    return functional.layer_norm(x.float(), x.shape[axis:], gain, bias, epsilon)


@operator("BatchNormalization")
def normalise_batch(
    x: Any, gain: Any, bias: Any, mean: Any, variance: Any, *, epsilon: float = 1e-5, **_: float
) -> Any:
    return functional.batch_norm(x, mean, variance, gain, bias, eps=epsilon)


@operator("ReduceMean")
def mean(x: Any, axes: Any, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
    return x.mean(axes.tolist(), keepdim=bool(keepdims), dtype=torch.float32)


@operator("Reshape")
def reshape(x: Any, shape: Any, *, allowzero: int = 0) -> Any:
    sizes = enumerate(shape.tolist())
    return x.reshape([size if size or allowzero else x.shape[axis] for axis, size in sizes])


@operator("Unsqueeze")
def unsqueeze(x: Any, axes: Any) -> Any:
    for axis in sorted((axes.flatten() % (x.ndim + axes.numel())).tolist()):
        x = x.unsqueeze(axis)
    return x


@operator("Slice")
def cut(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    index = [slice(None)] * x.ndim
    for number, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        step = 1 if steps is None else int(steps[number])
        axis = number if axes is None else int(axes[number])
        index[axis] = slice(*slice(start, end, step).indices(x.shape[axis]))
    return x[tuple(index)]


@operator("Split")
def split(x: Any, sizes: Any = None, *, axis: int = 0, num_outputs: int = 0) -> Any:
    return x.chunk(num_outputs, axis) if sizes is None else x.split(sizes.tolist(), axis)


@operator("Gather")
def gather(x: Any, indices: Any, *, axis: int = 0) -> Any:
    if indices.ndim == 0:
        return x.select(axis, int(indices))
    return x[(slice(None),) * (axis % x.ndim) + (indices,)]


@operator("Resize")
def enlarge(x: Any, region: Any, scales: Any, *, mode: str, **settings: Any) -> Any:
    """As torch exports it. Any other settings show as a difference from the CPU."""
    way = "nearest" if mode == "nearest" else "bilinear"
    return functional.interpolate(x, None, scales.tolist()[2:], way)


@operator("DepthToSpace")
def spread(x: Any, *, blocksize: int, mode: str) -> Any:
    return functional.pixel_shuffle(x, blocksize)


def _along(values: Any, x: Any, axis: int) -> Any:
    return values.view(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if values.numel() > 1 else values


@operator("QuantizeLinear")
def quantise(x: Any, unit: Any, zero: Any, *, axis: int = 1) -> Any:
    limits = torch.iinfo(zero.dtype)
    levels = (x.float() / _along(unit, x, axis)).round() + _along(zero, x, axis)
    return levels.clamp(limits.min, limits.max)


@operator("DequantizeLinear")
def dequantise(x: Any, unit: Any, zero: Any = None, *, axis: int = 1) -> Any:
    centred = x.float() if zero is None else x.float() - _along(zero, x, axis)
    return centred * _along(unit, x, axis)

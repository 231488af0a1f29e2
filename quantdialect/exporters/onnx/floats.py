"""Steps on floats, plain integers and booleans."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.windows import WindowAxis
from quantdialect.exporters.onnx.block_weights import block_product
from quantdialect.exporters.onnx.dynamic import centered_product
from quantdialect.exporters.onnx.nodes import (
    F32,
    I32,
    U8,
    Held,
    NodeWriter,
    Order,
    StepWriter,
    plain,
)
from quantdialect.exporters.onnx.windows import pads_within_window, plain_window, window_attributes
from quantdialect.exporters.scalars import FUNCTIONS
from quantdialect.exporters.steps import BOOL, INDEX, Step, Wire
from quantdialect.support.arrays import DType

_ELEMENTWISE = {
    **{kind: kind.title() for kind in (*FUNCTIONS, "abs", "neg")},
    **{kind: kind.title() for kind in ("add", "mul", "div", "pow", "max", "min", "relu")},
    **{kind: kind.title() for kind in ("and", "or", "xor", "not", "equal", "less", "gelu")},
    **{"less_equal": "LessOrEqual", "round_even": "Round", "logistic": "Sigmoid"},
    **{"select": "Where", "rem": "Mod"},
}
_REDUCTIONS = {
    "sum": "ReduceSum",
    "product": "ReduceProd",
    "greatest": "ReduceMax",
    "least": "ReduceMin",
    "mean": "ReduceMean",
}
_LOGIC = ("And", "Or", "Xor", "Not")
_ORDERINGS = ("Less", "LessOrEqual")
_PICKS = ("Max", "Min", "Where", "ReduceMax", "ReduceMin")
"""These keep an order, so that they take int8 codes that are held as uint8."""
_ONLY_SINGLE = "Erf Tan Asin Acos Atan Sinh Cosh Gelu Conv AveragePool"
"""ONNX Runtime has these for float32 alone."""


def computed_in(writer: NodeWriter, kind: str, dtype: DType) -> DType:
    """Finds a type that holds the elements, and for which ONNX Runtime has the operator."""
    if dtype == BOOL:
        return dtype if kind in (*_LOGIC, "Equal") else I32
    if dtype.kind in "iu":
        if kind in _LOGIC or (dtype == U8 and kind in _PICKS):
            return dtype
        if dtype == np.uint64 and kind not in ("Add", "Sub", "Mul", "Equal", "Where"):
            raise Unwritable(f"ONNX Runtime has no {kind} of {dtype}")
        return I32 if dtype.itemsize < 4 or dtype == I32 else INDEX
    if dtype.itemsize < 4 and kind not in _PICKS:
        writer.inexact(f"ONNX Runtime computes {dtype} in float32, and leaves out its roundings")
    elif dtype.itemsize > 4 and kind in _ONLY_SINGLE.split():
        writer.inexact(f"ONNX Runtime has no {kind} of {dtype}")
        return F32
    return dtype if dtype.itemsize > 4 else F32


def elementwise(kind: str, writer: NodeWriter, step: Step) -> Held:
    y, last = step.result, step.inputs[-1]
    order = writer.common_order(step.inputs, y.rank)
    operands = step.inputs[kind == "Where" :]
    is_flipped = kind in _PICKS and any(writer.held(x).dtype != x.dtype for x in operands)
    dtype = U8 if is_flipped else last.dtype
    is_offset = dtype == np.uint64 and kind in _ORDERINGS
    wide = INDEX if is_offset else computed_in(writer, kind, dtype)
    values = [writer.cast(writer.read(x, order, dtype), dtype, wide) for x in operands]
    if is_offset:
        # Unsigned integers have the same order when they are moved into the signed range.
        values = [writer.node("BitwiseXor", x, np.array(-(2**63), INDEX)) for x in values]
    if kind == "Where":
        values.insert(0, writer.read(step.inputs[0], order))
    attributes = {"fmod": 1} if kind == "Mod" else {}
    name = f"Bitwise{kind}" if kind in _LOGIC and dtype != BOOL else kind
    value = writer.node(name, *values, **attributes)
    if kind in ("Equal", *_ORDERINGS):
        return Held(value, BOOL, order)
    return Held(writer.cast(value, wide, dtype), dtype, order)


def _cast(writer: NodeWriter, step: Step) -> Held:
    (x,), to = step.inputs, step.result.dtype
    order = writer.held(x).order
    return Held(writer.cast(writer.read(x, order), x.dtype, to), to, order)


def reduction(
    writer: NodeWriter, kind: str, x: Wire, axes: Sequence[int], keeps_axes: bool = True
) -> Held:
    _, dtype, order = writer.held(x)
    dtype = dtype if kind in _PICKS else x.dtype
    if not axes:
        return Held(writer.read(x, order, dtype), dtype, order)
    wide, places = computed_in(writer, kind, dtype), sorted(map(order.index, axes))
    value = writer.cast(writer.read(x, order, dtype), dtype, wide)
    value = writer.node(
        kind, value, writer.lengths(places), **{} if keeps_axes else {"keepdims": 0}
    )
    if not keeps_axes:
        kept = [axis for axis in order if axis not in axes]
        order = tuple(map(sorted(kept).index, kept))
    return Held(writer.cast(value, wide, dtype), dtype, order)


def _reduce(kind: str, writer: NodeWriter, step: Step) -> Held:
    return reduction(writer, kind, step.inputs[0], step.options["axes"])


def _layer(writer: NodeWriter, step: Step, kind: str, *more: Any, **attributes: Any) -> Held:
    """Adds a node that takes its inputs with their axes in order."""
    y = step.result
    wide = computed_in(writer, kind, y.dtype)
    inputs = [writer.cast(writer.read(x), x.dtype, wide) for x in step.inputs]
    value = writer.node(kind, *inputs, *more, **attributes)
    return Held(writer.cast(value, wide, y.dtype), y.dtype, plain(y))


def _matmul(writer: NodeWriter, step: Step) -> Held:
    return block_product(writer, step) or _layer(writer, step, "MatMul")


def _sub(writer: NodeWriter, step: Step) -> Held:
    return centered_product(writer, step) or elementwise("Sub", writer, step)


def _conv(writer: NodeWriter, step: Step) -> Held:
    attributes = window_attributes(step.options["window"], has_kernel=False)
    return _layer(writer, step, "Conv", group=step.options["groups"], **attributes)


def _average_pool(writer: NodeWriter, step: Step) -> Held:
    if step.result.dtype.kind != "f":
        raise Unwritable("the format has no sum of integers over a window")
    attributes = window_attributes(step.options["window"])
    return _layer(writer, step, "AveragePool", count_include_pad=1, **attributes)


def _sum_pool(writer: NodeWriter, step: Step) -> Held:
    name, dtype, order = _average_pool(writer, step)
    count = math.prod(axis.size for axis in step.options["window"])
    return Held(writer.node("Mul", name, np.array(count, dtype)), dtype, order)


def max_pool(writer: NodeWriter, x: Wire, order: Order, window: Sequence[WindowAxis]) -> Held:
    dtype = writer.held(x).dtype
    if dtype.kind in "iu" and dtype.itemsize > 4:
        raise Unwritable(f"the format has no MaxPool of {dtype}")
    is_narrow = dtype.kind in "iu" and dtype.itemsize == 1
    wide = dtype if is_narrow or dtype == F32 else F32 if dtype.itemsize < 4 else np.dtype(float)
    lowest = -math.inf if dtype.kind not in "iu" else np.iinfo(dtype).min
    if x.quantized is not None:
        lowest = x.quantized.storage.full_range[0] + (128 if dtype != x.dtype else 0)
    value = writer.cast(writer.read(x, order, dtype), dtype, wide)
    lengths = [x.shape[axis] for axis in order[2:]]
    # A dilated window may hold nothing but padding.
    pads_itself = pads_within_window(window) and all(axis.dilation == 1 for axis in window)
    value, window = plain_window(
        writer, value, lengths, window, np.array(lowest, wide), pads_itself
    )
    value = writer.node("MaxPool", value, **window_attributes(window))
    return Held(writer.cast(value, wide, dtype), dtype, order)


def _max_pool(writer: NodeWriter, step: Step) -> Held:
    return max_pool(writer, step.inputs[0], plain(step.result), step.options["window"])


def _softmax(writer: NodeWriter, step: Step) -> Held:
    return _layer(writer, step, "Softmax", axis=step.options["axis"])


def _layer_norm(writer: NodeWriter, step: Step) -> Held:
    y, axis = step.result, step.options["axis"]
    wide = computed_in(writer, "LayerNormalization", y.dtype)
    scale = [] if step.inputs[1:] else [np.ones(y.shape[axis:], wide)]
    return _layer(writer, step, "LayerNormalization", *scale, **step.options)


WRITERS: dict[str, StepWriter] = {
    **{kind: partial(elementwise, name) for kind, name in _ELEMENTWISE.items()},
    **{kind: partial(_reduce, name) for kind, name in _REDUCTIONS.items()},
    "cast": _cast,
    "sub": _sub,
    "matmul": _matmul,
    "conv": _conv,
    "average_pool": _average_pool,
    "sum_pool": _sum_pool,
    "max_pool": _max_pool,
    "softmax": _softmax,
    "layer_norm": _layer_norm,
}

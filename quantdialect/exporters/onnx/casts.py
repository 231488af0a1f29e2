"""The casts that forming has left, which must stay apart from the float layers around them."""

from collections.abc import Iterator

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.dialect import (
    DequantizeCastOp,
    DequantizeOp,
    QuantizeCastOp,
    QuantizeOp,
    UniformQuantizedSubChannelType,
)
from quantdialect.dialect.base import is_set
from quantdialect.dialect.quantize import OperandGridOp
from quantdialect.exporters.onnx.dynamic import dynamic_quantizer
from quantdialect.exporters.onnx.grids import dequantized, quantized, spelled_out
from quantdialect.exporters.onnx.nodes import F32, Held, NodeWriter, StepWriter, plain
from quantdialect.exporters.steps import Step, StepGraph, Wire
from quantdialect.params import Rounding
from quantdialect.support.elements import dtype_of

_QUANTIZERS = (QuantizeCastOp.name, QuantizeOp.name)
_DEQUANTIZERS = (DequantizeCastOp.name, DequantizeOp.name)
_PRODUCTS = ("conv", "matmul")
"""After a DequantizeLinear, the session may even round their other operand."""
_GROUPED = (
    "add",
    "mul",
    "softmax",
    "logistic",
    "mean",
    "average_pool",
    "sum_pool",
    "concat",
    "select",
)
"""The session has an integer kernel for each of these, if casts are all around it."""
_PASSED = ("reshape", "transpose", "slice", "pad", "broadcast", "gather", "max_pool", "cast")
_CLAMPS = ("relu", "max", "min")
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1}


def _is_looked_through(step: Step) -> bool:
    is_neutral = step.kind in _NEUTRAL and _NEUTRAL[step.kind] in (x.number for x in step.inputs)
    return is_neutral or step.kind in (*_PASSED, *_CLAMPS)


def _final_readers(graph: StepGraph, wire: Wire) -> Iterator[Step]:
    wires, seen = [wire], {wire}
    for each in wires:
        for step in graph.readers.get(each, ()):
            if not _is_looked_through(step):
                yield step
            elif step.result not in seen:
                seen.add(step.result)
                wires.append(step.result)


def _is_dequantized(wire: Wire) -> bool:
    while (step := wire.step) and _is_looked_through(step):
        wire = next((x for x in step.inputs if x.values is None), step.inputs[0])
    return wire.made_by(*_DEQUANTIZERS) is not None


def _would_be_merged(graph: StepGraph, step: Step) -> bool:
    """Whether the session would compute a reader of a DequantizeLinear in another way."""
    is_wide = step.inputs[0].dtype.itemsize > 1
    for reader in _final_readers(graph, step.result):
        operands = reader.inputs[1:] if reader.kind == "select" else reader.inputs
        has_codes = all(map(_is_dequantized, operands))
        if reader.kind in _QUANTIZERS or (reader.kind in _PRODUCTS and not (is_wide and has_codes)):
            return True
        is_group = reader.kind in _GROUPED and has_codes and not is_wide
        if is_group and any(s.kind in _QUANTIZERS for s in _final_readers(graph, reader.result)):
            return True
    return False


def _dequantize(writer: NodeWriter, step: Step) -> Held:
    (codes,), to = step.inputs, step.result.dtype
    _, dtype, order = writer.held(codes)
    is_blocked = isinstance(codes.quantized, UniformQuantizedSubChannelType)
    if to.itemsize > 4:
        return Held(spelled_out(writer, codes, order, to), to, order)
    if is_blocked or _would_be_merged(writer.graph, step):
        real = spelled_out(writer, codes, order)
    else:
        real = dequantized(writer, codes, order, dtype)
    return Held(writer.cast(real, F32, to), to, order)


def _check_rounding(writer: NodeWriter, op: QuantizeCastOp | QuantizeOp, real: Wire) -> None:
    divides_in = F32 if op.precision is None else dtype_of(op.precision)
    if op.rounding_mode() != Rounding.NEAREST_EVEN:
        writer.inexact(f"it rounds {op.rounding_mode()}, and QuantizeLinear rounds to even")
    elif divides_in != F32 or real.dtype.itemsize > 4:
        writer.inexact("QuantizeLinear divides in float32")
    elif isinstance(op, QuantizeCastOp) and (op.kernel or is_set(op.add_before_rounding)):
        writer.inexact("QuantizeLinear takes its steps in another order")


def _quantize(writer: NodeWriter, step: Step) -> Held:
    (real,), codes = step.inputs, step.result
    assert isinstance(step.op, QuantizeCastOp)
    _check_rounding(writer, step.op, real)
    order = writer.held(real).order
    value = writer.cast(writer.read(real, order), real.dtype, F32)
    is_last = not writer.graph.readers[codes]
    return quantized(writer, value, codes, order, dtype=codes.dtype if is_last else None)


def _by_operands(writer: NodeWriter, step: Step) -> Held:
    """A cast whose scale and zero point are found at run time."""
    op, (x, scale, zero_point), result = step.op, step.inputs, step.result
    assert isinstance(op, OperandGridOp)
    axes, bits = op.sorted_axes, op.storage.bits
    if len(axes) > 1 or scale.dtype != F32 or bits not in (8, 16) or scale.rank != zero_point.rank:
        raise Unwritable("it needs 8 or 16 bits, and float32 scales along at most one axis")
    dtype = np.dtype(f"{'i' if op.storage.is_signed else 'u'}{bits // 8}")
    zero = writer.cast(writer.read(zero_point), zero_point.dtype, dtype)
    if isinstance(op, QuantizeOp):
        _check_rounding(writer, op, x)
        if held := dynamic_quantizer(writer, step):
            return held
        attributes = {"axis": axes[0]} if axes else {}
        value = writer.node(
            "QuantizeLinear", writer.read(x), writer.read(scale), zero, **attributes
        )
        return Held(value, dtype, plain(result))
    tables = [writer.cast(zero, dtype, F32), writer.read(scale)]
    if axes:
        shape = writer.lengths([-1, *[1] * (x.rank - 1 - axes[0])])
        tables = [writer.node("Reshape", table, shape) for table in tables]
    codes = writer.cast(writer.cast(writer.read(x), x.dtype, dtype), dtype, F32)
    return Held(writer.node("Mul", writer.node("Sub", codes, tables[0]), tables[1]), F32, plain(x))


def _reinterpret(writer: NodeWriter, step: Step) -> Held:
    (x,), to = step.inputs, step.result.dtype
    if x.dtype == to:
        return writer.held(x)
    order = writer.held(x).order
    return Held(writer.cast(writer.read(x, order), x.dtype, to), to, order)


WRITERS: dict[str, StepWriter] = {
    QuantizeCastOp.name: _quantize,
    DequantizeCastOp.name: _dequantize,
    QuantizeOp.name: _by_operands,
    DequantizeOp.name: _by_operands,
    "reinterpret": _reinterpret,
}

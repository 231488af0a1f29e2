"""Dynamic quantization, in the nodes that ONNX Runtime merges into DynamicQuantizeMatMul."""

import numpy as np

from quantdialect.dialect import QuantizeOp, qnn
from quantdialect.dialect.base import is_set
from quantdialect.exporters.composites import Pattern, matched
from quantdialect.exporters.onnx.nodes import F32, I8, I32, U8, Held, NodeWriter, plain
from quantdialect.exporters.steps import Step, Wire

_SCALE: Pattern = ("select", ("equal", "low", "high"), 1, ("div", ("sub", "high", "low"), 255))
_STEPS: Pattern = ("sub", 0, ("div", "low", "scale"))
_POSITIVE: Pattern = ("select", ("less", 0, _STEPS), _STEPS, 0)
_ZERO: Pattern = ("round_even", ("select", ("less", _POSITIVE, 255), _POSITIVE, 255))


def dynamic_quantizer(writer: NodeWriter, step: Step) -> Held | None:
    """Writes a `quant.quantize` whose grid spans its input. None for any other."""
    if (results := _dynamic_node(writer, step)) is None:
        return None
    writer.hold(step.inputs[1], Held(results[1], F32, ()))
    return Held(results[0], U8, plain(step.result))


def _dynamic_node(writer: NodeWriter, step: Step) -> list[str] | None:
    x, scale, zero_point = step.inputs
    found = matched(_SCALE, scale) if step.result.dtype == U8 and x.dtype == F32 else None
    found = found and matched(_ZERO, _unconverted(zero_point), found | {"scale": scale})
    ends = {"low": ("min", "least"), "high": ("max", "greatest")}
    if not found or not all(_is_end(found[name], x, *kinds) for name, kinds in ends.items()):
        return None
    return writer.node_with_results(3, "DynamicQuantizeLinear", writer.read(x))


def _is_end(end: Wire, x: Wire, with_zero: str, reduction: str) -> bool:
    found = matched((with_zero, "end", 0), end)
    step = _unconverted(found["end"], "reshape").made_by(reduction) if found else None
    if not step or not {*step.result.shape} <= {1}:
        return False
    return _unconverted(step.inputs[0], "reshape") is _unconverted(x, "reshape")


def _unconverted(wire: Wire, *kinds: str) -> Wire:
    while step := wire.made_by(*kinds or ("cast", "reinterpret")):
        wire = step.inputs[0]
    return wire


def centered_product(writer: NodeWriter, step: Step) -> Held | None:
    """Writes `x @ w - zero_point * sum(w)` as one MatMulInteger. None for any other difference."""
    sums, excess = (_unconverted(wire, "reinterpret") for wire in step.inputs)
    product, found = sums.made_by(qnn.MatmulOp.name), matched(("mul", "zero", "columns"), excess)
    if not found or not product or len(product.inputs) != 2 or product.options:
        return None
    op, (x, w), columns = product.op, product.inputs, found["columns"].values
    assert isinstance(op, qnn.MatmulOp)
    if (x.dtype, w.dtype, w.rank, sums.dtype) != (U8, I8, 2, I32) or w.values is None:
        return None
    if is_set(op.transpose_lhs) or x.grids.zero_point.any() or w.grids.zero_point.any():
        return None
    order = (1, 0) if is_set(op.transpose_rhs) else (0, 1)
    if columns is None or not np.array_equal(columns, w.values.sum(order[0], I32)):
        return None
    quantizer = _unconverted(x, "reinterpret").made_by(QuantizeOp.name)
    if not quantizer or not _is_widened(found["zero"], quantizer.inputs[2]):
        return None
    if (results := _dynamic_node(writer, quantizer)) is None:
        return None
    value = writer.node("MatMulInteger", results[0], writer.read(w, order), results[2])
    return Held(value, I32, plain(step.result))


def _is_widened(wide: Wire, byte: Wire) -> bool:
    cast = _unconverted(wide, "reinterpret").made_by("cast")
    if cast is None or cast.inputs[0].dtype != U8:
        return False
    return _unconverted(cast.inputs[0], "reinterpret") is _unconverted(byte, "reinterpret")

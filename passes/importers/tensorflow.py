"""TensorFlow's fake-quant ops, on the grids that its kernels use."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    i1,
)
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.emitter import Emitter, Table
from quantdialect.builder.rewriting import constant_value
from quantdialect.builder.shapes import element_of, is_unranked, shape_of
from quantdialect.params import Nudged, Rounding, nudge_tensorflow, scale_tensorflow_qdq
from quantdialect.passes._common import cast_pair, nudged_type, warn_if_slid, with_known_rank
from quantdialect.passes.importers.casts import Importer
from quantdialect.support.diagnostics import warn
from quantdialect.support.elements import dtype_of

Ranges = list[tuple[float, float]]
_Plain = TypeVar("_Plain", int, float, bool, str)

_ROUND_MODES = {"HALF_TO_EVEN": Rounding.NEAREST_EVEN, "HALF_UP": Rounding.NEAREST_UP}
_MAX_CHANNELS = 2**24


def _attribute(op: Operation, name: str, default: _Plain) -> _Plain:
    attr = op.get_attr_or_prop(name)
    if attr is None:
        return default
    kind = {float: FloatAttr, str: StringAttr}.get(type(default), IntegerAttr)
    if isinstance(attr, StringAttr) and kind is StringAttr:
        return type(default)(attr.data)
    if isinstance(attr, IntegerAttr | FloatAttr) and isinstance(attr, kind):
        return type(default)(attr.value.data)
    raise ValueError(f"its '{name}' must be of type {type(default).__name__}, not {attr}")


def _constant_ranges(op: Operation, per_channel: bool) -> Ranges | None:
    lows, highs = constant_value(op.operands[1]), constant_value(op.operands[2])
    if lows is None or highs is None:
        warn(op, "is left in place, since its range is not constant")
        return None
    if lows.size != highs.size or not 1 <= lows.size <= (_MAX_CHANNELS if per_channel else 1):
        raise ValueError(f"it has {lows.size} minimums and {highs.size} maximums")
    lows, highs = lows.astype(np.float64).ravel(), highs.astype(np.float64).ravel()
    return list(zip(lows.tolist(), highs.tolist(), strict=True))


def _to_casts(
    emit: Emitter,
    op: Operation,
    ranges: Ranges,
    axis: int | None,
    grid_of: Callable[[float, float], Nudged],
    rounding: Rounding,
) -> tuple[SSAValue | None, list[Nudged]]:
    value = with_known_rank(emit, op.operands[0])
    is_empty = np.array([bounds == (0, 0) for bounds in ranges])
    # The kernels give zeros for the range [0, 0], and zero is exact on any grid.
    grids = [grid_of(0, 1) if bounds == (0, 0) else grid_of(*bounds) for bounds in ranges]
    if is_unranked(value.type) and (axis == -1 or is_empty.any()):
        warn(op, "is left in place, since the rank of its input is unknown")
        return None, grids
    if axis == -1:
        axis = max(len(shape_of(value.type)) - 1, 0)
    quantized = nudged_type(grids, value, axis)
    if is_empty.any():
        shape = [-1 if other == axis else 1 for other in range(len(shape_of(value.type)))]
        mask = Table(is_empty.reshape(shape), i1)
        value = emit.elementwise(value, element_of(value.type), _zero_if, mask)
    return cast_pair(emit, value, quantized, rounding), grids


def _zero_if(emit: Emitter, x: SSAValue, condition: SSAValue) -> SSAValue:
    return emit.select(condition, 0, x)


def _fake_quant(emit: Emitter, op: Operation, per_channel: bool = False) -> SSAValue | None:
    if len(op.operands) == 1:
        ranges = [(_attribute(op, "min", -6.0), _attribute(op, "max", 6.0))]
    elif (ranges := _constant_ranges(op, per_channel)) is None:
        return None
    bits, narrow = _attribute(op, "num_bits", 8), _attribute(op, "narrow_range", False)
    grid_of = partial(nudge_tensorflow, num_bits=bits, narrow_range=narrow)
    axis = -1 if per_channel else None
    result, grids = _to_casts(emit, op, ranges, axis, grid_of, Rounding.NEAREST_UP)
    warn_if_slid(op, ranges, grids)
    return result


def _quantize_and_dequantize(emit: Emitter, op: Operation) -> SSAValue | None:
    is_v3 = len(op.operands) == 4
    if not _attribute(op, "range_given", is_v3):
        warn(op, "is left in place, since it takes its range from the data")
        return None
    bits = constant_value(op.operands[3]) if is_v3 else np.array(_attribute(op, "num_bits", 8))
    if bits is None:
        warn(op, "is left in place, since its num_bits is not constant")
        return None
    axis = _attribute(op, "axis", -1)
    if (ranges := _constant_ranges(op, per_channel=axis != -1)) is None:
        return None
    mode = _attribute(op, "round_mode", "HALF_TO_EVEN")
    if mode not in _ROUND_MODES:
        raise ValueError(f"its 'round_mode' must be {' or '.join(_ROUND_MODES)}, not {mode}")
    grid_of = partial(
        scale_tensorflow_qdq,
        num_bits=int(bits.item()),
        narrow_range=_attribute(op, "narrow_range", False),
        is_signed=_attribute(op, "signed_input", True),
        dtype=dtype_of(element_of(op.operands[0].type)),
    )
    # Here -1 means no axis, not the last one.
    return _to_casts(emit, op, ranges, None if axis == -1 else axis, grid_of, _ROUND_MODES[mode])[0]


def _constant(emit: Emitter, op: Operation) -> SSAValue | None:
    value = op.get_attr_or_prop("value")
    if not isinstance(value, DenseIntOrFPElementsAttr | DenseResourceAttr):
        return None
    # arith has no signed or unsigned types, and no quantized constants.
    element = element_of(value.get_type())
    if str(element).startswith(("si", "ui")) or element != element_of(op.results[0].type):
        return None
    return emit.value(arith.ConstantOp(value))


def _identity(emit: Emitter, op: Operation) -> SSAValue | None:
    is_plain = element_of(op.operands[0].type) == element_of(op.results[0].type)
    return op.operands[0] if is_plain else None


IMPORTERS: dict[str, tuple[int, Importer]] = {
    "tf.Const": (0, _constant),
    "tf.Identity": (1, _identity),
    "tf.FakeQuantWithMinMaxArgs": (1, _fake_quant),
    "tf.FakeQuantWithMinMaxVars": (3, _fake_quant),
    "tf.FakeQuantWithMinMaxVarsPerChannel": (3, partial(_fake_quant, per_channel=True)),
    "tf.QuantizeAndDequantizeV2": (3, _quantize_and_dequantize),
    "tf.QuantizeAndDequantizeV3": (4, _quantize_and_dequantize),
    "tf.QuantizeAndDequantizeV4": (3, _quantize_and_dequantize),
}

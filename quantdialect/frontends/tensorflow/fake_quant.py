"""TensorFlow's fake-quant ops: casts on the grids of its kernels, or else the kernels in floats."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.dialects.builtin import f32, f64, i1, i32, i64
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import computed_constant
from quantdialect.builder.editing import erase_unused
from quantdialect.builder.emitter import Emitter, Indexed, Table
from quantdialect.builder.reductions import Accumulator, reduce
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import DYNAMIC, element_of, is_unranked, shape_of
from quantdialect.builder.values import constant_value
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp
from quantdialect.frontends.mlir.importers import (
    Importers,
    Unsupported,
    attribute,
    most_shaped,
    ranked_operand,
)
from quantdialect.params import Nudged, Rounding, nudge_tensorflow, scale_tensorflow_qdq
from quantdialect.params.floats import limits, round_to
from quantdialect.params.rounding import Kernel
from quantdialect.rewriting.casts import nudged_type, warn_if_slid
from quantdialect.rewriting.folding import folded
from quantdialect.semantics import tensorflow
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import op_name, warn
from quantdialect.support.elements import dtype_of
from quantdialect.text.dense import dense_from_array

Ranges = list[tuple[float, float]]

_ROUND_MODES = {"HALF_TO_EVEN": Rounding.NEAREST_EVEN, "HALF_UP": Rounding.NEAREST_UP}
_MAX_CHANNELS = 2**24


def _fake_quant(emit: Emitter, op: Operation, takes_any_range: bool) -> SSAValue:
    is_per_channel = op_name(op).endswith("PerChannel")
    multiplies = not op_name(op).endswith("Vars")
    value, axis = _input(emit, op, -1 if is_per_channel else None)
    bits, narrow = attribute(op, "num_bits", 8), attribute(op, "narrow_range", False)
    grid_of = partial(nudge_tensorflow, num_bits=bits, narrow_range=narrow)
    if len(op.operands) == 1:
        ranges = [(attribute(op, "min", -6.0), attribute(op, "max", 6.0))]
    elif (ranges := _constant_ranges(op.operands[1:], axis)) is None:
        if not takes_any_range:
            raise Unsupported("its range is not constant")
        storage = grid_of(0, 1).storage
        body = partial(tensorflow.fake_quant, storage=storage, multiplies=multiplies)
        value = ranked_operand(emit, op, 0)
        ends = [_along(emit, end, value, axis) for end in op.operands[1:]]
        return emit.elementwise(value, element_of(value.type), body, *ends)
    grids = _grids(ranges, grid_of)
    warn_if_slid(op, ranges, grids)
    # TensorFlow has these kernels for f32 alone.
    kernel = Kernel.TF_FAKE_QUANT if element_of(value.type) == f32 else None
    value = _zero_where_empty(emit, value, ranges, axis)
    return _casts(emit, value, grids, axis, Rounding.NEAREST_UP, kernel, multiplies)


def _quantize_and_dequantize(emit: Emitter, op: Operation, takes_any_range: bool) -> SSAValue:
    is_v3 = len(op.operands) == 4
    is_range_given = attribute(op, "range_given", is_v3)
    if not (is_range_given or takes_any_range):
        raise Unsupported("it takes its range from the data")
    # Here -1 means no axis, not the last one.
    stated_axis = attribute(op, "axis", -1)
    value, axis = _input(emit, op, None if stated_axis == -1 else stated_axis)
    bits = constant_value(op.operands[3]) if is_v3 else np.array(attribute(op, "num_bits", 8))
    if bits is None and not takes_any_range:
        raise Unsupported("its num_bits is not constant")
    ends = op.operands[1:3] if is_range_given else _range_of(emit, op, axis)
    ranges = _constant_ranges(ends, axis)
    if ranges is None and not takes_any_range:
        raise Unsupported("its range is not constant")
    # Without a range the kernel does not clamp, but a constant lies inside its own.
    if ranges is not None and bits is not None:
        grid_of = partial(
            scale_tensorflow_qdq,
            num_bits=int(bits.item()),
            narrow_range=attribute(op, "narrow_range", False),
            is_signed=attribute(op, "signed_input", True),
            dtype=dtype_of(element_of(value.type)),
        )
        grids = _grids(ranges, grid_of)
        # TensorFlow has this kernel for f32 and f64 alone.
        kernel = Kernel.TF_QUANTIZE_AND_DEQUANTIZE if element_of(value.type) in (f32, f64) else None
        if kernel is None or _ends_on_grid(emit, op, ranges, grids, is_range_given):
            erase_unused(ends)
            value = _zero_where_empty(emit, value, ranges, axis)
            return _casts(emit, value, grids, axis, _rounding(op), kernel, multiplies=True)
        warn(op, "stays in floats, since TensorFlow's results are not those of its range of codes")
    value = ranked_operand(emit, op, 0)
    indexed = [_along(emit, end, value, axis) for end in ends]
    return _quantize_in_floats(emit, op, value, indexed, is_range_given)


def _input(emit: Emitter, op: Operation, axis: int | None) -> tuple[SSAValue, int | None]:
    value = most_shaped(emit, op.operands[0])
    if not is_float_type(element_of(value.type)):
        raise ValueError(f"its input must be floats, not {element_of(value.type)}")
    if axis == -1 and is_unranked(value.type):
        raise Unsupported("the rank of its input is unknown")
    return value, max(len(shape_of(value.type)) - 1, 0) if axis == -1 else axis


def _rounding(op: Operation) -> Rounding:
    mode = attribute(op, "round_mode", "HALF_TO_EVEN")
    if mode not in _ROUND_MODES:
        raise ValueError(f"its 'round_mode' must be {' or '.join(_ROUND_MODES)}, not {mode}")
    return _ROUND_MODES[mode]


def _constant_ranges(ends: Sequence[SSAValue], axis: int | None) -> Ranges | None:
    lows, highs = map(computed_constant, ends)
    if lows is None or highs is None:
        return None
    if lows.size != highs.size or not 1 <= lows.size <= (1 if axis is None else _MAX_CHANNELS):
        raise ValueError(f"it has {lows.size} minimums and {highs.size} maximums")
    lows, highs = lows.astype(np.float64).ravel(), highs.astype(np.float64).ravel()
    return list(zip(lows.tolist(), highs.tolist(), strict=True))


def _range_of(emit: Emitter, op: Operation, axis: int | None) -> list[SSAValue]:
    value = ranked_operand(emit, op, 0)
    others = [other for other in range(len(shape_of(value.type))) if other != axis]
    extremes = Accumulator.minimum, Accumulator.maximum
    return [reduce(emit, value, others, end(element_of(value.type))).value for end in extremes]


def _grids(ranges: Ranges, grid_of: Callable[[float, float], Nudged]) -> list[Nudged]:
    # The kernels give zeros for the range [0, 0], and zero is exact on any grid.
    return [grid_of(0, 1) if bounds == (0, 0) else grid_of(*bounds) for bounds in ranges]


def _zero_where_empty(emit: Emitter, value: SSAValue, ranges: Ranges, axis: int | None) -> SSAValue:
    is_empty = np.array([bounds == (0, 0) for bounds in ranges])
    if not is_empty.any():
        return value
    if is_unranked(value.type):
        raise Unsupported("the rank of its input is unknown")
    _check_channels(value, axis, len(ranges))
    shape = [-1 if other == axis else 1 for other in range(len(shape_of(value.type)))]
    zeroed = emit.elementwise(
        value, element_of(value.type), _zero_if, Table(is_empty.reshape(shape), i1)
    )
    # Weights with a pruned channel stay constants, which fold and fuse.
    return folded(emit, zeroed)


def _zero_if(emit: Emitter, x: SSAValue, condition: SSAValue) -> SSAValue:
    return emit.select(condition, 0, x)


def _casts(
    emit: Emitter,
    value: SSAValue,
    grids: Sequence[Nudged],
    axis: int | None,
    rounding: Rounding,
    kernel: Kernel | None,
    multiplies: bool,
) -> SSAValue:
    quantized, inverses = nudged_type(grids, value, axis), None
    if kernel and multiplies:
        expressed = quantized.expressed_type
        values = np.array([grid.inverse_scale for grid in grids], dtype_of(expressed))
        inverses = dense_from_array(values.reshape(quantized.scale_array.shape), expressed)
    qcast = QuantizeCastOp(
        value, quantized, rounding=rounding, kernel=kernel, inverse_scale=inverses
    )
    qcast.verify_()
    return emit.value(DequantizeCastOp(emit.insert(qcast)))


def _ends_on_grid(
    emit: Emitter, op: Operation, ranges: Ranges, grids: Sequence[Nudged], clamps: bool
) -> bool:
    """
    The kernel clamps before it rounds, and a cast after. They agree unless the float type is so
    narrow for the codes that the ends of the range miss theirs, or there is no clamp to stop them.
    """
    element, storage = element_of(op.operands[0].type), grids[0].storage
    dtype = dtype_of(element)
    held = limits(dtype)
    is_precise = storage.max < 2 ** (held.significant_bits - 3)
    is_normal = all(held.smallest_normal < grid.scale < 1 / held.smallest_normal for grid in grids)
    if clamps and is_precise and is_normal:
        return True
    bounds = round_to([(0, 1) if bounds == (0, 0) else bounds for bounds in ranges], dtype)
    probes = round_to([(-math.inf, math.inf)] * len(ranges), dtype) if clamps else bounds
    ends = [Indexed(emit.tensor_constant(end, element), [0]) for end in bounds.T]
    kernel = _quantize_in_floats(emit, op, emit.tensor_constant(probes, element), ends, clamps)
    results = computed_constant(kernel)
    erase_unused([kernel])
    assert results is not None
    extremes: Array = round_to([(grid.min, grid.max) for grid in grids], dtype)
    is_inside = (extremes[:, :1] <= results) & (results <= extremes[:, 1:])
    return bool((results == extremes if clamps else is_inside).all())


def _quantize_in_floats(
    emit: Emitter, op: Operation, value: SSAValue, ends: Sequence[Indexed], clamps: bool
) -> SSAValue:
    element = element_of(value.type)
    if len(op.operands) == 3:
        bits = emit.constant(attribute(op, "num_bits", 8), i64)
    elif element_of(op.operands[3].type) == i32:
        bits = emit.convert(emit.scalar(_with_rank(emit, op.operands[3], [])), i64)
    else:
        raise ValueError(f"its num_bits must be an i32, not {op.operands[3].type}")
    is_signed = attribute(op, "signed_input", True)
    count = emit.shift_left(emit.constant(1, i64), emit.sub(bits, int(is_signed)))
    highest, lowest = emit.sub(count, 1), emit.constant(0, i64)
    if is_signed:
        lowest = emit.sub(emit.constant(attribute(op, "narrow_range", False), i64), count)
    body = partial(
        tensorflow.quantize_and_dequantize,
        lowest=emit.convert(lowest, element),
        highest=emit.convert(highest, element),
        rounding=_rounding(op),
        clamps=clamps,
    )
    return emit.elementwise(value, element, body, *ends)


def _along(emit: Emitter, end: SSAValue, value: SSAValue, axis: int | None) -> Indexed:
    """One end of the range, for each index along `axis`."""
    if element_of(end.type) != element_of(value.type):
        raise ValueError(f"its range must be of {element_of(value.type)}, not {end.type}")
    if axis is None:
        return Indexed(_with_rank(emit, end, []), [])
    _check_channels(value, axis, DYNAMIC)
    return Indexed(_with_rank(emit, end, [shape_of(value.type)[axis]]), [axis])


def _with_rank(emit: Emitter, value: SSAValue, shape: list[int]) -> SSAValue:
    value = most_shaped(emit, value)
    if is_unranked(value.type):
        return emit.as_shape(value, shape)
    given = shape_of(value.type)
    if not shape and math.prod(given) == 1:
        return emit.collapse(value, [])
    if len(given) != len(shape) or len({*given, *shape} - {DYNAMIC}) > 1:
        raise ValueError(f"it needs one value for each range, but has a {value.type}")
    return emit.as_shape(value, shape) if DYNAMIC in given else value


def _check_channels(value: SSAValue, axis: int | None, count: int) -> None:
    shape = shape_of(value.type)
    if axis is not None and not 0 <= axis < len(shape):
        raise ValueError(f"{value.type} has no axis {axis}")
    if axis is not None and len({shape[axis], count} - {DYNAMIC}) > 1:
        raise ValueError(f"it has {count} ranges, but axis {axis} has size {shape[axis]}")


def importers(takes_any_range: bool) -> Importers:
    """An op whose range is known only at run time has no quantized type, and may stay in floats."""
    fake_quant = partial(_fake_quant, takes_any_range=takes_any_range)
    symmetric = partial(_quantize_and_dequantize, takes_any_range=takes_any_range)
    return {
        "tf.FakeQuantWithMinMaxArgs": (1, fake_quant),
        "tf.FakeQuantWithMinMaxVars": (3, fake_quant),
        "tf.FakeQuantWithMinMaxVarsPerChannel": (3, fake_quant),
        "tf.QuantizeAndDequantizeV2": (3, symmetric),
        "tf.QuantizeAndDequantizeV3": (4, symmetric),
        "tf.QuantizeAndDequantizeV4": (3, symmetric),
    }

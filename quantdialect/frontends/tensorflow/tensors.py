"""TensorFlow's elementwise ops, reductions and data movement."""

import operator
from collections.abc import Callable
from functools import partial, reduce

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from quantdialect.analysis.constants import computed_constant
from quantdialect.builder import movement, reductions
from quantdialect.builder.activations import clamping, logistic
from quantdialect.builder.arithmetic import floor_remainder
from quantdialect.builder.axes import axes_of, permute, squeeze
from quantdialect.builder.broadcasting import broadcasting, converted
from quantdialect.builder.emitter import Body, Emitter, Size
from quantdialect.builder.reductions import Accumulator, promoted
from quantdialect.builder.shapes import broadcast_shape, element_of, shape_of
from quantdialect.builder.space import Margins, batch_to_space, space_to_batch
from quantdialect.builder.values import constant_value
from quantdialect.frontends.mlir.importers import Importers, Unsupported, attribute, ranked_operand
from quantdialect.frontends.tensorflow.layers import float_operands, number_operands
from quantdialect.frontends.tensorflow.sizes import (
    constant_integers,
    is_listed,
    known_sizes,
    origin_of,
    sizes_in,
    vector,
)


def _function(kind: type[Operation]) -> Body:
    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        return emit.convert(emit.apply(kind, emit.convert(x, promoted(x.type))), x.type)

    return body


def _sigmoid(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit.convert(logistic(emit, emit.convert(x, promoted(x.type))), x.type)


def _erfc(emit: Emitter, x: SSAValue) -> SSAValue:
    erf = emit.apply(math.ErfOp, emit.convert(x, promoted(x.type)))
    return emit.convert(emit.sub(emit.constant(1, erf.type), erf), x.type)


def _power(emit: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
    wide = [emit.convert(scalar, promoted(x.type)) for scalar in (x, y)]
    return emit.convert(emit.apply(math.PowFOp, *wide), x.type)


def _floor_quotient(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
    truncated = emit.apply(arith.DivSIOp, a, b)
    is_too_high = emit.compare("slt", emit.apply(arith.RemSIOp, a, b), 0)
    return emit.select(is_too_high, emit.sub(truncated, 1), truncated)


_UNARY: dict[str, Callable[[Emitter, SSAValue], SSAValue]] = {
    "Relu": lambda emit, x: emit.max(x, 0),
    "Relu6": clamping(0, 6),
    "Sigmoid": _sigmoid,
    "Tanh": _function(math.TanhOp),
    "Exp": _function(math.ExpOp),
    "Erf": _function(math.ErfOp),
    "Erfc": _erfc,
    "Log": _function(math.LogOp),
    "Sqrt": _function(math.SqrtOp),
    "Rsqrt": _function(math.RsqrtOp),
    "Abs": _function(math.AbsFOp),
    "Neg": _function(arith.NegfOp),
    "Square": lambda emit, x: emit.mul(x, x),
}
_ARITHMETIC: dict[str, tuple[Body, Callable[[int, int], int]]] = {
    "Add": (Emitter.add, operator.add),
    "AddV2": (Emitter.add, operator.add),
    "Sub": (Emitter.sub, operator.sub),
    "Mul": (Emitter.mul, operator.mul),
    "FloorDiv": (_floor_quotient, lambda a, b: a // b),
    "FloorMod": (floor_remainder, operator.mod),
    "Maximum": (Emitter.max, max),
    "Minimum": (Emitter.min, min),
}
_BINARY: dict[str, Callable[[Emitter, SSAValue, SSAValue], SSAValue]] = {
    "RealDiv": Emitter.div,
    "Div": Emitter.div,
    "Pow": _power,
    "SquaredDifference": lambda emit, a, b: _UNARY["Square"](emit, emit.sub(a, b)),
}


def _elementwise(emit: Emitter, op: Operation, body: Body) -> SSAValue:
    return broadcasting(emit, body, *float_operands(emit, op))


def _arithmetic(emit: Emitter, op: Operation, name: str) -> SSAValue:
    """Emits arithmetic on floats, or on the integers that make up axes, shapes and indices."""
    values, (body, on_sizes) = number_operands(emit, op), _ARITHMETIC[name]
    if name.startswith("Floor"):
        divisors = computed_constant(values[1])
        if divisors is None or divisors.dtype.kind != "i" or (divisors < 1).any():
            raise Unsupported(
                "it is imported only for a divisor that is a positive constant integer"
            )
    if not any(map(is_listed, values)):
        return broadcasting(emit, body, *values)
    lhs, rhs = (sizes_in(emit, op, number) for number in range(2))
    if lhs is None or rhs is None:
        return broadcasting(emit, body, *values)
    shape = broadcast_shape(*(shape_of(value.type) for value in values))

    def size(place: int) -> Size:
        a, b = lhs[place % len(lhs)], rhs[place % len(rhs)]
        if isinstance(a, int) and isinstance(b, int):
            return on_sizes(a, b)
        return body(emit, emit.index(a), emit.index(b))

    return vector(emit, op, list(map(size, range(shape[0] if shape else 1))), not shape)


def _add_all(emit: Emitter, op: Operation) -> SSAValue:
    def body(emit: Emitter, *terms: SSAValue) -> SSAValue:
        wide = [emit.convert(term, promoted(term.type)) for term in terms]
        return emit.convert(reduce(emit.add, wide), terms[0].type)

    if not op.operands:
        raise ValueError("it needs an operand")
    return _elementwise(emit, op, body)


def _leaky_relu(emit: Emitter, op: Operation) -> SSAValue:
    slope = attribute(op, "alpha", 0.2)

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        return emit.select(emit.compare("ogt", x, 0), x, emit.mul(x, slope))

    return _elementwise(emit, op, body)


def _reduction(
    emit: Emitter, op: Operation, accumulator: Callable[..., Accumulator] | None
) -> SSAValue:
    """Reduces along the op's axes. Without an accumulator, it takes the mean."""
    (value,) = float_operands(emit, op, 1)
    axes = sorted({*axes_of(constant_integers(op, 1, "axes").flat, len(shape_of(value.type)))})
    element, keeps_axes = element_of(value.type), attribute(op, "keep_dims", False)
    if accumulator is None:
        return reductions.mean(emit, value, axes, keeps_axes)
    total = reductions.reduce(emit, value, axes, accumulator(element)).value
    total = converted(emit, total, element)
    return reductions.with_unit_axes(emit, total, axes) if keeps_axes else total


def _softmax(emit: Emitter, op: Operation, is_log: bool) -> SSAValue:
    (value,) = float_operands(emit, op)
    return reductions.softmax(emit, value, axes_of([-1], len(shape_of(value.type))), is_log)


def _transpose(emit: Emitter, op: Operation) -> SSAValue:
    value = ranked_operand(emit, op, 0)
    order = axes_of(constant_integers(op, 1, "permutation").flat, len(shape_of(value.type)))
    return permute(emit, value, order)


def _pad(emit: Emitter, op: Operation) -> SSAValue:
    value, pads = ranked_operand(emit, op, 0), constant_integers(op, 1, "paddings")
    if pads.shape != (len(shape_of(value.type)), 2) or (pads < 0).any():
        raise ValueError(f"{pads.tolist()} is not a padding for each axis of {value.type}")
    filler = 0
    if len(op.operands) == 3:
        constant = constant_value(op.operands[2])
        filler = emit.scalar(ranked_operand(emit, op, 2)) if constant is None else constant.item()
    return emit.pad(value, pads[:, 0].tolist(), pads[:, 1].tolist(), filler)


def _concatenate(emit: Emitter, op: Operation) -> SSAValue:
    values = [ranked_operand(emit, op, number) for number in range(len(op.operands) - 1)]
    if len({element_of(value.type) for value in values}) != 1:
        raise ValueError("it needs tensors of one element type, and then an axis")
    (axis,) = axes_of(
        constant_integers(op, len(values), "axis").flat, len(shape_of(values[0].type))
    )
    parts = [sizes_in(emit, op, number) for number in range(len(values))]
    if None not in parts and any(is_listed(value) for value in values):
        return vector(emit, op, [size for part in parts if part for size in part])
    return movement.concatenate(emit, values, axis)


def _reshape(emit: Emitter, op: Operation) -> SSAValue:
    value, sizes = ranked_operand(emit, op, 0), known_sizes(emit, op, 1, "shape")
    # A batch that both shapes have cancels, so that a size of -1 can be static.
    given = {origin_of(size): size for size in sizes}
    before = [given.get(origin_of(size), size) for size in emit.sizes(value)]
    return movement.reshape(emit, value, sizes, before)


def _blocks(op: Operation) -> tuple[list[int], Margins]:
    blocks, ends = constant_integers(op, 1, "block shape"), constant_integers(op, 2, "margins")
    if (blocks.ndim, ends.ndim) != (1, 2):
        raise ValueError("its block shape must be a vector, and its margins a matrix")
    return blocks.tolist(), ends.tolist()


def _space_to_batch(emit: Emitter, op: Operation) -> SSAValue:
    return space_to_batch(emit, ranked_operand(emit, op, 0), *_blocks(op), 0)


def _batch_to_space(emit: Emitter, op: Operation) -> SSAValue:
    return batch_to_space(emit, ranked_operand(emit, op, 0), *_blocks(op))


def _squeeze(emit: Emitter, op: Operation) -> SSAValue:
    value, attr = ranked_operand(emit, op, 0), op.get_attr_or_prop("squeeze_dims")
    if attr is not None and not isa(attr, ArrayAttr[IntegerAttr]):
        raise ValueError(f"its 'squeeze_dims' must be a list of integers, not {attr}")
    return squeeze(emit, value, [entry.value.data for entry in attr or ()])


def _expand_dims(emit: Emitter, op: Operation) -> SSAValue:
    value = ranked_operand(emit, op, 0)
    axes = axes_of([constant_integers(op, 1, "axis").item()], len(shape_of(value.type)) + 1)
    return reductions.with_unit_axes(emit, value, axes)


def _pack(emit: Emitter, op: Operation) -> SSAValue:
    values = [ranked_operand(emit, op, number) for number in range(len(op.operands))]
    if len({element_of(value.type) for value in values}) != 1:
        raise ValueError("it needs tensors of one element type")
    parts = [sizes_in(emit, op, number) for number in range(len(values))]
    if None not in parts and not any(shape_of(value.type) for value in values):
        return vector(emit, op, [part[0] for part in parts if part])
    axes = axes_of([attribute(op, "axis", 0)], len(shape_of(values[0].type)) + 1)
    widened = [reductions.with_unit_axes(emit, value, axes) for value in values]
    return movement.concatenate(emit, widened, axes[0])


IMPORTERS: Importers = {
    **{f"tf.{name}": (1, partial(_elementwise, body=body)) for name, body in _UNARY.items()},
    **{f"tf.{name}": (2, partial(_elementwise, body=body)) for name, body in _BINARY.items()},
    **{f"tf.{name}": (2, partial(_arithmetic, name=name)) for name in _ARITHMETIC},
    "tf.AddN": (None, _add_all),
    "tf.LeakyRelu": (1, _leaky_relu),
    "tf.Mean": (2, partial(_reduction, accumulator=None)),
    "tf.Sum": (2, partial(_reduction, accumulator=Accumulator.sum)),
    "tf.Max": (2, partial(_reduction, accumulator=Accumulator.maximum)),
    "tf.Min": (2, partial(_reduction, accumulator=Accumulator.minimum)),
    "tf.Softmax": (1, partial(_softmax, is_log=False)),
    "tf.LogSoftmax": (1, partial(_softmax, is_log=True)),
    "tf.Transpose": (2, _transpose),
    "tf.Pad": (2, _pad),
    "tf.PadV2": (3, _pad),
    "tf.ConcatV2": (None, _concatenate),
    "tf.Reshape": (2, _reshape),
    "tf.SpaceToBatchND": (3, _space_to_batch),
    "tf.BatchToSpaceND": (3, _batch_to_space),
    "tf.Squeeze": (1, _squeeze),
    "tf.ExpandDims": (2, _expand_dims),
    "tf.Pack": (None, _pack),
}

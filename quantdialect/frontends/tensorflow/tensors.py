"""TensorFlow's elementwise ops, reductions and data movement."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from xdsl.dialects import arith, math, tensor
from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr, TensorType, i32, i64
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from quantdialect.analysis.constants import computed_constant
from quantdialect.builder import movement, reductions
from quantdialect.builder.activations import clamping, logistic
from quantdialect.builder.axes import axes_of, axis_of, permute, squeeze
from quantdialect.builder.broadcasting import broadcasting, converted
from quantdialect.builder.emitter import Body, Emitter, Size
from quantdialect.builder.reductions import Accumulator, promoted
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.space import Margins, batch_to_space, space_to_batch
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.frontends.mlir.importers import Importers, Unsupported, attribute, ranked_operand
from quantdialect.frontends.tensorflow.layers import float_operands
from quantdialect.support.arrays import Array
from quantdialect.support.elements import is_integer

_MAX_RANGE = 2**16


def _function(kind: type[Operation]) -> Body:
    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        return emit.convert(emit.apply(kind, emit.convert(x, promoted(x.type))), x.type)

    return body


def _sigmoid(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit.convert(logistic(emit, emit.convert(x, promoted(x.type))), x.type)


_UNARY: dict[str, Callable[[Emitter, SSAValue], SSAValue]] = {
    "Relu": lambda emit, x: emit.max(x, 0),
    "Relu6": clamping(0, 6),
    "Sigmoid": _sigmoid,
    "Tanh": _function(math.TanhOp),
    "Exp": _function(math.ExpOp),
    "Erf": _function(math.ErfOp),
    "Sqrt": _function(math.SqrtOp),
    "Rsqrt": _function(math.RsqrtOp),
    "Abs": _function(math.AbsFOp),
    "Neg": _function(arith.NegfOp),
    "Square": lambda emit, x: emit.mul(x, x),
}
_ARITHMETIC = {"Add": Emitter.add, "AddV2": Emitter.add, "Sub": Emitter.sub, "Mul": Emitter.mul}
_BINARY: dict[str, Callable[[Emitter, SSAValue, SSAValue], SSAValue]] = {
    "RealDiv": Emitter.div,
    "Div": Emitter.div,
    "Maximum": Emitter.max,
    "Minimum": Emitter.min,
    "SquaredDifference": lambda emit, a, b: _UNARY["Square"](emit, emit.sub(a, b)),
}


def _elementwise(emit: Emitter, op: Operation, body: Body) -> SSAValue:
    return broadcasting(emit, body, *float_operands(emit, op))


def _arithmetic(emit: Emitter, op: Operation, body: Body) -> SSAValue:
    """Emits arithmetic on floats, or on the integers that make up axes and shapes."""
    values = [ranked_operand(emit, op, number) for number in range(2)]
    if {element_of(value.type) for value in values} in ({i32}, {i64}):
        return broadcasting(emit, body, *values)
    return _elementwise(emit, op, body)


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


def _integers(op: Operation, number: int, role: str) -> Array:
    if (values := computed_constant(op.operands[number])) is None:
        raise Unsupported(f"its {role} must be constant")
    if values.dtype.kind != "i":
        raise ValueError(f"its {role} must be integers, not {op.operands[number].type}")
    return values


def _reduction(
    emit: Emitter, op: Operation, accumulator: Callable[..., Accumulator] | None
) -> SSAValue:
    """Reduces along the op's axes. Without an accumulator, it takes the mean."""
    (value,) = float_operands(emit, op, 1)
    axes = sorted({*axes_of(_integers(op, 1, "axes").flat, len(shape_of(value.type)))})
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
    order = axes_of(_integers(op, 1, "permutation").flat, len(shape_of(value.type)))
    return permute(emit, value, order)


def _pad(emit: Emitter, op: Operation) -> SSAValue:
    value, pads = ranked_operand(emit, op, 0), _integers(op, 1, "paddings")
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
    (axis,) = axes_of(_integers(op, len(values), "axis").flat, len(shape_of(values[0].type)))
    parts = [_sizes_in(emit, op, number) for number in range(len(values))]
    if None not in parts and any(_is_listed(value) for value in values):
        return _vector(emit, op, [size for part in parts if part for size in part])
    return movement.concatenate(emit, values, axis)


def _reshape(emit: Emitter, op: Operation) -> SSAValue:
    sizes = _sizes_in(emit, op, 1)
    if sizes is None:
        raise Unsupported("its shape is neither constant nor taken from other shapes")
    return movement.reshape(emit, ranked_operand(emit, op, 0), sizes)


def _blocks(op: Operation) -> tuple[list[int], Margins]:
    blocks, ends = _integers(op, 1, "block shape"), _integers(op, 2, "margins")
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
    axes = axes_of([_integers(op, 1, "axis").item()], len(shape_of(value.type)) + 1)
    return reductions.with_unit_axes(emit, value, axes)


# A reshape with a dynamic batch gets its sizes from Shape, StridedSlice, Pack and ConcatV2. Such a
# vector is a `tensor.from_elements`, so that each size can be followed back to its tensor.


def _sizes_in(emit: Emitter, op: Operation, number: int) -> list[Size] | None:
    value = ranked_operand(emit, op, number)
    if not is_integer(element_of(value.type)) or len(shape_of(value.type)) > 1:
        return None
    if (values := computed_constant(value)) is not None:
        return values.ravel().tolist()
    if not isinstance(vector := defining_op(value), tensor.FromElementsOp):
        return None
    return [_size_in(emit, scalar) for scalar in vector.operands]


def _is_listed(value: SSAValue) -> bool:
    return isinstance(defining_op(value), tensor.FromElementsOp)


def _size_in(emit: Emitter, scalar: SSAValue) -> Size:
    if (constant := constant_value(scalar)) is not None:
        return int(constant)
    cast = defining_op(scalar)
    return cast.input if isinstance(cast, arith.IndexCastOp) else emit.convert(scalar, IndexType())


def _vector(emit: Emitter, op: Operation, sizes: list[Size], is_scalar: bool = False) -> SSAValue:
    element = element_of(op.results[0].type)
    scalars = [emit.convert(emit.operand(size, element), element) for size in sizes]
    type = TensorType(element, [] if is_scalar else [len(sizes)])
    return emit.value(tensor.FromElementsOp.create(operands=scalars, result_types=[type]))


def _range(emit: Emitter, op: Operation) -> SSAValue:
    """Folds a Range, such as lists the axes of the Transpose around a Softmax."""
    bounds = [computed_constant(operand) for operand in op.operands]
    integers = [bound.item() for bound in bounds if bound is not None and bound.dtype.kind == "i"]
    if len(integers) != 3 or len(numbers := range(*integers)) > _MAX_RANGE:
        raise Unsupported(f"it is imported only for up to {_MAX_RANGE} constant integers")
    return emit.tensor_constant(np.array(numbers, np.int64), element_of(op.results[0].type))


def _shape(emit: Emitter, op: Operation) -> SSAValue:
    return _vector(emit, op, emit.sizes(ranked_operand(emit, op, 0)))


def _slice_of_shape(emit: Emitter, op: Operation) -> SSAValue:
    sizes = _sizes_in(emit, op, 0)
    masks = ("ellipsis_mask", "new_axis_mask")
    if sizes is None or any(attribute(op, mask, 0) for mask in masks):
        raise Unsupported("it is imported only for a part of a shape")
    start, stop, step = (_integers(op, number, "bounds").item() for number in (1, 2, 3))
    if attribute(op, "shrink_axis_mask", 0) & 1:
        return _vector(emit, op, [sizes[axis_of(start, len(sizes))]], is_scalar=True)
    start = None if attribute(op, "begin_mask", 0) & 1 else start
    stop = None if attribute(op, "end_mask", 0) & 1 else stop
    return _vector(emit, op, sizes[start:stop:step])


def _pack(emit: Emitter, op: Operation) -> SSAValue:
    values = [ranked_operand(emit, op, number) for number in range(len(op.operands))]
    if len({element_of(value.type) for value in values}) != 1:
        raise ValueError("it needs tensors of one element type")
    parts = [_sizes_in(emit, op, number) for number in range(len(values))]
    if None not in parts and not any(shape_of(value.type) for value in values):
        return _vector(emit, op, [part[0] for part in parts if part])
    axes = axes_of([attribute(op, "axis", 0)], len(shape_of(values[0].type)) + 1)
    widened = [reductions.with_unit_axes(emit, value, axes) for value in values]
    return movement.concatenate(emit, widened, axes[0])


IMPORTERS: Importers = {
    **{f"tf.{name}": (1, partial(_elementwise, body=body)) for name, body in _UNARY.items()},
    **{f"tf.{name}": (2, partial(_elementwise, body=body)) for name, body in _BINARY.items()},
    **{f"tf.{name}": (2, partial(_arithmetic, body=body)) for name, body in _ARITHMETIC.items()},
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
    "tf.Range": (3, _range),
    "tf.Squeeze": (1, _squeeze),
    "tf.ExpandDims": (2, _expand_dims),
    "tf.Shape": (1, _shape),
    "tf.StridedSlice": (4, _slice_of_shape),
    "tf.Pack": (None, _pack),
}

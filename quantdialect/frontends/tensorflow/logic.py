"""TensorFlow's casts, comparisons and choices, as they pick tokens, masks and classes."""

from functools import partial

from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import Operation, SSAValue

from quantdialect.builder import reductions
from quantdialect.builder.arithmetic import compare
from quantdialect.builder.axes import axis_of
from quantdialect.builder.broadcasting import broadcasting, mapped
from quantdialect.builder.emitter import Body, Emitter, Indexed, whole
from quantdialect.builder.reductions import Accumulator
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.frontends.mlir.importers import Importers, Unsupported, attribute, ranked_operand
from quantdialect.frontends.tensorflow.layers import number_operands
from quantdialect.frontends.tensorflow.sizes import (
    constant_axis,
    constant_integers,
    listed_sizes,
    vector,
)
from quantdialect.frontends.tensorflow.unsigned import is_signed
from quantdialect.support.elements import bit_width, is_integer


def _negation(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit.compare("eq", x, 0)


_RELATIONS = {
    "Equal": "eq",
    "NotEqual": "ne",
    "Less": "lt",
    "LessEqual": "le",
    "Greater": "gt",
    "GreaterEqual": "ge",
}
_CONNECTIVES: dict[str, tuple[int, Body]] = {
    "LogicalAnd": (2, Emitter.bit_and),
    "LogicalOr": (2, Emitter.bit_or),
    "LogicalNot": (1, _negation),
}


def _cast(emit: Emitter, op: Operation) -> SSAValue:
    value, target = ranked_operand(emit, op, 0), element_of(op.results[0].type)
    source = element_of(value.type)
    if not all(is_float_type(type) or is_integer(type) for type in (source, target)):
        raise Unsupported("it is imported only for floats, integers and booleans")
    if attribute(op, "Truncate", False) and is_float_type(target):
        raise Unsupported("it cuts off bits of floats without rounding")
    from_signed, to_signed = source != i1 and is_signed(op, "input"), is_signed(op, "result")
    if is_integer(target) and bit_width(target) >= 32 and (sizes := listed_sizes(emit, op, 0)):
        return vector(emit, op, sizes, is_scalar=not shape_of(value.type))

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        if target == i1:
            return compare(emit, "ne", x, 0)
        if is_float_type(target) or not is_float_type(source):
            return emit.convert(x, target, from_signed)
        if bit_width(target) < 32:
            # What does not fit wraps, where a direct conversion would be poison.
            return emit.convert(emit.convert(x, i32), target)
        return emit.convert(x, target, to_signed)

    return value if source == target else mapped(emit, value, body, target)


def _comparison(emit: Emitter, op: Operation, relation: str) -> SSAValue:
    def body(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
        return compare(emit, relation, a, b)

    if not attribute(op, "incompatible_shape_error", True):
        raise Unsupported("it compares shapes that need not broadcast")
    return broadcasting(emit, body, *number_operands(emit, op), element=i1)


def _booleans(emit: Emitter, op: Operation, count: int) -> list[SSAValue]:
    values = [ranked_operand(emit, op, number) for number in range(count)]
    if wrong := [value.type for value in values if element_of(value.type) != i1]:
        raise ValueError(f"it needs booleans, not {wrong[0]}")
    return values


def _connective(emit: Emitter, op: Operation, body: Body) -> SSAValue:
    return broadcasting(emit, body, *_booleans(emit, op, len(op.operands)))


def _select(emit: Emitter, op: Operation) -> SSAValue:
    choices = [ranked_operand(emit, op, number) for number in (1, 2)]
    element, other = (element_of(choice.type) for choice in choices)
    if element != other:
        raise ValueError(f"its operands mix {element} and {other}")
    return broadcasting(emit, Emitter.select, *_booleans(emit, op, 1), *choices, element=element)


def _one_hot(emit: Emitter, op: Operation) -> SSAValue:
    indices, on, off = (ranked_operand(emit, op, number) for number in (0, 2, 3))
    sizes, depth = emit.sizes(indices), constant_integers(op, 1, "depth").item()
    if element_of(indices.type) not in (i32, i64) or on.type != off.type or shape_of(on.type):
        raise ValueError("it needs i32 or i64 indices, and two scalars of one type")
    if depth < 0:
        raise ValueError("its depth is negative")
    axis = axis_of(attribute(op, "axis", -1), len(sizes) + 1)
    chosen = Indexed(indices, [other for other in range(len(sizes) + 1) if other != axis])

    def body(emit: Emitter, index: SSAValue, on: SSAValue, off: SSAValue) -> SSAValue:
        here = emit.convert(emit.loop_index(axis), index.type)
        return emit.select(emit.compare("eq", index, here), on, off)

    sizes.insert(axis, depth)
    return emit.map(sizes, element_of(on.type), body, chosen, whole(on), whole(off))


def _place(emit: Emitter, op: Operation, is_maximum: bool) -> SSAValue:
    """Finds the first of the best. A NaN is never that, unless there is nothing else."""
    (value,) = number_operands(emit, op, 1)
    element, shape = element_of(value.type), shape_of(value.type)
    axis, index = constant_axis(op, 1, value), op.results[0].type
    if shape[axis] == 0:
        raise ValueError("its axis is empty")
    start = (Accumulator.maximum if is_maximum else Accumulator.minimum)(element).start

    def better(emit: Emitter, x: SSAValue, best: SSAValue) -> SSAValue:
        return emit.select(compare(emit, "gt" if is_maximum else "lt", x, best), x, best)

    def is_best(emit: Emitter, x: SSAValue, best: SSAValue) -> SSAValue:
        return compare(emit, "eq", x, best)

    def or_first(emit: Emitter, place: SSAValue) -> SSAValue:
        return emit.select(
            emit.compare("eq", place, Accumulator.minimum(place.type).start), 0, place
        )

    best = reductions.reduce(emit, value, [axis], Accumulator(element, start, better))
    places = reductions.place_of(emit, value, axis, best, is_best, element_of(index))
    return mapped(emit, places, or_first)


IMPORTERS: Importers = {
    **{f"tf.{name}": (2, partial(_comparison, relation=r)) for name, r in _RELATIONS.items()},
    **{f"tf.{name}": (n, partial(_connective, body=f)) for name, (n, f) in _CONNECTIVES.items()},
    "tf.Cast": (1, _cast),
    "tf.SelectV2": (3, _select),
    "tf.OneHot": (4, _one_hot),
    "tf.ArgMax": (2, partial(_place, is_maximum=True)),
    "tf.ArgMin": (2, partial(_place, is_maximum=False)),
}

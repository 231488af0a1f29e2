"""Matmul, convolution, and sum and max pooling, recognized by their bodies and maps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from quantdialect.builder.emitter import Body, Emitter, Indexed, static_shape
from quantdialect.builder.rewriting import defining_op
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.passes.fusion.elementwise import Lookup, product_range
from quantdialect.passes.fusion.linear import Linear, Term, Unfusable, integer_type, moved
from quantdialect.passes.fusion.terms import centered, signed, single_term
from quantdialect.support.elements import Array, bit_width

MAX_DYNAMIC_REDUCTION = 2**24
"""A reduction of dynamic length gets an accumulator that is safe for this many elements."""


def fuse_reduction(emit: Emitter, op: Structured, lookup: Lookup, padded_lookup: Lookup) -> Linear:
    arguments: list[SSAValue] = list(op.body.args[:-1])
    combine, operand = op.accumulation() or (None, None)
    if isinstance(combine, arith.MaximumfOp | arith.MaxnumfOp) and operand in arguments:
        return _maximum(emit, op, arguments.index(operand), padded_lookup)
    if isinstance(combine, arith.AddfOp) and operand is not None:
        multiply = defining_op(operand)
        factors = list(multiply.operands) if isinstance(multiply, arith.MulfOp) else [operand]
        if all(factor in arguments for factor in factors):
            numbers = [arguments.index(factor) for factor in factors]
            inputs = [op.inputs[number] for number in numbers]
            terms = [single_term(emit, lookup(value), emit.sizes(value)) for value in inputs]
            total = (
                _sum(emit, op, *numbers, *terms)
                if len(terms) == 1
                else _dot(emit, op, numbers, terms)
            )
            return Linear.of(total).plus(lookup(op.outputs[0]))
    raise Unfusable("it is not a sum, a sum of products or a maximum")


def _dot(emit: Emitter, op: Structured, numbers: list[int], terms: list[Term]) -> Term:
    """sum((a - za) * (b - zb)) is sum(a * (b - zb)) - za * sum(b - zb), and b is often constant."""
    first, second = (1, 0) if terms[1].constant() is None else (0, 1)
    a, b = terms[first], terms[second]
    a_sizes, b_sizes = (emit.sizes(op.inputs[numbers[side]]) for side in (first, second))
    a_map, b_map = (op.maps[numbers[side]] for side in (first, second))
    scale = _on_result(op, a_map, a.scale) * _on_result(op, b_map, b.scale)
    b = centered(emit, b, b_sizes)
    weights, b_loops = b.constant(), [plain_loop(index) for index in b_map.results]
    if (
        weights is None
        or a.zero_point.size > 1
        or not {*op.reductions} <= {*b_loops}
        or None in b_loops
        or DYNAMIC in static_shape(b_sizes)
    ):
        a = centered(emit, a, a_sizes)
        ends = product_range((a.low, a.high), (b.low, b.high))
        low, high = (min(0, ends[0]) * _length(op), max(0, ends[1]) * _length(op))
        zero_point = np.zeros([1] * scale.ndim, int)
    else:
        a = signed(emit, a, a_sizes)
        axes = tuple(axis for axis, loop in enumerate(b_loops) if loop in op.reductions)
        weights = np.broadcast_to(weights, shape_of(op.inputs[numbers[second]].type))
        above = np.maximum(weights, 0).sum(axes, np.int64, keepdims=True)
        below = np.minimum(weights, 0).sum(axes, np.int64, keepdims=True)
        # The zero point counts too, since its term must fit beside the sum.
        high = max(-a.low, a.high, abs(a.zero_point.item())) * int((above - below).max())
        low = -high
        zero_point = _on_result(op, b_map, a.zero_point.item() * (above + below))
    type = integer_type(low, high, at_least=32)

    def body(emit: Emitter, x: SSAValue, y: SSAValue, total: SSAValue) -> SSAValue:
        return emit.add(total, emit.mul(emit.convert(x, type), emit.convert(y, type)))

    tensors = {numbers[first]: a.tensor(emit, a_sizes), numbers[second]: b.tensor(emit, b_sizes)}
    if len(tensors) != len(op.inputs):
        raise Unfusable("it does not multiply one input by the other")
    codes = _integer_loop(emit, op, tensors, type, 0, body)
    return Term(codes, tuple(range(scale.ndim)), True, low, high, zero_point, scale)


def _sum(emit: Emitter, op: Structured, number: int, term: Term) -> Term:
    map, length = op.maps[number], _length(op)
    sizes = emit.sizes(op.inputs[number])
    if length >= MAX_DYNAMIC_REDUCTION:
        term = centered(emit, term, sizes)
    scale, zero_point = (_on_result(op, map, table) for table in (term.scale, term.zero_point))
    low, high = min(0, term.low) * length, max(0, term.high) * length
    type = integer_type(low, high, at_least=32)

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        return emit.add(scalars[-1], emit.convert(scalars[number], type, term.is_signed))

    codes = _integer_loop(emit, op, {number: term.tensor(emit, sizes)}, type, 0, body)
    return Term(codes, tuple(range(scale.ndim)), True, low, high, zero_point * length, scale)


def _maximum(emit: Emitter, op: Structured, number: int, lookup: Lookup) -> Linear:
    """A positive scale, an offset and a clamp all keep the order, so they wait until after."""
    linear, map, start = lookup(op.inputs[number]), op.maps[number], lookup(op.outputs[0]).scalar
    if len(linear.terms) != 1 or (linear.terms[0].scale < 0).any():
        raise Unfusable("it takes the maximum of a sum that is not quantized first")
    if start is None:
        raise Unfusable("its maximum does not start from one constant")
    _check_windows_reach_the_input(op, number, linear.padding_for_max)
    term = signed(emit, linear.terms[0], sizes := emit.sizes(op.inputs[number]))
    tables = (term.scale, term.zero_point, linear.offset)
    scale, zero_point, offset = (_on_result(op, map, table) for table in tables)
    codes = term.tensor(emit, sizes)
    type = element_of(codes.type)
    assert isinstance(type, IntegerType)

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        return emit.max(scalars[-1], scalars[number])

    codes = _integer_loop(emit, op, {number: codes}, type, -(1 << (bit_width(type) - 1)), body)
    term = replace(
        term, codes=codes, axes=tuple(range(scale.ndim)), zero_point=zero_point, scale=scale
    )
    return Linear((term,), offset, linear.low, linear.high).clamped(low=start)


def _check_windows_reach_the_input(
    op: Structured, number: int, padding: Sequence[tuple[int, int]]
) -> None:
    """A window that sees only padding gives -infinity, which no code stands for."""
    map, shape = op.maps[number], shape_of(op.inputs[number].type)
    sizes = _reduction_sizes(op)

    def offsets(at: Mapping[int, int]) -> list[int]:
        origin = map.eval([0] * op.loops, [])
        moved = map.eval([at.get(loop, 0) for loop in range(op.loops)], [])
        return [b - a for a, b in zip(origin, moved, strict=True)]

    reaches = offsets({loop: size - 1 for loop, size in sizes.items()})
    dilations = offsets(dict.fromkeys(sizes, 1))
    for (low, high), size, reach, dilation in zip(padding, shape, reaches, dilations, strict=False):
        inner = 1 if size == DYNAMIC else size - low - high
        if (low or high) and (max(low, high) > reach or inner < dilation):
            raise Unfusable("one of its windows may lie wholly in the padding")


def _integer_loop(
    emit: Emitter,
    op: Structured,
    tensors: dict[int, SSAValue],
    type: IntegerType,
    start: int,
    body: Body,
) -> SSAValue:
    """The op's own loops over other inputs. One that is not given is only a window's shape."""
    inputs = [
        Indexed(
            tensors[number] if number in tensors else emit.empty(emit.sizes(value), type),
            map.results,
        )
        for number, (value, map) in enumerate(zip(op.inputs, op.maps, strict=False))
    ]
    output = emit.filled(emit.sizes(op.outputs[0]), start, type)
    return emit.loop(inputs, Indexed(output, op.maps[-1].results), body, op.loops)


def _on_result(op: Structured, map: AffineMap, table: Array) -> Array:
    """A table along an operand's axes, moved to the result's axes."""
    loops = [plain_loop(index) for index in op.maps[-1].results]
    if None in loops:
        raise Unfusable("it indexes its result by an expression")
    targets = [loops.index(loop) if (loop := plain_loop(i)) in loops else None for i in map.results]
    if any(target is None and size > 1 for target, size in zip(targets, table.shape, strict=True)):
        raise Unfusable("its scale or zero point changes along an axis that it reduces")
    return moved(table, targets, len(loops))


def _reduction_sizes(op: Structured) -> dict[int, int]:
    sizes = dict.fromkeys(op.reductions, DYNAMIC)
    for operand, map in zip(op.op.operands, op.maps, strict=True):
        for index, size in zip(map.results, shape_of(operand.type), strict=True):
            if (loop := plain_loop(index)) is not None and loop in sizes:
                sizes[loop] = max(sizes[loop], size)
    return sizes


def _length(op: Structured) -> int:
    """How many elements go into one result."""
    sizes = _reduction_sizes(op)
    length = math.prod(size for size in sizes.values() if size != DYNAMIC)
    return max(length, MAX_DYNAMIC_REDUCTION) if DYNAMIC in sizes.values() else length

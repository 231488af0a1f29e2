"""Matmul, convolution, and sum and max pooling, recognized by their bodies and maps."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.utils.exceptions import VerifyException

from quantdialect.analysis.mismatch import Mismatch
from quantdialect.analysis.reductions import Extremum, Product, Sum, reduction_of
from quantdialect.builder.emitter import Emitter, Indexed
from quantdialect.builder.reductions import Accumulator
from quantdialect.builder.shapes import DYNAMIC, shape_of
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.dialect.qnn.products import MAX_DYNAMIC_LENGTH
from quantdialect.dialect.types import container_type
from quantdialect.passes.qnn_forming.averages import averages_of
from quantdialect.passes.qnn_forming.products import ProductOperand, form_product
from quantdialect.passes.qnn_forming.sums import (
    AffineSum,
    FormingState,
    ScaledTensor,
    Unfusable,
    moved,
)
from quantdialect.passes.qnn_forming.terms import (
    centered,
    single_term,
    sum_type_bits,
    sums_term,
    tensor_of,
)
from quantdialect.passes.qnn_lowering.products import check_length
from quantdialect.support.arrays import Array


def fuse_reduction(emit: Emitter, op: Structured, forming: FormingState) -> AffineSum:
    """Gives the sum after a loop that reduces."""

    def term_of(number: int) -> ScaledTensor:
        return single_term(emit, forming.sum(op.inputs[number]), emit.sizes(op.inputs[number]))

    match reduction_of(op.op):
        case Extremum(input=number, is_maximum=True):
            return _maximum(emit, op, number, forming)
        case Sum(input=number):
            total = _sum(emit, op, number, term_of(number), forming)
        case Product() as product if len(op.inputs) == 2:
            total = _dot(emit, product, term_of(0), term_of(1), forming)
        case _:
            raise Unfusable("it is not a sum, a sum of products or a maximum")
    return AffineSum.of(total).plus(forming.sum(op.outputs[0]))


def _dot(
    emit: Emitter, product: Product, a: ScaledTensor, b: ScaledTensor, forming: FormingState
) -> ScaledTensor:
    op, terms = product.loop, (a, b)
    scale = _on_result(op, op.maps[0], a.scale) * _on_result(op, op.maps[1], b.scale)
    reach = a.magnitude * b.magnitude * _length(op)
    sizes = [emit.sizes(input) for input in op.inputs]
    factors = [
        ProductOperand(terms[n], sizes[n], op.loops_of(n)) for n in (product.lhs, product.rhs)
    ]
    with suppress(Mismatch, VerifyException):
        codes, axes, reach = form_product(emit, product, factors, reach, forming)
        return replace(sums_term(codes, a, (-reach, reach), scale), axes=axes)

    # No op has such loops or such scales, so the loops stay as they are, on centered codes.
    a, b = (centered(emit, term, own) for term, own in zip(terms, sizes, strict=True))
    type = IntegerType(sum_type_bits(-reach, reach))
    accumulator = Accumulator.products(type, a.storage.is_signed, b.storage.is_signed)
    tensors = {0: tensor_of(emit, a, sizes[0]), 1: tensor_of(emit, b, sizes[1])}
    return sums_term(_summed(emit, op, tensors, accumulator, forming), a, (-reach, reach), scale)


def _sum(
    emit: Emitter, op: Structured, number: int, term: ScaledTensor, forming: FormingState
) -> ScaledTensor:
    map, length, sizes = op.maps[number], _length(op), emit.sizes(op.inputs[number])
    if DYNAMIC in _reduction_sizes(op).values():
        term = centered(emit, term, sizes)
    scale, zero_point = (_on_result(op, map, table) for table in (term.scale, term.zero_point))
    bounds = min(0, term.low) * length, max(0, term.high) * length
    accumulator = Accumulator.sum(IntegerType(sum_type_bits(*bounds)), term.storage.is_signed)
    input = tensor_of(emit, term, sizes)
    total = sums_term(_summed(emit, op, {number: input}, accumulator, forming), term, bounds, scale)
    origins = averages_of(emit, Sum(op, number), term.on(input), scale) if term.is_plain else ()
    return replace(total, zero_point=zero_point * length, origins=origins)


def _summed(
    emit: Emitter,
    op: Structured,
    tensors: dict[int, SSAValue],
    accumulator: Accumulator,
    forming: FormingState,
) -> SSAValue:
    sizes = [emit.size(*source) for n, source in op.size_sources.items() if n in op.reductions]
    check = check_length(emit, emit.size_product(sizes))
    total = integer_loop(emit, op, tensors, accumulator)
    if check is not None:
        forming.length_checks[check] = total
    return total


def _maximum(emit: Emitter, op: Structured, number: int, forming: FormingState) -> AffineSum:
    """Takes the maximum of the codes. Scale, offset and clamp keep the order, so they wait."""
    linear, start = forming.padded_sum(op.inputs[number]), forming.sum(op.outputs[0]).scalar
    if len(linear.terms) != 1 or (linear.terms[0].scale < 0).any():
        raise Unfusable("it takes the maximum of a sum that is not quantized first")
    if start is None or math.isnan(start):
        raise Unfusable("its maximum does not start from one constant")
    _check_windows_reach_the_input(op, number, linear.padding_for_max)
    (term,) = linear.terms
    tables = (term.scale, term.zero_point, linear.offset)
    scale, zero_point, offset = (_on_result(op, op.maps[number], table) for table in tables)
    accumulator = Accumulator.maximum(container_type(term.storage), term.storage.is_signed)
    tensors = {number: tensor_of(emit, term, emit.sizes(op.inputs[number]))}
    # The maximum of no elements is no code, so a `qcast` does better to come before it.
    may_be_empty = min(_reduction_sizes(op).values()) < 1
    term = replace(
        term, zero_point=zero_point, scale=scale, is_plain=term.is_plain and not may_be_empty
    )
    term = term.on(integer_loop(emit, op, tensors, accumulator))
    return AffineSum((term,), offset, linear.low, linear.high).clamped(low=start)


def _check_windows_reach_the_input(
    op: Structured, number: int, padding: Sequence[tuple[int, int]]
) -> None:
    """Refuses a window that sees only padding, since no code stands for its -infinity."""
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


def integer_loop(
    emit: Emitter,
    op: Structured,
    tensors: dict[int, SSAValue],
    accumulator: Accumulator,
    start: SSAValue | None = None,
) -> SSAValue:
    """Emits the op's own loops over other inputs. One that is not given only shapes a window."""
    type = accumulator.element
    inputs = [
        Indexed(
            tensors[number] if number in tensors else emit.empty(emit.sizes(value), type),
            map.results,
        )
        for number, (value, map) in enumerate(zip(op.inputs, op.maps, strict=False))
    ]

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        return accumulator.body(emit, *(scalars[number] for number in tensors), scalars[-1])

    output = start or emit.filled(emit.sizes(op.outputs[0]), accumulator.start, type)
    return emit.loop(inputs, Indexed(output, op.maps[-1].results), body, op.loops)


def _on_result(op: Structured, map: AffineMap, table: Array) -> Array:
    """Moves a table from an operand's axes to those of the result."""
    loops = op.loops_of(-1)
    if None in loops:
        raise Unfusable("it indexes its result by an expression")
    targets = [loops.index(loop) if (loop := plain_loop(i)) in loops else None for i in map.results]
    if any(target is None and size > 1 for target, size in zip(targets, table.shape, strict=True)):
        raise Unfusable("its scale or zero point changes along an axis that it reduces")
    return moved(table, targets, len(loops))


def _reduction_sizes(op: Structured) -> dict[int, int]:
    return {loop: op.sizes[loop] for loop in op.reductions}


def _length(op: Structured) -> int:
    """Counts how many elements go into one result."""
    sizes = _reduction_sizes(op)
    length = math.prod(size for size in sizes.values() if size != DYNAMIC)
    return max(length, MAX_DYNAMIC_LENGTH) if DYNAMIC in sizes.values() else length

"""Convolutions and matrix products that have constant weights, found by their maps and bodies."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import arith, tensor
from xdsl.ir import BlockArgument, Operation, SSAValue

from quantdialect.analysis.dataflow import Dataflow, before_conversion, readers_of, scalar_ops
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.reductions import Product, reduction_of
from quantdialect.builder.emitter import reassociation_of
from quantdialect.builder.shapes import DYNAMIC, is_tensor, is_unranked, shape_of
from quantdialect.builder.structured import Structured


class OperandUse(NamedTuple):
    """One use of a value, which may have others."""

    op: Operation
    number: int

    @property
    def value(self) -> SSAValue:
        return self.op.operands[self.number]

    def set(self, value: SSAValue) -> None:
        self.op.operands[self.number] = value


@dataclass(frozen=True, eq=False)
class Layer:
    loop: Structured
    input: OperandUse
    weights: OperandUse
    channel_axes: list[int]
    """The axes of the weights that are not summed over, less those of size 1."""
    total: SSAValue
    """The sums, with their groups merged if the function does that next."""
    total_axis: int | None
    """The axis of `total` that has the channels, if one has them all."""
    bias: OperandUse | None
    """A constant that is added to the sums, with one element for each channel."""

    @property
    def summed_axes(self) -> tuple[int, ...]:
        rank = len(shape_of(self.weights.value.type))
        return tuple(axis for axis in range(rank) if axis not in self.channel_axes)


def layers_of(flow: Dataflow) -> list[Layer]:
    return [layer for op in flow.ops() if (layer := _layer(flow, op))]


def _layer(flow: Dataflow, op: Operation) -> Layer | None:
    if not isinstance(product := reduction_of(op), Product):
        return None
    loop, factors = product.loop, [OperandUse(op, product.lhs), OperandUse(op, product.rhs)]
    input, weights = sorted(factors, key=lambda factor: factor.value in flow.constant)
    if input.value not in flow.varying or weights.value not in flow.constant:
        return None
    shape = shape_of(weights.value.type)
    if not shape or DYNAMIC in shape or 0 in shape:
        return None
    outputs, indices = loop.maps[-1].results, loop.maps[weights.number].results
    channel_axes = [a for a, index in enumerate(indices) if index in outputs and shape[a] > 1]
    channels = math.prod(shape[axis] for axis in channel_axes)
    result_axes = [outputs.index(indices[axis]) for axis in channel_axes]
    total, axis = _merged(op.results[0], result_axes)
    bias = None
    if axis is not None:
        start = OperandUse(op, len(loop.inputs))
        bias = _vector(flow, start, axis, channels) if total is op.results[0] else None
        bias = bias or _added_vector(flow, total, axis, channels)
    return Layer(loop, input, weights, channel_axes, total, axis, bias)


def _merged(result: SSAValue, axes: list[int]) -> tuple[SSAValue, int | None]:
    """The sums with `axes` as one axis, and that axis."""
    shape, readers = shape_of(result.type), readers_of(result)
    if axes and len(readers) == 1 and isinstance(merge := readers[0], tensor.CollapseShapeOp):
        for axis, group in enumerate(reassociation_of(merge)):
            if [part for part in group if shape[part] != 1] == axes:
                return merge.result, axis
    if not axes:
        # There is one channel, so any axis of size 1 will do.
        return result, shape.index(1) if 1 in shape else None
    return result, axes[0] if len(axes) == 1 else None


def _added_vector(flow: Dataflow, total: SSAValue, axis: int, length: int) -> OperandUse | None:
    readers = readers_of(total)
    if len(readers) != 1 or kind_of(op := readers[0]) is not Kind.ELEMENTWISE:
        return None
    if (loop := Structured.of(op)) is None:
        if not isinstance(op, arith.AddfOp):
            return None
        return _vector(flow, OperandUse(op, int(op.lhs is total)), axis, length)
    for step in scalar_ops(op):
        terms = [before_conversion(term) for term in step.operands if term.has_one_use()]
        numbers = [t.index for t in terms if isinstance(t, BlockArgument) and t.has_one_use()]
        if not isinstance(step, arith.AddfOp) or len(numbers) != 2:
            continue
        for own, other in (numbers, numbers[::-1]):
            if op.operands[own] is total and terms[0].owner is terms[1].owner is loop.body:
                return _along(flow, loop, other, loop.loops_of(own)[axis], length)
    return None


def _along(
    flow: Dataflow, loop: Structured, number: int, channel_loop: int | None, length: int
) -> OperandUse | None:
    loops = loop.loops_of(number)
    if channel_loop in loops or (loops and length == 1):
        axis = loops.index(channel_loop) if channel_loop in loops else 0
        return _vector(flow, OperandUse(loop.op, number), axis, length)
    return None


def _vector(flow: Dataflow, operand: OperandUse, axis: int, length: int) -> OperandUse | None:
    """Finds `operand`, or what it is a broadcast of, if that is a constant vector along `axis`."""
    value = operand.value
    if not is_tensor(value.type) or is_unranked(value.type):
        return None
    shape, op = shape_of(value.type), value.owner
    loop = Structured.of(op) if isinstance(op, Operation) else None
    if loop and kind_of(loop.op) is Kind.MOVE and not loop.reductions:
        source = loop.yielded[0]
        if not isinstance(source, BlockArgument) or len(readers_of(value)) != 1:
            return None
        return _along(flow, loop, source.index, loop.loops_of(-1)[axis], length)
    is_vector = value in flow.constant and shape[axis] == math.prod(shape) == length
    return operand if is_vector else None

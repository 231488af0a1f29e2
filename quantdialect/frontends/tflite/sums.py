"""Sums of several tensors, and running sums."""

from collections.abc import Callable, Sequence
from functools import reduce

from xdsl.dialects.builtin import f32, i32
from xdsl.ir import SSAValue

from quantdialect.builder.axes import axis_of
from quantdialect.builder.broadcasting import broadcasting, mapped
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.reductions import cumulative_sum
from quantdialect.builder.shapes import element_of
from quantdialect.dialect import UniformQuantizedType
from quantdialect.dialect.qnn import RequantizeOp
from quantdialect.frontends.tflite.node import (
    Converter,
    Node,
    bare,
    is_quantized,
    one_grid,
    retyped,
)
from quantdialect.params import Storage

_EXTRA_BITS = 19
"""An int8 term gains 20 bits, and is then halved."""


def _summed(node: Node, terms: Sequence[SSAValue], add: Callable[..., SSAValue]) -> SSAValue:
    """Applies `add` to plain numbers, or to codes as TFLite Micro widens and rescales them."""
    if len({term.type for term in terms}) != 1:
        raise ValueError("its inputs must have one shape, scale and zero point")
    if not is_quantized(terms[0]):
        return add(*terms)
    emit, grid = node.emit, one_grid(element_of(terms[0].type))
    # The kernels start from the code 0, so they take the zero point off once too often.
    excess = 0 if grid.zero_point and node.mends("with a zero point") else grid.zero_point

    def centered(emit: Emitter, code: SSAValue) -> SSAValue:
        return emit.sub(emit.convert(code, i32), grid.zero_point)

    def widened(emit: Emitter, total: SSAValue) -> SSAValue:
        return emit.shift_left(emit.sub(total, excess), _EXTRA_BITS)

    total = add(*(mapped(emit, bare(emit, term), centered, i32) for term in terms))
    fine = UniformQuantizedType(Storage.signed(32), f32, grid.scale / 2**_EXTRA_BITS)
    sums = retyped(emit, mapped(emit, total, widened), fine)
    return node.checked(RequantizeOp(sums, node.type, runtime=node.runtime))


def _add_n(node: Node) -> SSAValue:
    def total(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        return reduce(emit.add, scalars)

    terms = [node.input(number) for number in range(max(len(node.operator.inputs), 2))]
    return _summed(node, terms, lambda *values: broadcasting(node.emit, total, *values))


def _cumsum(node: Node) -> SSAValue:
    axis = axis_of(node.integers(1, "axis", 1)[0], len(node.shape(0)))
    if axis == 0:
        node.works_along_first_axis()
    is_exclusive, is_reversed = bool(node.option("Exclusive")), bool(node.option("Reverse"))

    def add(value: SSAValue) -> SSAValue:
        return cumulative_sum(node.emit, value, axis, is_exclusive, is_reversed)

    return _summed(node, [node.input(0)], add)


CONVERTERS: dict[str, Converter] = {"ADD_N": _add_n, "CUMSUM": _cumsum}

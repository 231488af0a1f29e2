"""Matrix products, with NumPy's rules for batches and vectors."""

from typing import TypeVar

from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import broadcast_sizes
from quantdialect.builder.emitter import Emitter, Indexed, whole
from quantdialect.builder.reductions import Accumulator
from quantdialect.builder.shapes import element_of

_Item = TypeVar("_Item")


def matmul(
    emit: Emitter,
    lhs: SSAValue,
    rhs: SSAValue,
    accumulator: Accumulator | None = None,
    *,
    transpose_lhs: bool = False,
    transpose_rhs: bool = False,
) -> SSAValue:
    """
    The result has the accumulator's type. The loops are the result's axes, and then the sum.
    Transposing exchanges the last two axes, and does nothing to a vector.
    """
    accumulator = accumulator or Accumulator.products(element_of(lhs.type))
    lhs_sizes = _swapped(emit.sizes(lhs), transpose_lhs)
    rhs_sizes = _swapped(emit.sizes(rhs), transpose_rhs)
    if not lhs_sizes or not rhs_sizes:
        raise ValueError("a matrix product cannot take a scalar")
    lengths = [lhs_sizes[-1], rhs_sizes[-2:][0]]
    if len({length for length in lengths if isinstance(length, int)}) > 1:
        raise ValueError(f"rows of {lengths[0]} cannot be multiplied by columns of {lengths[1]}")

    sizes, (lhs_indices, rhs_indices) = broadcast_sizes(lhs_sizes[:-2], rhs_sizes[:-2])
    has_rows, has_columns = len(lhs_sizes) > 1, len(rhs_sizes) > 1
    inner = len(sizes) + has_rows + has_columns
    if has_rows:
        lhs_indices.append(len(sizes))
        sizes.append(lhs_sizes[-2])
    lhs_indices.append(inner)
    rhs_indices.append(inner)
    if has_columns:
        rhs_indices.append(len(sizes))
        sizes.append(rhs_sizes[-1])

    inputs = [
        Indexed(lhs, _swapped(lhs_indices, transpose_lhs)),
        Indexed(rhs, _swapped(rhs_indices, transpose_rhs)),
    ]
    output = emit.filled(sizes, accumulator.start, accumulator.element)
    return emit.loop(inputs, whole(output), accumulator.body, inner + 1)


def _swapped(items: list[_Item], is_transposed: bool) -> list[_Item]:
    return [*items[:-2], *reversed(items[-2:])] if is_transposed else items

"""Ops that move elements without changing them: reshapes, gathers, padding and joining."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from xdsl.dialects import tensor
from xdsl.ir import Operation

from quantdialect.analysis.moves import Move
from quantdialect.builder.emitter import Emitter, reassociation_of
from quantdialect.builder.shapes import DYNAMIC, is_unranked, shape_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect.types import container_type
from quantdialect.params.floats import limits
from quantdialect.passes.qnn_forming.common_grid import on_one_grid
from quantdialect.passes.qnn_forming.sums import AffineSum, FormingState, ScaledTensor, Unfusable
from quantdialect.passes.qnn_forming.terms import centered, holds, single_term, tensor_of
from quantdialect.support.arrays import Array
from quantdialect.support.elements import compact


def fuse_reshape(emit: Emitter, move: Move, forming: FormingState) -> AffineSum:
    """Gives the sum after a reshape, a slice or a gather."""
    op, (source,), result = move.op, move.sources, move.result
    if move.needs_floats:
        raise Unfusable("it computes its indices from floats")
    if is_unranked(result.type):
        raise Unfusable("it forgets the rank")
    linear, after = forming.sum(source), shape_of(result.type)
    reshape = _table_mover(op, shape_of(source.type), after)

    def move_term(term: ScaledTensor) -> ScaledTensor:
        zero_point, scale = compact(reshape(term.zero_point)), compact(reshape(term.scale))
        result = replace(term, zero_point=zero_point, scale=scale)
        constant = term.constant()
        keeps_order = isinstance(op, tensor.CollapseShapeOp | tensor.ExpandShapeOp | tensor.CastOp)
        if constant is not None and keeps_order:
            codes = reshape(constant)
            return result.on(codes if DYNAMIC in after else np.broadcast_to(codes, after))
        whole = tensor_of(emit, term, emit.sizes(source))
        whole = emit.as_shape(whole, shape_of(source.type))
        return result.on(move.rebuild(emit, container_type(term.storage), lambda _: whole))

    return linear.reshaped(move_term, reshape)


def fuse_join(emit: Emitter, move: Move, forming: FormingState) -> AffineSum:
    """Gives the sum after a concatenation or an insertion, with all its parts on one grid."""
    operands, rank = move.sources, len(shape_of(move.result.type))
    pieces = [
        AffineSum.of_constant(np.zeros([1] * rank))
        if isinstance(defining_op(operand), tensor.EmptyOp)
        else forming.sum(operand)
        for operand in operands
    ]
    if len({piece.offset.ndim for piece in pieces}) > 1:
        raise Unfusable("it inserts a slice of a lower rank")
    grid, codes = on_one_grid(emit, forming, pieces, list(map(emit.sizes, operands)))
    substitutes = {
        operand: emit.as_shape(piece, shape_of(operand.type))
        for operand, piece in zip(operands, codes, strict=True)
    }
    return AffineSum.of(
        grid.on(move.rebuild(emit, container_type(grid.storage), substitutes.__getitem__))
    )


def _table_mover(
    op: Operation, before: Sequence[int], after: Sequence[int]
) -> Callable[[Array], Array]:
    """Gives the function that takes a table over the op's source to one over its result."""
    groups: list[tuple[Sequence[int], Sequence[int]]] = [(range(len(before)), range(len(after)))]
    if isinstance(op, tensor.CollapseShapeOp) and after:
        groups = [(group, [axis]) for axis, group in enumerate(reassociation_of(op))]
    elif isinstance(op, tensor.ExpandShapeOp) and before:
        groups = [([axis], group) for axis, group in enumerate(reassociation_of(op))]
    elif isinstance(op, tensor.ExtractSliceOp) and len(before) == len(after):
        groups = [([axis], [axis]) for axis in range(len(after))]

    def move_table(table: Array) -> Array:
        if isinstance(op, tensor.CastOp):
            return table
        if table.size > 1 and op.regions:
            raise Unfusable("it gathers elements whose scales differ")
        spread, shape = list(table.shape), [1] * len(after)
        for old, new in groups:
            if all(table.shape[axis] == 1 for axis in old):
                continue
            sizes = [before[axis] for axis in old] + [after[axis] for axis in new]
            is_whole = len(old) == len(new) == 1 and sizes[0] == sizes[1]
            is_cut = isinstance(op, tensor.ExtractSliceOp) and not is_whole
            if DYNAMIC in sizes or is_cut:
                raise Unfusable(
                    "it slices, or merges with a dynamic axis, an axis whose scale varies"
                )
            for axis in old:
                spread[axis] = before[axis]
            for axis in new:
                shape[axis] = after[axis]
        return np.broadcast_to(table, spread).reshape(shape)

    return move_table


def fuse_pad(emit: Emitter, move: Move, linear: AffineSum) -> AffineSum:
    """Gives the sum after padding with zero, or with the lowest float for a maximum to come."""
    op, padding = cast(tensor.PadOp, move.op), constant_value(move.sources[1])
    lows, highs = op.static_low.get_values(), op.static_high.get_values()
    if padding is None or DYNAMIC in (*lows, *highs):
        raise Unfusable("its padding is not constant")
    sizes, value = emit.sizes(op.source), float(padding)
    if value == 0:
        term = single_term(emit, linear, sizes)
        if term.zero_point.size > 1 or not holds(term, term.zero_point.item()):
            term = centered(emit, term, sizes)
        code, linear = term.zero_point.item(), AffineSum.of(term)
    elif value <= -limits(padding.dtype).largest and len(linear.terms) == 1:
        (term,) = linear.terms
        code, _ = term.storage.full_range
        linear = replace(linear, padding_for_max=tuple(zip(lows, highs, strict=True)))
    else:
        raise Unfusable(f"it pads with {value:g}, which is neither zero nor the lowest float")
    tables = (term.scale, term.zero_point, linear.offset)
    padded = [axis for axis, amounts in enumerate(zip(lows, highs, strict=True)) if any(amounts)]
    if any(table.shape[axis] > 1 for table in tables for axis in padded):
        raise Unfusable("it pads an axis along which the scale changes")
    term = term.on(emit.pad(tensor_of(emit, term, sizes), lows, highs, code))
    if not linear.padding_for_max:
        term = replace(term, low=min(term.low, code), high=max(term.high, code))
    return replace(linear, terms=(term,))

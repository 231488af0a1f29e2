"""Ops that move elements without changing them: reshapes, casts, slices and padding."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.emitter import Emitter, reassociation_of
from quantdialect.builder.rewriting import constant_value
from quantdialect.builder.shapes import DYNAMIC, element_of, is_unranked, shape_of, with_element
from quantdialect.builder.structured import padding_of
from quantdialect.params.floats import limits
from quantdialect.passes.fusion.linear import Linear, Term, Unfusable, compact
from quantdialect.passes.fusion.terms import centered, signed, single_term
from quantdialect.support.elements import Array

RESHAPES = (
    tensor.CollapseShapeOp,
    tensor.ExpandShapeOp,
    tensor.CastOp,
    tensor.ReshapeOp,
    tensor.ExtractSliceOp,
)


def fuse_reshape(emit: Emitter, op: Operation, linear: Linear) -> Linear:
    source, result = op.operands[0], op.results[0]
    if is_unranked(result.type):
        raise Unfusable("it forgets the rank")
    before, after = shape_of(source.type), shape_of(result.type)
    reshape = _table_mover(op, before, after)

    def move(term: Term) -> Term:
        constant = term.constant()
        if constant is not None and not isinstance(op, tensor.ReshapeOp | tensor.ExtractSliceOp):
            codes = reshape(constant)
            codes = codes if DYNAMIC in after else np.broadcast_to(codes, after)
        else:
            codes = term.tensor(emit, emit.sizes(source))
            type = with_element(result.type, element_of(codes.type))
            operands = [codes, *op.operands[1:]]
            codes = emit.value(
                op.create(operands=operands, result_types=[type], properties=op.properties)
            )
        zero_point, scale = compact(reshape(term.zero_point)), compact(reshape(term.scale))
        return replace(
            term, codes=codes, axes=tuple(range(len(after))), zero_point=zero_point, scale=scale
        )

    return linear.reshaped(move, reshape)


def _table_mover(
    op: Operation, before: Sequence[int], after: Sequence[int]
) -> Callable[[Array], Array]:
    """How a table that is broadcast over the op's source becomes one for its result."""
    groups: list[tuple[Sequence[int], Sequence[int]]] = [(range(len(before)), range(len(after)))]
    if isinstance(op, tensor.CollapseShapeOp) and after:
        groups = [(group, [axis]) for axis, group in enumerate(reassociation_of(op))]
    elif isinstance(op, tensor.ExpandShapeOp) and before:
        groups = [([axis], group) for axis, group in enumerate(reassociation_of(op))]
    elif isinstance(op, tensor.ExtractSliceOp) and len(before) == len(after):
        groups = [([axis], [axis]) for axis in range(len(after))]

    def move(table: Array) -> Array:
        if isinstance(op, tensor.CastOp):
            return table
        spread, shape = list(table.shape), [1] * len(after)
        for old, new in groups:
            if all(table.shape[axis] == 1 for axis in old):
                continue
            sizes = [before[axis] for axis in old] + [after[axis] for axis in new]
            is_cut = isinstance(op, tensor.ExtractSliceOp) and (len(sizes) > 2 or len({*sizes}) > 1)
            if DYNAMIC in sizes or is_cut:
                raise Unfusable(
                    "it slices, or merges with a dynamic axis, an axis whose scale varies"
                )
            for axis in old:
                spread[axis] = before[axis]
            for axis in new:
                shape[axis] = after[axis]
        return np.broadcast_to(table, spread).reshape(shape)

    return move


def fuse_pad(emit: Emitter, op: tensor.PadOp, linear: Linear) -> Linear:
    padding = constant_value(padding_of(op))
    lows, highs = op.static_low.get_values(), op.static_high.get_values()
    if padding is None or DYNAMIC in (*lows, *highs):
        raise Unfusable("its padding is not constant")
    sizes, value = emit.sizes(op.source), float(padding)
    if value == 0:
        term = single_term(emit, linear, sizes)
        if term.zero_point.size > 1 or not term.fits(term.zero_point.item()):
            term = centered(emit, term, sizes)
        term = signed(emit, term, sizes)
        code, linear = term.zero_point.item(), Linear.of(term)
    elif value <= -limits(padding.dtype).largest and len(linear.terms) == 1:
        term = signed(emit, linear.terms[0], sizes)
        code, linear = (
            term.low,
            replace(linear, padding_for_max=tuple(zip(lows, highs, strict=True))),
        )
    else:
        raise Unfusable(f"it pads with {value:g}, which is neither zero nor the lowest float")
    tables = (term.scale, term.zero_point, linear.offset)
    padded = [axis for axis, amounts in enumerate(zip(lows, highs, strict=True)) if any(amounts)]
    if any(table.shape[axis] > 1 for table in tables for axis in padded):
        raise Unfusable("it pads an axis along which the scale changes")
    codes: SSAValue = emit.pad(term.tensor(emit, sizes), lows, highs, code)
    term = replace(term, codes=codes, low=min(term.low, code), high=max(term.high, code))
    return replace(linear, terms=(term,))

"""What a back end of one's own needs from ours: a constant's codes, and a `qnn.requantize`."""

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.constants import read_codes, run
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.qnn import RequantizeOp
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.passes.qnn_lowering.elementwise import requantized
from quantdialect.passes.qnn_lowering.operands import any_codes
from quantdialect.support.diagnostics import blame, op_error
from quantdialect.support.elements import Array, as_unsigned, wrap

__all__ = ["build_rescale", "read_codes", "rescale"]


def build_rescale(op: RequantizeOp, sums: SSAValue, point: InsertPoint) -> SSAValue:
    """
    Inserts the op's arithmetic at `point`, from plain integers to plain codes. `sums` is a tensor,
    or if each of the op's types has one scale, may be a scalar.
    """
    stored, type = element_of(storage_of(op.input.type)), sums.type
    with blame(op, "cannot be built"):
        if element_of(type) != stored:
            raise ValueError(f"it takes codes of {stored}, not {type}")
        grids = [table for side in (op.input, op.result) for table in grids_of(side.type)[1:]]
        rank = len(shape_of(op.input.type))
        if any(table.size > 1 for table in grids) and len(shape_of(type)) != rank:
            raise ValueError(
                f"its scales change along an axis, so it needs a tensor of rank {rank}"
            )
        return requantized(Emitter(point, op.location), op, any_codes(sums, op.input.type))


def rescale(op: RequantizeOp, sums: ArrayLike) -> Array:
    """The codes that the op makes of an array of its input's codes, as `build_rescale` takes it."""
    source, result = grids_of(op.input.type).storage, grids_of(op.result.type).storage
    values, stored = np.asarray(sums), element_of(storage_of(op.input.type))
    lowest, highest = source.full_range
    if values.dtype.kind not in "iu" or ((values < lowest) | (values > highest)).any():
        raise op_error(op, f"takes integers that fit {source.name}")

    def build(emit: Emitter, sums: SSAValue) -> SSAValue:
        return build_rescale(op, sums, emit.point)

    with blame(op, "cannot run"):
        codes = run(build, (np.asarray(wrap(values, stored)), stored))
    return codes if result.is_signed else as_unsigned(codes, result.bits)

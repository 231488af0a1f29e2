"""A table that is only gathered from is dequantized an element at a time, and never whole."""

from xdsl.dialects import tensor
from xdsl.ir import SSAValue

from quantdialect.analysis.constants import constant_codes
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter, Table
from quantdialect.builder.shapes import is_static, is_tensor, shape_of
from quantdialect.dialect import DequantizeCastOp
from quantdialect.passes.quant_lowering.casts import dequantizer, uniform_element
from quantdialect.rewriting.casts import codes_of


def sink_into_gathers(op: DequantizeCastOp) -> None:
    """Moves the `dcast` of a constant matrix into the gathers that are its only users."""
    users = [use.operation for use in op.result.uses]
    reads = [user for user in users if isinstance(user, tensor.ExtractOp)]
    if not reads or reads != users or not (is_tensor(op.input.type) and is_static(op.input.type)):
        return
    if len(shape := shape_of(op.input.type)) != 2 or constant_codes(op.input) is None:
        return
    blocks, formula = uniform_element(op.input).blocks(), dequantizer(op)
    counts, sizes = zip(*(blocks.get(axis, (1, n)) for axis, n in enumerate(shape)), strict=True)
    emit = Emitter.before(op)

    def constant(table: Table | None) -> SSAValue | None:
        return table and emit.tensor_constant(table.values.reshape(counts), table.element)

    codes, tables = codes_of(emit, op.input), [*map(constant, formula[1:])]
    for read in reads:
        emit = Emitter.before(read)
        block = [emit.div(index, size) for index, size in zip(read.indices, sizes, strict=True)]
        grid = [table and emit.scalar(table, *block) for table in tables]
        replace(read, formula.body(emit, emit.scalar(codes, *read.indices), *grid))

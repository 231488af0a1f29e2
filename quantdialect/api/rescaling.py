"""What a back end of one's own needs from ours: a constant's codes, and an op's arithmetic."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.constants import read_codes, run
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, format_shape, is_tensor, merge_shapes, shape_of
from quantdialect.dialect import qnn
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.qnn.base import RescalingOp
from quantdialect.dialect.qnn.elementwise import ElementwiseOp
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.dialect.qnn.selections import SelectionOp
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.passes.qnn_lowering import lower
from quantdialect.passes.qnn_lowering.operands import Lowering, any_codes, with_constant
from quantdialect.semantics.codes import Codes
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import blame, op_error
from quantdialect.support.elements import as_unsigned, compact, wrap

__all__ = ["build_rescale", "read_codes", "rescale"]

_WITHOUT_ROUNDING: dict[type[Operation], str] = {
    ProductOp: "its sums are exact, so pass the qnn.requantize that reads them",
    SelectionOp: "it only picks among its operands' codes",
    qnn.LookupOp: "its results are in its 'table'",
    Operation: "it is no qnn op",
}


def build_rescale(
    op: Operation, sums: SSAValue | Sequence[SSAValue], point: InsertPoint
) -> SSAValue:
    """
    Inserts the arithmetic of an op that rounds at `point`, from plain integers to plain codes.
    `sums` stands for the operand that is not constant, or is a list with one for each of several.
    """
    numbers, values = _varying_operands(op), [sums] if isinstance(sums, SSAValue) else list(sums)
    emit = Emitter(point, op.location)
    with blame(op, "cannot be built"):
        _check_count(numbers, values)
        given = dict(zip(numbers, values, strict=True))
        _check_values(op, given)
        # An op may read one value twice, so a copy of it gets operands of its own.
        operands = Block(arg_types=op.operand_types).args
        copy = op.create(operands=operands, result_types=op.result_types, properties=op.properties)
        codes: dict[SSAValue, Codes] = {
            operands[number]: any_codes(given[number], operand.type)
            if number in given
            else _constant(emit, operand, is_tensor(values[0].type))
            for number, operand in enumerate(op.operands)
        }
        return cast(SSAValue, lower(Lowering(emit, codes), copy))


def rescale(op: Operation, sums: ArrayLike | Sequence[ArrayLike]) -> Array:
    """The codes that the op makes of arrays of its operands' codes, as `build_rescale` does."""
    numbers = _varying_operands(op)
    is_list = len(numbers) > 1 and isinstance(sums, list | tuple)
    arrays = [np.asarray(each) for each in cast(Sequence[ArrayLike], sums if is_list else [sums])]
    with blame(op, "cannot run"):
        _check_count(numbers, arrays)
    types = [op.operands[number].type for number in numbers]
    for values, type in zip(arrays, types, strict=True):
        storage = grids_of(type).storage
        lowest, highest = storage.full_range
        if values.dtype.kind not in "iu" or ((values < lowest) | (values > highest)).any():
            raise op_error(op, f"takes integers that fit {storage.name}")

    def build(emit: Emitter, *values: SSAValue) -> SSAValue:
        return build_rescale(op, values, emit.point)

    stored = [element_of(storage_of(type)) for type in types]
    with blame(op, "cannot run"):
        pairs = zip(arrays, stored, strict=True)
        codes = run(build, *((np.asarray(wrap(values, type)), type) for values, type in pairs))
    result = grids_of(op.results[0].type).storage
    return codes if result.is_signed else as_unsigned(codes, result.bits)


def _varying_operands(op: Operation) -> list[int]:
    """The operands that the caller gives. A constant is part of the arithmetic, unless all are."""
    if not isinstance(op, RescalingOp):
        reason = next(text for kind, text in _WITHOUT_ROUNDING.items() if isinstance(op, kind))
        raise op_error(op, f"has no rescaling: {reason}")
    numbers = range(len(op.operands))
    return [number for number in numbers if read_codes(op.operands[number]) is None] or [*numbers]


def _check_count(numbers: Sequence[int], given: Sequence[object]) -> None:
    if len(given) != len(numbers):
        raise ValueError(
            f"it takes codes for each of its operands {list(numbers)}, which are not constant, "
            f"but got {len(given)}"
        )


def _check_values(op: Operation, given: dict[int, SSAValue]) -> None:
    for number, value in given.items():
        type = op.operands[number].type
        if element_of(value.type) != (stored := element_of(storage_of(type))):
            raise ValueError(f"it takes codes of {stored}, not {value.type}")
        is_elementwise = isinstance(op, ElementwiseOp | qnn.ActivationOp)
        if not is_elementwise and merge_shapes(shape_of(type), shape_of(value.type)) is None:
            shape = format_shape(shape_of(type))
            raise ValueError(f"it combines elements, so it needs a tensor of shape {shape}")
    if len({is_tensor(value.type) for value in given.values()}) > 1:
        raise ValueError("it takes all tensors or all scalars")
    tables = [table for side in (*op.operands, *op.results) for table in grids_of(side.type)[1:]]
    constants = (read_codes(x) for number, x in enumerate(op.operands) if number not in given)
    tables += [constant for constant in constants if constant is not None]
    tables += [*op.weights, op.offset] if isinstance(op, qnn.WeightedSumOp) else []
    for number, value in given.items():
        rank = len(shape_of(op.operands[number].type))
        is_fit = is_tensor(value.type) and len(shape_of(value.type)) == rank
        if not is_fit and any(compact(table).size > 1 for table in tables):
            raise ValueError(
                f"its scales or constants change along an axis, so it needs a tensor of rank {rank}"
            )


def _constant(emit: Emitter, operand: SSAValue, as_tensor: bool) -> Codes:
    """A constant operand, emitted again where the caller's values are."""
    values, stored = compact(cast(Array, read_codes(operand))), element_of(storage_of(operand.type))
    if values.size > 1:
        value = emit.tensor_constant(values, stored)
    elif as_tensor:
        value = emit.tensor_constant(values.reshape(()), stored)
    else:
        value = emit.constant(values.item(), stored)
    return with_constant(any_codes(value, operand.type), values)

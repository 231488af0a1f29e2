"""Running `quant` ops at compile time by their own lowering, so as to get the same bits."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.constants import evaluate
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_tensor
from quantdialect.builder.values import live_ops
from quantdialect.dialect import QuantizeCastOp, StorageCastOp
from quantdialect.dialect.base import RoundingOp
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.fake_quant import FakeQuantOp
from quantdialect.dialect.types import StoredType
from quantdialect.params import Rounding
from quantdialect.passes.quant_lowering import LowerQuantOp
from quantdialect.rewriting.casts import repeated
from quantdialect.rewriting.retyping import cancel_storage_casts
from quantdialect.support.elements import Array


def evaluate_block(
    block: Block, arguments: Sequence[Array], rounding: Rounding = Rounding.NEAREST_EVEN
) -> Array:
    """The one result of a block of standard and `quant` ops, which takes and gives bare codes."""
    function = func.FuncOp("folded", ([], []), Region(block))
    LowerQuantOp(rounding).apply(function)
    cancel_storage_casts(function)
    (result,) = evaluate(function.body, arguments)
    return result


def evaluate_op(op: Operation, arrays: Sequence[Array], rounding: Rounding) -> Array:
    """The op's result for the given operands, with codes for those of a quantized type."""
    block = Block()
    emit = Emitter(InsertPoint.at_end(block), op.location)
    operands: dict[SSAValue, SSAValue] = {}
    for operand, array in zip(op.operands, arrays, strict=True):
        stored = storage_of(operand.type)
        static = TensorType(element_of(stored), array.shape) if is_tensor(stored) else stored
        value = emit.as_type(block.insert_arg(static, len(block.args)), stored)
        is_bare = stored is operand.type
        operands[operand] = value if is_bare else emit.value(StorageCastOp(value, operand.type))
    result = emit.value(op.clone(operands))
    is_bare = storage_of(result.type) is result.type
    emit.insert(func.ReturnOp(result if is_bare else emit.value(StorageCastOp(result))))
    return evaluate_block(block, arrays, rounding)


def codes_of_constant(op: QuantizeCastOp, values: Array) -> Array:
    """The codes that the cast gives for an array of any shape."""
    block = Block(arg_types=[TensorType(element_of(op.input.type), values.shape)])
    emit = Emitter(InsertPoint.at_end(block), op.location)
    emit.insert(func.ReturnOp(emit.value(StorageCastOp(repeated(emit, op, block.args)))))
    return evaluate_block(block, [values])


def settle_rounding(root: Operation, default: Rounding) -> None:
    """Writes the mode that a pass assumed onto the ops that name none, for later passes to keep."""
    for op in live_ops(root, (RoundingOp, FakeQuantOp)):
        quantized = element_of(op.results[0].type)
        has_modes = not (isinstance(quantized, StoredType) and quantized.storage.float_format)
        if op.rounding is None and has_modes:
            op.rounding = StringAttr(default.value)

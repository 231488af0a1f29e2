"""Running `quant` ops at compile time by their own lowering, so as to get the same bits."""

from collections.abc import Callable, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.analysis.constants import run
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
from quantdialect.support.arrays import Array


def run_casts(
    build: Callable[..., SSAValue],
    *arguments: tuple[Array, Attribute],
    like: Operation | None = None,
    rounding: Rounding = Rounding.NEAREST_EVEN,
) -> Array:
    """Runs standard and `quant` ops from bare codes to bare codes. `like` lends its location."""

    def lower(function: func.FuncOp) -> None:
        LowerQuantOp(rounding).apply(function)
        cancel_storage_casts(function)

    return run(build, *arguments, lower=lower, location=like.location if like else None)


def evaluate_op(op: Operation, arrays: Sequence[Array], rounding: Rounding) -> Array:
    """Computes the op's result for the given operands, with codes for those of a quantized type."""

    def as_operand(emit: Emitter, argument: SSAValue, type: Attribute) -> SSAValue:
        stored = storage_of(type)
        value = emit.as_type(argument, stored) if is_tensor(stored) else emit.scalar(argument)
        return value if stored is type else emit.value(StorageCastOp(value, type))

    def copy(emit: Emitter, *arguments: SSAValue) -> SSAValue:
        pairs = zip(op.operands, arguments, strict=True)
        result = emit.value(op.clone({old: as_operand(emit, new, old.type) for old, new in pairs}))
        is_bare = storage_of(result.type) is result.type
        return result if is_bare else emit.value(StorageCastOp(result))

    elements = [element_of(storage_of(type)) for type in op.operand_types]
    return run_casts(copy, *zip(arrays, elements, strict=True), like=op, rounding=rounding)


def codes_of_constant(op: QuantizeCastOp, values: Array) -> Array:
    """Computes the codes that the cast gives for an array of any shape."""

    def cast(emit: Emitter, real: SSAValue) -> SSAValue:
        return emit.value(StorageCastOp(repeated(emit, op, [real])))

    return run_casts(cast, (values, element_of(op.input.type)), like=op)


def settle_rounding(root: Operation, default: Rounding) -> None:
    """Writes the mode that a pass assumed onto the ops that name none, for later passes to keep."""
    for op in live_ops(root, (RoundingOp, FakeQuantOp)):
        quantized = element_of(op.results[0].type)
        has_modes = not (isinstance(quantized, StoredType) and quantized.storage.float_format)
        if op.rounding is None and has_modes:
            op.rounding = StringAttr(default.value)

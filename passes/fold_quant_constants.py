"""`fold-quant-constants`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from quantdialect import dialect
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.rewriting import replace
from quantdialect.builder.shapes import element_of, is_tensor
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.quantize import OperandGridOp
from quantdialect.params import Rounding
from quantdialect.passes._common import constant_codes, live_ops
from quantdialect.passes._evaluation import evaluate
from quantdialect.passes._retyping import cancel_storage_casts
from quantdialect.passes.lowering import lower_op
from quantdialect.passes.lowering.operands import check_constant_scale
from quantdialect.support.diagnostics import blame
from quantdialect.support.elements import Array, without_repeats

_MAX_EXPANDED_ELEMENTS = 2**24
_QUANTIZING = (
    dialect.QuantizeCastOp,
    dialect.QuantizeOp,
    dialect.QuantizeAndDequantizeOp,
    dialect.PackOp,
)


@dataclass(frozen=True)
class FoldQuantConstantsPass(ModulePass):
    """Quantize constant weights at compile time."""

    name = "fold-quant-constants"

    rounding: str = Rounding.NEAREST_EVEN.value
    """The mode of the ops that do not name one."""

    dequantize: bool = True
    """Also fold `quant.dequantize` and `quant.dequantize_packed`."""

    dcast: bool = False
    """Also fold `quant.dcast`, which turns quantized weights back into floats."""

    def __post_init__(self) -> None:
        Rounding(self.rounding)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kinds: list[type[Operation]] = [*_QUANTIZING]
        kinds += [dialect.DequantizeOp, dialect.DequantizePackedOp] * self.dequantize
        kinds += [dialect.DequantizeCastOp] * self.dcast
        for candidate in live_ops(op, tuple(kinds)):
            with blame(candidate, "cannot be folded"):
                self._fold(candidate)
        cancel_storage_casts(op)

    def _fold(self, op: Operation) -> None:
        arrays = [
            array for operand in op.operands if (array := constant_codes(operand)) is not None
        ]
        if len(arrays) < len(op.operands) or not _is_worth_folding(op, arrays[0]):
            return
        if isinstance(op, OperandGridOp):
            check_constant_scale(op.scale)
        (values,) = evaluate(_lowered_alone(op, arrays, Rounding(self.rounding)), arrays)
        if _is_huge_splat(arrays[0]) and without_repeats(values).size > 1:
            return
        emit, type = Emitter.before(op), op.results[0].type
        stored = storage_of(type)
        if is_tensor(type):
            result = emit.as_type(emit.tensor_constant(values, element_of(stored)), stored)
        else:
            result = emit.constant(values.item(), stored)
        replace(op, result if stored is type else emit.value(dialect.StorageCastOp(result, type)))


def _is_huge_splat(values: Array) -> bool:
    return values.size > _MAX_EXPANDED_ELEMENTS and without_repeats(values).size == 1


def _is_worth_folding(op: Operation, values: Array) -> bool:
    """A type without a scale has nothing to fold, and packing would expand a splat."""
    elements = [element_of(value.type) for value in (op.operands[0], op.results[0])]
    unscaled = dialect.AnyQuantizedType | dialect.CalibratedQuantizedType
    if any(isinstance(element, unscaled) for element in elements):
        return False
    is_blocked = any(isinstance(e, dialect.UniformQuantizedSubChannelType) for e in elements)
    is_packing = isinstance(op, dialect.PackOp | dialect.DequantizePackedOp)
    return not (_is_huge_splat(values) and (is_blocked or is_packing))


def _lowered_alone(op: Operation, arrays: list[Array], rounding: Rounding) -> Region:
    """The op's own lowering, so that folding cannot disagree with running."""
    block = Block()
    emit = Emitter(InsertPoint.at_end(block), op.location)
    operands: dict[SSAValue, SSAValue] = {}
    for operand, array in zip(op.operands, arrays, strict=True):
        stored = storage_of(operand.type)
        static = TensorType(element_of(stored), array.shape) if is_tensor(stored) else stored
        value = emit.as_type(block.insert_arg(static, len(block.args)), stored)
        is_bare = stored is operand.type
        operands[operand] = (
            value if is_bare else emit.value(dialect.StorageCastOp(value, operand.type))
        )
    copy = emit.insert(op.clone(operands))
    result = copy.results[0]
    is_bare = storage_of(result.type) is result.type
    emit.insert(func.ReturnOp(result if is_bare else emit.value(dialect.StorageCastOp(result))))
    lower_op(copy, rounding)
    function = func.FuncOp("folded", ([], []), Region(block))
    cancel_storage_casts(function)
    return function.body

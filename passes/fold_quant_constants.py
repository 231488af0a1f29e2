"""`fold-quant-constants`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from quantdialect import dialect
from quantdialect.analysis.constants import constant_codes
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_tensor
from quantdialect.dialect.base import RoundingOp
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.quantize import OperandGridOp
from quantdialect.params import Rounding
from quantdialect.passes.quant_lowering.folding import evaluate_op, settle_rounding
from quantdialect.passes.quant_lowering.operands import check_constant_scale
from quantdialect.rewriting.patterns import Replacement
from quantdialect.rewriting.retyping import cancel_storage_casts
from quantdialect.support.arrays import Array
from quantdialect.support.elements import without_repeats
from quantdialect.support.memory import BYTES_WORTH_A_COLLECTION, give_back_memory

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
        if self.dequantize:
            kinds += [dialect.DequantizeOp, dialect.DequantizePackedOp]
        if self.dcast:
            kinds.append(dialect.DequantizeCastOp)
        fold = _Fold(tuple(kinds), Rounding(self.rounding))
        fold.apply(op)
        if fold.has_assumed_the_default:
            settle_rounding(op, fold.rounding)
        cancel_storage_casts(op)
        if fold.bytes_read >= BYTES_WORTH_A_COLLECTION:
            give_back_memory()


@dataclass
class _Fold(Replacement):
    ops: tuple[type[Operation], ...]
    rounding: Rounding
    has_assumed_the_default: bool = False
    bytes_read: int = 0

    failure = "cannot be folded"

    def replacement(self, emit: Emitter, op: Operation) -> SSAValue | None:
        arrays = [
            array for operand in op.operands if (array := constant_codes(operand)) is not None
        ]
        if len(arrays) < len(op.operands) or not _is_worth_folding(op, arrays[0]):
            return None
        if isinstance(op, OperandGridOp):
            check_constant_scale(op.scale)
        values = evaluate_op(op, arrays, self.rounding)
        if _is_huge_splat(arrays[0]) and without_repeats(values).size > 1:
            return None
        self.bytes_read += without_repeats(arrays[0]).nbytes
        self.has_assumed_the_default |= isinstance(op, RoundingOp) and op.rounding is None
        type = op.results[0].type
        stored = storage_of(type)
        if is_tensor(type):
            result = emit.as_type(emit.tensor_constant(values, element_of(stored)), stored)
        else:
            result = emit.constant(values.item(), stored)
        return result if stored is type else emit.value(dialect.StorageCastOp(result, type))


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

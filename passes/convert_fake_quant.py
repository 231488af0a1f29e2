"""`convert-fake-quant`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, bf16, f16, f32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of
from quantdialect.dialect import ConstFakeQuantOp, ConstFakeQuantPerAxisOp, QuantizeAndDequantizeOp
from quantdialect.dialect.base import is_set
from quantdialect.params import Rounding, nudge
from quantdialect.rewriting.casts import cast_pair, nudged_type, warn_if_slid
from quantdialect.rewriting.patterns import Replacement
from quantdialect.support.diagnostics import warn


@dataclass(frozen=True)
class ConvertFakeQuantPass(ModulePass):
    """Turn fake-quant ops into typed qcast and dcast pairs by the nudging rules."""

    name = "convert-fake-quant"

    full_storage: bool = False
    """Use all levels of the 8-, 16- or 32-bit container whatever `num_bits` is, as MLIR 15 does."""

    float_only: bool = False
    """Produce `quant.quantize_and_dequantize`, for targets with no integer storage."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _ConvertFakeQuant(self.full_storage, self.float_only).apply(op)


@dataclass
class _ConvertFakeQuant(Replacement):
    full_storage: bool
    float_only: bool

    ops = (ConstFakeQuantOp, ConstFakeQuantPerAxisOp)
    failure = "cannot be converted"

    def replacement(self, emit: Emitter, op: Operation) -> SSAValue:
        assert isinstance(op, ConstFakeQuantOp | ConstFakeQuantPerAxisOp)
        ranges = op.ranges()
        grids = [
            nudge(
                low,
                high,
                op.num_bits.value.data,
                narrow_range=is_set(op.narrow_range),
                is_signed=is_set(op.is_signed),
                full_storage=self.full_storage,
            )
            for low, high in ranges
        ]
        warn_if_slid(op, ranges, grids)
        if self.float_only and len(set(grids)) == 1:
            grid = grids[0]
            # In 16 bits, rounding the minimum and the scale apart would move the whole grid.
            is_coarse = element_of(op.input.type) in (f16, bf16) and grid.storage.bits <= 16
            numbers = grid.min, grid.max, grid.scale
            kernel = QuantizeAndDequantizeOp(
                op.input, *numbers, precision=f32 if is_coarse else None
            )
            kernel.verify_()
            return emit.value(kernel)
        if self.float_only:
            warn(op, "becomes casts, since 'quant.quantize_and_dequantize' has only one range")
        axis = op.axis.value.data if isinstance(op, ConstFakeQuantPerAxisOp) else None
        mode = None if op.rounding is None else Rounding(op.rounding.data)
        return cast_pair(emit, op.input, nudged_type(grids, op.input, axis), mode)

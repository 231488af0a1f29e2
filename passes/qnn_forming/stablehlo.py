"""What a `qcast` with StableHLO's order of steps makes of a float value, to the same bits."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from quantdialect.dialect import QuantizeCastOp
from quantdialect.dialect.base import is_set
from quantdialect.dialect.casts import kernel_of
from quantdialect.dialect.qnn import RequantizeOp
from quantdialect.params.rounding import Kernel, Rounding
from quantdialect.passes.qnn_forming.quantizer import CastFormer
from quantdialect.passes.qnn_forming.rescaling import product_behind
from quantdialect.passes.qnn_forming.sums import AffineSum, FormingState, Unfusable
from quantdialect.passes.qnn_forming.terms import scale_tolerance, tensor_of, typed


def has_stablehlo_order(op: QuantizeCastOp) -> bool:
    return kernel_of(op) == Kernel.STABLEHLO or is_set(op.add_before_rounding)


def quantizer_for(op: QuantizeCastOp, forming: FormingState) -> CastFormer:
    """Chooses a cast's former. A named runtime rounds in its own way, whatever the cast says."""
    if has_stablehlo_order(op) and forming.runtime is None:
        stablehlo = replace(forming, runtime=Kernel.STABLEHLO, double_rounding=False)
        return _StablehloQuantizer(op, stablehlo)
    return CastFormer(op, forming)


class _StablehloQuantizer(CastFormer):
    """Forms only what has the bits of the floats, but for sums of products, which are exact."""

    def _ways(self, linear: AffineSum | None) -> list[Callable[[SSAValue], SSAValue]]:
        if self._quantized.blocks():
            return [self._by_name]
        exact = [self._of_constant, self._further_up, self._by_table]
        is_cast = linear is not None and linear.plain_term is not None and not linear.is_clamped
        return [self._by_name, *exact] if is_cast else [*exact, self._by_name]

    def _by_name(self, value: SSAValue) -> SSAValue:
        linear = self._forming.sum(value)
        self._check_steps(linear)
        if self._quantized.storage.bits <= 16 or len(linear.terms) != 1 or linear.offset.any():
            return super()._by_name(value)
        # f32 cannot hold such codes, so even on the same grid they may change.
        (term,) = linear.terms
        if not (term.is_plain or product_behind(term)):
            raise Unfusable("StableHLO rounds each of its steps to f32")
        x = typed(self._emit, term, tensor_of(self._emit, term, self._emit.sizes(value)))
        return self._rescaler(value).build(
            lambda options: RequantizeOp(x, self._quantized, **options),
            {"runtime": Kernel.STABLEHLO, "clamp": (linear.low, linear.high)},
        )

    def _check_steps(self, linear: AffineSum) -> None:
        op, quantized = self._op, self._quantized
        is_promoted = op.kernel is None and (quantized.storage.bits > 16 or op.precision)
        expressed = {quantized.expressed_type, *(term.expressed for term in linear.terms)}
        if expressed != {f32} or is_promoted or op.rounding_mode() != Rounding.NEAREST_EVEN:
            raise Unfusable("StableHLO's arithmetic is formed only in f32, rounding to even")
        varying, offset = linear.without_constant_terms()
        if len(varying) == 1 and not (term := varying[0]).is_plain:
            steps = offset / term.scale
            if not np.allclose(steps, np.rint(steps), rtol=2 * scale_tolerance(term), atol=0):
                raise Unfusable("its bias is not a whole number of the sums' steps")

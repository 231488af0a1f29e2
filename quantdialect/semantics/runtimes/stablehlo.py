"""StableHLO's specification: dequantize, do the op in f32, and quantize in its order of steps."""

import math

import numpy as np
from xdsl.dialects.builtin import f32, f64
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.params.floats import round_to
from quantdialect.params.rounding import Kernel, Rounding
from quantdialect.semantics import affine
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.runtimes.arithmetic import Arithmetic
from quantdialect.support.arrays import Array


class Stablehlo(Arithmetic):
    """The arithmetic of the ops that name `stablehlo`. No option does, since it is no runtime."""

    falls_back_to_floats = True

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        return _code(emit, _real(emit, x), to)

    def add(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        return _code(emit, emit.add(_real(emit, a), _real(emit, b)), to)

    def sub(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        return _code(emit, emit.sub(_real(emit, a), _real(emit, b)), to)

    def mul(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        return _code(emit, emit.mul(_real(emit, a), _real(emit, b)), to)


def _real(emit: FormulaEmitter, x: Codes) -> SSAValue:
    return emit.mul(x.centered(emit, f32), _scale(emit, x.scale))


def _code(emit: FormulaEmitter, real: SSAValue, to: Target) -> SSAValue:
    """Emits round(real / scale + zero_point), to even."""
    low, high = to.clamp
    real = real if low == -math.inf else emit.max(real, low)
    real = real if high == math.inf else emit.min(real, high)
    holds_codes = f32 if to.storage.bits <= 16 else f64
    zero_point = emit.table(to.zero_point, holds_codes)
    grid = affine.Grid(
        to.storage, holds_codes, _scale(emit, to.scale), zero_point, Kernel.STABLEHLO
    )
    return affine.quantize(emit, real, grid, Rounding.NEAREST_EVEN, add_first=True)


def _scale(emit: FormulaEmitter, scale: Array) -> SSAValue:
    single = round_to(scale, np.dtype(np.float32))
    if not ((np.finfo(np.float32).smallest_normal <= single) & (single < math.inf)).all():
        raise ValueError("its scale is beyond the range of f32")
    return emit.table(single, f32)

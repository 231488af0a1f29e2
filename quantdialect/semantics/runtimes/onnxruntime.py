"""ONNX Runtime's x86-64 kernels: exact sums, rescaled in f32 and rounded to even."""

import numpy as np
from xdsl.dialects import math
from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.runtimes.own import Arithmetic, Average, product
from quantdialect.support.elements import Array


class OnnxRuntime(Arithmetic):
    falls_back_to_floats = True

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        """round(f32(sum) * (sx * sw / sy)) + zy."""
        if kernel in (None, "relu"):
            raise ValueError("ONNX Runtime requantizes only sums of products")
        return _rescaled(emit, x, _single(x.scale) / _single(to.scale), to)

    def add(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """round(fma(a, A, fma(b, B, zy - fma(A, za, B * zb)))), on the codes as they are."""
        _check_kernel(to, a, b)
        a_ratio, b_ratio = (_single(x.scale) / _single(to.scale) for x in (a, b))
        # The product of an f32 and a code is exact in f64, and so is its sum with another.
        zeros = a_ratio.astype(np.float64) * a.zero_point + b_ratio * _single(b.zero_point)
        total = emit.table(_single(to.zero_point) - _single(zeros), f32)
        for x, ratio in ((b, b_ratio), (a, a_ratio)):
            total = emit.apply(math.FmaOp, x.raw(emit, f32), emit.table(ratio, f32), total)
        return to.saturate(emit, emit.apply(math.RoundEvenOp, total))

    def sub(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        raise ValueError("ONNX Runtime subtracts in floats")

    def mul(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """round(f32((a - za) * (b - zb)) * (sa * sb / sy) + zy)."""
        _check_kernel(to, a, b)
        ratio = emit.table(_single(a.scale) * _single(b.scale) / _single(to.scale), f32)
        scaled = emit.mul(product(emit, a, b).centered(emit, f32), ratio)
        shifted = emit.add(scaled, emit.table(to.zero_point, f32))
        return to.saturate(emit, emit.apply(math.RoundEvenOp, shifted))

    def average_pool(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        raise ValueError("ONNX Runtime averages windows in floats")

    def mean(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        """round(f32(sum(x - zx)) * (sx / (sy * count))) + zy."""
        _check_kernel(to, of.input)
        ratio = _single(of.total.scale) / (_single(to.scale) * _single(of.count))
        return _rescaled(emit, of.total, ratio, to)


def _single(values: Array) -> Array:
    return np.asarray(values, np.float32)


def _rescaled(emit: FormulaEmitter, total: Codes, ratio: Array, to: Target) -> SSAValue:
    if to.storage.bits > 16:
        raise ValueError("ONNX Runtime has no integer kernel that gives more than 16 bits")
    steps = emit.mul(total.centered(emit, f32), emit.table(ratio, f32))
    code = emit.apply(math.RoundEvenOp, steps)
    if to.zero_point.any():
        code = emit.add(code, emit.table(to.zero_point, f32))
    return to.saturate(emit, code)


def _check_kernel(to: Target, *operands: Codes) -> None:
    """Its elementwise kernels take one 8-bit type, per tensor, and fuse no activation."""
    for side in (to, *operands):
        is_per_tensor = side.scale.size == side.zero_point.size == 1
        if side.storage.bits != 8 or side.storage.name != to.storage.name or not is_per_tensor:
            raise ValueError("ONNX Runtime's kernel needs one 8-bit type, with one scale a tensor")
    if [bound.item() for bound in to.bounds()] != list(to.storage.full_range):
        raise ValueError("ONNX Runtime's kernel cannot clamp to fewer codes than its type has")

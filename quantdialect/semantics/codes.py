"""The operands and the result of a `qnn` op, as its formula sees them."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import Shape
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.dialect.types import container_type
from quantdialect.params.storage import Storage
from quantdialect.support.arrays import Array
from quantdialect.support.elements import is_integer

CodeBounds = tuple[Array, Array]
"""The lowest and the highest code, as tables."""


def integer_type(low: int, high: int, at_least: int = 8) -> IntegerType:
    """The narrowest signed machine integer that holds a range."""
    for bits in (8, 16, 32, 64):
        if bits >= at_least and max(-low - 1, high) < 1 << (bits - 1):
            return IntegerType(bits)
    raise ValueError("its sums could overflow 64 bits")


@dataclass(frozen=True)
class Codes:
    """
    Integers that stand for `(value - zero_point) * scale`. The tables broadcast to the result.
    """

    value: SSAValue
    """A scalar in a formula, and the whole tensor around it."""
    storage: Storage
    scale: Array
    zero_point: Array
    low: int
    """The least that `value - zero_point` can be."""
    high: int
    constant: Array | None = None
    """Every element of `value - zero_point`, if they are known."""
    shape: Shape | None = None
    """That of the whole tensor. Only `requantize` is told."""
    product: ProductOp | None = None
    """The convolution or matrix product whose sums these are. Only `requantize` is told."""

    def raw(self, emit: FormulaEmitter, type: Attribute) -> SSAValue:
        return emit.convert(self.value, type, self.storage.is_signed)

    def centered(self, emit: FormulaEmitter, type: Attribute) -> SSAValue:
        """Emits `value - zero_point`, in an integer or float type that holds it."""
        # Both may wrap on the way, since `exact` holds their difference.
        exact = integer_type(self.low, self.high, at_least=32)
        if is_integer(type) and type.bitwidth < exact.bitwidth:
            exact = IntegerType(type.bitwidth)
        difference = self.raw(emit, exact)
        if self.zero_point.any():
            difference = emit.sub(difference, emit.table(self.zero_point, exact))
        return emit.convert(difference, type)


@dataclass(frozen=True)
class Target:
    """The grid that a result is rounded to."""

    storage: Storage
    scale: Array
    zero_point: Array
    clamp: tuple[float, float]
    """The real bounds of an activation."""

    def bounds(self, steps: CodeBounds | None = None) -> CodeBounds:
        """The codes of the clamp. `steps` is its distance from zero, if a runtime has a rule."""
        low, high = steps or (np.rint(bound / self.scale) for bound in self.clamp)
        lowest, highest = (
            np.clip(
                np.asarray(end, np.float64) + self.zero_point, self.storage.min, self.storage.max
            )
            for end in (low, high)
        )
        return np.asarray(lowest, np.int64), np.asarray(highest, np.int64)

    def saturate(
        self, emit: FormulaEmitter, code: SSAValue, bounds: CodeBounds | None = None
    ) -> SSAValue:
        """Clamps a whole number of any type that holds the bounds, and gives the storage type."""
        low, high = (emit.table(bound, code.type) for bound in bounds or self.bounds())
        is_signed = self.storage.is_signed or not is_float_type(code.type)
        return emit.convert(emit.clamp(code, low, high), container_type(self.storage), is_signed)

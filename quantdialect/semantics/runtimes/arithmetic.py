"""The kernels that an arithmetic may have."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.ir import Operation, SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.dialect.qnn import RequantizeOp
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.dialect.qnn.types import Grids, grids_of
from quantdialect.dialect.uniform import UniformType
from quantdialect.params import Rounding
from quantdialect.params.functions import COMMON_FUNCTIONS, Activation, Function, Resizing
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.functions import SoftmaxSteps, Taps
from quantdialect.semantics.normalizations import NormSteps
from quantdialect.support.arrays import Array


@dataclass(frozen=True)
class Average:
    """The exact sum and the count from which a formula makes a mean."""

    total: Codes
    """Its `centered` is the sum of the centered codes, and its scale that of one of them."""
    count: Array
    input: Codes
    """The whole tensor that was summed."""
    axes: tuple[int, ...]
    terms: Callable[[FormulaEmitter], Iterator[Codes]] | None = None
    """Reads a window's codes in row-major order. None if whole axes are averaged."""
    is_whole: Callable[[FormulaEmitter], SSAValue] | None = None
    """Emits whether the window is the whole image. None unless dynamic sizes decide that."""


class Arithmetic:
    """
    A method for each op, which emits one element of the result. This class has no kernel at all.
    A subclass overrides those that it has, and raises ValueError for operands that they refuse.
    """

    falls_back_to_floats = False
    """Whether the runtime computes in floats what it has no integer kernel for."""
    functions: ClassVar[tuple[Function, ...]] = COMMON_FUNCTIONS
    """Those for which forming asks `activation`. Any other of an 8-bit code is an exact table."""

    def inside(self, layer: str) -> "Arithmetic":
        """Gives the formulas for the ops that are `part_of` a compound layer, such as "lstm"."""
        return self

    def quantize_rounding(self, to: UniformType) -> Rounding:
        """Says how the runtime rounds `x / scale` when it turns floats into codes."""
        raise _no_kernel("quantizing")

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        """Emits the code of `x` on the grid `to`. `kernel` names the layer that this step ends."""
        raise _no_kernel("rescaling")

    def rounds_by_place(self, x: Grids, to: Grids) -> bool:
        """Says whether a plain change of type may round an element by its place in the tensor."""
        return False

    def check_product(self, kernel: str, x: Grids, w: Grids, to: Grids) -> None:
        """Raises ValueError if the layer that `kernel` names does not take these types."""

    def add(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """Emits the code of `a + b`."""
        raise _no_kernel("addition")

    def exchanges_addends(self, a: Sequence[int], b: Sequence[int]) -> bool:
        """Says whether `add` gets operands of these shapes in the other order."""
        return False

    def sub(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """Emits the code of `a - b`."""
        raise _no_kernel("subtraction")

    def mul(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """Emits the code of `a * b`."""
        raise _no_kernel("multiplication")

    def div(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """Emits the code of `a / b`."""
        raise _no_kernel("division")

    def guarded_div(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """Emits `div`, but the nearest code where that kernel's result is undefined."""
        return self.div(emit, a, b, to)

    def squared_difference(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """Emits the code of `(a - b)^2`."""
        raise _no_kernel("a squared difference")

    def average_pool(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        """Emits the code of the mean of a window."""
        raise _no_kernel("average pooling")

    def mean(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        """Emits the code of the mean of whole axes."""
        raise _no_kernel("a mean")

    def sum(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        """Emits the code of the sum of whole axes."""
        raise _no_kernel("a sum along axes")

    def prelu(self, emit: FormulaEmitter, x: Codes, alpha: Codes, to: Target) -> SSAValue:
        """Emits the code of `x`, or below zero of `alpha * x`."""
        raise _no_kernel("PReLU")

    def activation(
        self, emit: FormulaEmitter, x: Codes, activation: Activation, to: Target
    ) -> SSAValue:
        """
        Emits the code of an activation of `x`. For a code of at most 8 bits this runs at compile
        time, so it may use floats.
        """
        raise _no_kernel(activation.function)

    def softmax(self, x: Codes, beta: float, length: int, to: Target) -> SoftmaxSteps:
        """Gives the formulas of a softmax over rows of `length` codes."""
        raise _no_kernel("softmax")

    def log_softmax(self, x: Codes, length: int, to: Target) -> SoftmaxSteps:
        """Gives the formulas of a log-softmax over rows of `length` codes."""
        raise _no_kernel("log-softmax")

    def l2_normalize(self, x: Codes, to: Target) -> NormSteps:
        """Gives the formulas that divide each row by its norm."""
        raise _no_kernel("L2 normalization")

    def resize_taps(self, x: Codes, resizing: Resizing) -> Taps:
        """Gives the two inputs, and their weight, for each place along a resized axis."""
        raise _no_kernel("linear resizing")

    def resize(
        self, emit: FormulaEmitter, corners: Sequence[Codes], weights: Sequence[Array], to: Target
    ) -> SSAValue:
        """
        Emits the code of a linear blend. `weights` are those of `resize_taps`, and `corners` are as
        `blend` takes them.
        """
        raise _no_kernel("linear resizing")


def product_problem(arithmetic: Arithmetic, op: Operation) -> str | None:
    """Says why there is no kernel for the layer, if `op` rescales the sums of a product."""
    if isinstance(op, RequantizeOp) and op.kernel and isinstance(sums := op.input.owner, ProductOp):
        if op.part_of:
            return None
        x, w, to = (grids_of(value.type) for value in (*sums.operands[:2], op.result))
        try:
            arithmetic.check_product(op.kernel, x, w, to)
        except ValueError as cause:
            return str(cause)
    return None


def _no_kernel(job: str) -> ValueError:
    return ValueError(f"the runtime has no integer kernel for {job}")

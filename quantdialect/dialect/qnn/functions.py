"""Activations, softmax, normalization and resizing."""

import math
from abc import ABC
from collections.abc import Mapping
from typing import ClassVar, Unpack

from xdsl.dialects.builtin import I64, Float64Type, FloatAttr, IntegerAttr, StringAttr, f64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import DYNAMIC, is_tensor, shape_of
from quantdialect.dialect.base import integer_attr, invalid_because
from quantdialect.dialect.qnn.base import (
    Integers,
    Properties,
    Rescaling,
    RescalingOp,
    ValueLike,
    integer_array,
    result_type,
)
from quantdialect.dialect.qnn.elementwise import BinaryOp, check_narrow_grid
from quantdialect.params.functions import Activation, Coordinates, Function, Resizing
from quantdialect.support.elements import integers_of


class FunctionOp(RescalingOp, ABC):
    """An op from one grid of at most 16 bits to another."""

    input = operand_def()

    def verify_(self) -> None:
        super().verify_()
        if is_tensor(self.input.type) != is_tensor(self.result.type):
            raise VerifyException("needs an input and a result that are both tensors or scalars")
        check_narrow_grid(self.input.type, "an input")
        check_narrow_grid(self.result.type, "a result")


@irdl_op_definition
class ActivationOp(FunctionOp):
    """A named function of each real value."""

    name = "qnn.activation"

    function_attr = prop_def(StringAttr, prop_name="function")
    alpha_attr = opt_prop_def(FloatAttr[Float64Type], prop_name="alpha")

    def __init__(
        self,
        input: ValueLike,
        type: Attribute,
        *,
        function: Function | str,
        alpha: float | None = None,
        **rescaling: Unpack[Rescaling],
    ):
        """Builds the op. `type` is the quantized element type, or the whole result type."""
        input = SSAValue.get(input)
        properties: Properties = {
            "function": StringAttr(Function(function).value),
            "alpha": None if alpha is None else FloatAttr(alpha, f64),
        }
        result = result_type(type, shape_of(input.type), input)
        self._build([input], result, properties, **rescaling)

    @property
    def activation(self) -> Activation:
        alpha = 0.0 if self.alpha_attr is None else self.alpha_attr.value.data
        return Activation(Function(self.function_attr.data), alpha)

    def verify_(self) -> None:
        super().verify_()
        self.verify_shape(shape_of(self.input.type))
        with invalid_because("has a bad 'function'"):
            function, alpha = self.activation
        if (function == Function.LEAKY_RELU) != (self.alpha_attr is not None):
            raise VerifyException("needs an 'alpha' for leaky_relu, and for no other function")
        if not math.isfinite(alpha):
            raise VerifyException(f"needs a finite 'alpha', not {alpha}")


@irdl_op_definition
class PreluOp(BinaryOp):
    """Gives `lhs` where it is not negative, and elsewhere `lhs * rhs`."""

    name = "qnn.prelu"


class RowOp(FunctionOp, ABC):
    """An op whose result for a code depends on all codes along one axis."""

    axis_attr = prop_def(IntegerAttr[I64], prop_name="axis")

    def __init__(
        self, input: ValueLike, type: Attribute, *, axis: int = -1, **rescaling: Unpack[Rescaling]
    ):
        """Builds the op. `type` is the quantized element type, or the whole result type."""
        input = SSAValue.get(input)
        shape = shape_of(input.type)
        properties: Properties = {"axis": integer_attr(axis + len(shape) if axis < 0 else axis)}
        self._build([input], result_type(type, shape, input), properties, **rescaling)

    @property
    def axis(self) -> int:
        return self.axis_attr.value.data

    def verify_(self) -> None:
        super().verify_()
        self.verify_shape(shape := shape_of(self.input.type))
        if not 0 <= self.axis < len(shape):
            raise VerifyException(f"needs an 'axis' below {len(shape)}, not {self.axis}")


@irdl_op_definition
class SoftmaxOp(RowOp):
    """Gives `exp(beta * x)`, divided by its sum along an axis."""

    name = "qnn.softmax"

    beta_attr = opt_prop_def(FloatAttr[Float64Type], prop_name="beta")

    def __init__(
        self,
        input: ValueLike,
        type: Attribute,
        *,
        axis: int = -1,
        beta: float = 1.0,
        **rescaling: Unpack[Rescaling],
    ):
        """Builds the op. `type` is the quantized element type, or the whole result type."""
        super().__init__(input, type, axis=axis, **rescaling)
        self.beta_attr = None if beta == 1 else FloatAttr(beta, f64)

    @property
    def beta(self) -> float:
        return 1.0 if self.beta_attr is None else self.beta_attr.value.data

    def verify_(self) -> None:
        super().verify_()
        if not 0 < self.beta < math.inf:
            raise VerifyException(f"needs a 'beta' that is finite and positive, not {self.beta:g}")


@irdl_op_definition
class LogSoftmaxOp(RowOp):
    """Gives `x`, less the logarithm of the sum of `exp(x)` along an axis."""

    name = "qnn.log_softmax"


@irdl_op_definition
class L2NormalizeOp(RowOp):
    """Gives `x`, divided by its Euclidean norm along an axis. A row of zeros stays as it is."""

    name = "qnn.l2_normalize"


@irdl_op_definition
class ResizeOp(FunctionOp):
    """Linear interpolation along some axes, to the sizes of the result."""

    name = "qnn.resize"
    TAKES_ROUNDING: ClassVar[bool] = True

    axes_attr = prop_def(Integers, prop_name="axes")
    coordinates_attr = prop_def(StringAttr, prop_name="coordinates")

    def __init__(
        self,
        input: ValueLike,
        type: Attribute,
        *,
        sizes: Mapping[int, int],
        coordinates: Coordinates | str = Coordinates.HALF_PIXEL,
        **rescaling: Unpack[Rescaling],
    ):
        """
        Builds the op. `sizes` maps axes to their new sizes. `type` is an element, or the whole
        result type.
        """
        input = SSAValue.get(input)
        shape = [sizes.get(axis, size) for axis, size in enumerate(shape_of(input.type))]
        properties: Properties = {
            "axes": integer_array(sorted(sizes)),
            "coordinates": StringAttr(Coordinates(coordinates).value),
        }
        self._build([input], result_type(type, shape, input), properties, **rescaling)

    @property
    def resizings(self) -> dict[int, Resizing]:
        """The change of each axis that is resized."""
        before, after = shape_of(self.input.type), shape_of(self.result.type)
        coordinates = Coordinates(self.coordinates_attr.data)
        axes = integers_of(self.axes_attr)
        return {axis: Resizing(before[axis], after[axis], coordinates) for axis in axes}

    def verify_(self) -> None:
        super().verify_()
        before, after = shape_of(self.input.type), shape_of(self.result.type)
        axes = list(integers_of(self.axes_attr))
        if len(before) != len(after):
            raise VerifyException(f"needs a result of rank {len(before)}, not {len(after)}")
        is_valid = axes == sorted({*axes}) and {*axes} <= {*range(len(before))}
        if not is_valid or not 1 <= len(axes) <= 3:
            raise VerifyException(f"needs 1 to 3 ascending axes below {len(before)}, not {axes}")
        if any(shape[axis] in (0, DYNAMIC) for shape in (before, after) for axis in axes):
            raise VerifyException("needs static sizes above 0 along its axes")
        self.verify_shape([after[a] if a in axes else size for a, size in enumerate(before)])
        with invalid_because("has bad 'coordinates'"):
            Coordinates(self.coordinates_attr.data)

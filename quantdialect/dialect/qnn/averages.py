"""Averages over windows, and averages and sums over whole axes."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar, Unpack

from xdsl.dialects.builtin import BoolAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import DYNAMIC, is_tensor, shape_of
from quantdialect.builder.windows import window_counts, window_of
from quantdialect.dialect.base import flag, invalid_because, is_set
from quantdialect.dialect.qnn.base import (
    Integers,
    PoolOp,
    Properties,
    Rescaling,
    RescalingOp,
    ValueLike,
    check_grid_varies_along,
    check_layout,
    integer_array,
    result_type,
    slid_shape,
    window_properties,
)
from quantdialect.support.arrays import Array
from quantdialect.support.elements import compact, integers_of


@irdl_op_definition
class AveragePoolOp(RescalingOp, PoolOp):
    """The mean of each window. Padding is left out of it, or with `counts_padding` is zeros."""

    name = "qnn.average_pool"
    TAKES_ROUNDING: ClassVar[bool] = True

    counts_padding = opt_prop_def(BoolAttr)

    def __init__(
        self,
        input: ValueLike,
        type: Attribute,
        *,
        window: Sequence[int],
        layout: str = "NHWC",
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        padding: Sequence[Sequence[int]] | None = None,
        counts_padding: bool = False,
        **rescaling: Unpack[Rescaling],
    ):
        """Builds the op. `type` is the quantized element type, or the whole result type."""
        input = SSAValue.get(input)
        check_layout(layout, "NC", input.type)
        moves = window_of(window, strides, dilations, padding)
        result = result_type(type, slid_shape(shape_of(input.type), layout, moves), input)
        properties = window_properties(layout, strides, dilations, padding)
        properties |= {"window": integer_array(window), "counts_padding": flag(counts_padding)}
        self._build([input], result, properties, **rescaling)

    @property
    def counts(self) -> Array:
        """What each sum is divided by, as a table along the result's axes."""
        window = window_of(integers_of(self.sizes)) if is_set(self.counts_padding) else self.window
        return compact(window_counts(shape_of(self.input.type), window, self.layout))

    def verify_(self) -> None:
        super().verify_()
        self.verify_shape(self._pooled_shape())
        check_grid_varies_along(self.input.type, [], "an input")
        # This comes first, since the table of counts is as long as the padding.
        overhangs = any(max(a.before, a.after - a.stride) >= a.extent for a in self.window)
        with invalid_because("has a bad window"):
            if (overhangs and not is_set(self.counts_padding)) or not self.counts.all():
                raise ValueError("one of its positions lies wholly in the padding")


class TotalOp(RescalingOp, ABC):
    """An op that adds up the codes along some axes, which have static sizes, and rescales."""

    input = operand_def()
    axes_attr = prop_def(Integers, prop_name="axes")
    keep_axes = opt_prop_def(BoolAttr)

    def __init__(
        self,
        input: ValueLike,
        type: Attribute,
        *,
        axes: Sequence[int],
        keep_axes: bool = False,
        **rescaling: Unpack[Rescaling],
    ):
        """Builds the op. `type` is the quantized element type, or the whole result type."""
        input = SSAValue.get(input)
        result = result_type(type, reduced_shape(shape_of(input.type), axes, keep_axes), input)
        properties: Properties = {"axes": integer_array(sorted(axes)), "keep_axes": flag(keep_axes)}
        self._build([input], result, properties, **rescaling)

    @property
    def axes(self) -> tuple[int, ...]:
        return integers_of(self.axes_attr)

    def verify_(self) -> None:
        super().verify_()
        if not (is_tensor(self.input.type) and is_tensor(self.result.type)):
            raise VerifyException("needs tensors, not scalars")
        shape, axes = shape_of(self.input.type), self.axes
        if len({*axes}) != len(axes) or not {*axes} <= {*range(len(shape))}:
            raise VerifyException(f"needs distinct axes below {len(shape)}, not {list(axes)}")
        if any(shape[axis] in (0, DYNAMIC) for axis in axes):
            raise VerifyException("needs static sizes above 0 along its axes")
        check_grid_varies_along(self.input.type, {*range(len(shape))} - {*axes}, "an input")
        self.verify_shape(reduced_shape(shape, axes, is_set(self.keep_axes)))


@irdl_op_definition
class MeanOp(TotalOp):
    name = "qnn.mean"
    TAKES_ROUNDING: ClassVar[bool] = True


@irdl_op_definition
class SumOp(TotalOp):
    name = "qnn.sum"
    TAKES_ROUNDING: ClassVar[bool] = True


def reduced_shape(shape: Sequence[int], axes: Sequence[int], keep_axes: bool) -> list[int]:
    if keep_axes:
        return [1 if axis in axes else size for axis, size in enumerate(shape)]
    return [size for axis, size in enumerate(shape) if axis not in axes]

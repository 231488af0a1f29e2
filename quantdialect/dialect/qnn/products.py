"""Exact sums of products, which give accumulators."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import I64, BoolAttr, IntegerAttr, StringAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, opt_prop_def, prop_def
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import (
    DYNAMIC,
    Shape,
    element_of,
    format_shape,
    is_tensor,
    is_unranked,
    merge_shapes,
    shape_of,
)
from quantdialect.builder.windows import WindowAxis, filter_window_sizes
from quantdialect.dialect.base import flag, integer_attr, integer_element, invalid_because, is_set
from quantdialect.dialect.qnn.base import (
    Integers,
    Properties,
    QnnOp,
    ValueLike,
    WindowOp,
    check_grid_varies_along,
    check_layout,
    slid_shape,
    stated_shape,
    unless_all,
    verified_broadcast,
    window_properties,
)
from quantdialect.dialect.qnn.types import AccumulatorType, check_integer_grid, grids_of
from quantdialect.dialect.types import StoredType
from quantdialect.support.arrays import Array
from quantdialect.support.elements import compact

MAX_DYNAMIC_LENGTH = 2**24
"""A sum of dynamic length may have this many terms, which is checked at run time."""

# Text written by hand may give a product of scales to the digits of an f32.
_SCALE_TOLERANCE = 1e-6


class ProductOp(QnnOp, ABC):
    """Computes `sum((a - za) * (b - zb)) + bias`. The bias's codes are added as they are."""

    def _build(
        self,
        operands: tuple[ValueLike, ValueLike, ValueLike | None],
        properties: Properties,
        bits: int,
        bounds: Sequence[int] | None,
    ) -> None:
        # The result's type follows from the op, so the op is first built with a stand-in.
        super().__init__(operands=operands, result_types=[TensorType(_STAND_IN, [])])
        self.properties = {name: attr for name, attr in properties.items() if attr is not None}
        shape = self._checked_shape()
        type = TensorType(AccumulatorType(bits, self.product_of_scales(), bounds), shape)
        Rewriter.replace_value_with_new_type(self.results[0], type)

    @abstractmethod
    def _inferred_shape(self) -> Sequence[int]:
        """Infers the result's shape, and checks that the two factors fit each other."""

    @abstractmethod
    def summed_axes(self, factor: int) -> tuple[int, ...]:
        """The axes of operand 0 or 1 that go into each sum."""

    @abstractmethod
    def on_result(self, factor: int, table: Array) -> Array:
        """A table along a factor's axes, of size 1 on the summed ones, along the result's."""

    @abstractmethod
    def bias_shape(self, shape: Sequence[int]) -> Shape:
        """A bias's shape with an axis for each of the result's."""

    def product_of_scales(self) -> Array:
        a, b = (self.on_result(n, grids_of(self.operands[n].type).scale) for n in (0, 1))
        return compact(a * b)

    def _checked_shape(self) -> Sequence[int]:
        for factor in self.operands[:2]:
            check_integer_grid(factor.type, "factors")
        return self._inferred_shape()

    def verify_(self) -> None:
        super().verify_()
        if not (
            is_tensor(self.result.type)
            and isinstance(element_of(self.result.type), AccumulatorType)
        ):
            raise VerifyException(f"gives a tensor of !qnn.accumulator, not {self.result.type}")
        check_integer_grid(self.result.type, "a result")
        self.verify_shape(self._checked_shape())
        declared, exact = np.broadcast_arrays(
            grids_of(self.result.type).scale, self.product_of_scales()
        )
        wrong = np.abs(declared / exact - 1) > _SCALE_TOLERANCE
        if wrong.any():
            raise VerifyException(
                f"has the scale {declared[wrong][0]:.9g} in its result, but the product of its "
                f"factors' scales is {exact[wrong][0]:.9g}"
            )
        if len(self.operands) > 2:
            self._verify_bias(self.operands[2])

    def _verify_bias(self, bias: SSAValue) -> None:
        if not is_tensor(bias.type) or is_unranked(bias.type):
            raise VerifyException(f"needs a ranked tensor as its bias, not {bias.type}")
        if isinstance(element_of(bias.type), StoredType):
            check_integer_grid(bias.type, "a bias")
            if grids_of(bias.type).zero_point.any():
                raise VerifyException("needs a bias whose zero point is 0")
        else:
            integer_element(bias.type, "a bias of a quantized type or")
        result, shape = shape_of(self.result.type), self.bias_shape(shape_of(bias.type))
        stretched = [r if size == 1 else size for size, r in zip(shape, result, strict=False)]
        if len(shape) != len(result) or merge_shapes(stretched, result) is None:
            raise VerifyException(
                f"has a bias of shape {format_shape(shape_of(bias.type))}, which does not fit a "
                f"result of shape {format_shape(result)}"
            )


_STAND_IN: Attribute = AccumulatorType(32, 1.0)


@irdl_op_definition
class ConvOp(ProductOp, WindowOp):
    """A convolution. Padding, and the gaps of `input_dilations`, stand for zero."""

    name = "qnn.conv"

    input = operand_def()
    filter = operand_def()
    bias = opt_operand_def()

    filter_layout_attr = prop_def(StringAttr, prop_name="filter_layout")
    groups_attr = opt_prop_def(IntegerAttr[I64], prop_name="groups")
    input_dilations = opt_prop_def(Integers)

    def __init__(
        self,
        input: ValueLike,
        filter: ValueLike,
        bias: ValueLike | None = None,
        *,
        layout: str = "NHWC",
        filter_layout: str = "OHWI",
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        padding: Sequence[Sequence[int]] | None = None,
        groups: int = 1,
        input_dilations: Sequence[int] | None = None,
        bits: int = 32,
        bounds: Sequence[int] | None = None,
    ):
        """
        Builds the op. `padding` has (before, after) for each axis. `bits` and `bounds` are the
        result's.
        """
        properties = window_properties(layout, strides, dilations, padding) | {
            "filter_layout": StringAttr(filter_layout),
            "groups": None if groups == 1 else integer_attr(groups),
            "input_dilations": unless_all(1, input_dilations),
        }
        self._build((input, filter, bias), properties, bits, bounds)

    @property
    def filter_layout(self) -> str:
        return self.filter_layout_attr.data

    @property
    def groups(self) -> int:
        return 1 if self.groups_attr is None else self.groups_attr.value.data

    @property
    def window(self) -> list[WindowAxis]:
        """The size, stride, dilation and padding along each spatial axis of the input."""
        sizes = filter_window_sizes(shape_of(self.filter.type), self.layout, self.filter_layout)
        return self._window(sizes, self.input_dilations)

    def summed_axes(self, factor: int) -> tuple[int, ...]:
        layout = self.filter_layout if factor else self.layout
        return tuple(axis for axis, letter in enumerate(layout) if letter not in "NO")

    def on_result(self, factor: int, table: Array) -> Array:
        return table.reshape(self.bias_shape([table.size]))

    def bias_shape(self, shape: Sequence[int]) -> Shape:
        before, after = self.layout.split("C")
        return (*[1] * len(before), *shape, *[1] * len(after))

    def _inferred_shape(self) -> Sequence[int]:
        layout, filter_layout, groups = self.layout, self.filter_layout, self.groups
        check_layout(layout, "NC", self.input.type)
        check_layout(filter_layout, "OI", self.filter.type)
        if {*layout} - {*"NC"} != {*filter_layout} - {*"OI"}:
            raise VerifyException(f"has other spatial axes in {layout} than in {filter_layout}")
        check_grid_varies_along(self.input.type, [], "an input")
        check_grid_varies_along(self.filter.type, [filter_layout.index("O")], "a filter")
        taps = dict(zip(filter_layout, shape_of(self.filter.type), strict=True))
        if DYNAMIC in taps.values():
            raise VerifyException(f"needs a filter of static shape, not {self.filter.type}")
        if groups < 1 or taps["O"] % groups:
            raise VerifyException(f"cannot divide {taps['O']} filters into {groups} groups")
        shape, channels = shape_of(self.input.type), layout.index("C")
        if shape[channels] not in (DYNAMIC, taps["I"] * groups):
            raise VerifyException(
                f"has an input of {shape[channels]} channels, but its filter needs "
                f"{taps['I'] * groups}"
            )
        with invalid_because("has a bad window"):
            result = slid_shape(shape, layout, self.window)
        result[channels] = taps["O"]
        return result


@irdl_op_definition
class MatmulOp(ProductOp):
    """A matrix product, with NumPy's rules for batches and vectors."""

    name = "qnn.matmul"

    lhs = operand_def()
    rhs = operand_def()
    bias = opt_operand_def()

    transpose_lhs = opt_prop_def(BoolAttr)
    transpose_rhs = opt_prop_def(BoolAttr)

    def __init__(
        self,
        lhs: ValueLike,
        rhs: ValueLike,
        bias: ValueLike | None = None,
        *,
        transpose_lhs: bool = False,
        transpose_rhs: bool = False,
        bits: int = 32,
        bounds: Sequence[int] | None = None,
    ):
        """Builds the op. `bits` and `bounds` are the result's."""
        flags = {"transpose_lhs": flag(transpose_lhs), "transpose_rhs": flag(transpose_rhs)}
        self._build((lhs, rhs, bias), {**flags}, bits, bounds)

    def summed_axes(self, factor: int) -> tuple[int, ...]:
        rank = self._ranks[factor]
        is_last = not is_set(self.transpose_lhs) if factor == 0 else is_set(self.transpose_rhs)
        return (rank - 1 if is_last or rank == 1 else rank - 2,)

    def on_result(self, factor: int, table: Array) -> Array:
        table = table.squeeze(self.summed_axes(factor))
        if min(self._ranks) > 1:
            # The other factor's rows or columns.
            table = np.expand_dims(table, -1 if factor == 0 else -2)
        return table.reshape(self.bias_shape(table.shape))

    def bias_shape(self, shape: Sequence[int]) -> Shape:
        rank = max(self._ranks) - (min(self._ranks) == 1)
        return (*[1] * (rank - len(shape)), *shape)

    @property
    def _ranks(self) -> list[int]:
        return [len(shape_of(factor.type)) for factor in (self.lhs, self.rhs)]

    def _inferred_shape(self) -> Sequence[int]:
        if 0 in self._ranks:
            raise VerifyException("needs factors of rank 1 or more")
        lengths, kept = list[int](), list[list[int]]()
        for number, factor in enumerate((self.lhs, self.rhs)):
            shape, (summed,) = list(stated_shape(factor.type)), self.summed_axes(number)
            check_grid_varies_along(factor.type, {*range(len(shape))} - {summed}, "a factor")
            lengths.append(shape.pop(summed))
            kept.append(shape)
        if merge_shapes(lengths[:1], lengths[1:]) is None:
            raise VerifyException(f"multiplies rows of {lengths[0]} by columns of {lengths[1]}")
        lhs, rhs = kept
        return [*verified_broadcast(lhs[:-1], rhs[:-1]), *lhs[-1:], *rhs[-1:]]

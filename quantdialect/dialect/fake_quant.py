"""Ops that take floats and give floats: simulated quantization and recorded ranges."""

import math
from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import (
    I64,
    AnyFloat,
    ArrayAttr,
    BoolAttr,
    DenseIntOrFPElementsAttr,
    Float32Type,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    f16,
    f32,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import DYNAMIC, KeepsShape, is_tensor, is_unranked, shape_of
from quantdialect.dialect.base import flag, float_element, integer_attr, invalid_because, is_set
from quantdialect.params.nudging import check_range, fake_quant_storage
from quantdialect.params.rounding import Rounding
from quantdialect.text.dense import dense_from_array

F32Attr = FloatAttr[Float32Type]


class _SameTypeOp(IRDLOperation, ABC):
    T: ClassVar = VarConstraint("T", AnyAttr())

    input = operand_def(T)
    result = result_def(T)

    traits = traits_def(Pure(), KeepsShape())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$input attr-dict `:` type($input)"

    def __init__(self, input: SSAValue | Operation, properties: dict[str, Attribute | None]):
        input = SSAValue.get(input)
        super().__init__(operands=[input], result_types=[input.type], properties=properties)

    def verify_(self) -> None:
        float_element(self.input.type, "an input")

    def size_along(self, axis: int) -> int:
        type = self.input.type
        if axis < 0:
            raise VerifyException(f"has the negative axis {axis}")
        if is_unranked(type):
            return DYNAMIC
        if axis >= len(shape := shape_of(type)):
            raise VerifyException(f"has axis {axis}, but {type} has rank {len(shape)}")
        return shape[axis]


class FakeQuantOp(_SameTypeOp, ABC):
    num_bits = prop_def(IntegerAttr[I64])
    narrow_range = opt_prop_def(BoolAttr)
    is_signed = opt_prop_def(BoolAttr)
    rounding = opt_attr_def(StringAttr)
    """That of the `qcast` that it becomes."""

    def verify_ranges(self, ranges: Sequence[tuple[float, float]]) -> None:
        if self.rounding is not None:
            with invalid_because("has a bad 'rounding'"):
                Rounding(self.rounding.data)
        with invalid_because("has no grid"):
            fake_quant_storage(self.num_bits.value.data, is_set(self.narrow_range), False)
        for channel, (low, high) in enumerate(ranges):
            where = f" in channel {channel}" if len(ranges) > 1 else ""
            with invalid_because(f"has a bad range{where}"):
                check_range(low, high)


def _grid_properties(num_bits: int, narrow: bool, signed: bool) -> dict[str, Attribute | None]:
    bits = integer_attr(num_bits)
    return {"num_bits": bits, "narrow_range": flag(narrow), "is_signed": flag(signed)}


@irdl_op_definition
class ConstFakeQuantOp(FakeQuantOp):
    """Rounds to the grid that nudging makes of `[min, max]`."""

    name = "quant.const_fake_quant"

    min = prop_def(F32Attr)
    max = prop_def(F32Attr)

    def __init__(
        self,
        input: SSAValue | Operation,
        min: float,
        max: float,
        num_bits: int = 8,
        *,
        narrow_range: bool = False,
        is_signed: bool = False,
    ):
        bounds = {"min": FloatAttr(float(min), f32), "max": FloatAttr(float(max), f32)}
        super().__init__(input, {**bounds, **_grid_properties(num_bits, narrow_range, is_signed)})

    def ranges(self) -> list[tuple[float, float]]:
        return [(self.min.value.data, self.max.value.data)]

    def verify_(self) -> None:
        super().verify_()
        self.verify_ranges(self.ranges())


@irdl_op_definition
class ConstFakeQuantPerAxisOp(FakeQuantOp):
    """A `const_fake_quant` with a range for each index along `axis`."""

    name = "quant.const_fake_quant_per_axis"

    min = prop_def(ArrayAttr[F32Attr])
    max = prop_def(ArrayAttr[F32Attr])
    axis = prop_def(IntegerAttr[I64])

    def __init__(
        self,
        input: SSAValue | Operation,
        min: Sequence[float],
        max: Sequence[float],
        axis: int,
        num_bits: int = 8,
        *,
        narrow_range: bool = False,
        is_signed: bool = False,
    ):
        properties: dict[str, Attribute | None] = {
            "min": ArrayAttr([FloatAttr(float(value), f32) for value in min]),
            "max": ArrayAttr([FloatAttr(float(value), f32) for value in max]),
            "axis": integer_attr(axis),
        }
        super().__init__(input, properties | _grid_properties(num_bits, narrow_range, is_signed))

    def ranges(self) -> list[tuple[float, float]]:
        return [(a.value.data, b.value.data) for a, b in zip(self.min, self.max, strict=True)]

    def verify_(self) -> None:
        super().verify_()
        count, axis = len(self.min), self.axis.value.data
        if count != len(self.max) or not count:
            raise VerifyException(
                f"needs one or more ranges, but has {count} minimums and {len(self.max)} maximums"
            )
        if (size := self.size_along(axis)) not in (DYNAMIC, count):
            raise VerifyException(
                f"has {count} ranges, but dimension {axis} of {self.input.type} has size {size}"
            )
        self.verify_ranges(self.ranges())


@irdl_op_definition
class QuantizeAndDequantizeOp(_SameTypeOp):
    """Computes `away((clamp(x, min, max) - min) / scale) * scale + min`, in floats only."""

    name = "quant.quantize_and_dequantize"

    min = prop_def(F32Attr)
    max = prop_def(F32Attr)
    scale = prop_def(F32Attr)
    precision = opt_prop_def(AnyFloat)

    def __init__(
        self,
        input: SSAValue | Operation,
        min: float,
        max: float,
        scale: float,
        *,
        precision: AnyFloat | None = None,
    ):
        numbers = {"min": min, "max": max, "scale": scale}
        properties = {name: FloatAttr(float(number), f32) for name, number in numbers.items()}
        super().__init__(input, {**properties, "precision": precision})

    def verify_(self) -> None:
        super().verify_()
        with invalid_because("has a bad range"):
            check_range(self.min.value.data, self.max.value.data)
        if not 0 < (scale := self.scale.value.data) < math.inf:
            raise VerifyException(f"needs a finite and positive scale, not {scale:g}")
        if self.precision is not None:
            float_element(self.precision, "a 'precision'", (f16, f32))


@irdl_op_definition
class StatisticsOp(_SameTypeOp):
    """The identity, carrying the range that calibration saw."""

    name = "quant.stats"

    layer_stats = prop_def(DenseIntOrFPElementsAttr, prop_name="layerStats")
    axis_stats = opt_prop_def(DenseIntOrFPElementsAttr, prop_name="axisStats")
    axis = opt_prop_def(IntegerAttr[I64])

    def __init__(
        self,
        input: SSAValue | Operation,
        layer_stats: ArrayLike,
        axis_stats: ArrayLike | None = None,
        axis: int | None = None,
    ):
        given = {"layerStats": layer_stats, "axisStats": axis_stats}
        stats = {k: dense_from_array(np.asarray(v), f32) for k, v in given.items() if v is not None}
        super().__init__(input, {**stats, "axis": None if axis is None else integer_attr(axis)})

    def verify_(self) -> None:
        super().verify_()
        if not is_tensor(self.input.type):
            raise VerifyException(f"needs a tensor, not {self.input.type}")
        float_element(self.layer_stats.type, "'layerStats'")
        if self.layer_stats.get_shape() != (2,):
            raise VerifyException(f"needs 'layerStats' of shape [2], not {self.layer_stats.type}")
        if self.axis_stats is None:
            return
        if self.axis is None:
            raise VerifyException("has 'axisStats' but no 'axis'")
        float_element(self.axis_stats.type, "'axisStats'")
        axis, shape = self.axis.value.data, self.axis_stats.get_shape()
        self.size_along(axis)
        # As in MLIR, there is a row for each element of the axes from `axis` on.
        sizes = [DYNAMIC] if is_unranked(self.input.type) else shape_of(self.input.type)[axis:]
        rows = None if DYNAMIC in sizes else math.prod(sizes)
        if len(shape) != 2 or shape[1] != 2 or rows not in (None, shape[0]):
            raise VerifyException(
                f"needs 'axisStats' of shape [{rows or 'N'}, 2], not {self.axis_stats.type}"
            )

"""What the ops share: their syntax, whose arithmetic they mean, and windows."""

import math
from abc import ABC
from collections.abc import Iterable, Sequence
from typing import ClassVar, TypedDict, Unpack

from xdsl.dialects.builtin import (
    BoolAttr,
    DenseArrayBase,
    Float64Type,
    FloatAttr,
    StringAttr,
    TensorType,
    f64,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import (
    Shape,
    broadcast_shape,
    element_of,
    format_shape,
    is_tensor,
    merge_shapes,
    shape_of,
)
from quantdialect.builder.windows import WindowAxis, spatial_axes, window_of
from quantdialect.dialect.base import flag, invalid_because, is_set
from quantdialect.dialect.qnn.types import AccumulatorType, check_integer_grid, grids_of
from quantdialect.dialect.uniform import UniformType
from quantdialect.params.floats import are_powers_of_two
from quantdialect.params.rounding import Kernel, Rounding
from quantdialect.support.elements import integers_of
from quantdialect.support.limits import MAX_PADDING
from quantdialect.support.runtime_registry import checked_runtime

ValueLike = SSAValue | Operation
Properties = dict[str, Attribute | None]
Integers = DenseArrayBase.constr(i64)

UNCLAMPED = (-math.inf, math.inf)

COMPOUND_LAYERS = ("lstm", "svdf")
"""The layers that a runtime computes in one kernel, and that take several ops here."""


class QnnOp(IRDLOperation, ABC):
    result = result_def()

    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "operands attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        # A misspelt name would otherwise be kept, and ignored.
        for name in self.attributes:
            if "." not in name:
                known = ", ".join(self.get_irdl_definition().properties)
                raise VerifyException(f"has no attribute '{name}'; it takes {known}")

    def verify_shape(self, inferred: Sequence[int]) -> None:
        if merge_shapes(declared := stated_shape(self.result.type), inferred) is None:
            raise VerifyException(
                f"gives the shape {format_shape(inferred)}, but its result is declared with "
                f"{format_shape(declared)}"
            )


def _arithmetic_name(name: str) -> str:
    """Checks a `runtime`. It may also name StableHLO's specification, which no option does."""
    return Kernel.STABLEHLO.value if name == Kernel.STABLEHLO else checked_runtime(name)


class Rescaling(TypedDict, total=False):
    """The keyword arguments of every op that rounds."""

    runtime: str | None
    clamp: tuple[float, float] | None
    double_rounding: bool
    part_of: str | None
    rounding: Rounding | str | None
    add_before_rounding: bool


class RescalingOp(QnnOp, ABC):
    """An op that rounds a real result to the codes of its result type."""

    runtime_attr = opt_prop_def(StringAttr, prop_name="runtime")
    min = opt_prop_def(FloatAttr[Float64Type])
    max = opt_prop_def(FloatAttr[Float64Type])
    double_rounding = opt_prop_def(BoolAttr)
    part_of_attr = opt_prop_def(StringAttr, prop_name="part_of")
    rounding_attr = opt_prop_def(StringAttr, prop_name="rounding")
    add_before_rounding = opt_prop_def(BoolAttr)

    TAKES_ROUNDING: ClassVar[bool] = False
    """Whether the op's real result is a fraction that integers can hold."""

    def _build(
        self,
        operands: Sequence[SSAValue | Sequence[SSAValue]],
        result: Attribute,
        properties: Properties,
        **rescaling: Unpack[Rescaling],
    ) -> None:
        runtime, (low, high) = rescaling.get("runtime"), rescaling.get("clamp") or UNCLAMPED
        mode = rescaling.get("rounding")
        properties |= {
            "runtime": None if runtime is None else StringAttr(_arithmetic_name(runtime)),
            "min": None if low == -math.inf else FloatAttr(float(low), f64),
            "max": None if high == math.inf else FloatAttr(float(high), f64),
            "double_rounding": flag(rescaling.get("double_rounding", False)),
            "part_of": StringAttr(layer) if (layer := rescaling.get("part_of")) else None,
            "rounding": None if mode is None else StringAttr(Rounding(mode).value),
            "add_before_rounding": flag(rescaling.get("add_before_rounding", False)),
        }
        super().__init__(operands=operands, result_types=[result], properties=properties)

    @property
    def runtime(self) -> str | None:
        """Whose arithmetic the op means. None is this project's own."""
        return None if self.runtime_attr is None else _arithmetic_name(self.runtime_attr.data)

    @property
    def rounding(self) -> Rounding | None:
        """The mode in which the exact result is rounded. None is to within one code."""
        return None if self.rounding_attr is None else Rounding(self.rounding_attr.data)

    def adopt_runtime(self, name: str) -> None:
        """Names a runtime, in the place of all that says how our own arithmetic rounds."""
        self.runtime_attr = StringAttr(name)
        self.double_rounding = self.rounding_attr = self.add_before_rounding = None

    @property
    def part_of(self) -> str | None:
        """The compound layer that this is a step of, whose kernel may round in its own way."""
        return None if self.part_of_attr is None else self.part_of_attr.data

    @property
    def clamp(self) -> tuple[float, float]:
        """The real bounds of an activation that is fused in."""
        low = -math.inf if self.min is None else self.min.value.data
        return low, math.inf if self.max is None else self.max.value.data

    def verify_(self) -> None:
        super().verify_()
        for operand in self.operands:
            check_integer_grid(operand.type, "operands")
        check_integer_grid(self.result.type, "a result")
        if not isinstance(element := element_of(self.result.type), UniformType):
            raise VerifyException(f"needs a result of !quant.uniform, not {element}")
        with invalid_because("has a bad 'runtime'"):
            if self.runtime is not None and is_set(self.double_rounding):
                raise ValueError("a runtime rounds in its own way, so drop 'double_rounding'")
        with invalid_because("has a bad 'rounding'"):
            self._check_rounding(element)
        if self.part_of not in (None, *COMPOUND_LAYERS):
            listed = " or ".join(COMPOUND_LAYERS)
            raise VerifyException(f"needs a 'part_of' of {listed}, not {self.part_of!r}")
        low, high = self.clamp
        if not low <= high:
            raise VerifyException(f"has a 'min' of {low:g}, above its 'max' of {high:g}")

    def _check_rounding(self, result: UniformType) -> None:
        if self.rounding is None:
            if is_set(self.add_before_rounding):
                raise ValueError("'add_before_rounding' needs one")
        elif not self.TAKES_ROUNDING:
            raise ValueError("only sums, products and averages have an exact result to round")
        elif self.runtime is not None or is_set(self.double_rounding):
            raise ValueError("a 'runtime' or 'double_rounding' rounds in its own way")
        elif not are_powers_of_two(result.scale_array):
            raise ValueError("the result's scales must be powers of two")


class WindowOp(QnnOp, ABC):
    """An op that slides a window over the axes of its `layout` other than N and C."""

    layout_attr = prop_def(StringAttr, prop_name="layout")
    strides = opt_prop_def(Integers)
    dilations = opt_prop_def(Integers)
    padding = opt_prop_def(Integers)
    """Before and after the first spatial axis, then the second, and so on."""

    @property
    def layout(self) -> str:
        return self.layout_attr.data

    def _window(
        self, sizes: Sequence[int], input_dilations: DenseArrayBase | None = None
    ) -> list[WindowAxis]:
        strides, dilations, amounts, spacing = (
            () if attr is None else integers_of(attr)
            for attr in (self.strides, self.dilations, self.padding, input_dilations)
        )
        if len(amounts) % 2:
            raise ValueError(f"padding needs two numbers for each axis, not {len(amounts)} in all")
        if abs(most := max(amounts, key=abs, default=0)) > MAX_PADDING:
            raise ValueError(f"its padding of {most} is past the limit of {MAX_PADDING}")
        padding = list(zip(amounts[::2], amounts[1::2], strict=True))
        return window_of(sizes, strides, dilations, padding, spacing)


class PoolOp(WindowOp, ABC):
    """An op that makes one code of each window of its input."""

    input = operand_def()
    sizes = prop_def(Integers, prop_name="window")

    @property
    def window(self) -> list[WindowAxis]:
        return self._window(integers_of(self.sizes))

    def _pooled_shape(self) -> list[int]:
        """Infers the result's shape, and checks the layout and the window against the input."""
        check_layout(self.layout, "NC", self.input.type)
        if len(self.sizes) != len(self.layout) - 2:
            raise VerifyException(f"has a window of {len(self.sizes)} axes for {self.layout}")
        with invalid_because("has a bad window"):
            return slid_shape(shape_of(self.input.type), self.layout, self.window)


class WindowOptions(TypedDict):
    """The keyword arguments of every op that slides a window."""

    strides: list[int]
    dilations: list[int]
    padding: list[tuple[int, int]]


def window_options(window: Sequence[WindowAxis]) -> WindowOptions:
    return {
        "strides": [axis.stride for axis in window],
        "dilations": [axis.dilation for axis in window],
        "padding": [(axis.before, axis.after) for axis in window],
    }


def window_properties(
    layout: str,
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    padding: Sequence[Sequence[int]] | None,
) -> Properties:
    return {
        "layout": StringAttr(layout),
        "strides": unless_all(1, strides),
        "dilations": unless_all(1, dilations),
        "padding": unless_all(0, [amount for pair in padding or () for amount in pair]),
    }


def unless_all(default: int, numbers: Sequence[int] | None) -> DenseArrayBase | None:
    """Makes an array attribute, or None if it would hold only the default."""
    if numbers is None or all(number == default for number in numbers):
        return None
    return integer_array(numbers)


def integer_array(numbers: Iterable[int]) -> DenseArrayBase:
    return DenseArrayBase.from_list(i64, [int(number) for number in numbers])


def check_layout(layout: str, letters: str, type: Attribute) -> None:
    """Checks a layout against a tensor. `letters` are the two that are not spatial."""
    is_valid = layout.isascii() and layout.isalpha() and layout.isupper() and "G" not in layout
    reserved = sorted(letter for letter in layout if letter in "NCOI")
    if not is_valid or len(set(layout)) != len(layout) or reserved != sorted(letters):
        raise VerifyException(
            f"needs a layout of {letters[0]}, {letters[1]} and a capital letter such as H or W "
            f"for each spatial axis, not {layout!r}"
        )
    if (rank := len(shape_of(type))) != len(layout):
        raise VerifyException(f"has the layout {layout} for a tensor of rank {rank}")


def slid_shape(shape: Sequence[int], layout: str, window: Sequence[WindowAxis]) -> list[int]:
    result = list(shape)
    for axis, moves in zip(spatial_axes(layout), window, strict=True):
        result[axis] = moves.positions(shape[axis])
    return result


def stated_shape(type: Attribute) -> Shape:
    """The shape, with the dynamic sizes that the number of scales fixes."""
    shape, quantized = list(shape_of(type)), element_of(type)
    if isinstance(quantized, UniformType):
        for axis, (count, size) in quantized.blocks().items():
            shape[axis] = count * size
    elif isinstance(quantized, AccumulatorType):
        for axis, count in zip(quantized.axes, quantized.scale_array.shape, strict=True):
            shape[axis] = count
    return tuple(shape)


def verified_broadcast(*shapes: Sequence[int]) -> Shape:
    """Gives `broadcast_shape`, or a verifier's error."""
    try:
        return broadcast_shape(*shapes)
    except ValueError:
        listed = " and ".join(map(format_shape, shapes))
        raise VerifyException(f"has the shapes {listed}, which do not broadcast") from None


def result_type(type: Attribute, shape: Sequence[int], like: SSAValue) -> Attribute:
    """
    Completes a result's type. `type` is a whole type, or the element of a result that is a scalar
    if `like` is one.
    """
    if is_tensor(type) or not (shape or is_tensor(like.type)):
        return type
    return TensorType(type, shape)


def check_grid_varies_along(type: Attribute, axes: Iterable[int], problem: str) -> None:
    """Refuses a scale or zero point that changes along any other axis."""
    _, scale, zero_point = grids_of(type)
    for axis in sorted({*range(scale.ndim)} - {*axes}):
        if max(scale.shape[axis], zero_point.shape[axis]) > 1:
            raise VerifyException(f"has {problem} whose grid changes along dimension {axis}")

"""`!quant.uniform`: one grid for a whole tensor, for each channel, or for each block."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    DenseArrayBase,
    IntAttr,
    i64,
)
from xdsl.ir import Attribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import DYNAMIC, is_tensor, is_unranked, shape_of
from quantdialect.dialect import syntax
from quantdialect.dialect.parameters import (
    check_scales,
    checked_zero_points,
    held_dtype,
    is_wrapped_negative,
    narrowest,
    packed_parameters,
)
from quantdialect.dialect.types import StorageAttr, StorageLike, StoredType, as_storage
from quantdialect.params.floats import round_to
from quantdialect.support.arrays import Array
from quantdialect.support.elements import integers_of


@dataclass(frozen=True, init=False)
class UniformType(StoredType, ABC):
    """A type with evenly spaced values. A code `q` stands for `(q - zero_point) * scale`."""

    expressed_type: AnyFloat
    # Bytes, because real types have thousands of scales and are compared and hashed all the time.
    packed_scales: BytesAttr
    packed_zero_points: BytesAttr

    @property
    def parameter_shape(self) -> tuple[int, ...]:
        return (-1,)

    @property
    def held_scales(self) -> Array:
        """A view of the scales, in whichever float type holds them."""
        return np.frombuffer(self.packed_scales.data, np.float64).reshape(self.parameter_shape)

    @property
    def held_zero_points(self) -> Array:
        return np.frombuffer(self.packed_zero_points.data, np.int64).reshape(self.parameter_shape)

    @property
    def scale_array(self) -> Array:
        return self.held_scales.astype(np.float64, copy=False)

    @property
    def zero_point_array(self) -> Array:
        return self.held_zero_points.astype(np.int64, copy=False)

    @abstractmethod
    def blocks(self) -> dict[int, tuple[int, int]]:
        """The count and the size of the blocks of each axis along which the grid changes."""

    def verify_container(self, container: Attribute) -> None:
        """Checks that a scalar or tensor type can hold elements of this type."""

    def verify(self) -> None:
        scales, zero_points = self.held_scales, self.held_zero_points
        if not scales.size or scales.size != zero_points.size:
            counts = f"{scales.size} scales and {zero_points.size} zero points"
            raise VerifyException(f"expected a zero point for each of one or more scales: {counts}")
        check_scales(scales, self.expressed_type)

    @abstractmethod
    def spell_parameters(self) -> list[str]:
        """Spells the parameters in pieces, since the text may be as large as the weights."""

    def print_parameters(self, printer: Printer) -> None:
        # A type is printed at every use, and IRDL takes no cached_property.
        if (pieces := vars(self).get("spelling")) is None:
            pieces = [f"<{self.storage}:{self.expressed_type}", *self.spell_parameters(), ">"]
            vars(self)["spelling"] = pieces
        for piece in pieces:
            printer.print_string(piece)


@irdl_attr_definition
class UniformQuantizedType(UniformType):
    """Codes with one scale and zero point: `!quant.uniform<i8:f32, 0.5:3>`."""

    name = "quant.uniform"

    def __init__(
        self, storage: StorageLike, expressed_type: AnyFloat, scale: float, zero_point: int = 0
    ):
        super().__init__(*packed_parameters(storage, expressed_type, scale, zero_point))

    @property
    def parameter_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def scale(self) -> float:
        return self.scale_array.item()

    @property
    def zero_point(self) -> int:
        return self.zero_point_array.item()

    def blocks(self) -> dict[int, tuple[int, int]]:
        return {}

    def spell_parameters(self) -> list[str]:
        return [", ", *syntax.format_table(self.scale_array, self.zero_point_array, "")]

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets(), syntax.errors_at(parser, parser.pos):
            return _parse_uniform(parser).parameters

    @classmethod
    def new(cls, params: Sequence[Attribute]) -> Self:
        # xDSL knows one class for each name, and builds what it parsed through that class.
        for sibling in (UniformQuantizedPerAxisType, UniformQuantizedSubChannelType):
            if len(params) == len(sibling.get_irdl_definition().parameters):
                return cast(Self, sibling.new(params))
        return super().new(params)


@irdl_attr_definition
class UniformQuantizedPerAxisType(UniformType):
    """Codes with a grid for each index of an axis: `!quant.uniform<i8:f32:1, {0.5:3, 0.25}>`."""

    name = "quant.uniform"

    dimension_attr: IntAttr

    def __init__(
        self,
        storage: StorageLike,
        expressed_type: AnyFloat,
        scales: ArrayLike,
        zero_points: ArrayLike,
        quantized_dimension: int,
    ):
        shared = packed_parameters(storage, expressed_type, scales, zero_points)
        super().__init__(*shared, IntAttr(int(quantized_dimension)))

    @property
    def scales(self) -> tuple[float, ...]:
        return tuple(self.scale_array.tolist())

    @property
    def zero_points(self) -> tuple[int, ...]:
        return tuple(self.zero_point_array.tolist())

    @property
    def quantized_dimension(self) -> int:
        return self.dimension_attr.data

    def blocks(self) -> dict[int, tuple[int, int]]:
        return {self.quantized_dimension: (self.scale_array.size, 1)}

    def verify(self) -> None:
        super().verify()
        _check_dimension(self.quantized_dimension)

    def verify_container(self, container: Attribute) -> None:
        if not is_tensor(container):
            raise VerifyException("has a per-axis type on a scalar; it needs a tensor")
        if is_unranked(container):
            return
        axis, count = self.quantized_dimension, self.scale_array.size
        size = _size_along(axis, container)
        if size not in (DYNAMIC, count):
            raise VerifyException(
                f"has {count} scales, but dimension {axis} of {container} has size {size}"
            )

    def spell_parameters(self) -> list[str]:
        table = syntax.format_table(self.scale_array, self.zero_point_array, ",")
        return [f":{self.quantized_dimension}, ", *table]


@irdl_attr_definition
class UniformQuantizedSubChannelType(UniformType):
    """
    Codes in blocks, as in `!quant.uniform<i4:f32:{1:32}, {{0.5, 0.25}}>`: a grid for each block.

    As in MLIR, and unlike the other two types, the scales are rounded to the expressed type. There
    may be millions, so they are held in that type, and zero points in as few bytes as do.
    """

    name = "quant.uniform"

    shape_attr: DenseArrayBase
    blocks_attr: DenseArrayBase

    def __init__(
        self,
        storage: StorageLike,
        expressed_type: AnyFloat,
        scales: ArrayLike,
        zero_points: ArrayLike,
        block_sizes: Mapping[int, int] | Iterable[tuple[int, int]],
    ):
        """
        Builds the type. `scales` has the rank of the tensor. `block_sizes` maps axes to the size of
        a block.
        """
        scales, dtype = np.asarray(scales), held_dtype(expressed_type)
        if scales.dtype != dtype:
            check_scales(scales.astype(np.float64), expressed_type)
            scales = round_to(scales, dtype)
        zero_points = checked_zero_points(zero_points, scales)
        if zero_points.size != scales.size:
            raise VerifyException("scales and zero points must be tensors of one shape")
        if isinstance(block_sizes, Mapping):
            block_sizes = cast(Mapping[int, int], block_sizes).items()
        super().__init__(
            StorageAttr(as_storage(storage)),
            expressed_type,
            BytesAttr(scales.tobytes()),
            BytesAttr(narrowest(zero_points).tobytes()),
            DenseArrayBase.from_list(i64, scales.shape),
            DenseArrayBase.from_list(i64, [number for pair in block_sizes for number in pair]),
        )

    @property
    def parameter_shape(self) -> tuple[int, ...]:
        return integers_of(self.shape_attr)

    @property
    def held_scales(self) -> Array:
        scales = np.frombuffer(self.packed_scales.data, held_dtype(self.expressed_type))
        return scales.reshape(self.parameter_shape)

    @property
    def held_zero_points(self) -> Array:
        size = len(self.packed_zero_points.data) // max(self.held_scales.size, 1) or 1
        return np.frombuffer(self.packed_zero_points.data, f"i{size}").reshape(self.parameter_shape)

    @property
    def scales(self) -> list[Any]:
        """Nested lists of floats."""
        return self.scale_array.tolist()

    @property
    def zero_points(self) -> list[Any]:
        return self.zero_point_array.tolist()

    @property
    def block_sizes(self) -> dict[int, int]:
        return dict(self._block_pairs)

    @property
    def _block_pairs(self) -> list[tuple[int, int]]:
        numbers = integers_of(self.blocks_attr)
        return list(zip(numbers[::2], numbers[1::2], strict=True))

    def blocks(self) -> dict[int, tuple[int, int]]:
        counts = self.parameter_shape
        return {axis: (counts[axis], size) for axis, size in sorted(self.block_sizes.items())}

    def verify(self) -> None:
        if not self.parameter_shape:
            raise VerifyException("scales and zero points must be tensors of one shape")
        super().verify()
        for axis, size in self._block_pairs:
            _check_dimension(axis)
            if size <= 0:
                raise VerifyException(f"block size {size} must be positive")
        if is_wrapped_negative(self.held_zero_points, self.storage).any():
            raise VerifyException(
                "MLIR's sub-channel syntax cannot spell a small negative zero point for "
                f"{self.storage.name}"
            )

    def verify_container(self, container: Attribute) -> None:
        if not is_tensor(container) or is_unranked(container):
            raise VerifyException(f"needs a ranked tensor for a sub-channel type, not {container}")
        shape = shape_of(container)
        needed = [1] * len(shape)
        for axis, block in self._block_pairs:
            size = _size_along(axis, container)
            if size != DYNAMIC and size % block:
                raise VerifyException(
                    f"has block size {block}, which does not divide size {size} of dimension {axis}"
                )
            needed[axis] = size if size == DYNAMIC else size // block
        if 0 in shape:
            raise VerifyException(f"has a sub-channel type on {container}, which is empty")
        counts = self.parameter_shape
        if len(counts) != len(shape):
            raise VerifyException(
                f"has scales of rank {len(counts)}, but {container} has rank {len(shape)}"
            )
        for axis, (count, blocks) in enumerate(zip(counts, needed, strict=True)):
            if blocks not in (DYNAMIC, count):
                raise VerifyException(
                    f"has {count} scales along dimension {axis}, but {container} has {blocks} "
                    "blocks there"
                )

    def spell_parameters(self) -> list[str]:
        zero_points, span = self.held_zero_points, 1 << self.storage.bits
        is_wrapped = (zero_points >= span // 2) & (zero_points < span) & (not self.is_signed)
        wide = np.promote_types(zero_points.dtype, np.min_scalar_type(-span - 1))
        zero_points = zero_points - is_wrapped.astype(wide) * span
        blocks = ", ".join(f"{axis}:{size}" for axis, size in self._block_pairs)
        table = syntax.format_table(self.held_scales, zero_points, ", ", self.expressed_type)
        return [f":{{{blocks}}}, ", *table]


def uniform_type(
    storage: StorageLike,
    expressed: AnyFloat,
    scales: ArrayLike,
    zero_points: ArrayLike,
    axis: int | None,
) -> UniformType:
    """Builds a per-axis type, or a per-tensor one if `axis` is None."""
    if axis is not None:
        return UniformQuantizedPerAxisType(storage, expressed, scales, zero_points, axis)
    scale, zero_point = np.asarray(scales).item(), np.asarray(zero_points).item()
    return UniformQuantizedType(storage, expressed, scale, zero_point)


def with_storage(type: UniformType, storage: StorageLike) -> UniformType:
    """The same grid on other codes."""
    return type.new([StorageAttr(as_storage(storage)), *type.parameters[1:]])


def _parse_uniform(parser: AttrParser) -> UniformType:
    storage = syntax.parse_storage(parser)
    parser.parse_punctuation(":", " and the expressed type after the storage type")
    expressed = syntax.parse_expressed(parser)
    if not parser.parse_optional_punctuation(":"):
        parser.parse_punctuation(",", " and a scale after the expressed type")
        return uniform_type(storage, expressed, *syntax.parse_entry(parser), axis=None)

    def parse_block() -> tuple[int, int]:
        axis = syntax.parse_integer(parser, 32, "the quantized dimension")
        parser.parse_punctuation(":", " and a block size")
        return axis, syntax.parse_integer(parser, 64, "the block size")

    blocks = parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, parse_block)
    axis = syntax.parse_integer(parser, 32, "the quantized dimension") if blocks is None else 0
    parser.parse_punctuation(",", " before the scales")
    scales, zero_points = syntax.parse_table(parser)
    if blocks is None:
        return UniformQuantizedPerAxisType(storage, expressed, scales, zero_points, axis)
    zero_points = zero_points + (is_wrapped_negative(zero_points, storage) * (1 << storage.bits))
    return UniformQuantizedSubChannelType(storage, expressed, scales, zero_points, blocks)


def _check_dimension(axis: int) -> None:
    if axis < 0:
        raise VerifyException(f"quantized dimension {axis} must not be negative")


def _size_along(axis: int, container: Attribute) -> int:
    shape = shape_of(container)
    if axis >= len(shape):
        raise VerifyException(f"quantizes dimension {axis}, but {container} has rank {len(shape)}")
    return shape[axis]

"""`!qnn.accumulator`, and the grid of any operand as tables along its axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import BytesAttr, DenseArrayBase, i64
from xdsl.ir import Attribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import DYNAMIC, element_of, is_unranked, shape_of, with_element
from quantdialect.dialect import syntax
from quantdialect.dialect.types import StorageAttr, StoredType
from quantdialect.dialect.uniform import UniformType
from quantdialect.params.storage import Storage
from quantdialect.support.arrays import Array
from quantdialect.support.elements import compact, integers_of


@dataclass(frozen=True)
class SumStorage(Storage):
    """Signed integers of 32 or 64 bits. No `quant` type may have the latter."""

    @staticmethod
    def of(bits: int, bounds: Sequence[int] | None = None) -> "SumStorage":
        if bits not in (32, 64):
            raise ValueError(f"an accumulator has 32 or 64 bits, not {bits}")
        lowest, highest = bounds or (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
        return SumStorage(bits, True, lowest, highest)

    @property
    def full_range(self) -> tuple[int, int]:
        return -(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1


@irdl_attr_definition
class AccumulatorType(StoredType):
    """
    Exact sums, with scales that vary along the listed axes. A sum `s` stands for `s * scale`. It is
    spelled `!qnn.accumulator<i32, 0.5>` or `!qnn.accumulator<i64, [1], {0.5, 0.25}>`.
    """

    name = "qnn.accumulator"

    packed_scales: BytesAttr
    axes_attr: DenseArrayBase
    counts_attr: DenseArrayBase

    def __init__(self, bits: int, scales: ArrayLike, bounds: Sequence[int] | None = None):
        """
        Builds the type. `scales` is a number, or has an axis, which may have size 1, for each of
        the tensor's.
        """
        table = compact(np.asarray(scales, np.float64))
        axes = [axis for axis, count in enumerate(table.shape) if count != 1]
        super().__init__(*_parameters(SumStorage.of(bits, bounds), axes, np.squeeze(table)))

    @property
    def axes(self) -> tuple[int, ...]:
        return integers_of(self.axes_attr)

    @property
    def scale_array(self) -> Array:
        """The scales, with one axis for each of `axes`."""
        scales = np.frombuffer(self.packed_scales.data, np.float64)
        return scales.reshape(integers_of(self.counts_attr))

    def verify(self) -> None:
        scales, axes = self.scale_array, list(self.axes)
        if not (np.isfinite(scales) & (scales > 0)).all():
            raise VerifyException("an accumulator's scales must be finite and positive")
        if axes != sorted(set(axes)) or min(axes, default=0) < 0:
            raise VerifyException(f"the axes {axes} must be ascending and not negative")
        if scales.ndim != len(axes):
            raise VerifyException(f"scales of rank {scales.ndim} cannot vary along the axes {axes}")

    def verify_container(self, container: Attribute) -> None:
        shape = shape_of(container)
        for axis, count in zip(self.axes, self.scale_array.shape, strict=True):
            if axis >= len(shape) or shape[axis] not in (DYNAMIC, count):
                raise VerifyException(
                    f"has {count} scales along dimension {axis}, which do not fit {container}"
                )

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets(), syntax.errors_at(parser, parser.pos):
            storage = _parse_storage(parser)
            parser.parse_punctuation(",", " and a scale after the storage type")
            axes = parser.parse_optional_comma_separated_list(
                parser.Delimiter.SQUARE, lambda: syntax.parse_integer(parser, 32, "an axis")
            )
            if axes is not None:
                parser.parse_punctuation(",", " before the scales")
            scales, zero_points = syntax.parse_table(parser) if axes else syntax.parse_entry(parser)
            if zero_points.any():
                raise ValueError("an accumulator has no zero point")
            return cls.new(_parameters(storage, axes or [], scales)).parameters

    def print_parameters(self, printer: Printer) -> None:
        scales, axes = self.scale_array, f"{list(self.axes)}, " if self.axes else ""
        table = "".join(syntax.format_table(scales, np.zeros(scales.shape, np.int64), ","))
        printer.print_string(f"<{self.storage}, {axes}{table}>")


def _parameters(storage: SumStorage, axes: Sequence[int], scales: Array) -> list[Attribute]:
    shape = DenseArrayBase.from_list(i64, axes), DenseArrayBase.from_list(i64, scales.shape)
    return [StorageAttr(storage), BytesAttr(scales.tobytes()), *shape]


def _parse_storage(parser: AttrParser) -> SumStorage:
    name = parser.parse_optional_keyword("i32") or parser.parse_optional_keyword("i64")
    if name is None:
        parser.raise_error("expected the accumulator's storage type, i32 or i64")
    bounds = None
    if parser.parse_optional_punctuation("<"):
        lowest = syntax.parse_integer(parser, 64, "the lowest sum")
        parser.parse_punctuation(":", " between the bounds")
        bounds = lowest, syntax.parse_integer(parser, 64, "the highest sum")
        parser.parse_punctuation(">", " after the bounds")
    return SumStorage.of(int(name[1:]), bounds)


class Grids(NamedTuple):
    """What a tensor's codes stand for. The tables have its rank, and size 1 where they can."""

    storage: Storage
    scale: Array
    zero_point: Array


def check_integer_grid(type: Attribute, role: str) -> None:
    element = element_of(type)
    if is_unranked(type):
        raise VerifyException(f"needs {role} of known rank, not {type}")
    if not isinstance(element, UniformType | AccumulatorType) or element.storage.float_format:
        raise VerifyException(f"needs {role} of a quantized type with integer codes, not {element}")
    if isinstance(element, UniformType) and np.abs(element.zero_point_array / 2**32).max() > 1:
        raise VerifyException(f"needs {role} whose zero point fits 32 bits")
    element.verify_container(with_element(type, element.storage_type))


@lru_cache(maxsize=16)
def grids_of(type: Attribute) -> Grids:
    """The storage, scales and zero points of a type that passes `check_integer_grid`."""
    element, rank = element_of(type), len(shape_of(type))
    if isinstance(element, AccumulatorType):
        others = [axis for axis in range(rank) if axis not in element.axes]
        scale = np.expand_dims(element.scale_array, others)
        return Grids(element.storage, scale, np.zeros([1] * rank, np.int64))
    assert isinstance(element, UniformType)
    blocks = element.blocks()
    shape = [blocks[axis][0] if axis in blocks else 1 for axis in range(rank)]

    def along_axes(parameters: Array) -> Array:
        table = compact(parameters.reshape(shape))
        for axis, (_, size) in blocks.items():
            table = table.repeat(size, axis) if table.shape[axis] > 1 else table
        return table

    tables = along_axes(element.scale_array), along_axes(element.zero_point_array)
    return Grids(element.storage, *tables)

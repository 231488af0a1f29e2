"""What all quantized types share, and the types that have no scale."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from xdsl.dialects import builtin
from xdsl.dialects.builtin import AnyFloat, FloatData, IntegerType, NoneAttr, Signedness
from xdsl.ir import Attribute, Data, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from quantdialect.dialect import syntax
from quantdialect.params.storage import Storage
from quantdialect.text.floats import format_f64

StorageLike = Storage | IntegerType | AnyFloat
"""An xDSL type stands for its full range, and a signless one is signed."""


def as_storage(storage: StorageLike) -> Storage:
    if isinstance(storage, Storage):
        return storage
    if isinstance(storage, IntegerType):
        return Storage.integer(storage.bitwidth, storage.signedness.data != Signedness.UNSIGNED)
    return Storage.floating(storage.name)


@lru_cache(maxsize=256)
def container_type(storage: Storage) -> IntegerType | AnyFloat:
    """The signless integer or float type that holds the codes in IR."""
    return (
        getattr(builtin, storage.float_format)
        if storage.float_format
        else IntegerType(storage.bits)
    )


@irdl_attr_definition
class StorageAttr(Data[Storage]):
    name = "quant.storage"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Storage:
        with parser.in_angle_brackets():
            return syntax.parse_storage(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


class QuantizedType(ParametrizedAttribute, TypeAttribute, ABC):
    """The base of every type of the dialect."""


# Equality only sees the parameters of a base class that is a dataclass itself.
@dataclass(frozen=True, init=False)
class StoredType(QuantizedType, ABC):
    """A type whose values are codes in a known container."""

    storage_attr: StorageAttr

    @property
    def storage(self) -> Storage:
        return self.storage_attr.data

    @property
    def storage_type(self) -> IntegerType | AnyFloat:
        return container_type(self.storage)

    @property
    def storage_min(self) -> int:
        return self.storage.min

    @property
    def storage_max(self) -> int:
        return self.storage.max

    @property
    def is_signed(self) -> bool:
        return self.storage.is_signed


@irdl_attr_definition
class AnyQuantizedType(StoredType):
    """Codes whose scale has not been chosen yet: `!quant.any<i8:f32>`."""

    name = "quant.any"

    expressed_type: AnyFloat | NoneAttr

    def __init__(self, storage: StorageLike, expressed_type: AnyFloat | None = None):
        super().__init__(StorageAttr(as_storage(storage)), expressed_type or NoneAttr())

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            storage = syntax.parse_storage(parser)
            has_expressed = parser.parse_optional_punctuation(":")
            expressed = syntax.parse_expressed(parser) if has_expressed else None
        return cls(storage, expressed).parameters

    def print_parameters(self, printer: Printer) -> None:
        expressed = "" if isinstance(self.expressed_type, NoneAttr) else f":{self.expressed_type}"
        printer.print_string(f"<{self.storage}{expressed}>")


@irdl_attr_definition
class CalibratedQuantizedType(QuantizedType):
    """A measured range, with no storage chosen yet: `!quant.calibrated<f32<-1.0:1.0>>`."""

    name = "quant.calibrated"

    expressed_type: AnyFloat
    min_attr: FloatData
    max_attr: FloatData

    def __init__(self, expressed_type: AnyFloat, min: float, max: float):
        super().__init__(expressed_type, FloatData(float(min)), FloatData(float(max)))

    @property
    def min(self) -> float:
        return self.min_attr.data

    @property
    def max(self) -> float:
        return self.max_attr.data

    def verify(self) -> None:
        if self.max <= self.min:
            raise VerifyException(f"calibrated min {self.min:g} must be below max {self.max:g}")

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            expressed = syntax.parse_expressed(parser)
            with parser.in_angle_brackets(), syntax.errors_at(parser, parser.pos):
                low = syntax.parse_f64(parser, "a minimum")
                parser.parse_punctuation(":", " between the minimum and the maximum")
                return cls(expressed, low, syntax.parse_f64(parser, "a maximum")).parameters

    def print_parameters(self, printer: Printer) -> None:
        bounds = f"{format_f64(self.min)}:{format_f64(self.max)}"
        printer.print_string(f"<{self.expressed_type}<{bounds}>>")


@irdl_attr_definition
class QuantileType(ParametrizedAttribute, TypeAttribute):
    """Registered only so that it is refused by name."""

    name = "quant.quantile"

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        parser.raise_error(syntax.QUANTILE_IS_UNSUPPORTED)

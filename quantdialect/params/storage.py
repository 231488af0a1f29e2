"""The codes that a quantized value may take."""

import operator
from dataclasses import dataclass

MAX_BITS = 32

# Name: width in bits, largest finite value.
FLOAT_FORMATS = {"f8E4M3FN": (8, 448), "f8E5M2": (8, 57344), "f4E2M1FN": (4, 6)}


def integer_range(bits: int, is_signed: bool) -> tuple[int, int]:
    """The lowest and highest integer of a width."""
    if not 1 <= (bits := operator.index(bits)) <= MAX_BITS:
        raise ValueError(f"storage must have 1 to {MAX_BITS} bits, not {bits}")
    return (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) if is_signed else (0, (1 << bits) - 1)


@dataclass(frozen=True)
class Storage:
    """A container for codes, and the range of it that is in use."""

    bits: int
    is_signed: bool
    min: int
    max: int
    float_format: str | None = None
    """The MLIR name of the float type that holds the codes, or None for integers."""

    def __post_init__(self) -> None:
        for field in ("bits", "min", "max"):
            object.__setattr__(self, field, operator.index(getattr(self, field)))
        lowest, highest = self.full_range
        if self.min < lowest:
            raise ValueError(f"storage minimum {self.min} is below {lowest}, {self.name}'s lowest")
        if self.max > highest:
            raise ValueError(
                f"storage maximum {self.max} is above {highest}, {self.name}'s highest"
            )
        if self.min >= self.max:
            raise ValueError(f"storage minimum {self.min} must be below the maximum {self.max}")

    @staticmethod
    def integer(bits: int, is_signed: bool) -> "Storage":
        return Storage(bits, is_signed, *integer_range(bits, is_signed))

    @staticmethod
    def signed(bits: int) -> "Storage":
        return Storage.integer(bits, True)

    @staticmethod
    def unsigned(bits: int) -> "Storage":
        return Storage.integer(bits, False)

    @staticmethod
    def floating(name: str) -> "Storage":
        if name not in FLOAT_FORMATS:
            raise ValueError(f"float storage must be one of {', '.join(FLOAT_FORMATS)}, not {name}")
        bits, largest = FLOAT_FORMATS[name]
        return Storage(bits, True, -largest, largest, name)

    def narrowed(self, min: int, max: int) -> "Storage":
        """The same container with other bounds."""
        return Storage(self.bits, self.is_signed, min, max, self.float_format)

    @property
    def full_range(self) -> tuple[int, int]:
        if self.float_format is None:
            return integer_range(self.bits, self.is_signed)
        _, largest = FLOAT_FORMATS[self.float_format]
        return -largest, largest

    @property
    def is_narrowed(self) -> bool:
        return (self.min, self.max) != self.full_range

    @property
    def name(self) -> str:
        return self.float_format or f"{'i' if self.is_signed else 'u'}{self.bits}"

    def __str__(self) -> str:
        return f"{self.name}<{self.min}:{self.max}>" if self.is_narrowed else self.name

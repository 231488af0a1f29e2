"""The rounding modes, and the kernels that have an order of steps of their own."""

from enum import StrEnum


class Rounding(StrEnum):
    """How a quotient becomes a whole number. The `nearest` modes differ only on ties."""

    NEAREST_EVEN = "nearest_even"
    NEAREST_AWAY = "nearest_away"
    NEAREST_TOWARD_ZERO = "nearest_toward_zero"
    NEAREST_UP = "nearest_up"
    NEAREST_DOWN = "nearest_down"
    AWAY = "away"
    TOWARD_ZERO = "toward_zero"
    UP = "up"
    DOWN = "down"

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise ValueError(f"unknown rounding mode {value!r}; the modes are {', '.join(cls)}")

    @property
    def is_nearest(self) -> bool:
        return self.startswith("nearest")


class Kernel(StrEnum):
    """A kernel whose steps round otherwise than those of a plain `qcast`."""

    STABLEHLO = "stablehlo"
    QONNX = "qonnx"
    """Adds the zero point before it rounds, as StableHLO does, but NaN gives the lowest code."""
    TF_FAKE_QUANT = "tf-fake-quant"
    TF_QUANTIZE_AND_DEQUANTIZE = "tf-quantize-and-dequantize"
    RECIPROCAL = "reciprocal"
    """Multiplies by `1 / scale`."""
    RECIPROCAL_IN_EIGHTS = "reciprocal-in-eights"
    """The same, but the last `size % 8` elements are divided in f64, with ties away from zero."""

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise ValueError(f"unknown kernel {value!r}; the kernels are {', '.join(cls)}")

"""The real functions that `qnn.activation` and `qnn.resize` stand for."""

import math
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from quantdialect.support.arrays import Array


class Function(StrEnum):
    LOGISTIC = "logistic"
    TANH = "tanh"
    HARD_SWISH = "hard_swish"
    LEAKY_RELU = "leaky_relu"
    ABS = "abs"
    ELU = "elu"
    EXP = "exp"
    GELU = "gelu"
    GELU_TANH = "gelu_tanh"
    LOG = "log"
    RSQRT = "rsqrt"
    SQRT = "sqrt"

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise ValueError(f"unknown function {value!r}; the functions are {', '.join(cls)}")


COMMON_FUNCTIONS = (Function.LOGISTIC, Function.TANH, Function.HARD_SWISH, Function.LEAKY_RELU)
"""Those that forming looks for whichever runtime is named."""
PARTIAL_FUNCTIONS = (Function.LOG, Function.RSQRT, Function.SQRT)
"""Those that have no value below zero, where a code gives what zero gives."""

erfc = np.vectorize(math.erfc, otypes=[np.float64])


class Activation(NamedTuple):
    function: Function
    alpha: float = 0.0
    """The slope of a leaky ReLU below zero."""

    @np.errstate(divide="ignore", over="ignore")
    def of(self, x: Array) -> Array:
        x = np.abs(np.maximum(x, 0)) if self.function in PARTIAL_FUNCTIONS else x
        match self.function:
            case Function.LOGISTIC:
                return (1 + np.tanh(x / 2)) / 2
            case Function.TANH:
                return np.tanh(x)
            case Function.HARD_SWISH:
                return x * np.clip(x + 3, 0, 6) / 6
            case Function.LEAKY_RELU:
                return np.where(x < 0, x * self.alpha, x)
            case Function.ABS:
                return np.abs(x)
            case Function.ELU:
                return np.where(x < 0, np.expm1(x), x)
            case Function.EXP:
                return np.exp(x)
            case Function.GELU:
                return x / 2 * erfc(-x / math.sqrt(2))
            case Function.GELU_TANH:
                return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
            case Function.LOG:
                return np.log(x)
            case Function.RSQRT:
                return 1 / np.sqrt(x)
            case Function.SQRT:
                return np.sqrt(x)


class Coordinates(StrEnum):
    """How the elements of a resized axis lie over the input's."""

    ASYMMETRIC = "asymmetric"
    HALF_PIXEL = "half_pixel"
    ALIGN_CORNERS = "align_corners"

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise ValueError(f"unknown coordinates {value!r}; the choices are {', '.join(cls)}")


class Resizing(NamedTuple):
    """What happens to one axis."""

    before: int
    after: int
    coordinates: Coordinates

    @property
    def spacing(self) -> tuple[int, int]:
        """How far apart the result's elements lie in the input, as a fraction."""
        if self.coordinates == Coordinates.ALIGN_CORNERS and self.after > 1:
            return self.before - 1, self.after - 1
        return self.before, self.after

    def places(self, dtype: DTypeLike) -> Array:
        """
        Computes where each of the result's elements lies, in `dtype`. The ends may lie outside.
        """
        numerator, denominator = np.array(self.spacing, dtype)
        half = 0.5 if self.coordinates == Coordinates.HALF_PIXEL else 0.0
        return (np.arange(self.after, dtype=dtype) + half) * (numerator / denominator) - half

    def nearest(self, is_centered: bool) -> Array:
        """Finds the nearest places as TensorFlow and TFLite do. The last may lie outside."""
        numerator, denominator = np.array(self.spacing, np.float32)
        centers = np.arange(self.after, dtype=np.float32) + 0.5 * is_centered
        places = (centers * (numerator / denominator)).astype(np.float64)
        return np.floor(places + 0.5 * (self.coordinates == Coordinates.ALIGN_CORNERS))

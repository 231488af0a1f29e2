"""The runtimes whose arithmetic an op can name."""

from enum import StrEnum
from typing import Literal

from quantdialect.params.rounding import Kernel


class Runtime(StrEnum):
    TFLITE_MICRO = "tflite-micro"
    LITERT = "litert"
    ONNXRUNTIME = "onnxruntime"

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise ValueError(f"unknown runtime {value!r}; the runtimes are {', '.join(cls)}")


ArithmeticName = Runtime | Literal[Kernel.STABLEHLO]
"""An op may also name StableHLO's specification. No option does, since it is no runtime."""


def arithmetic_name(name: str) -> ArithmeticName:
    return Kernel.STABLEHLO if name == Kernel.STABLEHLO else Runtime(name)

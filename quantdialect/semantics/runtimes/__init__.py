"""Whose arithmetic a `qnn` op means: one module for each runtime."""

from quantdialect.params.rounding import Kernel
from quantdialect.params.runtime import ArithmeticName, Runtime
from quantdialect.semantics.runtimes.arithmetic import Arithmetic
from quantdialect.semantics.runtimes.litert import Litert
from quantdialect.semantics.runtimes.onnxruntime import OnnxRuntime
from quantdialect.semantics.runtimes.own import OwnArithmetic
from quantdialect.semantics.runtimes.stablehlo import Stablehlo
from quantdialect.semantics.runtimes.tflite_micro import TfliteMicro

__all__: list[str] = []

ARITHMETICS: dict[ArithmeticName | None, Arithmetic] = {
    None: OwnArithmetic(),
    Runtime.TFLITE_MICRO: TfliteMicro(),
    Runtime.LITERT: Litert(),
    Runtime.ONNXRUNTIME: OnnxRuntime(),
    Kernel.STABLEHLO: Stablehlo(),
}

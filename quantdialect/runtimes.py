"""What the author of a runtime needs: the base class, the types of its formulas, and helpers."""

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.params.functions import Activation, Function, Resizing
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.fixed_point import apply_scale
from quantdialect.semantics.functions import SoftmaxSteps, Taps, shift_to_nearest, tabulated
from quantdialect.semantics.normalizations import NormSteps
from quantdialect.semantics.runtimes.arithmetic import Average
from quantdialect.semantics.runtimes.litert import Litert
from quantdialect.semantics.runtimes.onnxruntime import OnnxRuntime
from quantdialect.semantics.runtimes.runtime import (
    CalibrationLimits,
    OnnxRules,
    Runtime,
    TfliteOperator,
    TfliteRules,
)
from quantdialect.semantics.runtimes.tflite_fixed_point import (
    QuantizedMultiplier,
    multiply,
    saturating_shift,
    shift_away,
    times,
)
from quantdialect.semantics.runtimes.tflite_micro import TfliteMicro
from quantdialect.semantics.runtimes.xnnpack import Xnnpack
from quantdialect.support.runtime_registry import runtime_names

__all__ = [
    "Activation",
    "Average",
    "CalibrationLimits",
    "Codes",
    "FormulaEmitter",
    "Function",
    "Litert",
    "NormSteps",
    "OnnxRules",
    "OnnxRuntime",
    "QuantizedMultiplier",
    "Resizing",
    "Runtime",
    "SoftmaxSteps",
    "Taps",
    "Target",
    "TfliteMicro",
    "TfliteOperator",
    "TfliteRules",
    "Xnnpack",
    "apply_scale",
    "multiply",
    "runtime_names",
    "saturating_shift",
    "shift_away",
    "shift_to_nearest",
    "tabulated",
    "times",
]

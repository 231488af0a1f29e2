"""TFLite's kernels for functions of one code that have no `qnn` op, and so become tables."""

import math
from collections.abc import Callable, Collection
from functools import partial

import numpy as np
from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.functions import every_step, look_up_code
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes.arithmetic import CodeFormula
from quantdialect.semantics.runtimes.tflite_fixed_point import (
    QuantizedMultiplier,
    away,
    double,
    single,
)
from quantdialect.support.arrays import Array

_erfc = np.vectorize(math.erfc)


def _gelu_by_tanh(x: Array) -> Array:
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


_FUNCTIONS: list[tuple[str, Callable[[Array], Array]]] = [
    ("ABS", np.abs),
    ("ELU", lambda x: np.where(x < 0, np.expm1(x), x)),
    ("EXP", np.exp),
    ("GELU", lambda x: x / 2 * _erfc(-x / math.sqrt(2))),
    ("GELU", _gelu_by_tanh),
    ("LOG", np.log),
    ("RSQRT", lambda x: 1 / np.sqrt(x)),
    ("SQRT", np.sqrt),
]


def kernel_for(
    kinds: Collection[str], x: Codes, reals: Callable[[], Array], to: Target
) -> CodeFormula | None:
    """Finds the kernel, among `kinds`, whose function gives `reals` for the codes of `x`."""
    if x.storage.bits != to.storage.bits or x.storage.bits not in (8, 16):
        return None
    inputs = double(single(x.scale.item()) * single(every_step(x)))
    given, tolerance = reals(), min(to.scale.item() / 16, 1e-6)
    for kind, function in _FUNCTIONS:
        if kind not in kinds:
            continue
        results = single(function(inputs))
        if np.allclose(given, results, rtol=1e-6, atol=tolerance, equal_nan=True):
            if kind == "RSQRT" or x.storage.bits > 8:
                raise ValueError(f"its {x.storage.bits}-bit {kind} kernel is not reproduced")
            if kind == "ABS":
                return partial(_absolute, to=to)
            scale = single(to.scale.item())
            steps = np.trunc(results / scale) if kind == "SQRT" else away(results * (1 / scale))
            return partial(look_up_steps, steps=steps, to=to)
    return None


def look_up_steps(emit: FormulaEmitter, x: Codes, steps: Array, to: Target) -> SSAValue:
    """Emits the code for the entry of `steps` that belongs to `x`. NaN gives the lowest code."""
    table = np.clip(np.nan_to_num(steps, nan=-math.inf), -(2**30), 2**30).astype(np.int32)
    return fixed.code_of(emit, look_up_code(emit, x, table), to)


def _absolute(emit: FormulaEmitter, x: Codes, to: Target) -> SSAValue:
    steps = x.centered(emit, i32)
    magnitude = emit.max(steps, emit.sub(emit.constant(0, i32), steps))
    factor = QuantizedMultiplier.of(fixed.ratio(x, to))
    return fixed.code_of(emit, fixed.multiply(emit, magnitude, factor), to)

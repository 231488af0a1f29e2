"""Steps on floats, plain integers and booleans."""

import math
from functools import partial

from quantdialect.analysis.walk import Unwritable
from quantdialect.exporters.steps import BOOL, Step, constant
from quantdialect.exporters.tflite.operators import OperatorsOfStep, OperatorWriter, Placed
from quantdialect.exporters.tflite.shapes import along_rows, combined, reduced, with_last
from quantdialect.exporters.tflite.tensors import F32, ElementFormat
from quantdialect.frontends.tflite.reader import FileTensor

_SAME_NAMES = "add sub mul div neg abs exp log sqrt tanh sin cos floor ceil logistic relu"
_ELEMENTWISE = {
    **{
        kind: kind.upper() for kind in (*_SAME_NAMES.split(), "equal", "less", "less_equal", "cast")
    },
    **{"max": "MAXIMUM", "min": "MINIMUM", "round_even": "ROUND", "select": "SELECT_V2"},
}
_LOGIC = {"and": "LOGICAL_AND", "or": "LOGICAL_OR", "not": "LOGICAL_NOT", "xor": "NOT_EQUAL"}
_REDUCTIONS = {"sum": "SUM", "mean": "MEAN", "greatest": "REDUCE_MAX", "least": "REDUCE_MIN"}
_OF_BOOLEANS = {"REDUCE_MAX": "REDUCE_ANY", "REDUCE_MIN": "REDUCE_ALL"}

_ERFC_STEP = 0.3275911
_ERFC_SERIES = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)
"""Abramowitz and Stegun's formula 7.1.26, from the highest power. It is within 1.5e-7."""
_GELU_REACH = 8
"""Further from zero, a GELU is a ReLU."""


def _elementwise(kind: str, writer: OperatorWriter, step: Step) -> Placed:
    order = writer.common_order(step.inputs, step.result.rank)
    inputs = [writer.read(x, order, ElementFormat(x.dtype)) for x in step.inputs]
    return Placed(combined(writer, kind, inputs, ElementFormat(step.result.dtype)), order)


def _logic(kind: str, writer: OperatorWriter, step: Step) -> Placed:
    if step.result.dtype != BOOL:
        raise Unwritable(f"the kernels have no bitwise '{step.kind}' of {step.result.dtype}")
    return _elementwise(kind, writer, step)


def _power(writer: OperatorWriter, step: Step) -> Placed:
    x, exponent = step.inputs
    if (
        exponent.number not in (0.5, -0.5, -1, 1, 2, 3, 4)
        or x.shape != step.result.shape
        or x.dtype != F32
    ):
        raise Unwritable("the kernels have only roots and small whole powers of float32")
    base = writer.read(x, order := writer.order(x))
    if abs(number := exponent.number) == 0.5:
        return Placed(writer.add("SQRT" if number > 0 else "RSQRT", [base]), order)
    result: FileTensor = base
    if number < 0:
        result = combined(
            writer, "DIV", [writer.read(constant(1, F32), order), base], ElementFormat(F32)
        )
    for _ in range(1, int(number)):
        result = combined(writer, "MUL", [result, base], ElementFormat(F32))
    return Placed(result, order)


def _gelu(writer: OperatorWriter, step: Step) -> Placed:
    """TFLite Micro has no such kernel, so it gets `relu(x) - |x| erfc(|x| / sqrt(2)) / 2`."""
    if not writer.is_micro or step.result.dtype != F32:
        return _elementwise("GELU", writer, step)
    x = writer.read(step.inputs[0], order := writer.order(step.inputs[0]))

    def each(kind: str, *operands: FileTensor | float) -> FileTensor:
        inputs = [
            v if isinstance(v, FileTensor) else writer.read(constant(v, F32), order)
            for v in operands
        ]
        return combined(writer, kind, inputs, ElementFormat(F32))

    size = each("MINIMUM", each("ABS", x), _GELU_REACH)
    t = each("DIV", 1, each("ADD", each("MUL", size, _ERFC_STEP / math.sqrt(2)), 1))
    series = each("MUL", t, _ERFC_SERIES[0] / 2)
    for coefficient in _ERFC_SERIES[1:]:
        series = each("MUL", each("ADD", series, coefficient / 2), t)
    bell = each("EXP", each("MUL", each("MUL", size, size), -0.5))
    return Placed(each("SUB", each("RELU", x), each("MUL", each("MUL", series, bell), size)), order)


def _reduce(kind: str, writer: OperatorWriter, step: Step) -> Placed:
    format = ElementFormat((x := step.inputs[0]).dtype)
    kind = _OF_BOOLEANS.get(kind, kind) if x.dtype == BOOL else kind
    return reduced(writer, kind, x, step.options["axes"], True, (format, format))


def _softmax(writer: OperatorWriter, step: Step) -> Placed:
    order = with_last(writer, x := step.inputs[0], step.options["axis"])
    rows = writer.read(x, order)
    return Placed(along_rows(writer, "SOFTMAX", rows, ElementFormat(x.dtype), Beta=1.0), order)


WRITERS: dict[str, OperatorsOfStep] = {
    **{kind: partial(_elementwise, name) for kind, name in _ELEMENTWISE.items()},
    **{kind: partial(_logic, name) for kind, name in _LOGIC.items()},
    **{kind: partial(_reduce, name) for kind, name in _REDUCTIONS.items()},
    "gelu": _gelu,
    "pow": _power,
    "softmax": _softmax,
}

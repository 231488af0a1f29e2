"""Steps on floats, plain integers and booleans."""

from functools import partial

from quantdialect.analysis.walk import Unwritable
from quantdialect.exporters.steps import BOOL, Step, constant
from quantdialect.exporters.tflite.operators import OperatorsOfStep, OperatorWriter, Placed
from quantdialect.exporters.tflite.shapes import along_rows, combined, reduced, with_last
from quantdialect.exporters.tflite.tensors import F32, ElementFormat
from quantdialect.frontends.tflite.reader import FileTensor

_SAME_NAMES = "add sub mul div neg abs exp log sqrt tanh sin cos floor ceil logistic relu gelu"
_ELEMENTWISE = {
    **{
        kind: kind.upper() for kind in (*_SAME_NAMES.split(), "equal", "less", "less_equal", "cast")
    },
    **{"max": "MAXIMUM", "min": "MINIMUM", "round_even": "ROUND", "select": "SELECT_V2"},
}
_LOGIC = {"and": "LOGICAL_AND", "or": "LOGICAL_OR", "not": "LOGICAL_NOT", "xor": "NOT_EQUAL"}
_REDUCTIONS = {"sum": "SUM", "mean": "MEAN", "greatest": "REDUCE_MAX", "least": "REDUCE_MIN"}
_OF_BOOLEANS = {"REDUCE_MAX": "REDUCE_ANY", "REDUCE_MIN": "REDUCE_ALL"}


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
    "pow": _power,
    "softmax": _softmax,
}

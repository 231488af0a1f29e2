"""
Judging an integer result, such as a class or a mask, by the floats that decide it.

The distance between two class numbers means nothing, and a near tie flips in the best of models.
"""

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.dataflow import Dataflow
from quantdialect.builder.editing import erase_unused
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import defining_op


def return_deciding_floats(function: func.FuncOp) -> list[int]:
    """Adds those floats to the results. Gives, for each, the number of the result it decides."""
    flow, results = Dataflow(function.body.block), list(_end(function).operands)
    decided = {
        value: number
        for number, result in enumerate(results)
        for value in _deciding_floats(flow, result)
        if value not in results
    }
    _set_results(function, [*results, *decided])
    return list(decided.values())


def keep_first_results(function: func.FuncOp, count: int) -> None:
    results = list(_end(function).operands)
    _set_results(function, results[:count])
    erase_unused(results[count:])


def _deciding_floats(flow: Dataflow, result: SSAValue) -> list[SSAValue]:
    """The last float tensors on the way to `result`."""

    def sources(value: SSAValue) -> list[SSAValue]:
        return flow.inputs(op) if (op := defining_op(value)) else []

    floats: list[SSAValue] = []
    values = [result]
    for value in values:
        if is_float_type(element_of(value.type)):
            floats.append(value)
        else:
            values += [source for source in sources(value) if source not in values]
    # An argmax compares scores with their maximum, which tells nothing more.
    return [value for value in floats if set(floats).isdisjoint(sources(value))]


def _end(function: func.FuncOp) -> Operation:
    end = function.get_return_op()
    assert end is not None
    return end


def _set_results(function: func.FuncOp, values: list[SSAValue]) -> None:
    _end(function).operands = values
    if function.res_attrs is not None:
        marks = [*function.res_attrs, *[DictionaryAttr({})] * len(values)]
        function.res_attrs = ArrayAttr(marks[: len(values)])
    function.update_function_type()

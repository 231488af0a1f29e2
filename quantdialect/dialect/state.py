"""
State that outlives a call, in a function that stays pure.

A function takes each variable as one of its last arguments, and gives its next value as one of its
last results, in the same order. Both carry its name, and the argument also its initial value. That
value is in the storage type, so the marks hold from import to the end of lowering.
"""

from collections.abc import Iterable, Sequence, Sized
from typing import NamedTuple, TypeVar

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    FunctionType,
    StringAttr,
)
from xdsl.ir import BlockArgument, SSAValue
from xdsl.utils.hints import isa

from quantdialect.builder.shapes import element_of
from quantdialect.dialect.casts import storage_of
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import blame
from quantdialect.text.dense import dense_from_array, dense_to_array

_NAME, _INITIAL = "state.name", "state.initial"

_T = TypeVar("_T")


class StateVariable(NamedTuple):
    name: str
    initial: Array
    """Its value before the first call: codes, if its type is quantized."""


def add_state(
    function: func.FuncOp, variable: StateVariable, argument: BlockArgument, final: SSAValue
) -> None:
    """
    Adds a variable to a function's signature. `argument` is the first one of its body that the
    signature lacks, and `final` is the value that the next call is to get.
    """
    end, type = function.get_return_op(), function.function_type
    assert end is not None
    name = DictionaryAttr({_NAME: StringAttr(variable.name)})
    function.arg_attrs = ArrayAttr([*_padded(function.arg_attrs, len(type.inputs)), name])
    function.res_attrs = ArrayAttr([*_padded(function.res_attrs, len(type.outputs)), name])
    set_initial(function, argument, variable.initial)
    end.operands = [*end.operands, final]
    function.function_type = FunctionType.from_lists(
        [*type.inputs, argument.type], [*type.outputs, final.type]
    )


def state_of(function: func.FuncOp) -> list[StateVariable]:
    """Lists a function's variables. Raises a QuantError if its marks do not fit its signature."""
    type = function.function_type
    taken = _marked(_padded(function.arg_attrs, len(type.inputs)))
    given = _marked(_padded(function.res_attrs, len(type.outputs)))
    if not (taken or given):
        return []
    with blame(function, "has bad state"):
        names = _names(taken, len(type.inputs), "arguments")
        if names != (results := _names(given, len(type.outputs), "results")):
            raise ValueError(f"its arguments name {names}, but its results {results}")
        variables: list[StateVariable] = []
        for name, (argument, marks), result in zip(names, taken.items(), given, strict=True):
            held, initial = type.inputs.data[argument], marks.data.get(_INITIAL)
            if storage_of(new := type.outputs.data[result]) != (stored := storage_of(held)):
                raise ValueError(f"'{name}' comes in as {held}, but goes out as {new}")
            is_dense = isa(initial, DenseIntOrFPElementsAttr) and initial.type == stored
            values = dense_to_array(initial) if initial is not None and is_dense else None
            if values is None:
                raise ValueError(f"'{name}' needs a '{_INITIAL}' that is a dense {stored}")
            variables.append(StateVariable(name, values))
    return variables


def set_initial(function: func.FuncOp, argument: BlockArgument, initial: Array) -> None:
    """Gives a variable whose type has changed its initial value in the new one."""
    marks = _padded(function.arg_attrs, len(function.args))
    dense = dense_from_array(initial, element_of(storage_of(argument.type)))
    marks[argument.index] = DictionaryAttr({**marks[argument.index].data, _INITIAL: dense})
    function.arg_attrs = ArrayAttr(marks)


def without_state(ports: Sequence[_T], state: Sized) -> list[_T]:
    """Leaves the state's entries out of a list that has one for each argument, or each result."""
    return [*ports[: len(ports) - len(state)]]


def _padded(marks: Iterable[DictionaryAttr] | None, count: int) -> list[DictionaryAttr]:
    return [*(marks or ()), *[DictionaryAttr({})] * count][:count]


def _marked(ports: Sequence[DictionaryAttr]) -> dict[int, DictionaryAttr]:
    return {n: marks for n, marks in enumerate(ports) if {_NAME, _INITIAL} & marks.data.keys()}


def _names(marked: dict[int, DictionaryAttr], count: int, ports: str) -> list[str]:
    if [*marked] != [*range(count - len(marked), count)]:
        raise ValueError(f"the marked {ports} must be the last ones")
    marks = [each.data.get(_NAME) for each in marked.values()]
    names = [mark.data for mark in marks if isinstance(mark, StringAttr)]
    if len({*names}) != len(marks):
        raise ValueError(f"each of the marked {ports} needs a string of its own as its '{_NAME}'")
    return names

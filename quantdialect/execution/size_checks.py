"""What a function needs of its arguments' sizes, as a few steps on Python's integers."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith, cf, tensor
from xdsl.ir import Block, BlockArgument, SSAValue

from quantdialect.builder.shapes import Shape
from quantdialect.builder.values import constant_value

SizeSteps = list[list[Any]]
"""Each is a name and its operands, which number earlier steps. They are stored as JSON."""


def _quotient(a: int, b: int) -> int:
    return a // b if a >= 0 else -(-a // b)


def _chosen(holds: int, a: int, b: int) -> int:
    return a if holds else b


_FUNCTIONS: dict[str, Callable[..., int]] = {
    "addi": operator.add,
    "muli": operator.mul,
    "minsi": min,
    "maxsi": max,
    "divsi": _quotient,
    "select": _chosen,
    "eq": operator.eq,
    "sle": operator.le,
    "slt": operator.lt,
}


def size_steps(block: Block) -> SizeSteps | None:
    """Lists the checks of a lowered function, unless some op needs more than formulas tell."""
    from quantdialect.rewriting.checked_sizes import CheckedSizes

    if (sizes := CheckedSizes(block)).unproven:
        return None
    steps: SizeSteps = []
    numbers: dict[SSAValue, int] = {}
    for op in sizes.prologue.ops:
        if isinstance(op, tensor.DimOp):
            assert isinstance(op.source, BlockArgument)
            steps.append(["dim", op.source.index, steps[numbers[op.index]][1]])
        elif not isinstance(op, cf.AssertOp) and (n := constant_value(op.results[0])) is not None:
            steps.append(["constant", int(n)])
        else:
            name = op.name.partition(".")[2]
            if isinstance(op, arith.CmpiOp):
                name = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
            steps.append([name, *(numbers[operand] for operand in op.operands)])
        numbers.update(dict.fromkeys(op.results, len(steps) - 1))
    return steps


def sizes_fit(steps: SizeSteps, shapes: Sequence[Shape]) -> bool:
    values: list[int] = []
    for name, *operands in steps:
        if name == "dim":
            values.append(shapes[int(operands[0])][int(operands[1])])
        elif name == "constant":
            values.append(operands[0])
        elif name != "assert":
            values.append(_FUNCTIONS[name](*[values[number] for number in operands]))
        elif values[operands[0]]:
            values.append(1)
        else:
            return False
    return True

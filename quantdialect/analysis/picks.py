"""Loops that only pick the greater or the lesser of integers."""

from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.mismatch import Mismatch
from quantdialect.builder.shapes import is_tensor, shape_of
from quantdialect.builder.structured import Structured


class Pick(NamedTuple):
    """A maximum or minimum of the result so far and `operand`."""

    is_maximum: bool
    is_signed: bool
    operand: SSAValue
    """An argument of the loop's body, or a value from outside it."""


_PICKS: dict[type[Operation], tuple[bool, bool]] = {
    arith.MaxSIOp: (True, True),
    arith.MaxUIOp: (True, False),
    arith.MinSIOp: (False, True),
    arith.MinUIOp: (False, False),
}


def picks_of(loop: Structured) -> tuple[SSAValue, list[Pick]]:
    """
    Reads a body that is a chain of picks. Gives the argument that it starts from, which in a
    reduction is the running result, and the picks in order.
    """
    value, running, picks = loop.yielded[0], loop.body.args[-1], list[Pick]()
    while isinstance(op := value.owner, Operation) and type(op) in _PICKS:
        # The chain goes on through a pick, the running result or an input, in that order.
        value, operand = sorted(
            op.operands,
            key=lambda x: (type(x.owner) not in _PICKS, x is not running, x not in loop.body.args),
        )
        picks.insert(0, Pick(*_PICKS[type(op)], operand))
    has_effects = any(not op.results for op in list(loop.body.ops)[:-1])
    if not picks or has_effects or len(loop.outputs) != 1 or value not in loop.body.args:
        raise Mismatch
    return value, picks


def broadcast_operand(loop: Structured, scalar: SSAValue) -> SSAValue:
    """Finds the input behind a scalar of the body, if it is read as NumPy broadcasts it."""
    arguments: list[SSAValue] = list(loop.body.args[:-1])
    if scalar not in arguments or not is_tensor(loop.inputs[arguments.index(scalar)].type):
        raise Mismatch
    number, results = arguments.index(scalar), loop.loops_of(-1)
    shape, own = shape_of(loop.inputs[number].type), loop.loops_of(number)
    aligned = zip(own[::-1], results[::-1], shape[::-1], strict=False)
    is_aligned = all(each == result or size == 1 for each, result, size in aligned)
    if None in results or len(own) > len(results) or not is_aligned:
        raise Mismatch  # It transposes an input.
    return loop.inputs[number]

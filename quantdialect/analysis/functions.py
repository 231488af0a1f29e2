"""Recognizing clamps, named activations and linear resizing."""

import math
from typing import NamedTuple

from xdsl.ir import SSAValue

from quantdialect.analysis.constants import uniform_value
from quantdialect.analysis.dataflow import operand_behind, unconverted
from quantdialect.builder.structured import Structured, picks_greater
from quantdialect.builder.values import defining_op


class Clamp(NamedTuple):
    source: SSAValue
    low: float = -math.inf
    high: float = math.inf


def clamp_of(value: SSAValue) -> Clamp:
    """The constant bounds that the producer of `value` applies last, and to what."""
    op = defining_op(value)
    loop = op and Structured.of(op)
    is_in_body = loop is not None and not loop.reductions and len(loop.outputs) == 1
    clamp = Clamp(loop.yielded[0] if loop and is_in_body else value)
    while step := _clamp_step(unconverted(clamp.source)):
        clamp = Clamp(step.source, max(clamp.low, step.low), min(clamp.high, step.high))
        if not is_in_body:
            break
    return clamp._replace(source=operand_behind(unconverted(clamp.source)) or clamp.source)


def _clamp_step(scalar: SSAValue) -> Clamp | None:
    op = defining_op(scalar)
    if op is None or (is_maximum := picks_greater(op)) is None:
        return None
    for source, other in (op.operands[-2:], op.operands[-2:][::-1]):
        if (bound := uniform_value(other)) is not None:
            return (
                Clamp(source, low=float(bound)) if is_maximum else Clamp(source, high=float(bound))
            )
    return None

"""Padding that is only there to lose a maximum, which needs no room on any grid."""

import math
from typing import NamedTuple

from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.dataflow import Dataflow, readers_of
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.reductions import is_reduction, picks_greater
from quantdialect.builder.editing import erase_unused
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.structured import Structured, padding_of


class PooledPadding(NamedTuple):
    """A negative constant around a tensor that only a max pool reads."""

    pad: tensor.PadOp
    value: float
    pooled: SSAValue

    def make_lowest(self) -> None:
        """Pads with minus infinity, which changes no result if the old value never won the pool."""
        old, (*_, end) = padding_of(self.pad), self.pad.region.ops
        end.operands[0] = Emitter.before(self.pad).constant(-math.inf, old.type)
        erase_unused([old])


def pooled_paddings(flow: Dataflow) -> list[PooledPadding]:
    found: list[PooledPadding] = []
    for op in flow.ops():
        if isinstance(op, tensor.PadOp) and kind_of(op) is Kind.JOIN:
            value, pool = splat_of(padding_of(op)), _max_pool_after(op)
            if value is not None and float(value) < 0 and pool is not None:
                found.append(PooledPadding(op, float(value), pool.results[0]))
    return found


def _max_pool_after(op: Operation) -> Operation | None:
    while len(readers := readers_of(op.results[0])) == 1 and kind_of(readers[0]) is Kind.MOVE:
        if is_reduction(op := readers[0]) and (loop := Structured.of(op)):
            combine, _ = loop.accumulation() or (None, None)
            return op if combine and picks_greater(combine) else None
    return None

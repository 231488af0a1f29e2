"""The ops that compute in floats whatever they are given, and so gain nothing from codes."""

from contextlib import suppress
from enum import Enum, auto

from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.dataflow import Dataflow, readers_of, scalar_ops
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.mismatch import Mismatch
from quantdialect.analysis.softmax import softmax_of
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import defining_op
from quantdialect.dialect import StatisticsOp
from quantdialect.passes.calibration.normalizations import is_local, normalizations

OPTIONAL = "optional"
"""Marks a `quant.stats` that is only converted for a runtime whose products cannot give floats."""


def is_optional(op: Operation | None) -> bool:
    return isinstance(op, StatisticsOp) and OPTIONAL in op.attributes


def make_optional(op: StatisticsOp) -> None:
    op.attributes[OPTIONAL] = UnitAttr()


class Origin(Enum):
    """What a tensor is made from, if scalings, clamps and moves are passed over."""

    ARGUMENT = auto()
    FLOATS = auto()
    SUMS = auto()
    """Those of a product, which can give floats as well as codes."""
    CODES = auto()


class FloatReaders:
    """Finds the float ops of a function that has no `quant.stats` on its activations yet."""

    def __init__(self, flow: Dataflow):
        whole = normalizations(flow)
        self._ops = set(whole)
        for op in whole:
            with suppress(Mismatch):
                # Without a mask it has an integer form.
                if (softmax := softmax_of(op.results[0])).input.owner not in whole:
                    self._ops -= softmax.ops
        # A residual stream stays in floats after its last norm too.
        stream: set[Operation] = set()
        for op in flow.ops():
            inputs = flow.inputs(op)
            is_sum = all(isinstance(step, arith.AddfOp) for step in scalar_ops(op))
            if is_sum and len(inputs) > 1 and kind_of(op) is Kind.ELEMENTWISE:
                is_float = op in self._ops or any(value.owner in stream for value in inputs)
                stream.update([op] if is_float else ())
        self._ops |= stream

    def origin(self, flow: Dataflow, value: SSAValue) -> Origin:
        while (op := defining_op(value)) is not None:
            inputs = [v for v in flow.inputs(op) if is_float_type(element_of(v.type))]
            if op in self._ops or not inputs:
                return Origin.FLOATS
            if kind_of(op) is Kind.PRODUCTS:
                return Origin.SUMS
            if isinstance(op, StatisticsOp) and not is_optional(op):
                return Origin.CODES
            if len(inputs) > 1 or not is_local(op):
                return Origin.CODES
            (value,) = inputs
        return Origin.ARGUMENT

    def spare(self, flow: Dataflow, marks: list[StatisticsOp]) -> None:
        """Keeps the rounding of `marks` from each float op that can do without it."""
        floats = _with_moves(flow, self._ops)
        floats_and_end = _with_moves(flow, {*self._ops, *list(flow.block.ops)[-1:]})
        for op in marks:
            origin, readers = self.origin(flow, op.input), set(readers_of(op.result))
            if origin is Origin.CODES:
                continue
            if readers <= (floats_and_end if origin is Origin.FLOATS else floats):
                make_optional(op)
            elif origin is not Origin.SUMS:
                for reader in readers & floats:
                    for inner in reader.walk():
                        inner.operands = [op.input if v is op.result else v for v in inner.operands]


def _with_moves(flow: Dataflow, ops: set[Operation]) -> set[Operation]:
    """Adds the moves that lead to `ops` alone."""
    found = set(ops)
    for op in reversed(list(flow.ops())):
        is_move = kind_of(op) is Kind.MOVE and is_local(op) and not isinstance(op, StatisticsOp)
        if is_move and found.issuperset(readers_of(op.results[0])):
            found.add(op)
    return found

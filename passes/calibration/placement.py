"""Which tensors of a float function become codes, so that the ops between them can be fused."""

import math

from xdsl.dialects import arith
from xdsl.dialects import math as math_ops
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.rewriting import constant_value, defining_op
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked, shape_of
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.dialect.base import ARITHMETIC_TYPES
from quantdialect.passes.calibration.dataflow import (
    CONVERSIONS,
    Dataflow,
    Kind,
    clamp_of,
    data_of,
    kind_of,
    operand_behind,
    picks_greater,
    readers_of,
    scalar_ops,
    uniform_value,
)
from quantdialect.support.elements import is_float, without_repeats

_MAX_NORMALIZATION_OPS = 32
_NEAR = 6
_MASKED = -1e4
"""Attention masks add this, or less, to the scores that softmax is to ignore."""


def activations_to_quantize(flow: Dataflow) -> list[SSAValue]:
    """In the order of their definitions."""
    chosen = _Placement(flow).chosen
    values = [*flow.block.args, *(result for op in flow.block.ops for result in op.results)]
    return [value for value in values if value in chosen and _can_be_quantized(value)]


def _can_be_quantized(value: SSAValue) -> bool:
    is_ranked = is_tensor(value.type) and not is_unranked(value.type)
    return is_ranked and element_of(value.type) in ARITHMETIC_TYPES


class _Placement:
    """
    Each op asks for its inputs as codes, with four exceptions. A move passes the request on. A
    scaling and a clamp become part of the rescaling before them. A chain of functions of one
    tensor becomes one table. A normalization, whose statistics need floats, is left whole.
    """

    def __init__(self, flow: Dataflow):
        self.chosen: set[SSAValue] = set()
        self._flow = flow
        self._asked: set[SSAValue] = set()
        self._parent: dict[SSAValue, SSAValue] = {}
        """For a function of one tensor, element by element: an input that leads to that tensor."""
        self._base: dict[SSAValue, SSAValue] = {}
        self._tabled: set[SSAValue] = set()
        self._bent: set[SSAValue] = set()
        """Clamped or tabled, so that a rescaling can absorb no further scaling."""
        whole = normalizations(flow)
        for op in flow.ops():
            if op in whole:
                self._ask([value for value in flow.inputs(op) if value.owner not in whole])
            elif (kind := kind_of(op)) is Kind.ELEMENTWISE:
                self._visit_elementwise(op)
            elif kind is not Kind.MOVE:
                self._ask(flow.inputs(op))
            elif self._bent.intersection(flow.inputs(op)):
                self._bent.update(op.results)

    def _ask(self, values: list[SSAValue]) -> None:
        pending = list(values)
        while pending:
            if (value := pending.pop()) in self._asked:
                continue
            self._asked.add(value)
            if (op := defining_op(value)) is not None and kind_of(op) is Kind.MOVE:
                sources = self._flow.inputs(op)
                if sources := [s for s in sources if element_of(s.type) == element_of(value.type)]:
                    pending += sources
                    continue
            self.chosen.add(value)

    def _visit_elementwise(self, op: Operation) -> None:
        inputs, result = self._flow.inputs(op), op.results[0]
        bases = {self._base.get(value, value) for value in inputs}
        is_chained = len(bases) == 1 and is_pointwise(op, inputs)
        if is_chained:
            self._parent[result], self._base[result] = inputs[0], bases.pop()
        clamps = _absorbed(op, inputs[0], inputs[0] in self._bent) if len(inputs) == 1 else None
        if clamps is None and is_chained:
            self._ask([start for value in inputs if (start := self._table_start(value))])
        elif clamps is None:
            self._ask(inputs)
        if is_chained and (clamps is None or self._tabled.intersection(inputs)):
            self._tabled.add(result)
        if clamps or (clamps is None and (is_chained or _ends_in_a_clamp(result))):
            self._bent.add(result)

    def _table_start(self, value: SSAValue) -> SSAValue | None:
        """The tensor whose codes index the table, unless an earlier op has asked for it."""
        if value in self._tabled:
            return None
        start = value
        while value in self._parent:
            value = self._parent[value]
            # As in x * sigmoid(1.702 * x), where a later op reads the chain's start again.
            start = value if len(readers_of(value)) > 1 else start
        return start


def _ends_in_a_clamp(value: SSAValue) -> bool:
    _, low, high = clamp_of(value)
    return (low, high) != (-math.inf, math.inf)


def is_pointwise(op: Operation, inputs: list[SSAValue]) -> bool:
    """Whether one function gives each element of the result from that element of `inputs`."""
    if any(uniform_value(value) is None for value in data_of(op) if value not in inputs):
        return False
    if (loop := Structured.of(op)) is None:
        return True
    if any(step.name in ("linalg.index", "tensor.extract") for step in scalar_ops(op)):
        return False
    return all(shape_of(value.type) == shape_of(op.results[0].type) for value in inputs) and all(
        map == loop.maps[-1]
        for value, map in zip(loop.inputs, loop.maps, strict=False)
        if value in inputs
    )


def _absorbed(op: Operation, input: SSAValue, is_bent: bool) -> bool | None:
    """None unless `op` scales and shifts, and then clamps. If so, whether it ends up clamped."""
    varying = {input}
    for step in scalar_ops(op):
        used = [value in varying or operand_behind(value) is input for value in step.operands]
        if not any(used):
            continue
        varying.update(step.results)
        if picks_greater(step) is not None and sum(used[-2:]) == 1:
            is_bent = True
        elif not isinstance(step, (*CONVERSIONS, arith.CmpfOp)):
            is_linear = isinstance(step, arith.AddfOp | arith.SubfOp | arith.MulfOp | arith.NegfOp)
            is_linear |= isinstance(step, arith.DivfOp) and used[0]
            if is_bent or not is_linear or sum(used) > 1:
                return None
    return is_bent if _can_be_quantized(op.results[0]) else None


def normalizations(flow: Dataflow) -> set[Operation]:
    """The ops that measure a tensor and correct it by the result, as softmax and layer norms do."""
    found: set[Operation] = set()
    for op in flow.ops():
        inputs = flow.inputs(op)
        if len(inputs) < 2 or kind_of(op) is not Kind.ELEMENTWISE:
            continue
        for statistic in inputs:
            measured = [value for value in inputs if value is not statistic]
            if ops := _measuring(flow, statistic, _near_ancestors(flow, measured)):
                found.update([op, *ops], *(_since(flow, value, found) for value in measured))
    masked = _masked(flow)
    pending = [value for op in found for value in flow.inputs(op)]
    while pending:
        if (op := defining_op(pending.pop())) is not None and op in masked and op not in found:
            found.add(op)
            pending += flow.inputs(op)
    return found


def _near_ancestors(flow: Dataflow, values: list[SSAValue]) -> set[SSAValue]:
    ancestors = set(values)
    for _ in range(_NEAR):
        ops = [op for value in values if (op := defining_op(value)) and _is_local(op)]
        values = [value for op in ops for value in flow.inputs(op) if value not in ancestors]
        ancestors.update(values)
    return ancestors


def _is_local(op: Operation) -> bool:
    return kind_of(op) in (Kind.ELEMENTWISE, Kind.MOVE) and not _is_reduction(op)


def _is_reduction(op: Operation) -> bool:
    loop = Structured.of(op)
    return loop is not None and bool(loop.reductions)


def _measuring(flow: Dataflow, statistic: SSAValue, measured: set[SSAValue]) -> set[Operation]:
    """The ops from `measured` to `statistic`, if they reduce whole axes and use nothing else."""
    ops: set[Operation] = set()
    pending = [statistic]
    while pending:
        if (value := pending.pop()) in measured or (op := defining_op(value)) in ops:
            continue
        if op is None or len(ops) == _MAX_NORMALIZATION_OPS or not _can_measure(op):
            return set()
        ops.add(op)
        pending += flow.inputs(op)
    return ops if any(map(_is_reduction, ops)) else set()


def _can_measure(op: Operation) -> bool:
    if (loop := Structured.of(op)) is None or not loop.reductions:
        return _is_local(op)
    has_window = any(plain_loop(index) is None for index in loop.maps[0].results)
    return not has_window and (kind_of(op) is not Kind.PRODUCTS or len({*loop.inputs}) == 1)


def _since(flow: Dataflow, value: SSAValue, found: set[Operation]) -> list[Operation]:
    """The functions of one tensor between two steps of a normalization, such as an exponential."""
    ops: list[Operation] = []
    while (op := defining_op(value)) is not None and op not in found and len(ops) < _NEAR:
        if kind_of(op) is not Kind.ELEMENTWISE or len(inputs := flow.inputs(op)) != 1:
            return []
        ops.append(op)
        (value,) = inputs
    return ops if op in found else []


def _masked(flow: Dataflow) -> set[Operation]:
    """The ops whose results may hold a mask's huge numbers, which would swamp any grid."""
    masked: set[Operation] = set()
    for op in flow.block.ops:
        if _is_local(op):
            values = [*data_of(op), *(v for step in scalar_ops(op) for v in step.operands)]
            if any(value.owner in masked or _is_mask(value) for value in values):
                masked.add(op)
    return masked


def _is_mask(value: SSAValue) -> bool:
    values = constant_value(value)
    if values is None or not is_float(values.dtype):
        return False
    return bool((without_repeats(values) <= _MASKED).any())


def is_softmax(flow: Dataflow, value: SSAValue) -> bool:
    """Whether `value` is exponentials divided by a sum."""
    op = defining_op(value)
    if op is None or not any(isinstance(step, arith.DivfOp) for step in scalar_ops(op)):
        return False
    inputs = flow.inputs(op)
    steps = [step for v in inputs if (source := defining_op(v)) for step in scalar_ops(source)]
    return (
        len(inputs) == 2
        and any(isinstance(step, math_ops.ExpOp) for step in steps)
        and bool(_measuring(flow, inputs[1], {inputs[0]}))
    )

"""Softmax, layer norms and the like, inside which nothing is to be quantized."""

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.dataflow import Dataflow, data_of, readers_of, scalar_ops
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.reductions import Extremum, is_reduction, reduction_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.support.elements import is_float, without_repeats

_MAX_NORMALIZATION_OPS = 32
_NEAR = 6
_MASKED = -1e4
"""The most that an attention mask adds to a score that softmax is to ignore."""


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
    found |= _feeding(flow, found)
    masked = _masked(flow)
    pending = [value for op in found for value in flow.inputs(op)]
    while pending:
        if (op := defining_op(pending.pop())) is not None and op in masked and op not in found:
            found.add(op)
            pending += flow.inputs(op)
    return found


def _feeding(flow: Dataflow, found: set[Operation]) -> set[Operation]:
    """
    The sums and joins that lead to a layer norm, such as a transformer's residual stream. The norm
    would blow up the rounding errors of a small token, and it needs them as floats anyway.
    """
    mixing: set[Operation] = set()
    for op in flow.ops():
        inputs, kind = flow.inputs(op), kind_of(op)
        is_after_one = any(value.owner in mixing or value.owner in found for value in inputs)
        is_sum = len(inputs) > 1 and all(isinstance(s, arith.AddfOp) for s in scalar_ops(op))
        if kind is Kind.JOIN or (is_local(op) and (is_sum or (is_after_one and len(inputs) == 1))):
            mixing.add(op)
    feeding: set[Operation] = set()
    # A softmax, which starts with a maximum, has an integer form.
    pending = [v for op in found for v in flow.inputs(op) if not _has_its_maximum_taken(v)]
    while pending:
        if (op := defining_op(pending.pop())) is not None and op in mixing and op not in feeding:
            feeding.add(op)
            pending += flow.inputs(op)
    return feeding


def _has_its_maximum_taken(value: SSAValue) -> bool:
    return any(isinstance(reduction_of(op), Extremum) for op in readers_of(value))


def _near_ancestors(flow: Dataflow, values: list[SSAValue]) -> set[SSAValue]:
    ancestors = set(values)
    for _ in range(_NEAR):
        ops = [op for value in values if (op := defining_op(value)) and is_local(op)]
        values = [value for op in ops for value in flow.inputs(op) if value not in ancestors]
        ancestors.update(values)
    return ancestors


def is_local(op: Operation) -> bool:
    return kind_of(op) in (Kind.ELEMENTWISE, Kind.MOVE) and not is_reduction(op)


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
    return ops if any(map(is_reduction, ops)) else set()


def _can_measure(op: Operation) -> bool:
    if (loop := Structured.of(op)) is None or not loop.reductions:
        return is_local(op)
    has_window = None in loop.loops_of(0)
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
        if is_local(op):
            values = [*data_of(op), *(v for step in scalar_ops(op) for v in step.operands)]
            if any(value.owner in masked or _is_mask(value) for value in values):
                masked.add(op)
    return masked


def _is_mask(value: SSAValue) -> bool:
    values = constant_value(value)
    if values is None or not is_float(values.dtype):
        return False
    return bool((without_repeats(values) <= _MASKED).any())

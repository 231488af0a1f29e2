"""Which tensors of a float function become codes, so that the ops between them can be fused."""

import math

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.dataflow import Dataflow, data_of, operand_behind, readers_of, scalar_ops
from quantdialect.analysis.functions import clamp_of
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.reductions import is_reduction, picks_greater
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Body, Emitter
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import defining_op
from quantdialect.dialect.base import ARITHMETIC_TYPES
from quantdialect.passes.calibration.normalizations import normalizations


def clamp_before_pooling(block: Block) -> None:
    """A ReLU after a max pool gives the same before it, where the layer's rescaling absorbs it."""
    for op in list(block.ops):
        if op.parent is None or kind_of(op) is not Kind.ELEMENTWISE:
            continue
        source, low, high = clamp_of(op.results[0])
        pooled = _before_pooling(source) if source.type == op.results[0].type else None
        if pooled is None or not low <= 0 <= high or source is op.results[0]:
            continue
        (reader,) = readers_of(pooled)
        emit = Emitter(InsertPoint.before(reader), op.location)
        clamped = emit.elementwise(pooled, element_of(pooled.type), clamping(low, high))
        reader.operands = [clamped if value is pooled else value for value in reader.operands]
        replace(op, source)


def clamping(low: float, high: float) -> Body:
    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        x = x if low == -math.inf else emit.max(x, low)
        return x if high == math.inf else emit.min(x, high)

    return body


def _before_pooling(value: SSAValue) -> SSAValue | None:
    """The start of a run of moves that has a pool in it, and that nothing else reads from."""
    start, is_pooled = None, False
    while len(readers_of(value)) == 1:
        start = value if is_pooled else None
        op = defining_op(value)
        if op is None or kind_of(op) is not Kind.MOVE or op.operands[0] not in data_of(op):
            break
        value, is_pooled = op.operands[0], is_pooled or is_reduction(op)
    return start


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
            elif kind is not Kind.MOVE or is_reduction(op):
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
    if any(splat_of(value) is None for value in data_of(op) if value not in inputs):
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
        elif not isinstance(step, arith.ExtFOp | arith.TruncFOp | arith.CmpfOp):
            is_linear = isinstance(step, arith.AddfOp | arith.SubfOp | arith.MulfOp | arith.NegfOp)
            is_linear |= isinstance(step, arith.DivfOp) and used[0]
            if is_bent or not is_linear or sum(used) > 1:
                return None
    return is_bent if _can_be_quantized(op.results[0]) else None

"""Which tensors of a float function become codes, so that the ops between them can be fused."""

import math
from enum import Enum, auto

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.dataflow import Dataflow, data_of, operand_behind, readers_of, scalar_ops
from quantdialect.analysis.functions import clamp_of
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.reductions import is_reduction, picks_greater
from quantdialect.builder.activations import clamping
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import defining_op
from quantdialect.dialect.base import ARITHMETIC_TYPES
from quantdialect.passes.calibration.normalizations import normalizations


def clamp_before_pooling(block: Block) -> None:
    """Moves each ReLU that follows a max pool before it, where the layer's rescaling absorbs it."""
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


def activations_to_quantize(flow: Dataflow, totals: set[SSAValue]) -> list[SSAValue]:
    """
    The tensors that are to get a quantizer, in the order of their definitions. `totals` are the
    layers' sums with their groups merged, as a runtime rescales them.
    """
    chosen = _Placement(flow, totals).chosen
    values = [*flow.block.args, *(result for op in flow.block.ops for result in op.results)]
    return [value for value in values if value in chosen and _can_be_quantized(value)]


def _can_be_quantized(value: SSAValue) -> bool:
    is_ranked = is_tensor(value.type) and not is_unranked(value.type)
    return is_ranked and element_of(value.type) in ARITHMETIC_TYPES


class _Fit(Enum):
    """How an elementwise op fits into the rescaling that ends the layer before it."""

    NONE = auto()
    LINEAR = auto()
    """It only scales and shifts, so a further op may fit as well."""
    CLAMPED = auto()
    """It fits, but only a further clamp can follow it."""


class _Placement:
    """
    Chooses the tensors to quantize. Each op requires its inputs as codes, with four exceptions.
    A move passes the requirement on. A scaling and a clamp become part of the rescaling before
    them. A chain of functions of one tensor becomes one table. A normalization, whose statistics
    need floats, is left whole.
    """

    def __init__(self, flow: Dataflow, totals: set[SSAValue]):
        self.chosen: set[SSAValue] = set()
        self._flow, self._totals = flow, totals
        self._required: set[SSAValue] = set()
        self._parent: dict[SSAValue, SSAValue] = {}
        """For each link in a chain of functions of one tensor, the link before it."""
        self._base: dict[SSAValue, SSAValue] = {}
        """For each link, the tensor that its chain is a function of."""
        self._in_table: set[SSAValue] = set()
        """The links that a lookup table computes."""
        self._nonlinear: set[SSAValue] = set()
        """The results of clamps and tables, after which a rescaling absorbs no scaling."""
        self._whole = whole = normalizations(flow)
        for op in flow.ops():
            inputs = flow.inputs(op)
            if op in whole:
                self._require_quantized([value for value in inputs if value.owner not in whole])
            elif (kind := kind_of(op)) is Kind.ELEMENTWISE:
                self._visit_elementwise(op, inputs)
            elif kind is not Kind.MOVE or is_reduction(op):
                self._require_quantized(inputs)
            elif self._nonlinear.intersection(inputs):
                self._nonlinear.update(op.results)

    def _require_quantized(self, values: list[SSAValue]) -> None:
        """Chooses each of `values`, or the tensors that it was only moved from."""
        pending = list(values)
        while pending:
            if (value := pending.pop()) in self._required:
                continue
            self._required.add(value)
            op = None if value in self._totals else defining_op(value)
            # A move that a float residual shares is done in floats.
            if op is not None and kind_of(op) is Kind.MOVE and op not in self._whole:
                sources = self._flow.inputs(op)
                if sources := [s for s in sources if element_of(s.type) == element_of(value.type)]:
                    pending += sources
                    continue
            self.chosen.add(value)

    def _visit_elementwise(self, op: Operation, inputs: list[SSAValue]) -> None:
        result, bases = op.results[0], {self._base.get(value, value) for value in inputs}
        is_chained = len(bases) == 1 and is_pointwise(op, inputs)
        if is_chained:
            self._parent[result], self._base[result] = inputs[0], bases.pop()
        fit = _fit_into_rescaling(op, inputs, inputs[0] in self._nonlinear)
        if fit is not _Fit.NONE:
            is_in_table = is_chained and inputs[0] in self._in_table
            is_nonlinear = fit is _Fit.CLAMPED
        elif is_chained:
            self._require_quantized(
                [self._table_start(v) for v in inputs if v not in self._in_table]
            )
            is_in_table = is_nonlinear = True
        else:
            self._require_quantized(inputs)
            is_in_table, is_nonlinear = False, _ends_in_a_clamp(result)
        if is_in_table:
            self._in_table.add(result)
        if is_nonlinear:
            self._nonlinear.add(result)

    def _table_start(self, value: SSAValue) -> SSAValue:
        """The tensor whose codes index a table that reads `value`."""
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


def _fit_into_rescaling(op: Operation, inputs: list[SSAValue], is_clamped: bool) -> _Fit:
    """Checks that `op` only scales, shifts and then clamps one tensor, which may be clamped."""
    if len(inputs) != 1 or not _can_be_quantized(op.results[0]):
        return _Fit.NONE
    varying = set(inputs)
    for step in scalar_ops(op):
        used = [value in varying or operand_behind(value) in inputs for value in step.operands]
        if not any(used):
            continue
        varying.update(step.results)
        if picks_greater(step) is not None and sum(used[-2:]) == 1:
            is_clamped = True
        elif not isinstance(step, arith.ExtFOp | arith.TruncFOp | arith.CmpfOp):
            is_linear = isinstance(step, arith.AddfOp | arith.SubfOp | arith.MulfOp | arith.NegfOp)
            is_linear |= isinstance(step, arith.DivfOp) and used[0]
            if is_clamped or not is_linear or sum(used) > 1:
                return _Fit.NONE
    return _Fit.CLAMPED if is_clamped else _Fit.LINEAR

"""Results that join tensors of very different ranges, such as a detector's boxes and scores."""

from collections.abc import Iterable
from typing import cast

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.dataflow import Dataflow, readers_of
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.reductions import is_reduction
from quantdialect.builder.values import attribute_value, defining_op
from quantdialect.dialect import StatisticsOp
from quantdialect.passes.calibration.activations import grid_source
from quantdialect.passes.calibration.recording import FLOATS

_JOIN_RATIO = 16
"""The ratio of two joined ranges at which the smaller would lose half of its bits."""


def swamping_joins(
    function: func.FuncOp, activations: Iterable[StatisticsOp]
) -> dict[StatisticsOp, int]:
    """Widths that keep floats from each last join of very different ranges to the results."""
    flow = Dataflow(function.body.block)
    lasts = _last_ops(flow)
    floats: set[SSAValue] = set()
    for op in filter(lasts.__contains__, flow.ops()):
        if floats.intersection(flow.inputs(op)) or _joins_unlike_ranges(flow, op):
            floats.update(op.results)
    return {op: FLOATS for op in activations if op.result in floats}


def _last_ops(flow: Dataflow) -> set[Operation]:
    """The ops whose results are only moved, joined or mapped one by one on their way out."""
    lasts = {cast(Operation, flow.block.last_op)}
    for op in reversed(list(flow.ops())):
        kind = kind_of(op)
        is_map = kind is Kind.ELEMENTWISE and len(flow.inputs(op)) == 1
        is_local = is_map or (kind in (Kind.MOVE, Kind.JOIN) and not is_reduction(op))
        if is_local and all(lasts.issuperset(readers_of(value)) for value in op.results):
            lasts.add(op)
    return lasts


def _joins_unlike_ranges(flow: Dataflow, op: Operation) -> bool:
    join = defining_op(op.input) if isinstance(op, StatisticsOp) else None
    if not isinstance(op, StatisticsOp) or join is None or kind_of(join) is not Kind.JOIN:
        return False
    parts = filter(None, (grid_source(flow, value) for value in flow.inputs(join)))
    whole, *spans = (np.ptp(np.array(attribute_value(s.layer_stats), float)) for s in (op, *parts))
    return any(span * _JOIN_RATIO < whole for span in spans)

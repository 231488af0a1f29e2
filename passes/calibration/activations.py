"""From recorded ranges to the types of activations."""

from typing import cast

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import AnyFloat, IntegerAttr
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import splat_of, value_of
from quantdialect.analysis.dataflow import Dataflow, data_of, readers_of, scalar_ops
from quantdialect.analysis.functions import activation_through
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.reductions import Sum, picks_greater, reduction_of
from quantdialect.analysis.softmax import is_softmax
from quantdialect.analysis.windows import sliding_axes
from quantdialect.builder.shapes import element_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import attribute_value, defining_op
from quantdialect.dialect import StatisticsOp, UniformQuantizedType
from quantdialect.params import Nudged
from quantdialect.params.floats import F32, limits, round_to
from quantdialect.passes.calibration.placement import is_pointwise
from quantdialect.passes.calibration.recording import BITS
from quantdialect.passes.calibration.scheme import Scheme
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import blame
from quantdialect.support.elements import dtype_of

_PROBES = np.linspace(-4, 4, 9)
_PROBE_ERROR = 1e-2
"""Enough for a function that is computed in bf16."""


def bits_of(op: Operation | None, default: int) -> int:
    bits = op.attributes.get(BITS) if isinstance(op, StatisticsOp) else None
    return bits.value.data if isinstance(bits, IntegerAttr) else default


def activation_types(flow: Dataflow, scheme: Scheme) -> dict[StatisticsOp, UniformQuantizedType]:
    ops = [op for op in flow.ops() if isinstance(op, StatisticsOp)]
    functions = {op: _function_name(flow, op.input) for op in ops if scheme.target.fixed_ranges}
    free = {op for op in ops if functions.get(op) not in scheme.target.fixed_ranges}
    groups = {op: [op] for op in ops}
    for op in filter(free.__contains__, ops):
        for other in _sharing_a_grid(flow, op, scheme):
            if other in free and (merged := groups[other]) is not groups[op]:
                groups[op] += merged
                groups.update(dict.fromkeys(merged, groups[op]))

    types: dict[StatisticsOp, UniformQuantizedType] = {}
    for op, group in groups.items():
        with blame(op, "cannot be converted"):
            bits = max(bits_of(member, scheme.activation_bits) for member in group)
            scheme.check_width("activations", bits, scheme.target.activation_widths)
            ranges = np.array([attribute_value(member.layer_stats) for member in group], float)
            if not (ranges[:, 0] <= ranges[:, 1]).all():
                raise ValueError(f"{ranges[0].tolist()} is not a minimum and a maximum")
            fixed = scheme.fixed_grid(functions.get(op), bits)
            types[op] = _type(fixed or scheme.grid(ranges.min(), ranges.max(), bits), op.input)
    return types


def _type(grid: Nudged, value: SSAValue) -> UniformQuantizedType:
    """The type of `value` on `grid`, with its scale rounded to f32, as runtimes keep it."""
    expressed = cast(AnyFloat, element_of(value.type))
    scale = max(float(round_to(grid.scale, F32)), limits(dtype_of(expressed)).smallest)
    return UniformQuantizedType(grid.storage, expressed, scale, grid.zero_point)


def grid_source(flow: Dataflow, value: SSAValue) -> StatisticsOp | None:
    """The op whose grid `value` is on, since its elements have only been moved from there."""
    while (op := defining_op(value)) is not None and kind_of(op) is Kind.MOVE:
        if isinstance(op, StatisticsOp):
            return op
        sources = [v for v in flow.inputs(op) if element_of(v.type) == element_of(value.type)]
        if len(sources) != 1:
            break
        (value,) = sources
    return None


def _sharing_a_grid(flow: Dataflow, op: StatisticsOp, scheme: Scheme) -> list[StatisticsOp]:
    if (producer := defining_op(op.input)) is None:
        return []
    inputs = flow.inputs(producer)
    if not scheme.target.shares_grids:
        # A part that is only joined to others loses least if it is rounded once.
        is_join = kind_of(producer) is Kind.JOIN
        parts = [grid_source(flow, v) for v in inputs if is_join and len(readers_of(v)) == 1]
        return [part for part in parts if part and len(readers_of(part.result)) == 1]
    return [source for v in _unscaled_inputs(flow, producer) if (source := grid_source(flow, v))]


def _unscaled_inputs(flow: Dataflow, op: Operation) -> list[SSAValue]:
    """The inputs of a concatenation, a maximum, a minimum, an interpolation or an average pool."""
    inputs, kind = flow.inputs(op), kind_of(op)
    if kind is not Kind.ELEMENTWISE:
        return inputs if kind is Kind.JOIN else []
    sources = [source for value in inputs if (source := defining_op(value))]
    if len(inputs) > 1:
        is_extremum = [picks_greater(step) is not None for step in scalar_ops(op)] == [True]
        is_resize = len({grid_source(flow, value) for value in inputs}) == 1 and all(
            any(isinstance(step, tensor.ExtractOp) for step in scalar_ops(s)) for s in sources
        )
        return inputs if is_extremum or is_resize else []
    if not sources or (loop := Structured.of(sources[0])) is None:
        return []
    if isinstance(total := reduction_of(loop.op), Sum):
        return flow.inputs(loop.op) if sliding_axes(loop, total.input) else []
    return _unscaled_inputs(flow, loop.op) if kind_of(loop.op) is Kind.ELEMENTWISE else []


def _function_name(flow: Dataflow, value: SSAValue) -> str | None:
    """The name of the softmax or the activation that makes `value`, if one does."""
    if is_softmax(value):
        return "softmax"
    values = _sampled(flow, value)
    activation = None if values is None else activation_through(_PROBES, values, _PROBE_ERROR)
    return activation and activation.function


def _sampled(flow: Dataflow, value: SSAValue) -> Array | None:
    """What `value` would be if the last quantized tensor before it held the probes."""
    op = defining_op(value)
    if isinstance(op, StatisticsOp):
        return _PROBES.astype(dtype_of(element_of(value.type)))
    if op is None or kind_of(op) is not Kind.ELEMENTWISE:
        return None
    inputs = flow.inputs(op)
    if len(inputs) != 1 or not is_pointwise(op, inputs):
        return None
    if (values := _sampled(flow, inputs[0])) is None:
        return None
    given = {v: values if v in inputs else np.asarray(splat_of(v)) for v in data_of(op)}
    if (loop := Structured.of(op)) is None:
        return value_of(value, given)
    arguments = zip(loop.body.args, op.operands, strict=True)
    given |= {argument: given[operand] for argument, operand in arguments if operand in given}
    return value_of(loop.yielded[0], given)

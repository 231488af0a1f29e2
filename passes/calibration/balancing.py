"""Moving scale from the loud channels of an activation into the weights that read them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import splat_of, value_of
from quantdialect.analysis.dataflow import Dataflow, readers_of, scalar_ops
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.moves import Move, Movement
from quantdialect.analysis.reductions import picks_greater
from quantdialect.builder.editing import erase_unused
from quantdialect.builder.emitter import Emitter, Indexed
from quantdialect.builder.shapes import element_of, is_unranked, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import defining_op
from quantdialect.dialect import StatisticsOp
from quantdialect.params.floats import limits
from quantdialect.passes.calibration.float_readers import (
    FloatReaders,
    Origin,
    is_optional,
    make_optional,
)
from quantdialect.passes.calibration.layers import Layer, OperandUse
from quantdialect.passes.calibration.loud_channels import Channels, Weighting, along
from quantdialect.passes.calibration.scheme import Scheme
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of
from quantdialect.text.dense import dense_from_array

_MAX_GATE_OPS = 32


@dataclass(frozen=True)
class Balance:
    """An activation that only layers read, and whose channels can be scaled at little cost."""

    stats: StatisticsOp
    channels: Channels
    readers: Mapping[Layer, int]
    """Each layer, with the axis of its weights that goes with the channels."""
    scale: Callable[[Array], None]
    """Multiplies the activation's channels."""

    def even_out(self, scheme: Scheme) -> None:
        """Turns down the loud channels, if those that were observed are worth it."""
        layers = [
            Weighting(_weights_of(layer).astype(np.float32, copy=False), axis, layer.summed_axes)
            for layer, axis in self.readers.items()
        ]
        divisors = self.channels.divisors(layers, scheme.activation_bits, scheme.weight_bits)
        largest = limits(dtype_of(element_of(self.stats.input.type))).largest
        if divisors is None or any(
            np.abs(layer.values).max() * divisors.max() > largest for layer in layers
        ):
            return
        self.scale(1 / divisors)
        for layer, axis in self.readers.items():
            _scale_weights(layer, axis, divisors)


def balances(
    flow: Dataflow, layers: Sequence[Layer], floats: FloatReaders, scheme: Scheme
) -> Iterator[Balance]:
    """Finds them in a function that has its `quant.stats`."""
    readers = defaultdict[tuple[StatisticsOp, int], dict[Layer, int]](dict)
    paths = defaultdict[tuple[StatisticsOp, int], set[Operation]](set)
    for layer in layers:
        if (axes := _channel_axes(layer)) and (source := _source(layer.input.value, axes[0])):
            stats, axis, moves = source
            readers[stats, axis][layer] = axes[1]
            paths[stats, axis].update(moves)
    by_total = {layer.total: layer for layer in layers}
    for (stats, axis), reading in readers.items():
        loops = {layer.loop.op for layer in reading}
        if not _is_only_read_by({stats, *paths[stats, axis]}, loops):
            continue
        origin, scale = floats.origin(flow, stats.input), None
        # An input that no float op reads may be wanted as codes, by a core without floats.
        is_shared = origin is Origin.ARGUMENT and is_optional(defining_op(stats.input))
        if origin is Origin.FLOATS or (is_shared and scheme.has_float_sums):
            scale = partial(_scale_floats, stats, axis, [])
        elif origin is Origin.SUMS and (layer := _producer(flow, stats.input, by_total)):
            scale = partial(_scale_outputs, layer) if layer.total_axis == axis else None
        elif scheme.has_float_sums and all(_gives_floats(layer) for layer in reading):
            marks = _marks_since_products(flow, stats, floats)
            scale = partial(_scale_floats, stats, axis, marks) if marks else None
        if scale:
            yield Balance(stats, Channels(axis), reading, scale)


def _channel_axes(layer: Layer) -> tuple[int, int] | None:
    """The axes of the input and of the weights that go together, if just one pair does."""
    inputs, weights = (layer.loop.loops_of(use.number) for use in (layer.input, layer.weights))
    sizes = shape_of(layer.weights.value.type)
    pairs = [
        (inputs.index(loop), axis)
        for axis, loop in enumerate(weights)
        if loop is not None and loop in inputs and sizes[axis] > 1
    ]
    return pairs[0] if len(pairs) == 1 else None


def _source(value: SSAValue, axis: int) -> tuple[StatisticsOp, int, list[Operation]] | None:
    """Follows an axis back through moves to a `quant.stats`. Also gives the moves."""
    moves: list[Operation] = []
    while not isinstance(op := defining_op(value), StatisticsOp):
        if op is None or kind_of(op) is not Kind.MOVE or (move := Move.of(op)) is None:
            return None
        if is_unranked(move.sources[0].type):
            return None
        axes = {after: before for before, after in move.axis_map.items()}
        before, after = shape_of(move.sources[0].type), shape_of(value.type)
        if move.kind is Movement.RESHAPE and before[-1:] == after[-1:]:
            axes[len(after) - 1] = len(before) - 1
        if axis not in axes:
            return None
        value, axis = move.sources[0], axes[axis]
        moves.append(op)
    return op, axis, moves


def _is_only_read_by(ops: set[Operation], others: set[Operation]) -> bool:
    """Whether the results of `ops` go nowhere but to each other and to `others`."""
    return all(
        reader in ops or reader in others for op in ops for reader in readers_of(op.results[0])
    )


def _producer(flow: Dataflow, value: SSAValue, by_total: Mapping[SSAValue, Layer]) -> Layer | None:
    """The layer whose weights and bias scale `value`, as they do through a ReLU, and no other."""
    steps: list[Operation] = []
    while len(readers_of(value)) == 1 and value not in by_total:
        op = defining_op(value)
        if op is None or kind_of(op) is not Kind.ELEMENTWISE or len(flow.inputs(op)) != 1:
            return None
        (value,), loop = flow.inputs(op), Structured.of(op)
        if loop and loop.maps[loop.inputs.index(value)] != loop.maps[-1]:
            return None
        steps += scalar_ops(op)
    layer = by_total.get(value)
    if layer is None or len(readers_of(value)) != 1 or len(layer.channel_axes) != 1:
        return None
    start = layer.loop.outputs[0]
    is_start = layer.bias is not None and layer.bias.op in (layer.loop.op, start.owner)
    if not is_start and splat_of(start) != 0:
        return None
    expected = [arith.AddfOp] if layer.bias and not is_start else []
    return layer if [type(s) for s in steps if not _keeps_scale(s)] == expected else None


def _keeps_scale(step: Operation) -> bool:
    if picks_greater(step) is not None:
        return any(splat_of(bound) == 0 for bound in step.operands[-2:])
    return isinstance(step, arith.ConstantOp | arith.CmpfOp | arith.ExtFOp | arith.TruncFOp)


def _gives_floats(layer: Layer) -> bool:
    op = layer.loop.op
    while not isinstance(op, StatisticsOp) and op.results:
        if len(readers := readers_of(op.results[0])) != 1:
            return False
        (op,) = readers
    return is_optional(op)


def _marks_since_products(
    flow: Dataflow, stats: StatisticsOp, floats: FloatReaders
) -> list[StatisticsOp]:
    """The quantizers inside an activation function or a gate that only products feed."""
    ops: set[Operation] = set()
    marks, pending = list[StatisticsOp](), [stats.input]
    while pending:
        if (op := defining_op(pending.pop())) in ops:
            continue
        if op is None or not (isinstance(op, StatisticsOp) or kind_of(op) is Kind.ELEMENTWISE):
            return []
        ops.add(op)
        if isinstance(op, StatisticsOp):
            marks.append(op)
        if len(ops) > _MAX_GATE_OPS:
            return []
        if not isinstance(op, StatisticsOp) or floats.origin(flow, op.input) is not Origin.SUMS:
            pending += flow.inputs(op)
    return marks if _is_only_read_by(ops, {stats}) else []


def _scale_floats(
    stats: StatisticsOp, axis: int, marks: Sequence[StatisticsOp], factors: Array
) -> None:
    """Multiplies before the quantizer, with no rounding at `marks`."""
    for op in marks:
        make_optional(op)
    emit, element = Emitter.before(stats), element_of(stats.input.type)
    vector = emit.tensor_constant(factors.astype(dtype_of(element)), element)
    stats.operands[0] = emit.elementwise(stats.input, element, Emitter.mul, Indexed(vector, [axis]))


def _scale_outputs(layer: Layer, factors: Array) -> None:
    _scale_weights(layer, layer.channel_axes[0], factors)
    if layer.bias:
        bias = value_of(layer.bias.value)
        _set_constant(layer.bias, bias * factors.reshape(bias.shape))


def _weights_of(layer: Layer) -> Array:
    return value_of(cast(StatisticsOp, layer.weights.value.owner).input)


def _scale_weights(layer: Layer, axis: int, factors: Array) -> None:
    stats, weights = cast(StatisticsOp, layer.weights.value.owner), _weights_of(layer)
    weights = weights * along(factors.astype(np.float32), axis, weights.ndim)
    _set_constant(OperandUse(stats, 0), weights)
    stats.layer_stats = dense_from_array(np.array([weights.min(), weights.max()]), f32)


def _set_constant(use: OperandUse, values: Array) -> None:
    old, emit = use.value, Emitter.before(use.op)
    # The split of a filter into groups stays, since it tells which axis has the channels.
    split = old.owner if isinstance(old.owner, tensor.ExpandShapeOp) else None
    like, element = split.src if split else old, element_of(old.type)
    values = values.reshape(shape_of(like.type)).astype(dtype_of(element), copy=False)
    new = emit.tensor_constant(values, element)
    use.set(emit.value(split.clone({like: new})) if split else new)
    erase_unused([old])

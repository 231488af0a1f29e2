"""Replacing a function's statistics, weights and biases by typed casts."""

from collections.abc import Iterable, Mapping
from typing import cast

import numpy as np
from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import AnyFloat, UnitAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.constants import value_of
from quantdialect.analysis.dataflow import Dataflow, readers_of
from quantdialect.builder.editing import erase_unused, interpose, replace
from quantdialect.builder.emitter import Emitter, reassociation_of
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.values import attribute_value, defining_op, live_ops
from quantdialect.builder.windows import add_bias
from quantdialect.dialect import (
    DequantizeCastOp,
    QuantizeCastOp,
    StatisticsOp,
    StorageCastOp,
    UniformQuantizedType,
)
from quantdialect.dialect.base import ARITHMETIC_TYPES, flag
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.frontends.marks import CALIBRATED_MARK, comes_from_onnx
from quantdialect.params import Storage
from quantdialect.params.floats import all_normal
from quantdialect.passes.calibration.activations import activation_types, bits_of, grid_source
from quantdialect.passes.calibration.dynamic import quantize_inputs
from quantdialect.passes.calibration.embeddings import (
    Embedding,
    embeddings_of,
    narrow_heads,
    tie_unkept_weights,
    unmarked,
)
from quantdialect.passes.calibration.float_readers import is_optional
from quantdialect.passes.calibration.kept import give_floats_to_kept, spare_kept
from quantdialect.passes.calibration.layers import Layer, layers_of
from quantdialect.passes.calibration.recording import FLOATS, INPUT_MEANS, QUANTIZED_INPUT_MEANS
from quantdialect.passes.calibration.scheme import Scheme
from quantdialect.passes.calibration.weights import Weights, block_length, in_blocks, per_channel
from quantdialect.passes.quant_lowering.casts import uniform_element
from quantdialect.rewriting.casts import cast_pair
from quantdialect.rewriting.offered_grids import ARGUMENTS, RESULTS, offer_grid
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import blame
from quantdialect.support.elements import dtype_of

_LARGEST_BIAS = 2**30
"""The largest code of a bias, which leaves half of an i32 for the sum of products."""


def convert(function: func.FuncOp, scheme: Scheme) -> dict[Operation, Operation]:
    """
    Puts in the casts. Maps each `quant.stats`, or else layer, to its `qcast` or `dcast`, and each
    run-time quantizer to itself.
    """
    block = function.body.block
    kept = tie_unkept_weights(block, scheme)
    in_floats = {*kept, *_drop_floats(Dataflow(block), scheme)}
    if scheme.has_float_sums:
        _drop_optional(function, scheme)
    guards = spare_kept(Dataflow(block), kept) if kept else set[StatisticsOp]()
    flow = Dataflow(block)
    types = activation_types(flow, scheme)
    made = _convert_weights(flow, types, in_floats, scheme)
    _requantize_results(flow, types)
    for stats, type in types.items():
        emit = Emitter.before(stats)
        made[stats] = qcast = emit.insert(QuantizeCastOp(stats.input, type))
        qcast.keeps_floats = flag(stats in guards)
        replace(stats, emit.value(DequantizeCastOp(qcast)))
    if kept:
        give_floats_to_kept(Dataflow(block), kept)
    if comes_from_onnx(function):
        function.attributes[CALIBRATED_MARK] = UnitAttr()
    return made


def _drop_floats(flow: Dataflow, scheme: Scheme) -> set[Operation]:
    """Drops the statistics of what stays in floats. Gives the ops whose weights those are."""
    readers: set[Operation] = set()
    for op in [op for op in flow.block.ops if isinstance(op, StatisticsOp)]:
        is_weights = op.input in flow.constant
        if bits_of(op, 8) == FLOATS or not (is_weights or scheme.is_static):
            readers.update(readers_of(op.result) if is_weights else ())
            replace(op, op.input)
    return readers


def _convert_weights(
    flow: Dataflow,
    types: Mapping[StatisticsOp, UniformQuantizedType],
    in_floats: set[Operation],
    scheme: Scheme,
) -> dict[Operation, Operation]:
    made: dict[Operation, Operation] = {}
    embeddings = [each for each in embeddings_of(flow, scheme) if each.gather not in in_floats]
    tables = {each.constant for each in embeddings if scheme.has_float_sums}
    shared: dict[tuple[SSAValue, int], DequantizeCastOp] = {}
    """The casts whose codes a table can use too."""
    with_bytes: list[Layer] = []
    heads = {layer.loop.op for layer in narrow_heads(flow, scheme)}
    for layer in layers_of(flow):
        weights, op = layer.weights.value, layer.loop.op
        if element_of(weights.type) not in ARITHMETIC_TYPES or op in in_floats:
            continue
        source, constant = grid_source(flow, layer.input.value), unmarked(weights)
        key = weights.owner if isinstance(weights.owner, StatisticsOp) else op
        bits = bits_of(key, 8 if op in heads else scheme.weight_bits)
        with blame(op, "cannot be quantized"):
            made[key] = dcast = _convert_layer(layer, source and types[source], bits, scheme)
        if constant in tables and layer.channel_axes == [0]:
            shared[constant, bits] = dcast
        with_bytes += [layer] * (bits == 8)
    for each in embeddings:
        key = each.table.owner if isinstance(each.table.owner, StatisticsOp) else each.gather
        bits = max(bits_of(key, scheme.weight_bits), each.least_bits)
        with blame(each.gather, "cannot be quantized"):
            dcast = _convert_embedding(each, bits, scheme, shared.get((each.constant, bits)))
        made[key] = shared[each.constant, bits] = dcast
    erase_unused(each.table for each in embeddings)
    _share_codes(flow.block, made.values())
    return made | {op: op for op in quantize_inputs(with_bytes if scheme.dynamic else ())}


def _share_codes(block: Block, dcasts: Iterable[Operation]) -> None:
    """Leaves one constant for the layers and tables that have the same codes."""
    constants = {_codes_of(op).owner for op in dcasts}
    firsts: dict[Attribute, SSAValue] = {}
    for op in [op for op in block.ops if op in constants and isinstance(op, arith.ConstantOp)]:
        if (first := firsts.setdefault(op.value, op.result)) is not op.result:
            replace(op, first)


def _drop_optional(function: func.FuncOp, scheme: Scheme) -> None:
    """Drops the quantizers that buy nothing. Arguments and results note the grid that they had."""
    if not (optional := list(filter(is_optional, live_ops(function, StatisticsOp)))):
        return
    flow = Dataflow(function.body.block)
    types = activation_types(flow, scheme)
    for number, value in enumerate(cast(Operation, flow.block.last_op).operands):
        if (source := grid_source(flow, value)) and is_optional(source):
            offer_grid(function, RESULTS, number, types[source])
    for op in optional:
        if isinstance(op.input, BlockArgument):
            offer_grid(function, ARGUMENTS, op.input.index, types[op])
        replace(op, op.input)


def _requantize_results(flow: Dataflow, types: Mapping[StatisticsOp, UniformType]) -> None:
    """Adds casts that change no code, so that a last pool or reshape is also done on codes."""
    end = cast(Operation, flow.block.last_op)
    for number, value in enumerate(end.operands):
        source = grid_source(flow, value)
        if source and source in types and source is not value.owner:
            emit = Emitter(InsertPoint.before(end), cast(Operation, value.owner).location)
            end.operands[number] = cast_pair(emit, value, types[source])


def _convert_layer(
    layer: Layer, input: UniformQuantizedType | None, bits: int, scheme: Scheme
) -> DequantizeCastOp:
    old = view = layer.weights.value
    stats = defining_op(old)
    view = stats.input if isinstance(stats, StatisticsOp) else view
    means, later_means = (_means(stats, name) for name in (INPUT_MEANS, QUANTIZED_INPUT_MEANS))
    scheme.check_width("weights", bits, scheme.target.weight_widths)
    expressed = cast(AnyFloat, element_of(view.type))
    values = value_of(view).astype(np.promote_types(dtype_of(expressed), np.float32))
    bias = value_of(layer.bias.value).astype(np.float64).ravel() if layer.bias else None
    if not np.isfinite(values).all() or (bias is not None and not np.isfinite(bias).all()):
        raise ValueError("its weights or its bias hold NaN or an infinity")

    stored, channels = _stored(layer, view)
    matrix = values.reshape(shape_of(stored.type))
    summed = [axis for axis in range(matrix.ndim) if axis not in channels]
    longest = max(summed, key=matrix.shape.__getitem__, default=None)
    row = matrix.shape[summed[0]] if (matrix.ndim, len(summed)) == (2, 1) else None
    wanted = scheme.weight_block(bits, input is not None, row)
    length = block_length(matrix.shape[longest], wanted) if wanted and longest is not None else None
    # With 16-bit weights the sums' unit is too small for an i32, and blocks have no one unit.
    has_unit = input is not None and not length and bits <= 8 and len(channels) <= 1
    input_scale = input.scale if input and has_unit else None
    if length and longest is not None:
        weights = in_blocks(matrix, bits, expressed, longest, length)
    else:
        floor = np.zeros(1)
        if input_scale and bias is not None:
            floor = np.abs(bias) / (input_scale * _LARGEST_BIAS)
        weights = per_channel(matrix, bits, expressed, channels[-1] if channels else None, floor)

    emit = Emitter.before(layer.loop.op)
    dcast = _dequantized(emit, weights.codes, weights.type)
    reshape = None if stored is view else cast(Operation, view.owner).clone({stored: dcast.result})
    layer.weights.set(emit.value(reshape) if reshape else dcast.result)
    erase_unused([old])
    if means is not None and layer.total_axis is not None:
        # The bias makes up for what the layer's sums lose on average.
        later_means = means if later_means is None else later_means
        lost = values * means - weights.restored.reshape(values.shape) * later_means
        bias = lost.sum(layer.summed_axes, np.float64).ravel() + (0 if bias is None else bias)
    if bias is not None:
        _set_bias(layer, bias, weights, input_scale)
    return dcast


def _convert_embedding(
    embedding: Embedding, bits: int, scheme: Scheme, twin: DequantizeCastOp | None
) -> DequantizeCastOp:
    """`twin` gives the same matrix to a layer, or to another gather."""
    if twin is None:
        type, codes, _ = embedding.weights(bits, scheme)
    else:
        type, codes = uniform_element(twin.input), value_of(_codes_of(twin))
    dcast = _dequantized(Emitter.before(embedding.gather), codes, type)
    # A product may read the rows as they are, and is then a float layer on purpose.
    dcast.keeps_floats = flag(not scheme.is_static)
    embedding.set_table(dcast.result)
    return dcast


def _codes_of(dcast: Operation) -> SSAValue:
    return cast(StorageCastOp, dcast.operands[0].owner).input


def _means(stats: Operation | None, name: str) -> Array | None:
    attr = stats.attributes.get(name) if isinstance(stats, StatisticsOp) else None
    return attr and attribute_value(attr)


def _stored(layer: Layer, view: SSAValue) -> tuple[SSAValue, list[int]]:
    """The weights before their channels are split into groups, and their axes of channels."""
    if isinstance(split := view.owner, tensor.ExpandShapeOp):
        shape = shape_of(view.type)
        for axis, group in enumerate(reassociation_of(split)):
            if layer.channel_axes and [a for a in group if shape[a] > 1] == layer.channel_axes:
                return split.src, [axis]
    return view, layer.channel_axes


def _dequantized(emit: Emitter, codes: Array, type: UniformType) -> DequantizeCastOp:
    constant = emit.tensor_constant(codes.astype(dtype_of(type.storage_type)), type.storage_type)
    return emit.insert(DequantizeCastOp(emit.insert(StorageCastOp(constant, type))))


def _set_bias(layer: Layer, bias: Array, weights: Weights, input_scale: float | None) -> None:
    """Stores `bias` as i32 codes in the unit of the sums, or as floats if no unit holds it."""
    like = layer.bias.value if layer.bias else layer.total
    expressed = cast(AnyFloat, element_of(like.type))
    shape = shape_of(like.type) if layer.bias else bias.shape
    emit = (
        Emitter.before(layer.bias.op) if layer.bias else Emitter.after(cast(Operation, like.owner))
    )
    units = (input_scale or 0) * weights.type.scale_array.ravel()
    if (
        all_normal(units, dtype_of(expressed))
        and np.abs(codes := np.rint(bias / units)).max() < 2**31
    ):
        axis = shape.index(bias.size) if bias.size > 1 else None
        type = uniform_type(Storage.signed(32), expressed, units, 0, axis)
        vector = _dequantized(emit, codes.reshape(shape), type).result
    else:
        vector = emit.tensor_constant(bias.reshape(shape).astype(dtype_of(expressed)), expressed)
    if layer.bias:
        layer.bias.set(vector)
        erase_unused([like])
        return
    channels = cast(int, layer.total_axis)
    interpose(like, lambda total: add_bias(emit, total, vector, channels, expressed))

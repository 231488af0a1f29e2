"""Block weights are dequantized inside the loop that reads them, so they never exist as floats."""

from collections.abc import Iterator
from functools import cache, partial

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.reductions import Product, reduction_of
from quantdialect.analysis.signs import signs_applied_to
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter, Indexed, whole
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect import DequantizeCastOp, StorageCastOp, UniformQuantizedSubChannelType
from quantdialect.dialect.uniform import UniformType
from quantdialect.passes.quant_lowering.casts import uniform_element
from quantdialect.passes.quant_lowering.packed_weights import PackedWeights, can_be_packed
from quantdialect.text.dense import dense_from_array


def sink_block_weights(op: DequantizeCastOp) -> None:
    """Moves the `dcast` of a constant matrix into each product and gather that uses it."""
    quantized, cast = element_of(op.input.type), defining_op(op.input)
    if not isinstance(quantized, UniformQuantizedSubChannelType) or op.kernel is not None:
        return
    constant = defining_op(cast.input) if isinstance(cast, StorageCastOp) else None
    if not isinstance(constant, arith.ConstantOp) or len(shape_of(op.input.type)) != 2:
        return
    codes = constant.value
    if not isinstance(codes, DenseIntOrFPElementsAttr):
        # A resource is hex text, which is better decoded once than for each piece.
        if (values := constant_value(constant.result)) is None:
            return
        codes = dense_from_array(values, quantized.storage_type)
    for axis in (0, 1):
        if op.parent is not None and can_be_packed(codes, uniform_element(op.input), axis):
            _sink_along(op, codes, quantized, axis)


def _sink_along(
    op: DequantizeCastOp, codes: DenseIntOrFPElementsAttr, quantized: UniformType, axis: int
) -> None:
    _, size = quantized.blocks()[axis]
    matrix, signs = signs_applied_to(op.result, axis, size) or (op.result, None)
    weights = cache(partial(PackedWeights.of, Emitter.before(op), codes, quantized, axis, signs))
    for user, view, along in list(_readers(matrix, axis)):
        emit = Emitter.before(user)
        if isinstance(user, tensor.ExtractOp):
            replace(user, _element(emit, weights(), user.indices[1 - along], user.indices[along]))
        elif isinstance(found := reduction_of(user), Product) and _is_layer(found, view, along):
            loop = found.loop
            replace(user, _product(emit, loop.inputs[0], weights(), loop.outputs[0]))


def _readers(view: SSAValue, along: int) -> Iterator[tuple[Operation, SSAValue, int]]:
    """Looks through transposes, and through slices that cut off the end of the last block."""
    for user in dict.fromkeys(use.operation for use in view.uses):
        if isinstance(user, linalg.TransposeOp) and user.inputs[0] is view:
            yield from _readers(user.results[0], user.permutation.get_values().index(along))
        elif isinstance(user, tensor.ExtractSliceOp) and _only_shortens(user, along):
            yield from _readers(user.result, along)
        else:
            yield user, view, along


def _only_shortens(op: tensor.ExtractSliceOp, axis: int) -> bool:
    before, after = shape_of(op.source.type), shape_of(op.result.type)
    offsets, strides = op.static_offsets.get_values(), op.static_strides.get_values()
    if offsets != (0, 0) or strides != (1, 1) or len(after) != 2 or DYNAMIC in after:
        return False
    return before[1 - axis] == after[1 - axis]


def _element(emit: Emitter, weights: PackedWeights, row: SSAValue, column: SSAValue) -> SSAValue:
    *_, run = shape_of(weights.bytes.type)
    block, runs_before = emit.div(column, run * weights.lanes), emit.div(column, run)
    byte = emit.scalar(weights.bytes, row, block, emit.apply(arith.RemUIOp, column, run))
    lane = emit.bit_and(runs_before, weights.lanes - 1)
    scale, zero = (emit.scalar(t, row, block) for t in (weights.scales, weights.zero_points))
    return weights.weight(emit, byte, lane, scale, zero)


def _is_layer(product: Product, view: SSAValue, along: int) -> bool:
    """Whether the product is `y[..., n] += x[..., k] * view[n, k]`, with k along the blocks."""
    loop = product.loop
    if len(loop.inputs) != 2 or loop.inputs[1] is not view or loop.inputs[0] is view:
        return False
    *leading, n, k = range(max(loop.loops, 2))
    expected = [[*leading, k], [n, k] if along else [k, n], [*leading, n]]
    is_matmul = [*map(loop.loops_of, range(3))] == expected
    return is_matmul and shape_of(loop.inputs[0].type)[-1] != DYNAMIC


def _product(emit: Emitter, x: SSAValue, weights: PackedWeights, output: SSAValue) -> SSAValue:
    _, blocks, run = shape_of(weights.bytes.type)
    *sizes, length = shape_of(x.type)
    missing = blocks * weights.lanes * run - length
    x = emit.pad(x, [0] * (len(sizes) + 1), [*[0] * len(sizes), missing], 0)
    groups = [[emit.size(x, axis)] for axis in range(len(sizes))]
    x = emit.expand(x, [*groups, [blocks, weights.lanes, run]])
    loops = len(shape_of(output.type)) + 3
    *leading, n, block, lane, j = range(loops)

    def body(
        emit: Emitter, x: SSAValue, byte: SSAValue, scale: SSAValue, zero: SSAValue, total: SSAValue
    ) -> SSAValue:
        weight = weights.weight(emit, byte, emit.loop_index(lane), scale, zero)
        return emit.add(total, emit.mul(*(emit.convert(f, total.type) for f in (x, weight))))

    inputs = [
        Indexed(x, [*leading, block, lane, j]),
        Indexed(weights.bytes, [n, block, j]),
        Indexed(weights.scales, [n, block]),
        Indexed(weights.zero_points, [n, block]),
    ]
    return emit.loop(inputs, whole(output), body, loops)

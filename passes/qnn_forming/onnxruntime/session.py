"""Prepares a module so that forming gives the bits of ONNX Runtime's default session."""

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.broadcasting import mapped
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.values import all_ops, constant_value, defining_op
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, UniformQuantizedPerAxisType
from quantdialect.dialect.base import flag
from quantdialect.dialect.binding import mark_inexact
from quantdialect.dialect.onnx_nodes import NODE_MARK
from quantdialect.passes.fold_quant_constants import FoldQuantConstantsPass
from quantdialect.passes.qnn_forming.float_layers import float_products
from quantdialect.passes.qnn_forming.former import QnnFormer
from quantdialect.passes.qnn_forming.onnxruntime import rewrites
from quantdialect.passes.qnn_forming.onnxruntime.graph import DEQUANTIZE, GraphNode, read_graph
from quantdialect.passes.qnn_forming.onnxruntime.groups import (
    KERNELS,
    LAYERS,
    SEE_THE_SIGN,
    SessionLayer,
    Side,
    before_padding,
    rounding_block_of,
    sink,
    source,
)
from quantdialect.passes.qnn_forming.onnxruntime.limits import why_floats_differ, why_layout_matters
from quantdialect.passes.qnn_forming.onnxruntime.unmarked import restore_marks
from quantdialect.passes.qnn_forming.sums import FormingState
from quantdialect.rewriting.casts import codes_of
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import blame
from quantdialect.support.runtime_registry import ONNXRUNTIME


class Session:
    """What the session does with each node of a module that comes from ONNX."""

    def __init__(self, module: ModuleOp, forming: FormingState):
        self._module, self._forming = module, forming
        self._kernels: list[Operation] = []
        """The last op of each group that must become an integer kernel."""
        self._settled: set[GraphNode] = set()
        self._nodes: list[GraphNode] = []

    def prepare(self, ctx: Context) -> None:
        """Rewrites the module as the session does, and marks what cannot have its bits."""
        restore_marks(self._module)
        rewrites.drop_neutral_ops(self._module)
        rewrites.merge_double_pairs(self._module)
        self._nodes = read_graph(self._module)
        for node in self._nodes:
            # Casts that a pass has put in since are no part of the model's graph.
            is_intact = not any(isinstance(op, QuantizeCastOp) for op in node.ops)
            if node.kind != DEQUANTIZE and is_intact and node.inputs and node not in self._settled:
                with blame(node.ops[0], "cannot be fused"):
                    self._visit(node)
        if self._nodes:
            FoldQuantConstantsPass(dequantize=False).apply(ctx, self._module)

    def finish(self, former: QnnFormer) -> None:
        """Settles the ops that `former` has left in floats."""
        for op in self._kernels:
            if op.parent is not None:
                reason = former.reasons.get(op, "its scales or its attributes are unusual")
                _refuse(op, f"its integer kernel is not reproduced, since {reason}")
        # A product that comes from no graph is taken for a MatMul, or for a ConvInteger.
        known = {op for node in self._nodes for op in node.ops}
        former.form_real_sums(self._module, set(float_products(self._module)) - known)
        if self._nodes:
            self._forget_the_graph()

    def _forget_the_graph(self) -> None:
        """What is in floats now must stay so if the module is formed again."""
        for op in all_ops(self._module):
            op.attributes.pop(NODE_MARK, None)
            if isinstance(op, QuantizeCastOp) and defining_op(op.input):
                op.keeps_floats = flag(True)

    def _visit(self, node: GraphNode) -> None:
        if cause := why_layout_matters(node):
            _refuse(node.ops[0], cause)
        if node.kind in LAYERS and self._joins_layer(layer := SessionLayer.of(node)):
            self._settled.add(layer.last)
        elif node.kind in KERNELS and self._joins_group(node):
            self._kernels.append(node.ops[0])
        elif cause := why_floats_differ(node):
            _refuse(node.ops[0], cause)
        # The float sigmoid is the very function that fills its kernel's table.
        elif node.computes and node.kind != "Sigmoid":
            self._forming.in_floats.update(node.ops)
            if block := _rounding_block(node):
                x = node.inputs[0].inputs[0] if node.fact("transA") else node.inputs[0]
                emit = _before_readers(x, reader := _reader_of(x, node))
                reader.replace_input(x, rewrites.rounded_in_blocks(emit, x.result, block))

    def _joins_group(self, node: GraphNode) -> bool:
        is_pool = node.kind == "AveragePool"
        inputs = [before_padding(node.inputs[0])] if is_pool else node.inputs
        sides = [side for side in (*map(source, inputs), sink(node)) if side and side.is_per_tensor]
        storages = {side.storage for side in sides}
        has_one_type = len(storages) == 1 or node.kind == "Sigmoid"
        if len(sides) <= len(inputs) or not storages <= {"i8", "u8"} or not has_one_type:
            return False
        if is_pool and node.fact("count_include_pad"):
            _count_all_padding(node)
        is_mixed = len({side.type.storage for side in sides}) > 1
        if is_mixed or (node.kind in SEE_THE_SIGN and storages == {"u8"}):
            _make_unsigned(node, inputs, sides)
        return True

    def _joins_layer(self, layer: SessionLayer) -> bool:
        (x, w, y), bias = layer.sides(), layer.bias
        rounds_constants = y is not None and layer.kind != "MatMul"
        rounds_bias = rounds_constants and bias is not None and _is_float_vector(bias)
        has_float_weights = not layer.weights.kind and layer.weights.is_constant
        rounds_weights = rounds_constants and has_float_weights and (rounds_bias or bias is None)
        alpha = layer.product.fact("alpha", 1)
        if x is None or not x.is_per_tensor or not (w or rounds_weights):
            return False
        if alpha <= 0 or layer.is_reversed:
            return False
        weights = w.storage if w else "i8"
        is_int8_gemm = layer.kind == "Gemm" and x.storage == weights == "i8"
        if not (is_int8_gemm or (x.storage == "u8" and weights in ("i8", "u8"))):
            return False
        if not (y.is_per_tensor and y.storage == x.storage if y else layer.may_give_floats):
            return False
        if w and not w.is_per_tensor and not _has_a_scale_for_each_output(layer, w):
            return False
        if bias and not (layer.has_plain_sum and (rounds_bias or _takes_bias(layer, x, w))):
            return False

        if w is None:
            rounded, type = rewrites.quantized_weights(layer.weights.result)
            _reader_of(layer.weights, layer.product).replace_input(layer.weights, rounded)
            w = Side(type, False)
        if bias:
            layer.last.replace_input(bias, _kernel_bias(layer, bias, _steps(x, w)))
        end = _without_alpha(layer, x, alpha) if alpha != 1 else layer.last.ops[0]
        self._kernels.append(end)
        if y is None:
            self._forming.real_results.add(end)
        return True


def _refuse(op: Operation, cause: str) -> None:
    mark_inexact(op, cause, ONNXRUNTIME)


def _rounding_block(node: GraphNode) -> int | None:
    if node.kind == "MatMulNBits" and node.fact("accuracy_level") == 4:
        return rounding_block_of(node)
    return SessionLayer.of(node).rounding_block() if node.kind in LAYERS else None


def _before_readers(input: GraphNode, node: GraphNode) -> Emitter:
    block = node.ops[0].parent
    assert block is not None
    readers = [op for op in node.ops if input.result in op.operands]
    return Emitter.before(
        readers[0] if len(readers) == 1 else min(readers, key=block.get_operation_index)
    )


def _reader_of(input: GraphNode, node: GraphNode) -> GraphNode:
    """Finds `node`, or the Pad or Transpose in front of it that the session has merged into it."""
    return node if input in node.inputs else next(n for n in node.inputs if input in n.inputs)


def _make_unsigned(node: GraphNode, inputs: list[GraphNode], sides: list[Side]) -> None:
    """Changes only the node's own view, so that the model's inputs and results keep their types."""
    for input, side in zip(inputs, sides, strict=False):
        if side.type.storage.is_signed:
            reader = _reader_of(input, node)
            emit = _before_readers(input, reader)
            reader.replace_input(input, rewrites.as_uint8(emit, input.result, side.type))
    if sides[-1].type.storage.is_signed:
        uses = set(node.result.uses)
        rounded = rewrites.as_uint8(Emitter.after(node.ops[0]), node.result, sides[-1].type)
        node.result.replace_uses_with_if(rounded, uses.__contains__)


def _count_all_padding(pool: GraphNode) -> None:
    """The kernel also counts the padding that `ceil_mode` adds."""
    division, window = pool.ops[0], pool.fact("window")
    mean = mapped(Emitter.before(division), division.operands[0], lambda e, x: e.div(x, window))
    pool.result.replace_all_uses_with(mean)
    pool.result, pool.ops[0] = mean, defining_op(mean) or division


def _is_float_vector(node: GraphNode) -> bool:
    return not node.kind and node.is_constant and len(node.shape) == 1


def _has_a_scale_for_each_output(layer: SessionLayer, w: Side) -> bool:
    axis = 0 if layer.kind == "Conv" or layer.transposes_weights else 1
    is_matrix = layer.kind == "Conv" or len(layer.weights.shape) == 2
    is_per_axis = isinstance(w.type, UniformQuantizedPerAxisType)
    return is_matrix and is_per_axis and list(w.type.blocks()) == [axis]


def _steps(x: Side, w: Side) -> Array:
    return (x.type.scale_array.astype(np.float32) * w.type.scale_array.astype(np.float32)).ravel()


def _takes_bias(layer: SessionLayer, x: Side, w: Side | None) -> bool:
    """A Gemm takes any int32 codes, and a Conv those whose grid is near that of its sums."""
    if w is None or not layer.bias or not (bias := source(layer.bias)) or bias.storage != "i32":
        return False
    steps, scales = _steps(x, w), bias.type.scale_array.ravel()
    if steps.size > 1 and layer.bias.shape[-1:] != steps.shape:
        return False
    is_near = bool((np.abs(scales - steps) <= 1e-6 + 0.01 * steps).all())
    return layer.kind == "Gemm" or (is_near and not bias.type.zero_point_array.any())


def _kernel_bias(layer: SessionLayer, bias: GraphNode, steps: Array) -> SSAValue:
    emit, cast = _before_readers(bias, layer.last), defining_op(bias.result)
    if isinstance(cast, DequantizeCastOp):
        codes = codes_of(emit, cast.input)
    else:
        codes = np.rint(constant_value(bias.result) / steps).astype(np.int32)
    return rewrites.bias_in_steps(emit, codes, steps, len(bias.shape) - 1)


def _without_alpha(layer: SessionLayer, x: Side, alpha: float) -> Operation:
    """The kernel rounds alpha into its input's scale. Gives the op that then ends the layer."""
    node, emit = layer.product, _before_readers(layer.input, layer.product)
    node.replace_input(
        layer.input, rewrites.with_scale_times(emit, layer.input.result, x.type, alpha)
    )
    node.result.replace_all_uses_with(node.ops[0].operands[0])
    return node.ops[1]

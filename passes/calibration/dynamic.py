"""Quantizers that find their grids at run time."""

from collections.abc import Iterable

from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.dataflow import readers_of
from quantdialect.analysis.reductions import Product, reduction_of
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of
from quantdialect.dialect import DequantizeOp, QuantizeOp
from quantdialect.passes.calibration.layers import Layer
from quantdialect.rewriting.dynamic import dense_channel_axis, quantize_dynamically


def quantize_inputs(layers: Iterable[Layer]) -> list[QuantizeOp]:
    """Quantizes the input of each dense f32 layer, once for all the layers that share it."""
    made: list[QuantizeOp] = []
    rounded: dict[SSAValue, SSAValue] = {}
    for layer in filter(_is_dense, layers):
        if (x := layer.input.value) not in rounded:
            emit = Emitter.before(layer.loop.op)
            made.append(op := quantize_dynamically(emit, x))
            rounded[x] = emit.value(DequantizeOp(op, op.scale, op.zero_point))
        layer.input.set(rounded[x])
    return made


def _is_dense(layer: Layer) -> bool:
    product = reduction_of(op := layer.loop.op)
    if not isinstance(product, Product) or product.lhs != layer.input.number:
        return False
    is_f32 = all(element_of(type) == f32 for type in op.operand_types)
    return is_f32 and dense_channel_axis(product) is not None


def with_input_quantizer(cast: Operation) -> list[Operation]:
    """A cast, and if it gives a layer's weights, that layer's run-time quantizer."""
    inputs = [x.owner for reader in readers_of(cast.results[0]) for x in reader.operands]
    codes = [op.input.owner for op in inputs if isinstance(op, DequantizeOp)]
    return [cast, *(op for op in codes if isinstance(op, QuantizeOp))]

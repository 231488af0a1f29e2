"""Dynamic quantization: a grid that is found at run time, and the products that can use one."""

from xdsl.dialects import math
from xdsl.dialects.builtin import f32, i8
from xdsl.ir import SSAValue

from quantdialect.analysis.reductions import Product
from quantdialect.builder.emitter import Emitter, whole
from quantdialect.builder.reductions import Accumulator, reduce
from quantdialect.builder.shapes import shape_of
from quantdialect.dialect import QuantizeOp


def quantize_dynamically(emit: Emitter, x: SSAValue) -> QuantizeOp:
    """
    Emits ONNX's DynamicQuantizeLinear: u8 codes on the grid that spans `x` and zero. As in ONNX
    Runtime, that of all zeros has the scale 1.
    """
    low, high = (
        reduce(emit, x, range(len(shape_of(x.type))), extreme(f32)._replace(start=0)).value
        for extreme in (Accumulator.minimum, Accumulator.maximum)
    )

    def step(emit: Emitter, low: SSAValue, high: SSAValue) -> SSAValue:
        return emit.select(emit.compare("oeq", low, high), 1, emit.div(emit.sub(high, low), 255))

    def code_of_zero(emit: Emitter, low: SSAValue, scale: SSAValue) -> SSAValue:
        code = emit.clamp(emit.sub(emit.constant(0, f32), emit.div(low, scale)), 0, 255)
        return emit.convert(emit.apply(math.RoundEvenOp, code), i8, is_signed=False)

    scale = emit.elementwise(low, f32, step, whole(high))
    zero_point = emit.elementwise(low, i8, code_of_zero, whole(scale))
    return emit.insert(QuantizeOp(x, scale, zero_point))


def dense_channel_axis(product: Product) -> int | None:
    """The axis of `n` in the `rhs` of `y[..., n] += lhs[..., k] * rhs[k, n]`, or `rhs[n, k]`."""
    lhs, rhs, result = map(product.loop.loops_of, (product.lhs, product.rhs, -1))
    if not product.is_matmul or product.batch or len(product.summed) != 1 or not result:
        return None
    (k,), (*leading, n) = product.summed, result
    return rhs.index(n) if lhs == [*leading, k] and rhs in ([k, n], [n, k]) else None

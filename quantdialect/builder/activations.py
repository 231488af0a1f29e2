"""The scalar bodies of activations that several frontends and passes emit."""

import math

from xdsl.dialects import arith
from xdsl.dialects import math as math_ops
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Body, Emitter
from quantdialect.builder.scalars import Operand


def logistic(emit: Emitter, x: SSAValue) -> SSAValue:
    """
    Emits `1 / (1 + exp(-x))` in the type of `x`. The runtimes' kernels for codes round differently,
    so each has its own in `semantics/runtimes/`.
    """
    below = emit.add(emit.apply(math_ops.ExpOp, emit.apply(arith.NegfOp, x)), 1)
    return emit.div(emit.constant(1, x.type), below)


def gelu(emit: Emitter, x: SSAValue, is_by_tanh: bool) -> SSAValue:
    """Emits `x` times the normal distribution at `x`, or times its approximation by tanh."""
    if is_by_tanh:
        cubic = emit.add(x, emit.mul(emit.mul(emit.mul(x, x), x), 0.044715))
        step = emit.apply(math_ops.TanhOp, emit.mul(cubic, math.sqrt(2 / math.pi)))
    else:
        step = emit.apply(math_ops.ErfOp, emit.mul(x, math.sqrt(0.5)))
    return emit.mul(emit.mul(x, 0.5), emit.add(step, 1))


def clamping(low: Operand | None, high: Operand | None, is_signed: bool = True) -> Body:
    """
    The body `min(max(x, low), high)`, without a bound that is None or infinite. It keeps a NaN,
    whereas `Emitter.clamp`, which comes before a conversion to integers, gives `low`.
    """

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        x = x if low is None or low == -math.inf else emit.max(x, low, is_signed)
        return x if high is None or high == math.inf else emit.min(x, high, is_signed)

    return body

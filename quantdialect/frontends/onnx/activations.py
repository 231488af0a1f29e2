"""Activation functions. Those that are not here come from their definitions in the standard."""

from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from quantdialect.builder.activations import clamping, gelu, logistic
from quantdialect.builder.arithmetic import compare, negate
from quantdialect.builder.broadcasting import mapped
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scalars import Operand, is_float_type
from quantdialect.frontends.onnx.elementwise import each, real
from quantdialect.frontends.onnx.node import Converter, Node, Result
from quantdialect.params.floats import limits
from quantdialect.support.elements import dtype_of


def _clip(node: Node) -> SSAValue:
    low, high = (
        node.scalar(number) if node.has(number) else node.attributes.get(name)
        for number, name in ((1, "min"), (2, "max"))
    )
    if is_float_type(node.element()):
        # A missing bound is the last finite number.
        largest = limits(dtype_of(node.element())).largest
        low, high = -largest if low is None else low, largest if high is None else high
    return mapped(node.emit, node.input(0), clamping(low, high, node.is_signed))


def _softplus(emit: Emitter, _: Node, x: SSAValue) -> SSAValue:
    # This form cannot overflow.
    small = emit.apply(math_ops.ExpOp, negate(emit, emit.apply(math_ops.AbsFOp, x)))
    return emit.add(emit.max(x, 0), emit.apply(math_ops.Log1pOp, small))


def _ramp(emit: Emitter, x: SSAValue, slope: float, offset: float) -> SSAValue:
    return clamping(0, 1)(emit, emit.add(emit.mul(x, slope), offset))


def _hard_sigmoid(emit: Emitter, node: Node, x: SSAValue) -> SSAValue:
    return _ramp(emit, x, node.attribute("alpha", 0.2), node.attribute("beta", 0.5))


def _sloped(emit: Emitter, node: Node, x: SSAValue, slope: Operand) -> SSAValue:
    return emit.select(compare(emit, "lt", x, 0, node.is_signed), emit.mul(x, slope), x)


def _gelu(emit: Emitter, node: Node, x: SSAValue) -> SSAValue:
    return gelu(emit, x, node.choice("approximate", "none", ("none", "tanh")) == "tanh")


def _dropout(node: Node) -> list[Result]:
    if node.has(2) and node.known(2, "training_mode").any():
        raise ValueError("training mode is not supported")
    # Before opset 12, the standard does not say what the mask is outside training.
    if node.output_count == 1 or node.opset < 12:
        return [node.tensor(0)]
    return [node.tensor(0), node.emit.filled(node.emit.sizes(node.input(0)), 1, i1)]


CONVERTERS: dict[str, Converter] = {
    "Relu": lambda node: mapped(node.emit, node.input(0), lambda emit, x: emit.max(x, 0)),
    "Clip": _clip,
    "LeakyRelu": real(lambda emit, node, x: _sloped(emit, node, x, node.attribute("alpha", 0.01))),
    "PRelu": each(_sloped),
    "Sigmoid": real(lambda emit, _, x: logistic(emit, x)),
    "Softplus": real(_softplus),
    "HardSigmoid": real(_hard_sigmoid),
    "HardSwish": real(lambda emit, _, x: emit.mul(x, _ramp(emit, x, 1 / 6, 0.5))),
    "Gelu": real(_gelu),
    "com.microsoft.Gelu": real(_gelu),
    "Dropout": _dropout,
}

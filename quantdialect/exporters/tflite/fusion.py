"""Biases and activations of float layers, folded into the operator before them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from xdsl.ir import Operation

from quantdialect.frontends.tflite.reader import FileTensor, Operator
from quantdialect.frontends.tflite.schema import generated

Written = list[tuple[Operator, Operation]]
"""Operators in order, each with the op that it is a part of."""

_BIASED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_ACTIVATED = (*_BIASED, "ADD", "SUB", "MUL", "DIV")
_ACTIVATION = "FusedActivationFunction"


def fused(written: Written, outputs: Collection[FileTensor]) -> Written:
    reads = Counter([*outputs, *(x for operator, _ in written for x in operator.inputs)])
    makers: dict[FileTensor | None, tuple[Operator, Operation]] = {}
    for operator, op in written:
        x, (y,) = operator.inputs[0], operator.outputs
        if x in makers and reads[x] == 1 and (layer := _absorbed(makers[x][0], operator)):
            operator, op = replace(layer, outputs=[y]), makers.pop(x)[1]
        makers[y] = operator, op
    return [*makers.values()]


def _absorbed(layer: Operator, follower: Operator) -> Operator | None:
    (x,), (y,), kinds = layer.outputs, follower.outputs, generated.ActivationFunctionType
    if x.type != "FLOAT32" or x.shape != y.shape or layer.kind not in _ACTIVATED:
        return None
    activation, other = layer.options.get(_ACTIVATION, kinds.NONE), follower.inputs[-1]
    if follower.kind == "RELU" and activation == kinds.NONE:
        return replace(layer, options={**layer.options, _ACTIVATION: kinds.RELU})
    if other is None or other.data is None:
        return None
    if follower.kind == "MINIMUM" and activation == kinds.RELU and (other.data == 6).all():
        return replace(layer, options={**layer.options, _ACTIVATION: kinds.RELU6})
    if follower.kind != "ADD" or layer.kind not in _BIASED or activation != kinds.NONE:
        return None
    bias, is_vector = layer.inputs[2], other.data.size == other.shape[-1] == y.shape[-1]
    if not is_vector or (bias and (bias.data is None or bias.data.any())):
        return None
    bias = replace(other, shape=other.shape[-1:], data=other.data.ravel())
    return replace(layer, inputs=[*layer.inputs[:2], bias])

"""Normalizations. Their statistics are in f32 at least, and the result is rounded once."""

from collections.abc import Sequence

from onnx import TensorProto
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f64
from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import broadcasting, converted, mapped
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape, static_size
from quantdialect.builder.reductions import mean, promoted
from quantdialect.builder.shapes import format_shape
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.frontends.onnx.tensors import Computed, element_type


def _wide(node: Node) -> SSAValue:
    is_double = node.attribute("stash_type", 1) == TensorProto.DOUBLE
    return converted(node.emit, node.input(0), f64 if is_double else promoted(node.element()))


def _inverse_deviation(node: Node, variance: SSAValue) -> SSAValue:
    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        deviation = emit.apply(math_ops.SqrtOp, emit.add(x, node.attribute("epsilon", 1e-5)))
        return emit.div(emit.constant(1, x.type), deviation)

    return broadcasting(node.emit, body, variance)


def _mean_square(emit: Emitter, value: SSAValue, axes: Sequence[int]) -> SSAValue:
    return mean(emit, mapped(emit, value, lambda emit, x: emit.mul(x, x)), axes, True)


def _scaled(node: Node, value: SSAValue, *factors: SSAValue, bias: SSAValue | None) -> SSAValue:
    def body(emit: Emitter, x: SSAValue, *others: SSAValue) -> SSAValue:
        for factor in others[: len(factors)]:
            x = emit.mul(x, emit.convert(factor, x.type))
        if bias is not None:
            x = emit.add(x, emit.convert(others[-1], x.type))
        return emit.convert(x, node.element())

    operands = [*factors] if bias is None else [*factors, bias]
    return broadcasting(node.emit, body, value, *operands, element=node.element())


def _moments(node: Node, axes: Sequence[int]) -> tuple[SSAValue, SSAValue, SSAValue]:
    """The input less its mean, the mean and the variance. E[x^2] - E[x]^2 would cancel."""
    emit, value = node.emit, _wide(node)
    center = mean(emit, value, axes, True)
    centered = broadcasting(emit, Emitter.sub, value, center)
    return centered, center, _mean_square(emit, centered, axes)


def _standardized(
    node: Node, axes: Sequence[int], scale: SSAValue, bias: SSAValue | None
) -> list[SSAValue]:
    """The result, the mean, and one over the standard deviation."""
    centered, center, variance = _moments(node, axes)
    inverse = _inverse_deviation(node, variance)
    return [_scaled(node, centered, inverse, scale, bias=bias), center, inverse]


def _trailing_axes(node: Node) -> Sequence[int]:
    return range(node.axis(node.attribute("axis", -1)), node.rank)


def _layer(node: Node) -> list[SSAValue]:
    bias = node.input(2) if node.has(2) else None
    result, *statistics = _standardized(node, _trailing_axes(node), node.input(1), bias)
    stash = element_type(node.attribute("stash_type", 1))
    return [result, *(converted(node.emit, value, stash) for value in statistics)]


def _root_mean_square(node: Node) -> SSAValue:
    value = _wide(node)
    inverse = _inverse_deviation(node, _mean_square(node.emit, value, _trailing_axes(node)))
    # The result has the type of the scale.
    return _scaled(node.on(node.tensor(1)), value, inverse, node.input(1), bias=None)


def _per_channel(node: Node, value: SSAValue, rank: int) -> SSAValue:
    """A parameter that is indexed from axis 1 on, shaped to broadcast that way."""
    sizes = node.emit.sizes(value)
    return reshape(node.emit, value, [*sizes, *[1] * (rank - 1 - len(sizes))])


def _instance(node: Node) -> SSAValue:
    scale, bias = (_per_channel(node, node.input(number), node.rank) for number in (1, 2))
    return _standardized(node, range(2, node.rank), scale, bias)[0]


def _group(node: Node) -> SSAValue:
    emit, groups = node.emit, node.attributes["num_groups"]
    if node.rank < 2 or groups < 1 or static_size(node.shape()[1]) % groups:
        raise ValueError(f"shape {format_shape(node.shape())} cannot have {groups} groups")
    batch, _, *space = emit.sizes(node.input(0))
    channels = [groups, node.shape()[1] // groups]
    grouped = emit.expand(node.input(0), [[batch], channels, *([size] for size in space)])
    # Before opset 21, the channels of a group share their scale and their bias.
    shape = [groups, channels[1] if node.opset >= 21 else 1, *[1] * len(space)]
    scale, bias = (reshape(emit, node.input(number), shape) for number in (1, 2))
    result = _standardized(node.on(Computed(grouped)), range(2, node.rank + 1), scale, bias)[0]
    return emit.collapse(result, [1, 2, *[1] * len(space)])


def _mean_variance(node: Node) -> SSAValue:
    """Older opsets have no epsilon, as in ONNX Runtime. Equal values give 0 all the same."""
    epsilon = node.attribute("epsilon", 1e-9 if node.opset >= 29 else 0)
    axes = node.attribute("axes", [0, 2, 3]) or range(node.rank)
    centered, _, variance = _moments(node, node.axes(axes))

    def body(emit: Emitter, x: SSAValue, variance: SSAValue) -> SSAValue:
        deviation = emit.add(emit.apply(math_ops.SqrtOp, variance), epsilon)
        deviation = emit.select(emit.compare("oeq", deviation, 0), 1, deviation)
        return emit.convert(emit.div(x, deviation), node.element())

    return broadcasting(node.emit, body, centered, variance, element=node.element())


def _batch(node: Node) -> SSAValue:
    """One multiplication and one addition, by tables that are constants in any real model."""
    # Older opsets ask for training mode by having more outputs, even ones that are not used.
    if node.attribute("training_mode", 0) or node.output_count > 1:
        raise ValueError("training mode is not supported")
    if len(node.shape(1)) != (1 if node.attribute("spatial", 1) else node.rank - 1):
        raise ValueError(f"its scale cannot have the shape {format_shape(node.shape(1))}")
    wide = promoted(node.element())

    def tables(own: Node) -> list[SSAValue]:
        emit = own.emit
        scale, bias, center, variance = (converted(emit, v, wide) for v in own.all_inputs())
        factor = broadcasting(emit, Emitter.mul, _inverse_deviation(own, variance), scale)
        shift = broadcasting(
            emit, Emitter.sub, bias, broadcasting(emit, Emitter.mul, center, factor)
        )
        return [_per_channel(own, table, node.rank) for table in (factor, shift)]

    factor, shift = node.on(*node.on(*node.inputs[1:]).evaluate(tables)).all_inputs()
    return _scaled(node, _wide(node), factor, bias=shift)


CONVERTERS: dict[str, Converter] = {
    "LayerNormalization": _layer,
    "RMSNormalization": _root_mean_square,
    "SimplifiedLayerNormalization": _root_mean_square,
    "InstanceNormalization": _instance,
    "GroupNormalization": _group,
    "MeanVarianceNormalization": _mean_variance,
    "BatchNormalization": _batch,
}

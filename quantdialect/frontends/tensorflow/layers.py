"""TensorFlow's convolutions, matrix products, pooling and normalization."""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects import math
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, i32, i64
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from quantdialect.builder import reductions, windows
from quantdialect.builder.arithmetic import squared_difference
from quantdialect.builder.broadcasting import converted
from quantdialect.builder.contraction import einsum
from quantdialect.builder.emitter import Emitter, Indexed, static_shape, whole
from quantdialect.builder.matmul import matmul
from quantdialect.builder.movement import static_size
from quantdialect.builder.reductions import Accumulator, promoted
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import DYNAMIC, element_of, format_shape, merge_shapes, shape_of
from quantdialect.frontends.mlir.importers import Importers, Unsupported, attribute, ranked_operand
from quantdialect.frontends.tensorflow.sizes import known_sizes
from quantdialect.frontends.transposed_convolution import flipped, transposed_window
from quantdialect.rewriting.folding import folded


def float_operands(emit: Emitter, op: Operation, count: int | None = None) -> list[SSAValue]:
    """The first `count` operands, or all, which must have one float type."""
    values = [ranked_operand(emit, op, number) for number in range(count or len(op.operands))]
    return _of_one_float_type(values)


def number_operands(emit: Emitter, op: Operation, count: int | None = None) -> list[SSAValue]:
    """The same, but they may also be all i32 or all i64."""
    values = [ranked_operand(emit, op, number) for number in range(count or len(op.operands))]
    is_whole = {element_of(value.type) for value in values} in ({i32}, {i64})
    return values if is_whole else _of_one_float_type(values)


def _of_one_float_type(values: list[SSAValue]) -> list[SSAValue]:
    elements = [element_of(value.type) for value in values]
    if not all(map(is_float_type, elements)):
        raise Unsupported("it is imported only for floats")
    if len(set(elements)) > 1:
        raise ValueError(f"its operands mix {' and '.join(map(str, dict.fromkeys(elements)))}")
    return values


def _integers(op: Operation, name: str, count: int, default: int | None = None) -> list[int]:
    attr = op.get_attr_or_prop(name)
    if attr is None and default is not None:
        return [default] * count
    if not isa(attr, ArrayAttr[IntegerAttr]) or len(attr) != count:
        raise ValueError(f"its '{name}' must be a list of {count} integers")
    return [entry.value.data for entry in attr]


def _data_format(op: Operation) -> str:
    layout = attribute(op, "data_format", "NHWC")
    if layout not in ("NHWC", "NCHW", "NDHWC", "NCDHW"):
        raise Unsupported(f"its data_format is {layout}")
    return layout


def _layout(op: Operation, image: SSAValue) -> str:
    if len(shape_of(image.type)) != len(layout := _data_format(op)):
        raise Unsupported(f"{image.type} does not have the {len(layout)} axes of {layout}")
    return layout


def _spatial(op: Operation, name: str, layout: str, default: int | None = None) -> list[int]:
    values = _integers(op, name, len(layout), default)
    if values[layout.index("N")] != 1 or values[layout.index("C")] != 1:
        raise Unsupported(f"its '{name}' is not 1 along the batch and the channels")
    return [values[axis] for axis in windows.spatial_axes(layout)]


def _window(op: Operation, shape: Sequence[int], layout: str, sizes: list[int]) -> windows.Window:
    strides, dilations = _spatial(op, "strides", layout), _spatial(op, "dilations", layout, 1)
    window, axes = windows.window_of(sizes, strides, dilations), windows.spatial_axes(layout)
    mode, amounts = attribute(op, "padding", ""), op.get_attr_or_prop("explicit_paddings")
    if mode != "EXPLICIT" and amounts not in (None, ArrayAttr([])):
        raise ValueError(f"it has 'explicit_paddings', but its 'padding' is '{mode}'")
    match mode:
        case "VALID":
            return window
        case "SAME":
            lengths = [shape[axis] for axis in axes]
            return list(map(windows.WindowAxis.with_same_padding, window, lengths))
        case "EXPLICIT":
            pads = _integers(op, "explicit_paddings", 2 * len(layout))
            padding = [pads[2 * axis : 2 * axis + 2] for axis in axes]
            if min(pads) < 0 or sum(pads) != sum(map(sum, padding)):
                raise ValueError(f"its padding {pads} is negative, or not only spatial")
            return windows.window_of(sizes, strides, dilations, padding)
        case other:
            raise ValueError(f"its 'padding' must be SAME, VALID or EXPLICIT, not '{other}'")


def _filter_shape(filter: SSAValue) -> list[int]:
    if len(shape := shape_of(filter.type)) != 4 or 0 in shape:
        raise ValueError(f"its filter must have 4 axes that are not empty, not {filter.type}")
    return list(map(static_size, shape))


def _convolution(emit: Emitter, op: Operation, is_depthwise: bool = False) -> SSAValue:
    image, filter = float_operands(emit, op)
    layout = _layout(op, image)
    *sizes, inputs, _ = _filter_shape(filter)
    channels = shape_of(image.type)[layout.index("C")]
    groups = 1 if channels == DYNAMIC else max(channels // inputs, 1)
    if is_depthwise:
        # The filter's axes are H, W, the channel, and the outputs of each channel.
        groups = inputs
    window = _window(op, shape_of(image.type), layout, sizes)
    grouped_axis = "I" if is_depthwise else "O"
    total = windows.convolution(
        emit, image, filter, window, layout, "HWIO", groups=groups, grouped_axis=grouped_axis
    )
    return converted(emit, total, element_of(image.type))


def _transposed_convolution(emit: Emitter, op: Operation) -> SSAValue:
    """Its attributes are those of the convolution that would take its result to its input."""
    filter, image = _of_one_float_type([ranked_operand(emit, op, number) for number in (1, 2)])
    layout, (*sizes, outputs, _) = _layout(op, image), _filter_shape(filter)
    given, shape = shape_of(image.type), static_shape(known_sizes(emit, op, 0, "result's shape"))
    if len(shape) == 2:
        named = {"N": DYNAMIC, "H": shape[0], "W": shape[1], "C": outputs}
        shape = [named[letter] for letter in layout]
    misfit = ValueError(f"it cannot make the shape {format_shape(shape)} from {image.type}")
    if len(shape) != 4 or merge_shapes(shape[:1], given[:1]) is None:
        raise misfit
    if shape[layout.index("C")] not in (outputs, DYNAMIC):
        raise Unsupported("its result has other channels than its filter, as with groups")
    window: list[windows.WindowAxis] = []
    forwards = _window(op, shape, layout, sizes)
    for axis, forward in zip(windows.spatial_axes(layout), forwards, strict=True):
        length, result = static_size(given[axis]), static_size(shape[axis])
        if forward.positions(result) != length:
            raise misfit
        covered = (length - 1) * forward.stride + forward.extent - forward.before - forward.after
        window.append(transposed_window(forward, result - covered))
    total = windows.convolution(emit, image, flipped(emit, filter, (0, 1)), window, layout, "HWOI")
    return converted(emit, total, element_of(image.type))


def _einsum(emit: Emitter, op: Operation) -> SSAValue:
    return einsum(emit, attribute(op, "equation", ""), float_operands(emit, op))


def _matmul(emit: Emitter, op: Operation, flags: tuple[str, str]) -> SSAValue:
    lhs, rhs = float_operands(emit, op)
    if min(len(shape_of(lhs.type)), len(shape_of(rhs.type))) < 2:
        raise ValueError(f"it needs matrices, not {lhs.type} and {rhs.type}")
    first, second = (attribute(op, flag, False) for flag in flags)
    total = matmul(emit, lhs, rhs, transpose_lhs=first, transpose_rhs=second)
    return converted(emit, total, element_of(lhs.type))


def _channel_axis(op: Operation, value: SSAValue) -> int:
    if (rank := len(shape_of(value.type))) < 2:
        raise ValueError(f"it needs a batch and channels, not {value.type}")
    return 1 if _data_format(op).startswith("NC") else rank - 1


def _bias_add(emit: Emitter, op: Operation) -> SSAValue:
    value, bias = float_operands(emit, op)
    return windows.add_bias(emit, value, bias, _channel_axis(op, value), element_of(value.type))


def _pool(emit: Emitter, op: Operation, is_average: bool) -> SSAValue:
    (image,) = float_operands(emit, op)
    layout = _layout(op, image)
    window = _window(op, shape_of(image.type), layout, _spatial(op, "ksize", layout))
    if is_average:
        return windows.average_pool(emit, image, window, layout)
    return windows.pool(emit, image, window, layout, Accumulator.maximum(element_of(image.type)))


def _moments(emit: Emitter, value: SSAValue, axis: int) -> tuple[SSAValue, SSAValue]:
    """Each channel's mean and variance. Keras writes a layer norm as a batch norm in training."""
    others = [other for other in range(len(shape_of(value.type))) if other != axis]
    mean = reductions.mean(emit, value, others, False)
    squares = emit.elementwise(
        value, element_of(value.type), squared_difference, Indexed(mean, [axis])
    )
    return mean, reductions.mean(emit, squares, others, False)


def _batch_norm(emit: Emitter, op: Operation) -> SSAValue:
    (value,) = float_operands(emit, op, 1)
    scale, offset, mean, variance = (ranked_operand(emit, op, number) for number in range(1, 5))
    element, axis = element_of(value.type), _channel_axis(op, value)
    wide, epsilon = promoted(element), attribute(op, "epsilon", 1e-4)
    if attribute(op, "is_training", True):
        mean, variance = _moments(emit, converted(emit, value, wide), axis)
    for vector in (scale, offset, mean, variance):
        shape, channels = shape_of(vector.type), shape_of(value.type)[axis]
        if len(shape) != 1 or len({*shape, channels} - {DYNAMIC}) > 1:
            raise ValueError(f"{vector.type} does not fit the channels of {value.type}")

    def factor_of(emit: Emitter, variance: SSAValue, scale: SSAValue) -> SSAValue:
        root = emit.apply(math.SqrtOp, emit.add(emit.convert(variance, wide), epsilon))
        return emit.mul(emit.div(emit.constant(1, wide), root), emit.convert(scale, wide))

    def normalized(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        x, mean, factor, offset = (emit.convert(scalar, wide) for scalar in scalars)
        return emit.convert(emit.add(emit.mul(emit.sub(x, mean), factor), offset), element)

    factor = folded(emit, emit.elementwise(variance, wide, factor_of, whole(scale)))
    vectors = [Indexed(vector, [axis]) for vector in (mean, factor, offset)]
    return emit.elementwise(value, element, normalized, *vectors)


_batch_matmul = partial(_matmul, flags=("adj_x", "adj_y"))

IMPORTERS: Importers = {
    "tf.Conv2D": (2, _convolution),
    "tf.DepthwiseConv2dNative": (2, partial(_convolution, is_depthwise=True)),
    "tf.Conv2DBackpropInput": (3, _transposed_convolution),
    "tf.Einsum": (None, _einsum),
    "tf.MatMul": (2, partial(_matmul, flags=("transpose_a", "transpose_b"))),
    "tf.BatchMatMul": (2, _batch_matmul),
    "tf.BatchMatMulV2": (2, _batch_matmul),
    "tf.BatchMatMulV3": (2, _batch_matmul),
    "tf.BiasAdd": (2, _bias_add),
    "tf.MaxPool": (1, partial(_pool, is_average=False)),
    "tf.AvgPool": (1, partial(_pool, is_average=True)),
    "tf.FusedBatchNorm": (5, _batch_norm),
    "tf.FusedBatchNormV2": (5, _batch_norm),
    "tf.FusedBatchNormV3": (5, _batch_norm),
}

"""Four-bit weights with a scale for each block of a row, as a sub-channel type."""

from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from quantdialect.builder.blocks import in_blocks, times_signs
from quantdialect.dialect import DequantizeCastOp, UniformQuantizedSubChannelType
from quantdialect.frontends.tflite.node import Node, retyped
from quantdialect.frontends.tflite.reader import Blocks, FileTensor, quoted
from quantdialect.params import Storage
from quantdialect.support.arrays import Array


def real_weights(node: Node, number: int) -> SSAValue:
    """Dequantizes an input that has blocks. Lowering moves that into the loop that reads it."""
    emit, tensor = node.emit, node.tensor(number)
    assert tensor.blocks is not None
    scales, size = _scales(tensor, tensor.blocks), tensor.blocks.shape[-1]
    if node.output.type not in ("FLOAT32", "FLOAT16"):
        raise ValueError("its weights have blockwise scales, so its result must be floats")
    # A type's scales are positive. The file's may be negative, or zero for a block of zeros.
    magnitudes = np.abs(scales, out=np.ones_like(scales), where=scales != 0)
    zero_points = np.broadcast_to(np.int8(0), scales.shape)
    type = UniformQuantizedSubChannelType(
        Storage.signed(4), f32, magnitudes, zero_points, {0: 1, 1: size}
    )
    codes = node.scope.value(emit, replace(tensor, refusal=None, blocks=None))
    weights = node.checked(DequantizeCastOp(retyped(emit, codes, type)))
    if (scales > 0).all():
        return weights
    signs, split = np.sign(scales).astype(np.int8), {1: (scales.shape[1], size)}
    return in_blocks(emit, weights, split, lambda view, axes: times_signs(emit, view, signs, axes))


def _scales(tensor: FileTensor, blocks: Blocks) -> Array:
    """Reads a scale for each row and block, in the one form that LiteRT's kernels take."""
    subject, scales = f"tensor {quoted(tensor)} has blockwise scales, so", blocks.scales
    if tensor.type != "INT4" or len(tensor.shape) != 2 or tensor.data is None:
        raise ValueError(f"{subject} it must be a constant INT4 matrix")
    (rows, length), size = tensor.shape, blocks.shape[-1]
    if blocks.shape != (1, size) or not 0 < size <= length or length % size:
        raise ValueError(f"{subject} its blocks {list(blocks.shape)} must split rows of {length}")
    count = rows * length // size
    if scales.type != "FLOAT16" or scales.data is None or scales.data.size != count:
        raise ValueError(f"{subject} {quoted(scales)} must be {count} constant FLOAT16 numbers")
    if not np.isfinite(scales.data).all():
        raise ValueError(f"{subject} {quoted(scales)} must be finite")
    if (zeros := blocks.zero_points) and (zeros.data is None or zeros.data.any()):
        raise ValueError(f"{subject} its zero points must be 0, as LiteRT takes them to be")
    return scales.data.reshape(rows, -1).astype(np.float32)

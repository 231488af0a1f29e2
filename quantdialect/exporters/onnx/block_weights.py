"""Weights in blocks, as MatMulNBits and GatherBlockQuantized, which keep them packed."""

import ml_dtypes
import numpy as np

from quantdialect.dialect import DequantizeCastOp, UniformQuantizedSubChannelType
from quantdialect.exporters.composites import Pattern, matched
from quantdialect.exporters.onnx.grids import block_tables
from quantdialect.exporters.onnx.nodes import F32, U8, Held, NodeWriter, plain
from quantdialect.exporters.steps import Step, Wire
from quantdialect.support.arrays import Array
from quantdialect.support.nibbles import pack_nibbles

_BLOCKS = (16, 32, 64, 128, 256)
_INVERSE: Pattern = ("select", ("equal", "largest", 0), 0, ("div", 127, "largest"))
_LARGEST: Pattern = ("reshape", ("max", ("reshape", "greatest"), 0))
_ROUNDED: Pattern = ("mul", ("round_even", ("mul", "blocks", _INVERSE)), ("div", "largest", 127))
"""What forming writes for the kernel that takes int8 activations."""


def block_product(writer: NodeWriter, step: Step) -> Held | None:
    """Writes a product with a matrix of 4 or 8 bits in blocks along the sum. None for any other."""
    x, w = step.inputs
    if x.dtype != F32 or w.rank != 2:
        return None
    length, columns = w.shape
    is_transposed = (transpose := w.made_by("transpose")) is not None
    w = _before_cropping(transpose.inputs[0] if transpose else w)
    signed = matched(("reshape", ("mul", ("reshape", "weights"), "signs")), w)
    if (cast := (signed["weights"] if signed else w).made_by(DequantizeCastOp.name)) is None:
        return None
    (codes,), type = cast.inputs, cast.inputs[0].quantized
    if codes.values is None or not isinstance(type, UniformQuantizedSubChannelType):
        return None
    scales, zero_points, sizes = block_tables(codes)
    factors = _signs(w, signed["signs"]) if signed else np.ones((), F32)
    tables = [codes.values, scales, zero_points, np.broadcast_to(factors, codes.shape)]
    values, scales, zero_points, factors = (t if is_transposed else t.T for t in tables)
    bits, (across, block) = type.storage.bits, sizes if is_transposed else sizes[::-1]
    if codes.shape != w.shape or bits not in (4, 8) or across != 1 or block not in _BLOCKS:
        return None
    signs = factors[:, ::block]
    if len(values) != columns or not np.array_equal(signs.repeat(block, 1), factors):
        return None
    count, middle = -(-length // block), 1 << (bits - 1)
    offset = middle if type.is_signed else 0
    zero_points = zero_points[:, :count] + offset
    if not np.isin(signs, (-1, 0, 1)).all() or not np.isin(zero_points, range(2 * middle)).all():
        return None
    weights = _packed(values[:, : count * block] + np.int16(offset), bits)
    unrounded = _before_rounding(x, block)
    value = writer.node(
        "com.microsoft.MatMulNBits",
        writer.read(unrounded or x),
        weights.reshape(columns, count, -1),
        (scales * signs)[:, :count].astype(F32),
        None if (zero_points == middle).all() else _packed(zero_points, bits),
        **{"K": length, "N": columns, "bits": bits, "block_size": block},
        **{"accuracy_level": 4} if unrounded else {},
    )
    return Held(value, F32, plain(step.result))


def gathered_blocks(writer: NodeWriter, codes: Wire, places: str) -> str | None:
    """Writes a gather from a matrix of 4 bits in blocks along its rows. None for any other."""
    type = codes.quantized
    if not isinstance(type, UniformQuantizedSubChannelType) or codes.values is None:
        return None
    scales, zero_points, sizes = block_tables(codes)
    lowest, highest = type.storage.full_range
    if type.storage.bits != 4 or sizes[:1] != [1] or codes.rank != 2 or sizes[1] not in _BLOCKS:
        return None
    if zero_points.min() < lowest or zero_points.max() > highest:
        return None
    nibbles = ml_dtypes.int4 if type.is_signed else ml_dtypes.uint4
    return writer.node(
        "com.microsoft.GatherBlockQuantized",
        codes.values.astype(nibbles),
        places,
        scales.astype(F32),
        zero_points.astype(nibbles),
        **{"gather_axis": 0, "quantize_axis": 1, "block_size": sizes[1]},
    )


def _signs(weights: Wire, signs: Wire) -> Array:
    assert weights.step is not None
    if signs.values is None:
        return np.full((), np.nan)
    return np.broadcast_to(signs.values, weights.step.inputs[0].shape).reshape(weights.shape)


def _packed(codes: Array, bits: int) -> Array:
    """Packs each row into whole bytes."""
    if bits == 8:
        return codes.astype(U8)
    even = np.pad(codes.astype(U8), [(0, 0), (0, codes.shape[1] % 2)])
    return pack_nibbles(even).reshape(len(codes), -1)


def _before_cropping(x: Wire) -> Wire:
    cut = x.made_by("slice")
    is_corner = cut and {*cut.options["starts"]} == {0} and {*cut.options["strides"]} == {1}
    return cut.inputs[0] if cut and is_corner else x


def _before_rounding(x: Wire, block: int) -> Wire | None:
    """Finds the activations that forming has rounded in blocks of this size, if it has."""
    found = matched(("reshape", _ROUNDED), _before_cropping(x))
    found = found and matched(_LARGEST, found["largest"], found)
    found = found and matched(("greatest", ("abs", "blocks")), found["greatest"], found)
    if not found or not (view := found["blocks"].made_by("reshape")):
        return None
    if (view.result.shape[-1], found["greatest"].shape) != (block, (*view.result.shape[:-1], 1)):
        return None
    source = view.inputs[0]
    if (pad := source.made_by("pad")) and source.shape != x.shape:
        is_zeros = pad.inputs[1].number == 0 and {*pad.options["before"]} == {0}
        source = pad.inputs[0] if is_zeros else source
    return source if source.shape == x.shape else None

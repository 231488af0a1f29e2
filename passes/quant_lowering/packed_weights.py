"""A constant matrix of a sub-channel type, as packed bytes with a scale for each block."""

import io
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    IntegerType,
    TensorType,
    i8,
    i32,
)
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.dialect.types import container_type
from quantdialect.dialect.uniform import UniformType
from quantdialect.params import Storage
from quantdialect.params.promotion import compute_type
from quantdialect.semantics import affine
from quantdialect.semantics.affine import Grid
from quantdialect.support.arrays import Array
from quantdialect.support.elements import float_type_of
from quantdialect.support.limits import MAX_ELEMENTS
from quantdialect.text.dense import DenseType, dense_from_bytes, dense_rows

_PIECE_ELEMENTS = 1 << 18


@dataclass(frozen=True)
class PackedWeights:
    """
    Rows of blocks. A block is cut into as many runs as a byte has lanes, and byte j holds code j of
    each run, the first in its low bits. So the bytes of a block unpack into contiguous codes.
    Signed codes and their zero points are offset, to be unsigned.
    """

    storage: Storage
    expressed: AnyFloat
    bytes: SSAValue
    """Rows by blocks by the length of a run."""
    scales: SSAValue
    """Rows by blocks, in the type of the arithmetic. They may be negative or zero."""
    zero_points: SSAValue

    @staticmethod
    def of(
        emit: Emitter,
        codes: DenseIntOrFPElementsAttr,
        quantized: UniformType,
        axis: int,
        signs: Array | None,
    ) -> "PackedWeights":
        """Packs constant codes whose blocks lie along `axis`, and their rows along the other."""
        storage, (blocks, size) = quantized.storage, quantized.blocks()[axis]
        rows = codes.get_shape()[1 - axis]
        offset = 0 if storage.float_format else -storage.full_range[0]

        def by_rows(table: Array) -> Array:
            table = table if axis else table.T
            return table if len(table) == rows else table.repeat(rows // len(table), axis=0)

        scales, zero_points = quantized.held_scales, quantized.held_zero_points
        extremes = [np.array([table.min(), table.max()]) for table in (scales, zero_points)]
        compute = compute_type(scales.dtype, storage, *extremes, dequantizing=True)
        scales = by_rows(scales).astype(compute, copy=False)
        if signs is not None:
            scales = np.multiply(scales, by_rows(signs), dtype=compute, casting="unsafe")
        scale_table = emit.tensor_constant(scales, float_type_of(compute))
        del scales
        zero_table = emit.tensor_constant(by_rows(zero_points).astype(np.uint8) + offset, i8)

        shape = rows, blocks, size * storage.bits // 8
        data = _packed(codes, axis, shape, storage.bits, offset)
        attr = dense_from_bytes(cast(DenseType, TensorType(i8, shape)), data)
        packed = emit.value(arith.ConstantOp(attr))
        return PackedWeights(storage, quantized.expressed_type, packed, scale_table, zero_table)

    @property
    def lanes(self) -> int:
        return 8 // self.storage.bits

    def weight(
        self, emit: ScalarEmitter, byte: SSAValue, lane: SSAValue, scale: SSAValue, zero: SSAValue
    ) -> SSAValue:
        """Emits the real value of one lane of a byte."""
        bits, code = self.storage.bits, emit.convert(byte, i32, is_signed=False)
        if self.lanes > 1:
            shifted = emit.shift_right(code, emit.mul(emit.convert(lane, i32), bits))
            code = emit.bit_and(shifted, (1 << bits) - 1)
        if self.storage.float_format:
            pattern = emit.convert(code, IntegerType(bits))
            code, zero_point = (
                emit.cast(arith.BitcastOp, pattern, container_type(self.storage)),
                None,
            )
        else:
            zero_point = emit.convert(zero, i32, is_signed=False)
        grid = Grid(self.storage, cast(AnyFloat, scale.type), scale, zero_point)
        return affine.dequantize(emit, code, grid, self.expressed)


def can_be_packed(codes: DenseIntOrFPElementsAttr, quantized: UniformType, axis: int) -> bool:
    storage, zero_points = quantized.storage, quantized.held_zero_points
    _, size = quantized.blocks().get(axis, (1, 1))
    lowest, highest = (0, 0) if storage.float_format else storage.full_range
    fits = lowest <= int(zero_points.min()) and int(zero_points.max()) <= highest
    return storage.bits in (2, 4, 8) and size % 4 == 0 and fits and len(codes) <= MAX_ELEMENTS


def _packed(
    codes: Attribute, axis: int, shape: tuple[int, int, int], bits: int, offset: int
) -> bytes:
    """Packs codes a piece at a time, straight into the result's bytes, to hold no third copy."""
    rows, blocks, run = shape
    lanes, stream = 8 // bits, io.BytesIO(bytes(rows * blocks * run))
    with stream.getbuffer() as buffer:
        packed = np.frombuffer(buffer, np.uint8).reshape(shape)
        # The source is read along its first axis, in whole rows or whole blocks.
        count, unit, width = (rows, 1, blocks) if axis else (blocks, lanes * run, rows)
        step = max(_PIECE_ELEMENTS // (width * lanes * run), 1)
        for start in range(0, count, step):
            piece = cast(Array, dense_rows(codes, start * unit, (start + step) * unit))
            piece = ((piece if axis else piece.T).view(np.uint8) + offset) & ((1 << bits) - 1)
            runs = piece.reshape(len(piece), -1, lanes, run)
            place = np.s_[start : start + step] if axis else np.s_[:, start : start + step]
            for lane in range(lanes):
                packed[place] |= runs[:, :, lane] << (lane * bits)
        del packed
    return stream.getvalue()

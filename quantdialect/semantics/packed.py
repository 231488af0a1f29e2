"""Codes in the lanes of a 32-bit word. Lane 0 is the most significant."""

from xdsl.dialects.builtin import i8, i16, i32
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.params.packing import WORD_BITS, PackedGrid
from quantdialect.support.elements import float_type_of


def place_code(emit: ScalarEmitter, code: SSAValue, lane: SSAValue, bits: int) -> SSAValue:
    """A word with the low `bits` of `code` in `lane`, and zeros elsewhere."""
    at_top = emit.shift_left(emit.convert(code, i32), WORD_BITS - bits)
    return emit.shift_right(at_top, _bits_above(emit, lane, bits), is_signed=False)


def extract_code(
    emit: ScalarEmitter, word: SSAValue, lane: SSAValue, bits: int, is_signed: bool
) -> SSAValue:
    """The code in `lane`, as an i8 or i16."""
    at_top = emit.shift_left(word, _bits_above(emit, lane, bits))
    code = emit.shift_right(at_top, WORD_BITS - bits, is_signed)
    return emit.convert(code, i16 if bits == 16 else i8)


def dequantize_min_combined(
    emit: ScalarEmitter, code: SSAValue, grid: PackedGrid, result: Attribute
) -> SSAValue:
    """(code + offset) * scale + min, rounded after every step."""
    steps = emit.convert(code, float_type_of(grid.dtype), is_signed=grid.offset != 0)
    if grid.offset:
        steps = emit.add(steps, grid.offset)
    return emit.convert(emit.add(emit.mul(steps, grid.scale), grid.min), result)


def _bits_above(emit: ScalarEmitter, lane: SSAValue, bits: int) -> SSAValue:
    return emit.mul(emit.convert(lane, i32), bits)

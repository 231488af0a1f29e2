"""Codes in the lanes of a 32-bit word. Lane 0 is the most significant."""

from xdsl.dialects.builtin import i8, i16, i32
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.emitter import Body, Emitter, whole
from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.params.packing import WORD_BITS, PackedGrid, codes_per_word
from quantdialect.support.elements import float_type_of

CODES_IN_A_GROUP = 16
"""Compilers vectorize the innermost loop, so where it can, it spans this many codes."""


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


def map_words(
    emit: Emitter, words: SSAValue, bits: int, is_signed: bool, element: Attribute, body: Body
) -> SSAValue:
    """A tensor of `body(code)`, with one more axis for the lanes of each word."""
    sizes = emit.sizes(words)

    def of_word(emit: Emitter, word: SSAValue) -> SSAValue:
        return body(emit, extract_code(emit, word, emit.loop_index(len(sizes)), bits, is_signed))

    return emit.map([*sizes, codes_per_word(bits)], element, of_word, whole(words))


def map_groups(
    emit: Emitter, groups: SSAValue, bits: int, is_signed: bool, element: Attribute, body: Body
) -> SSAValue:
    """A tensor of `body(code)`, where the last axis of `groups` has the words of one group."""
    lanes, (*sizes, _) = codes_per_word(bits), emit.sizes(groups)

    def of_group(emit: Emitter) -> SSAValue:
        *group, lane = (emit.loop_index(loop) for loop in range(len(sizes) + 1))
        lane, places = emit.convert(lane, i32), range(CODES_IN_A_GROUP // lanes)
        word, *others = (emit.scalar(groups, *group, emit.index(place)) for place in places)
        for number, other in enumerate(others, 1):
            word = emit.select(emit.compare("sge", lane, number * lanes), other, word)
        return body(emit, extract_code(emit, word, emit.bit_and(lane, lanes - 1), bits, is_signed))

    return emit.map([*sizes, CODES_IN_A_GROUP], element, of_group)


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

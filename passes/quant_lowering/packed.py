"""`pack` and `dequantize_packed`: a loop over words, and in it a loop over lanes."""

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, Indexed, Size, whole
from quantdialect.builder.shapes import element_of
from quantdialect.dialect import DequantizePackedOp, PackOp
from quantdialect.dialect.base import is_set
from quantdialect.params.packing import codes_per_word
from quantdialect.passes.quant_lowering.ranks import ranked
from quantdialect.semantics.packed import (
    CODES_IN_A_GROUP,
    dequantize_min_combined,
    extract_code,
    map_groups,
    map_words,
    place_code,
)


def lower_pack(emit: Emitter, op: PackOp) -> SSAValue:
    bits, codes = op.num_bits.value.data, ranked(emit, op.input)
    lanes = codes_per_word(bits)
    *leading, count = emit.sizes(codes)
    rank = len(leading) + 1
    if isinstance(count, int):
        words, padding = -(-count // lanes), -count % lanes
    else:
        words = emit.div(emit.add(count, lanes - 1), lanes)
        padding = emit.sub(emit.mul(words, lanes), count)
    codes = emit.pad(codes, [0] * rank, [*[0] * len(leading), padding], 0)
    groups: list[list[Size]] = [[size] for size in leading]
    codes = emit.expand(codes, [*groups, [words, lanes]])

    def body(emit: Emitter, code: SSAValue, word: SSAValue) -> SSAValue:
        return emit.bit_or(word, place_code(emit, code, emit.loop_index(rank), bits))

    zeros = emit.filled([*leading, words], 0, i32)
    return emit.loop([whole(codes)], whole(zeros), body, loops=rank + 1)


def lower_dequantize_packed(emit: Emitter, op: DequantizePackedOp) -> SSAValue:
    bits, grid, element = op.num_bits.value.data, op.grid(), element_of(op.result.type)
    words, lanes = ranked(emit, op.input), codes_per_word(bits)
    *leading, count = emit.sizes(words)
    is_signed, together = is_set(op.is_signed), CODES_IN_A_GROUP // lanes

    def value(emit: Emitter, code: SSAValue) -> SSAValue:
        return dequantize_min_combined(emit, code, grid, element)

    def of_column(emit: Emitter, word: SSAValue) -> SSAValue:
        return value(emit, extract_code(emit, word, emit.loop_index(1), bits, is_signed))

    if is_set(op.transpose_output):
        source = Indexed(words, [*range(len(leading) + 1, 1, -1), 0])
        result = emit.map([count, lanes, *reversed(leading)], element, of_column, source)
        return emit.collapse(result, [2] + [1] * len(leading))
    if together == 1 or not isinstance(count, int) or count % together:
        result = map_words(emit, words, bits, is_signed, element, value)
    else:
        groups = emit.expand(words, [*([size] for size in leading), [count // together, together]])
        result = map_groups(emit, groups, bits, is_signed, element, value)
    return emit.collapse(result, [1] * len(leading) + [2])

"""`pack` and `dequantize_packed`: a loop over words, and in it a loop over lanes."""

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, Indexed, Size, whole
from quantdialect.builder.shapes import element_of
from quantdialect.dialect import DequantizePackedOp, PackOp
from quantdialect.dialect.base import is_set
from quantdialect.params.packing import codes_per_word
from quantdialect.passes.quant_lowering.ranks import ranked
from quantdialect.semantics.packed import dequantize_min_combined, extract_code, place_code

_VECTOR_LANES = 16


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
    rank, is_transposed = len(leading) + 1, is_set(op.transpose_output)

    def value(emit: Emitter, word: SSAValue, lane: SSAValue) -> SSAValue:
        code = extract_code(emit, word, lane, bits, is_set(op.is_signed))
        return dequantize_min_combined(emit, code, grid, element)

    def of_one_word(emit: Emitter, word: SSAValue) -> SSAValue:
        return value(emit, word, emit.loop_index(1 if is_transposed else rank))

    if is_transposed:
        source = Indexed(words, [*range(rank, 1, -1), 0])
        result = emit.map([count, lanes, *reversed(leading)], element, of_one_word, source)
        return emit.collapse(result, [2] + [1] * len(leading))

    # Compilers vectorize the innermost loop, so where it can, it spans enough words to be worth it.
    together = _VECTOR_LANES // lanes
    if together == 1 or not isinstance(count, int) or count % together:
        result = emit.map([*leading, count, lanes], element, of_one_word, whole(words))
        return emit.collapse(result, [1] * len(leading) + [2])
    groups = emit.expand(words, [*([size] for size in leading), [count // together, together]])

    def of_several_words(emit: Emitter) -> SSAValue:
        *group, lane = (emit.loop_index(loop) for loop in range(rank + 1))
        lane = emit.convert(lane, i32)
        word, *others = (emit.scalar(groups, *group, emit.index(i)) for i in range(together))
        for number, other in enumerate(others, 1):
            word = emit.select(emit.compare("sge", lane, number * lanes), other, word)
        return value(emit, word, emit.bit_and(lane, lanes - 1))

    result = emit.map([*leading, count // together, _VECTOR_LANES], element, of_several_words)
    return emit.collapse(result, [1] * len(leading) + [2])

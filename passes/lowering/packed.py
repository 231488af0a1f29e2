"""`pack` and `dequantize_packed`: a loop over words, and in it a loop over lanes."""

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, Indexed, Size, whole
from quantdialect.builder.shapes import element_of
from quantdialect.dialect import DequantizePackedOp, PackOp
from quantdialect.dialect.base import is_set
from quantdialect.params.packing import codes_per_word
from quantdialect.passes.lowering.ranks import ranked
from quantdialect.semantics.packed import dequantize_min_combined, extract_code, place_code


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
    words = ranked(emit, op.input)
    *leading, count = emit.sizes(words)
    rank, lanes = len(leading) + 1, codes_per_word(bits)
    if is_set(op.transpose_output):
        sizes, lane_loop = [count, lanes, *reversed(leading)], 1
        indices, groups = [*range(rank, 1, -1), 0], [2] + [1] * len(leading)
    else:
        sizes, lane_loop = [*leading, count, lanes], rank
        indices, groups = list(range(rank)), [1] * len(leading) + [2]

    def body(emit: Emitter, word: SSAValue) -> SSAValue:
        code = extract_code(emit, word, emit.loop_index(lane_loop), bits, is_set(op.is_signed))
        return dequantize_min_combined(emit, code, grid, element)

    return emit.collapse(emit.map(sizes, element, body, Indexed(words, indices)), groups)

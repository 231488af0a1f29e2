"""
Long reductions as several dispatches, each of which goes on from the last one's result.

Mesa's software driver silently ends a shader's loops after 65,535 turns in all.
"""

import math
from collections.abc import Mapping, Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, SSAValue

from quantdialect.backends.iree.repairs import tied
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import slice_of
from quantdialect.builder.shapes import DYNAMIC
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.support.diagnostics import op_error

# One shader may have several reductions, and loops around them.
_MAX_TERMS = 1 << 13

_Span = tuple[SSAValue, SSAValue]
"""The start and the length of a piece of a loop."""


def cut_long_sums(module: ModuleOp) -> None:
    """Cuts each long `linalg.generic` into pieces that run one after another."""
    for op in [op for op in module.walk() if isinstance(op, linalg.GenericOp)]:
        if op.results and (loop := Structured.of(op)) and is_long(loop):
            emit = Emitter.before(op)
            replace(op, *_in_pieces(emit, loop, _steps(emit, loop), {}, loop.outputs))


def is_long(loop: Structured) -> bool:
    return _count(loop, loop.reductions) > _MAX_TERMS


def _count(loop: Structured, numbers: Sequence[int]) -> float:
    sizes = [loop.sizes[number] for number in numbers]
    return math.inf if DYNAMIC in sizes else math.prod(sizes)


def _steps(emit: Emitter, loop: Structured) -> list[tuple[int, SSAValue, SSAValue]]:
    """Lists the loops to cut, outermost first, each with its size and that of a piece."""
    indices = [index for map in loop.maps for index in map.results if plain_loop(index) is None]
    windows = [n for n in loop.reductions if any(n in index.used_dims() for index in indices)]
    if (terms := _count(loop, windows)) > _MAX_TERMS:
        raise op_error(loop.op, f"cannot run on Vulkan: its window may pass {_MAX_TERMS} elements")
    room = emit.index(_MAX_TERMS // max(int(terms), 1))
    steps: list[tuple[int, SSAValue, SSAValue]] = []
    for number in reversed([n for n in loop.reductions if n not in windows]):
        size = emit.index(emit.size(*loop.size_sources[number]))
        steps.insert(0, (number, size, room))
        room = emit.max(emit.div(room, emit.max(size, 1)), 1)
    return steps


def _in_pieces(
    emit: Emitter,
    loop: Structured,
    steps: Sequence[tuple[int, SSAValue, SSAValue]],
    spans: Mapping[int, _Span],
    totals: Sequence[SSAValue],
) -> Sequence[SSAValue]:
    if not steps:
        return _piece(emit, loop, spans, totals)
    (number, size, step), *others = steps
    block = Block(arg_types=[IndexType(), *(total.type for total in totals)])
    inner, (start, *running) = emit.inside(block), block.args
    running = _sized(inner, running, loop)
    span = start, inner.min(inner.sub(size, start), step)
    inner.insert(scf.YieldOp(*_in_pieces(inner, loop, others, {**spans, number: span}, running)))
    return _sized(emit, emit.insert(scf.ForOp(emit.index(0), size, step, totals, block)).res, loop)


def _sized(emit: Emitter, totals: Sequence[SSAValue], loop: Structured) -> list[SSAValue]:
    """Ties the totals to their dynamic sizes, which IREE loses track of in an `scf.for`."""
    pairs = zip(totals, loop.outputs, strict=True)
    return [tied(emit, total, emit.sizes(output)) for total, output in pairs]


def _piece(
    emit: Emitter, loop: Structured, spans: Mapping[int, _Span], totals: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    inputs = list(loop.inputs)
    for place, (value, map) in enumerate(zip(loop.inputs, loop.maps, strict=False)):
        loops = [plain_loop(index) for index in map.results]
        if not spans.keys().isdisjoint(loops):
            pairs = zip(loops, ((0, size) for size in emit.sizes(value)), strict=True)
            cut = [all_of if n is None else spans.get(n, all_of) for n, all_of in pairs]
            starts, sizes = zip(*cut, strict=True)
            inputs[place] = slice_of(emit, value, starts, sizes, [1] * len(cut))
    copy = loop.op.clone()
    copy.operands = [*inputs, *totals]
    for index in [op for op in copy.walk() if isinstance(op, linalg.IndexOp)]:
        if (number := index.dim.value.data) in spans:
            inside = Emitter.before(index)
            replace(index, inside.add(inside.loop_index(number), spans[number][0]))
    return emit.insert(copy).results

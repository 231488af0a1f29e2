"""Loops that IREE would get wrong, rewritten as loops that it gets right."""

import math
from collections.abc import Sequence
from functools import partial

from xdsl.dialects import affine, arith, tensor
from xdsl.dialects.builtin import AffineMapAttr, ModuleOp, UnregisteredOp, f32, f64, i1, i8
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from quantdialect.builder.editing import interpose
from quantdialect.builder.emitter import Emitter, Indexed, Size, dynamic_sizes
from quantdialect.builder.shapes import DYNAMIC, element_of, is_tensor, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import defining_op

# A running f32 sum of n equal terms is off by up to n / 4 units in the last place.
_MAX_TERMS = 1 << 10
_MAX_PRODUCTS = 1 << 14

_Barrier = UnregisteredOp.with_name("util.optimization_barrier")
_TieShape = UnregisteredOp.with_name("flow.tensor.tie_shape")


def repair_loops(module: ModuleOp) -> None:
    for pattern in (
        GatherReversedInputs(),
        CropWindows(),
        ShieldStridedInserts(),
        ShieldGatheredSlices(),
        WidenMasks(),
        WidenLongSums(),
    ):
        PatternRewriteWalker(pattern, apply_recursively=False).rewrite_module(module)


def _tensor_loop(op: Operation) -> Structured | None:
    return Structured.of(op) if op.results else None


class GatherReversedInputs(RewritePattern):
    """Gathers an input whose index falls, since IREE tiles as if indices only grew."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: linalg.GenericOp, rewriter: PatternRewriter) -> None:
        if (loop := _tensor_loop(op)) is None or len(loop.outputs) != 1:
            return
        operands = [*map(Indexed, (*loop.inputs, *loop.outputs), (m.results for m in loop.maps))]
        falling = [number for number, each in enumerate(loop.maps[:-1]) if _falls(each)]
        kept = [number for number in range(len(operands)) if number not in falling]
        sized = {each for number in kept for each in loop.loops_of(number)}
        if not falling or not sized >= {*range(loop.loops)}:
            return

        def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
            values: dict[SSAValue, SSAValue] = {
                loop.body.args[number]: scalar for number, scalar in zip(kept, scalars, strict=True)
            }
            place = [emit.loop_index(number) for number in range(loop.loops)]
            for number in falling:
                maps = (AffineMap(loop.loops, 0, (index,)) for index in loop.maps[number].results)
                indices = [emit.value(affine.ApplyOp(place, AffineMapAttr(map))) for map in maps]
                values[loop.body.args[number]] = emit.scalar(loop.inputs[number], *indices)
            *steps, _ = loop.body.ops
            for step in steps:
                emit.insert(step.clone(values))
            return values.get(loop.yielded[0], loop.yielded[0])

        *inputs, output = (operands[number] for number in kept)
        rewriter.replace(op, [], [Emitter.before(op).loop(inputs, output, body, loop.loops)])


def _falls(map: AffineMap) -> bool:
    """Whether the first step of some loop lowers an index."""
    start = map.eval([0] * map.num_dims, [])
    steps = ([int(n == loop) for n in range(map.num_dims)] for loop in range(map.num_dims))
    return any(b < a for step in steps for a, b in zip(start, map.eval(step, []), strict=True))


class CropWindows(RewritePattern):
    """
    Crops an input to what its windows read. IREE drops loops of one step. A window's index can then
    become a plain loop, whose size it takes from the input, so that it also reads what lies beyond
    the last window.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if (loop := _tensor_loop(op)) is None:
            return
        for number, (operand, map) in enumerate(zip(loop.inputs, loop.maps, strict=False)):
            emit = Emitter.before(op)
            extents = {
                axis: extent
                for axis, index in enumerate(map.results)
                if (extent := self._extent(emit, loop, index)) is not None
                and extent != shape_of(operand.type)[axis]
            }
            if extents:
                kept = [extents.get(axis, size) for axis, size in enumerate(emit.sizes(operand))]
                op.operands[number] = emit.corner(operand, kept)
                rewriter.notify_op_modified(op)

    def _extent(self, emit: Emitter, loop: Structured, index: AffineExpr) -> Size | None:
        """How much is read along an axis whose index IREE would make a plain loop."""
        used = index.used_dims()
        if len(used) < 2 or not used <= loop.size_sources.keys():
            return None
        moving = [number for number in used if loop.sizes[number] != 1]
        if len(moving) > 1:
            return None
        map = AffineMap(loop.loops, 0, (index,))
        steps = [
            map.eval([step * (number in moving) for number in range(loop.loops)], [])[0]
            for step in (0, 1, 2)
        ]
        if not moving:
            return 1 if steps[0] == 0 else None
        return emit.size(*loop.size_sources[moving[0]]) if steps == [0, 1, 2] else None


class ShieldStridedInserts(RewritePattern):
    """
    Hides a strided insertion from its neighbours. IREE merges an insertion with a pad before or
    after it as if every stride were 1.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.InsertSliceOp, rewriter: PatternRewriter) -> None:
        if any(stride != 1 for stride in op.static_strides.get_values()):
            op.operands[0] = hidden(Emitter.before(op), op.source)
            _hide_result(op)


class ShieldGatheredSlices(RewritePattern):
    """
    Hides a slice from the loop that gathers from it. IREE cannot compile a loop that picks elements
    from a view of part of a tensor.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.ExtractOp, rewriter: PatternRewriter) -> None:
        source = defining_op(op.tensor)
        while isinstance(source, tensor.CastOp | tensor.CollapseShapeOp | tensor.ExpandShapeOp):
            source = defining_op(source.operands[0])
        if isinstance(source, tensor.ExtractSliceOp) and source.parent is not op.parent:
            _hide_result(source)


class WidenMasks(RewritePattern):
    """
    Turns a loop's i1 inputs into bytes. IREE packs the inputs of a loop that feeds a matmul, and
    fails to pack i1. Bytes it can.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: linalg.GenericOp, rewriter: PatternRewriter) -> None:
        masks = [
            number
            for number, value in enumerate(op.inputs)
            if is_tensor(value.type) and element_of(value.type) == i1
        ]
        if not masks or not _feeds_a_sum(op):
            return
        for number in masks:
            emit, body = Emitter.before(op), op.body.block
            as_byte = partial(Emitter.convert, to=i8, is_signed=False)
            op.operands[number] = hidden(emit, emit.elementwise(op.inputs[number], i8, as_byte))
            inside = Emitter(InsertPoint.at_start(body), op.location)
            interpose(body.args[number], partial(inside.convert, to=i1), i8)


def _feeds_a_sum(op: Operation) -> bool:
    """Whether `op` is a loop of several inputs that reduces, or reaches one without reducing."""
    pending, seen = [op], {op}
    while pending:
        loop = _tensor_loop(op := pending.pop())
        if loop is not None and loop.reductions:
            if len(loop.inputs) > 1:
                return True
        elif loop is not None or op.name.startswith(("tensor.", "arith.", "math.", "linalg.")):
            users = {use.operation for result in op.results for use in result.uses} - seen
            seen |= users
            pending += users
    return False


def hidden(emit: Emitter, value: SSAValue) -> SSAValue:
    """The same tensor, of which IREE knows only the sizes."""
    opaque = emit.value(_Barrier.create(operands=[value], result_types=[value.type]))
    return tied(emit, opaque, emit.sizes(value))


def tied(emit: Emitter, value: SSAValue, sizes: Sequence[Size]) -> SSAValue:
    """The same tensor, which IREE then knows to have these sizes."""
    operands = [value, *dynamic_sizes(sizes)]
    return emit.value(_TieShape.create(operands=operands, result_types=[value.type]))


def _hide_result(op: Operation) -> None:
    interpose(op.results[0], partial(hidden, Emitter.after(op)))


class WidenLongSums(RewritePattern):
    """
    Adds a long sum more exactly. IREE adds terms one after another, so a long f32 sum drifts, and
    in the end stalls.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if (loop := _tensor_loop(op)) is None or (accumulation := loop.accumulation()) is None:
            return
        add, term = accumulation
        if not isinstance(add, arith.AddfOp) or term.type != f32 or not self._is_long(loop):
            return

        def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
            values: dict[SSAValue, SSAValue] = dict(zip(loop.body.args, scalars, strict=True))
            for inner in loop.body.ops:
                if inner is add:
                    break
                emit.insert(inner.clone(values))
            return emit.add(scalars[-1], emit.convert(values.get(term, term), f64))

        emit = Emitter.before(op)
        start = emit.elementwise(loop.outputs[0], f64, partial(Emitter.convert, to=f64))
        *inputs, output = map(Indexed, (*loop.inputs, start), (m.results for m in loop.maps))
        total = emit.loop(inputs, output, body, loop.loops)
        rewriter.replace(op, [], [emit.elementwise(total, f32, partial(Emitter.convert, to=f32))])

    def _is_long(self, loop: Structured) -> bool:
        sizes = [loop.sizes[number] for number in loop.reductions]
        streams = [
            operand
            for operand, map in zip(loop.inputs, loop.maps, strict=False)
            if is_tensor(operand.type) and map.used_dims() & {*loop.reductions}
        ]
        # A matmul in f64 is several times slower, so it may be longer.
        limit = _MAX_PRODUCTS if len({*streams}) > 1 else _MAX_TERMS
        return DYNAMIC in sizes or math.prod(sizes) > limit

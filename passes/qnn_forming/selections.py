"""
Maxima, minima and gathers of bare codes, as `qnn` ops.

Such loops come from the rest of forming, and from formats that pool or resize codes without naming
their scale. They take the type of the nearest `scast`, which cannot change the codes they pick.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.mismatch import Mismatch
from quantdialect.analysis.moves import Move, Movement
from quantdialect.analysis.picks import Pick, broadcast_operand, picks_of
from quantdialect.analysis.windows import pooling_layout, reduced_axes, slides_of
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_unranked, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import defining_op, live_ops
from quantdialect.dialect import QuantizeCastOp, StorageCastOp, qnn
from quantdialect.dialect.qnn.base import RescalingOp, stated_shape, window_options
from quantdialect.dialect.uniform import UniformType
from quantdialect.passes.qnn_forming.windows import windowed_image
from quantdialect.rewriting.casts import codes_of
from quantdialect.support.elements import is_integer

_Grid = UniformType | qnn.AccumulatorType


def form_selections(module: ModuleOp) -> None:
    """Replaces each loop that `qnn` ops can stand for. Loops on other integers stay."""
    for op in live_ops(module, Operation):
        is_on_integers = len(op.results) == 1 and is_integer(element_of(op.results[0].type))
        if is_on_integers and (loop := Structured.of(op)):
            with suppress(Mismatch, VerifyException):
                emit = Emitter.before(op)
                replace(op, emit.as_type(_formed(emit, loop), op.results[0].type))


def _formed(emit: Emitter, loop: Structured) -> SSAValue:
    if move := Move.of(loop.op):
        return _moved(emit, move, loop)
    first, picks = picks_of(loop)
    return codes_of(emit, (_maximum if loop.reductions else _elementwise)(emit, loop, first, picks))


def _moved(emit: Emitter, move: Move, loop: Structured) -> SSAValue:
    """Makes `qnn.take` of a gather, and `linalg.transpose` of a generic transposition."""
    codes = move.sources[0]
    if move.kind is Movement.TRANSPOSE and isinstance(move.op, linalg.GenericOp):
        if not any(isinstance(type, _Grid) for type, _ in _types_around([codes], move.result)):
            raise Mismatch
        return emit.transpose(codes, [loop.loops_of(0).index(n) for n in loop.loops_of(-1)])
    if not (indices := move.constant_indices()):
        raise Mismatch
    x = _typed(emit, codes, _grid_near([codes], move.result))
    taken = _checked(emit, qnn.TakeOp(x, indices=indices))
    if shape_of(taken.type) != shape_of(move.result.type):
        raise Mismatch  # It also slices its input.
    return codes_of(emit, taken)


def _maximum(emit: Emitter, loop: Structured, first: SSAValue, picks: list[Pick]) -> SSAValue:
    *arguments, running = list[SSAValue](loop.body.args)
    pick, start = picks[0], splat_of(loop.outputs[0])
    is_plain = first is running and len(picks) == 1 and pick.operand in arguments
    if not is_plain or not pick.is_maximum or start is None:
        raise Mismatch
    number = arguments.index(pick.operand)
    codes, result = loop.inputs[number], loop.op.results[0]
    if slides := slides_of(loop, number):
        layout = pooling_layout(loop, number, slides)
        # Padding that equals the start changes nothing, and neither does the op's own.
        codes, window = windowed_image(emit, loop, codes, slides, start.item())
        if any(axis.input_dilation > 1 for axis in window):
            raise Mismatch
        x = _typed(emit, codes, grid := _grid_near([codes], result, picks))
        sizes = [axis.size for axis in window]
        op = qnn.MaxPoolOp(x, window=sizes, layout=layout, **window_options(window))
        is_never_empty = all(
            max(axis.before, axis.after) < axis.extent and axis.dilation == 1 for axis in window
        )
    else:
        x = _typed(emit, codes, grid := _grid_near([codes], result, picks))
        op = qnn.ReduceMaxOp(x, axes=reduced_axes(loop, number))
        is_never_empty = all(loop.sizes[each] > 0 for each in loop.reductions)
    greatest, storage = _checked(emit, op), grid.storage
    # The ops that round keep to the range of a narrowed type, but an scast may not.
    is_in_range = is_never_empty and isinstance(x.owner, QuantizeCastOp | RescalingOp)
    lowest = storage.min if is_in_range else storage.full_range[0]
    if (start.item() - lowest) % (1 << storage.bits) == 0:
        return greatest
    return _checked(emit, qnn.MaximumOp(greatest, _bound(emit, start.item(), greatest)))


def _elementwise(emit: Emitter, loop: Structured, first: SSAValue, picks: list[Pick]) -> SSAValue:
    codes, result = broadcast_operand(loop, first), loop.op.results[0]
    grid = _grid_near(loop.inputs, result, picks)
    value = _typed(emit, codes, grid)
    for pick in picks:
        if (bound := splat_of(pick.operand)) is not None:
            other = _bound(emit, bound.item(), value)
        else:
            other = _typed(emit, broadcast_operand(loop, pick.operand), grid)
        value = _checked(emit, (qnn.MaximumOp if pick.is_maximum else qnn.MinimumOp)(value, other))
    if shape_of(value.type) != shape_of(result.type):
        raise Mismatch  # It also repeats its result.
    return value


def _bound(emit: Emitter, code: int, like: SSAValue) -> SSAValue:
    """Emits one code as the smallest constant that has the element type of `like`."""
    grid = element_of(like.type)
    assert isinstance(grid, _Grid)
    rank = 0 if _is_per_tensor(grid) else len(shape_of(like.type))
    codes = np.full(stated_shape(TensorType(grid, [1] * rank)), code)
    return _typed(emit, emit.tensor_constant(codes, grid.storage_type), grid)


def _typed(emit: Emitter, codes: SSAValue, grid: _Grid) -> SSAValue:
    cast = defining_op(codes)
    if isinstance(cast, StorageCastOp) and element_of(cast.input.type) == grid:
        return cast.input
    return _checked(emit, StorageCastOp(codes, grid))


def _checked(emit: Emitter, op: Operation) -> SSAValue:
    """Inserts the op first, so that one that fails is cleared away as dead."""
    result = emit.value(op)
    op.verify_()
    return result


def _grid_near(inputs: Sequence[SSAValue], result: SSAValue, picks: Sequence[Pick] = ()) -> _Grid:
    """Finds the type that a loop's inputs come from or its result goes to, with the same order."""
    for element, is_moved in _types_around(inputs, result):
        if (
            isinstance(element, _Grid)
            and element.storage_type == element_of(result.type)
            and (_is_per_tensor(element) or not is_moved)
            and all(pick.is_signed == element.is_signed for pick in picks)
        ):
            return element
    raise Mismatch


def _types_around(inputs: Sequence[SSAValue], result: SSAValue) -> Iterator[tuple[Attribute, bool]]:
    """Gives the types of the `scast`s before and then after, and whether ops lie between."""
    sources, seen = [*inputs], {*inputs, result}
    for value in sources:
        if isinstance(op := defining_op(value), StorageCastOp) and not is_unranked(value.type):
            yield element_of(op.input.type), value not in inputs
        elif move := Move.of(op):
            sources += [source for source in move.sources if source not in seen]
            seen.update(move.sources)
    results = [result]
    for value in results:
        for user in (use.operation for use in value.uses):
            if isinstance(user, StorageCastOp):
                yield element_of(user.result.type), True
            elif _keeps_codes(user, value) and user.results[0] not in seen:
                results.append(user.results[0])
                seen.add(user.results[0])


def _keeps_codes(op: Operation, value: SSAValue) -> bool:
    if move := Move.of(op):
        return value in move.sources
    with suppress(Mismatch):
        return bool((loop := Structured.of(op)) and picks_of(loop))
    return False


def _is_per_tensor(grid: _Grid) -> bool:
    return not (grid.blocks() if isinstance(grid, UniformType) else grid.axes)

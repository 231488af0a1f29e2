"""A loop over one axis of a tensor, which carries values from step to step."""

from collections.abc import Callable, Sequence

from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape, slice_of, static_size
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of

Step = Callable[..., Sequence[SSAValue]]
"""Takes an emitter, one slice and the carried values, and gives the next carried values."""


def scan(
    emit: Emitter, sequence: SSAValue, axis: int, carried: Sequence[SSAValue], step: Step
) -> tuple[SSAValue, Sequence[SSAValue]]:
    """
    Runs `step` on each slice of `sequence` along `axis`, in an `scf.for` unless there is only one.
    Gives the first carried value after each step, stacked along `axis`, and the last of them all.
    """
    shape, first = [*map(static_size, shape_of(sequence.type))], shape_of(carried[0].type)
    steps, slice_shape = shape[axis], [*shape[:axis], *shape[axis + 1 :]]

    def stacked(sizes: Sequence[int], count: int) -> list[int]:
        return [*sizes[:axis], count, *sizes[axis:]]

    if steps == 1:
        last = step(emit, reshape(emit, sequence, slice_shape), *carried)
        return reshape(emit, last[0], stacked(first, 1)), last

    results = emit.empty(stacked(first, steps), element_of(carried[0].type))
    block = Block(arg_types=[IndexType(), results.type, *(value.type for value in carried)])
    inner, (index, so_far, *before) = emit.inside(block), block.args
    starts = [index if number == axis else 0 for number in range(len(shape))]
    taken = slice_of(inner, sequence, starts, stacked(slice_shape, 1))
    after = step(inner, reshape(inner, taken, slice_shape), *before)
    sizes = stacked(first, 1)
    offsets = [DYNAMIC if number == axis else 0 for number in range(len(sizes))]
    insert = tensor.InsertSliceOp.get(
        reshape(inner, after[0], sizes), so_far, sizes, offsets, [1] * len(sizes), offsets=[index]
    )
    inner.insert(scf.YieldOp(inner.value(insert), *after))
    start, stop, one = map(emit.index, (0, steps, 1))
    loop = emit.insert(scf.ForOp(start, stop, one, [results, *carried], block))
    return loop.res[0], loop.res[1:]


def may_insert_in_place(op: Operation) -> bool:
    """Whether `op` inserts a slice into a tensor that its `scf.for` carries for nothing else."""
    if not isinstance(op, tensor.InsertSliceOp) or not isinstance(op.parent_op(), scf.ForOp):
        return False
    dest, use = op.dest, op.result.get_unique_use()
    if not (isinstance(dest, BlockArgument) and dest.block is op.parent and use):
        return False
    is_yielded = use.operation is dest.block.last_op and use.index == dest.index - 1
    return is_yielded and dest.has_one_use()

"""Loops with more operands than one of IREE's dispatches can take."""

from collections.abc import Sequence

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, ModuleOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from quantdialect.backends.iree.kernels.kernel import MAX_BUFFERS
from quantdialect.backends.iree.repairs import hidden
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter, Indexed
from quantdialect.builder.movement import concatenate, reshape
from quantdialect.builder.shapes import DYNAMIC, is_tensor, shape_of
from quantdialect.builder.structured import Structured


def thin_out_loops(module: ModuleOp) -> None:
    for step in (_separate_results, _stack_inputs):
        for op in [op for op in module.walk() if isinstance(op, linalg.GenericOp)]:
            if op.results and _is_crowded(op) and (loop := Structured.of(op)):
                step(loop)


def _is_crowded(op: linalg.GenericOp) -> bool:
    """A dispatch takes 32 buffers, and as many numbers for their offsets and dynamic sizes."""
    tensors = [value for value in {*op.inputs} if is_tensor(value.type)] + [*op.outputs]
    return sum(1 + shape_of(value.type).count(DYNAMIC) for value in tensors) > MAX_BUFFERS


def _separate_results(loop: Structured) -> None:
    """Gives each result a loop of its own, unless the running results may depend on each other."""
    if len(loop.outputs) == 1 or loop.reductions:
        return
    emit = Emitter.before(loop.op)
    operands = [*map(Indexed, (*loop.inputs, *loop.outputs), (m.results for m in loop.maps))]
    outputs = operands[len(loop.inputs) :]
    read = {a: each for a, each in zip(loop.body.args, operands, strict=True) if a.first_use}

    def computed(output: Indexed, result: SSAValue) -> SSAValue:
        def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
            values: dict[SSAValue, SSAValue] = dict(zip(read, scalars, strict=True))
            *steps, _ = loop.body.ops
            for step in steps:
                emit.insert(step.clone(values))
            return values.get(result, result)

        return emit.loop([*read.values()], output, body)

    replace(loop.op, *map(computed, outputs, loop.yielded))


def _stack_inputs(loop: Structured) -> None:
    """Inputs that are alike become the rows of one tensor."""
    emit, maps = Emitter.before(loop.op), list(loop.maps)
    groups: dict[tuple[Attribute, AffineMap], list[int]] = {}
    for number, value in enumerate(loop.inputs):
        # A window's input may have any size, where a plain loop's all have the same.
        if is_tensor(value.type) and (
            DYNAMIC not in shape_of(value.type) or maps[number].is_projected_permutation()
        ):
            groups.setdefault((value.type, maps[number]), []).append(number)
    for (_, map), numbers in groups.items():
        if len(numbers) > 1:
            stack = _stacked(emit, [loop.inputs[number] for number in numbers])
            for row, number in enumerate(numbers):
                loop.op.operands[number] = stack
                maps[number] = AffineMap(loop.loops, 0, (AffineExpr.constant(row), *map.results))
    loop.op.properties["indexing_maps"] = ArrayAttr([AffineMapAttr(map) for map in maps])


def _stacked(emit: Emitter, values: Sequence[SSAValue]) -> SSAValue:
    rows = [reshape(emit, value, [1, *emit.sizes(value)]) for value in values]
    return hidden(emit, concatenate(emit, rows, 0))

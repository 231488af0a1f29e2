"""Ops that only move elements, so that they can as well move codes."""

from collections.abc import Callable

from xdsl.dialects import tensor
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.builder.emitter import Emitter, Indexed, Size, reassociation_of
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import DYNAMIC, is_tensor, with_element
from quantdialect.builder.structured import Structured, padding_of, plain_loop
from quantdialect.builder.values import constant_value, defining_op

RESHAPES = (
    tensor.CollapseShapeOp,
    tensor.ExpandShapeOp,
    tensor.CastOp,
    tensor.ReshapeOp,
    tensor.ExtractSliceOp,
)


def moved_operands(op: Operation) -> list[SSAValue]:
    """The values whose elements make up the op's result. There are none if it computes."""
    if isinstance(op, RESHAPES):
        return [op.operands[0]]
    if isinstance(op, tensor.ConcatOp):
        return list(op.operands)
    if isinstance(op, tensor.InsertSliceOp):
        return [op.source, op.dest]
    if isinstance(op, tensor.PadOp):
        padding = padding_of(op)
        is_computed = op.is_ancestor(padding.owner) and constant_value(padding) is None
        return [] if is_computed else [op.source, padding]
    loop = Structured.of(op) if len(op.results) == 1 else None
    if loop is None or loop.reductions or None in map(plain_loop, loop.maps[-1].results):
        return []
    (result,) = loop.yielded
    if result in loop.body.args[:-1]:
        return [loop.inputs[loop.body.args.index(result)]]
    gather = defining_op(result)
    if not isinstance(gather, tensor.ExtractOp) or gather.parent is not loop.body:
        return []
    others = (value for inner in loop.body.ops if inner is not gather for value in inner.results)
    inputs = (argument for argument in loop.body.args if argument.first_use)
    uses_floats = any(is_float_type(value.type) for value in (*others, *inputs))
    return [] if uses_floats or not result.has_one_use() else [gather.tensor]


def move(
    emit: Emitter, op: Operation, element: Attribute, substitute: Callable[[SSAValue], SSAValue]
) -> SSAValue:
    """`op` again, on the substitutes of its `moved_operands`, which have the type `element`."""
    substitutes = {operand: substitute(operand) for operand in moved_operands(op)}
    type = with_element(op.results[0].type, element)
    if isinstance(op, tensor.PadOp):
        before, after = pad_amounts(op)
        padded = emit.pad(substitutes[op.source], before, after, substitutes[padding_of(op)])
        return emit.as_type(padded, type)
    if (loop := Structured.of(op)) is not None:
        return emit.as_type(_loop_again(emit, loop, element, substitutes), type)
    operands = [substitutes.get(operand, operand) for operand in op.operands]
    if isinstance(op, tensor.CollapseShapeOp):
        return emit.as_type(
            collapsed(emit, operands[0], list(map(len, reassociation_of(op)))), type
        )
    return emit.value(op.create(operands=operands, result_types=[type], properties=op.properties))


def pad_amounts(op: tensor.PadOp) -> tuple[list[Size], list[Size]]:
    low, high = iter(op.low), iter(op.high)
    return (
        [next(low) if size == DYNAMIC else size for size in op.static_low.get_values()],
        [next(high) if size == DYNAMIC else size for size in op.static_high.get_values()],
    )


def collapsed(emit: Emitter, value: SSAValue, lengths: list[int]) -> SSAValue:
    """`emit.collapse`, which undoes an expansion instead of following it."""
    source = defining_op(value)
    if (
        isinstance(source, tensor.ExpandShapeOp)
        and [*map(len, reassociation_of(source))] == lengths
    ):
        return source.src
    return emit.collapse(value, lengths)


def _loop_again(
    emit: Emitter, loop: Structured, element: Attribute, substitutes: dict[SSAValue, SSAValue]
) -> SSAValue:
    used = [number for number, argument in enumerate(loop.body.args[:-1]) if argument.first_use]
    inputs = [
        Indexed(substitutes.get(loop.inputs[n], loop.inputs[n]), loop.maps[n].results) for n in used
    ]
    sizes, order = emit.sizes(loop.outputs[0]), loop.maps[-1].results
    if loop.op.name == "linalg.transpose":
        return emit.transpose(inputs[0].value, [inputs[0].indices.index(axis) for axis in order])
    if inputs and not is_tensor(inputs[0].value.type) and loop.yielded[0] in loop.body.args:
        return emit.filled(sizes, inputs[0].value, element)

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        values = substitutes | {loop.body.args[n]: x for n, x in zip(used, scalars, strict=True)}
        *ops, _ = loop.body.ops
        for inner in ops:
            if inner.results[0] is loop.yielded[0]:
                source, *indices = (values.get(operand, operand) for operand in inner.operands)
                return emit.scalar(source, *indices)
            emit.insert(inner.clone(values))
        return values[loop.yielded[0]]

    return emit.loop(inputs, Indexed(emit.empty(sizes, element), order), body)

"""Ops that only move elements, so that they can as well move codes."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from xdsl.dialects import arith, tensor
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.builder.emitter import Emitter, Indexed, Size, reassociation_of
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import (
    DYNAMIC,
    Shape,
    is_tensor,
    is_unranked,
    shape_of,
    with_element,
)
from quantdialect.builder.structured import Structured, padding_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.support.arrays import Array

RESHAPES = (tensor.CollapseShapeOp, tensor.ExpandShapeOp, tensor.CastOp, tensor.ReshapeOp)
"""The ops that keep all elements, in their order."""


class Movement(Enum):
    RESHAPE = auto()
    SLICE = auto()
    TRANSPOSE = auto()
    COPY = auto()
    """Any other loop that yields one of its inputs, as a broadcast or a fill does."""
    GATHER = auto()
    PAD = auto()
    INSERT = auto()
    CONCAT = auto()


@dataclass(frozen=True)
class Move:
    """An op whose result has only elements of its `sources`."""

    op: Operation
    kind: Movement
    sources: tuple[SSAValue, ...]
    """A pad's second source is its padding, and a fill's only one is a scalar too."""
    loop: Structured | None = None

    @staticmethod
    def of(op: Operation | None) -> "Move | None":
        match op:
            case _ if isinstance(op, RESHAPES):
                return Move(op, Movement.RESHAPE, (op.operands[0],))
            case tensor.ExtractSliceOp():
                return Move(op, Movement.SLICE, (op.source,))
            case tensor.ConcatOp():
                return Move(op, Movement.CONCAT, tuple(op.operands))
            case tensor.InsertSliceOp():
                return Move(op, Movement.INSERT, (op.source, op.dest))
            case tensor.PadOp():
                padding = padding_of(op)
                is_computed = op.is_ancestor(padding.owner) and constant_value(padding) is None
                return None if is_computed else Move(op, Movement.PAD, (op.source, padding))
            case Operation() if len(op.results) == 1 and (loop := Structured.of(op)):
                return _move_by(loop)
            case _:
                return None

    @property
    def result(self) -> SSAValue:
        return self.op.results[0]

    @property
    def needs_floats(self) -> bool:
        """Whether it computes its indices from floats, and so would not be integer on codes."""
        if self.kind is not Movement.GATHER or self.loop is None:
            return False
        body, (element,) = self.loop.body, self.loop.yielded
        used = [argument for argument in body.args if argument.first_use]
        steps = [value for op in body.ops for value in op.results if value is not element]
        return any(is_float_type(value.type) for value in (*used, *steps))

    @property
    def axis_map(self) -> dict[int, int]:
        """The result's axis for each axis of the sources whose indices stay as they are."""
        op, source = self.op, self.sources[0]
        if self.kind is Movement.GATHER or any(is_unranked(v.type) for v in (source, self.result)):
            return {}
        before, after = shape_of(source.type), shape_of(self.result.type)
        if self.loop is not None:
            return _axes_of_copy(self.loop, self.loop.body.args.index(self.loop.yielded[0]))
        match op:
            case tensor.CollapseShapeOp():
                return {part: whole for whole, part in _lone_parts(op, before).items()}
            case tensor.ExpandShapeOp():
                return _lone_parts(op, after)
            case tensor.PadOp():
                amounts = zip(*pad_amounts(op), strict=True)
                return {axis: axis for axis, pair in enumerate(amounts) if pair == (0, 0)}
            case tensor.ConcatOp():
                return {axis: axis for axis in range(len(after)) if axis != op.dim.value.data}
            case _:
                return {}

    def rebuild(
        self, emit: Emitter, element: Attribute, substitute: Callable[[SSAValue], SSAValue]
    ) -> SSAValue:
        """Emits the same move on the substitutes of its sources, which have the type `element`."""
        op, type = self.op, with_element(self.result.type, element)
        substitutes = {source: substitute(source) for source in dict.fromkeys(self.sources)}
        if isinstance(op, tensor.PadOp):
            source, padding = map(substitutes.__getitem__, self.sources)
            return emit.as_type(emit.pad(source, *pad_amounts(op), padding), type)
        if self.loop is not None:
            return emit.as_type(_loop_again(emit, self.loop, element, substitutes), type)
        count = len(self.sources)
        operands = [*map(substitutes.__getitem__, self.sources), *op.operands[count:]]
        if isinstance(op, tensor.CollapseShapeOp):
            lengths = list(map(len, reassociation_of(op)))
            return emit.as_type(collapsed(emit, operands[0], lengths), type)
        return emit.value(
            op.create(operands=operands, result_types=[type], properties=op.properties)
        )

    def constant_indices(self) -> dict[int, Array] | None:
        """Reads the vectors of a gather that has one constant vector for each of some axes."""
        if self.kind is not Movement.GATHER or (loop := self.loop) is None:
            return None
        read, vectors = loop.yielded[0].owner, dict[int, Array]()
        assert isinstance(read, tensor.ExtractOp)
        if loop.loops_of(-1) != list(range(len(read.indices))):
            return None
        for axis, index in enumerate(map(defining_op, read.indices)):
            if isinstance(index, linalg.IndexOp) and index.dim.value.data == axis:
                continue
            if not isinstance(index, arith.IndexCastOp) or index.input not in loop.body.args:
                return None
            number = loop.body.args.index(index.input)
            vector = constant_value(loop.op.operands[number])
            if vector is None or loop.loops_of(number) != [axis]:
                return None
            vectors[axis] = vector
        return vectors


def _move_by(loop: Structured) -> Move | None:
    if loop.reductions or None in loop.loops_of(-1):
        return None
    (element,) = loop.yielded
    if element in loop.body.args[:-1]:
        number = loop.body.args.index(element)
        is_permutation = len(loop.inputs) == 1 and len(_axes_of_copy(loop, number)) == loop.loops
        kind = Movement.TRANSPOSE if is_permutation else Movement.COPY
        return Move(loop.op, kind, (loop.inputs[number],), loop)
    read = defining_op(element)
    if isinstance(read, tensor.ExtractOp) and read.parent is loop.body and element.has_one_use():
        return Move(loop.op, Movement.GATHER, (read.tensor,), loop)
    return None


def _axes_of_copy(loop: Structured, number: int) -> dict[int, int]:
    source, result = loop.loops_of(number), loop.loops_of(-1)
    is_plain = None not in source and len({*source}) == len(source) and {*source} <= {*result}
    return {axis: result.index(each) for axis, each in enumerate(source)} if is_plain else {}


def _lone_parts(op: tensor.CollapseShapeOp | tensor.ExpandShapeOp, parts: Shape) -> dict[int, int]:
    """Maps each merged axis that has only one part longer than 1 to that part."""
    lone: dict[int, int] = {}
    for whole, group in enumerate(reassociation_of(op)):
        if len(long := [axis for axis in group if parts[axis] != 1] or group[:1]) == 1:
            lone[whole] = long[0]
    return lone


def pad_amounts(op: tensor.PadOp) -> tuple[list[Size], list[Size]]:
    low, high = iter(op.low), iter(op.high)
    return (
        [next(low) if size == DYNAMIC else size for size in op.static_low.get_values()],
        [next(high) if size == DYNAMIC else size for size in op.static_high.get_values()],
    )


def collapsed(emit: Emitter, value: SSAValue, lengths: list[int]) -> SSAValue:
    """Merges axes as `emit.collapse` does, but undoes an expansion instead of following it."""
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

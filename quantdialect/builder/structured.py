"""Every `linalg` op seen the same way: operands, indexing maps and a scalar body."""

import operator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

from xdsl.dialects import tensor
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, UnregisteredOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)
from xdsl.utils.hints import isa

from quantdialect.builder.implied import corrected_body
from quantdialect.builder.shapes import DYNAMIC, shape_of
from quantdialect.support.diagnostics import op_name

_MEMOIZED_MAPS = "linalg.memoized_indexing_maps"


class LinearIndex(NamedTuple):
    """The index `start + sum(step * loop)`."""

    steps: tuple[int, ...]
    start: int


@dataclass(frozen=True)
class Structured:
    op: Operation
    inputs: tuple[SSAValue, ...]
    outputs: tuple[SSAValue, ...]
    maps: tuple[AffineMap, ...]
    """One for each input, then one for each output."""
    body: Block
    """What the op computes. It is a block apart if the op holds one that xDSL got wrong."""

    @staticmethod
    def of(op: Operation) -> "Structured | None":
        """Views a `linalg` op, unless it writes a diagonal: its body then says too little."""
        if isinstance(op, UnregisteredOp):
            return Structured._of_unregistered(op)
        if isinstance(op, LinalgStructuredOperation) and not writes_diagonal(op):
            body = corrected_body(op) or op.body.block
            maps = tuple(attr.data for attr in op.get_indexing_maps())
            return Structured(op, tuple(op.inputs), tuple(op.outputs), maps, body)
        if isinstance(op, linalg.BroadcastOp | linalg.ReduceOp):
            is_reduce = isinstance(op, linalg.ReduceOp)
            rank = len(shape_of((op.input if is_reduce else op.init).type))
            dropped = op.dimensions.get_values()
            kept = tuple(AffineDimExpr(axis) for axis in range(rank) if axis not in dropped)
            maps = AffineMap(rank, 0, kept), AffineMap.identity(rank)
            maps = maps[::-1] if is_reduce else maps
            return Structured(op, (op.input,), (op.init,), maps, op.regions[0].block)
        return None

    @staticmethod
    def _of_unregistered(op: UnregisteredOp) -> "Structured | None":
        """A named op that xDSL lacks. In generic form, MLIR prints its maps and its body."""
        attr = op.properties.get("indexing_maps") or op.attributes.get(_MEMOIZED_MAPS)
        is_linalg = op_name(op).startswith("linalg.") and len(op.regions) == len(op.results) == 1
        if not is_linalg or not isa(attr, ArrayAttr[AffineMapAttr]):
            return None
        body = op.regions[0].first_block
        if body is None or not len(body.args) == len(attr) == len(op.operands):
            return None
        *inputs, output = op.operands
        return Structured(op, tuple(inputs), (output,), tuple(map.data for map in attr), body)

    @property
    def loops(self) -> int:
        return self.maps[-1].num_dims

    @property
    def reductions(self) -> list[int]:
        parallel = self.maps[-1].used_dims()
        return [loop for loop in range(self.loops) if loop not in parallel]

    @cached_property
    def size_sources(self) -> dict[int, tuple[SSAValue, int]]:
        """An operand and axis that have each loop's size, and static ones if there are any."""
        sources: dict[int, tuple[SSAValue, int]] = {}
        for number, operand in enumerate((*self.inputs, *self.outputs)):
            axes = zip(self.loops_of(number), shape_of(operand.type), strict=True)
            for axis, (loop, size) in enumerate(axes):
                if loop is not None and (size != DYNAMIC or loop not in sources):
                    sources[loop] = operand, axis
        return sources

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """How long each loop is, or `DYNAMIC` if no operand's type says."""
        known = {n: shape_of(value.type)[axis] for n, (value, axis) in self.size_sources.items()}
        return tuple(known.get(loop, DYNAMIC) for loop in range(self.loops))

    def loops_of(self, operand: int) -> list[int | None]:
        """The loop that indexes each axis of an operand, or None where an expression does."""
        return [plain_loop(index) for index in self.maps[operand].results]

    def coefficients(self, operand: int) -> list[LinearIndex | None]:
        """The index of each axis of an operand, or None where it is not linear."""
        return [linear_index(index, self.loops) for index in self.maps[operand].results]

    @property
    def yielded(self) -> tuple[SSAValue, ...]:
        return tuple(cast(Operation, self.body.last_op).operands)

    def accumulation(self) -> tuple[Operation, SSAValue] | None:
        """The op and the `x` of a body whose result is `op(running result, x)`."""
        running = self.body.args[-1]
        if len(self.outputs) != 1 or not running.has_one_use():
            return None
        combine = self.yielded[0].owner
        if not isinstance(combine, Operation) or len(combine.operands) != 2:
            return None
        others = [operand for operand in combine.operands if operand is not running]
        return (combine, others[0]) if len(others) == 1 else None


def writes_diagonal(op: Operation) -> bool:
    """Whether one loop indexes two axes of an output, so that other elements keep their values."""
    if not isinstance(op, linalg.GenericOp):
        return False
    for map in op.indexing_maps.data[len(op.inputs) :]:
        loops = [loop for loop in (plain_loop(i) for i in map.data.results) if loop is not None]
        if len({*loops}) < len(loops):
            return True
    return False


def may_write_part(op: Operation) -> bool:
    """Whether the op may leave some of an output as it was: all but a diagonal or a row, say."""
    if not isinstance(op, linalg.GenericOp):
        return False
    maps = op.indexing_maps.data[len(op.inputs) :]
    return writes_diagonal(op) or any(
        plain_loop(index) is None and size != 1
        for output, map in zip(op.outputs, maps, strict=False)
        for index, size in zip(map.data.results, shape_of(output.type), strict=False)
    )


def plain_loop(index: AffineExpr) -> int | None:
    """The loop that an index is, unless it is a constant or a compound expression."""
    return index.position if isinstance(index, AffineDimExpr) else None


def linear_index(index: AffineExpr, loops: int) -> LinearIndex | None:
    """An index's coefficients, unless it divides, takes a remainder or has a symbol."""
    if isinstance(index, AffineDimExpr):
        return LinearIndex(tuple(int(loop == index.position) for loop in range(loops)), 0)
    if isinstance(index, AffineConstantExpr):
        return LinearIndex((0,) * loops, index.value)
    if not isinstance(index, AffineBinaryOpExpr):
        return None
    a, b = linear_index(index.lhs, loops), linear_index(index.rhs, loops)
    if a is None or b is None:
        return None
    if index.kind == AffineBinaryOpKind.Add:
        return LinearIndex(tuple(map(operator.add, a.steps, b.steps)), a.start + b.start)
    varying, factor = (b, a) if any(b.steps) else (a, b)
    if index.kind != AffineBinaryOpKind.Mul or any(factor.steps):
        return None
    return LinearIndex(tuple(step * factor.start for step in varying.steps), a.start * b.start)


def padding_of(op: tensor.PadOp) -> SSAValue:
    *_, terminator = op.region.ops
    return terminator.operands[0]

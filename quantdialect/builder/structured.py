"""Every `linalg` op seen the same way: operands, indexing maps and a scalar body."""

from dataclasses import dataclass
from typing import cast

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, UnregisteredOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap
from xdsl.utils.hints import isa

from quantdialect.builder.implied import corrected_body
from quantdialect.builder.shapes import shape_of
from quantdialect.support.diagnostics import op_name

_MEMOIZED_MAPS = "linalg.memoized_indexing_maps"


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
        if isinstance(op, UnregisteredOp):
            return Structured._of_unregistered(op)
        if isinstance(op, LinalgStructuredOperation):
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


def plain_loop(index: AffineExpr) -> int | None:
    """The loop that an index is, unless it is a constant or a compound expression."""
    return index.position if isinstance(index, AffineDimExpr) else None


def padding_of(op: tensor.PadOp) -> SSAValue:
    *_, terminator = op.region.ops
    return terminator.operands[0]


def picks_greater(op: Operation) -> bool | None:
    """True for a maximum and False for a minimum, also if written as a comparison and a select."""
    if isinstance(op, arith.MaximumfOp | arith.MaxnumfOp | arith.MinimumfOp | arith.MinnumfOp):
        return isinstance(op, arith.MaximumfOp | arith.MaxnumfOp)
    if not isinstance(op, arith.SelectOp) or not isinstance(test := op.cond.owner, arith.CmpfOp):
        return None
    relation = arith.CMPF_COMPARISON_OPERATIONS[test.predicate.value.data][1:]
    if {*test.operands} != {op.lhs, op.rhs} or relation not in ("gt", "ge", "lt", "le"):
        return None
    return relation.startswith("g") == (test.lhs is op.lhs)

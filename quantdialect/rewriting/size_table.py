"""The size of each axis of each tensor in a block, as a formula in the sizes of its arguments."""

import operator
from collections.abc import Callable, Iterable, Sequence

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue

from quantdialect.analysis.moves import pad_amounts
from quantdialect.builder.emitter import Size, reassociation_of
from quantdialect.builder.movement import DynamicSizeError
from quantdialect.builder.shapes import DYNAMIC, is_static, is_unranked, shape_of
from quantdialect.builder.size_arithmetic import SizeArithmetic
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import all_ops, constant_value, defining_op, same_shaped_source
from quantdialect.builder.windows import WindowAxis, spatial_axes
from quantdialect.dialect import QuantizeOp, qnn
from quantdialect.dialect.qnn.averages import TotalOp
from quantdialect.dialect.qnn.base import PoolOp
from quantdialect.dialect.qnn.elementwise import ElementwiseOp
from quantdialect.support.polynomials import Formula, product

Known = Formula | None
"""None stands for a size that no formula is known for."""

MISFIT = "the sizes do not fit"
_IS_LESS = arith.CMPI_COMPARISON_OPERATIONS.index("slt")


class SizeTable(SizeArithmetic):
    """
    Reads a block's ops as far as they are there, so that it can follow one that is being built.
    Sizes that an op needs to be equal are checked, and are one from then on.
    """

    def __init__(self, block: Block):
        super().__init__()
        self.argument_names: list[str] = []
        """What the checks' messages call the block's arguments."""
        self._block = block
        self._last: Operation | None = None
        self._shapes: dict[SSAValue, Sequence[Known]] = {}
        self._numbers: dict[SSAValue, Formula] = {}

    def along(self, value: SSAValue, axis: int) -> Formula:
        self._catch_up()
        if (size := self._shape(value)[axis]) is None:
            raise DynamicSizeError("it needs a dynamic size for which no formula is known")
        return self.simplified(size)

    def index(self, formula: Formula) -> SSAValue:
        value = super().index(formula)
        self._numbers.setdefault(value, formula)
        return value

    def share(self) -> None:
        """Gives all equal sizes one value, and starts the block with the prologue."""
        if not self._shapes:
            return
        self._catch_up()
        for op in [inner for outer in self._block.ops for inner in all_ops(outer)]:
            for place, operand in enumerate(op.operands):
                if operand in self._numbers and constant_value(operand) is None:
                    op.operands[place] = self.index(self._numbers[operand])
        first, ops = self._block.first_op, list(self.prologue.ops)
        assert first is not None
        for op in ops:
            op.detach()
        self._block.insert_ops_before(ops, first)

    def _catch_up(self) -> None:
        asker = self.location
        if not self._shapes:
            for argument, name in zip(self._block.args, self.argument_names, strict=True):
                self._shapes[argument] = [
                    self.measured(argument, axis, name) if size == DYNAMIC else size
                    for axis, size in enumerate(shape_of(argument.type))
                ]
        while op := self._last.next_op if self._last else self._block.first_op:
            self._last, self.location = op, op.location
            self._read(op)
        self.location = asker

    def _read(self, op: Operation) -> None:
        types = [*op.operand_types, *op.result_types]
        if not op.results or any(map(is_unranked, types)):
            return
        if isinstance(op.results[0].type, IndexType):
            if (number := self._computed_by(op)) is not None:
                self._numbers[op.results[0]] = number
        elif not all(map(is_static, types)):
            for result, sizes in zip(op.results, self._result_shapes(op), strict=False):
                if len(sizes) == len(stated := self._shape(result)):
                    self._shapes[result] = [*map(self._common, zip(stated, sizes, strict=True))]

    def _computed_by(self, op: Operation) -> Known:
        if (number := constant_value(op.results[0])) is not None:
            return int(number)
        if isinstance(op, tensor.DimOp):
            axis = self._number(op.index)
            return self._shape(op.source)[axis] if isinstance(axis, int) else None
        if isinstance(op, arith.SelectOp):
            return self._chosen(op)
        operands = [self._numbers[each] for each in op.operands if each in self._numbers]
        formulas: dict[type[Operation], Callable[..., Formula]] = {
            arith.AddiOp: operator.add,
            arith.SubiOp: operator.sub,
            arith.MuliOp: operator.mul,
            arith.MinSIOp: self.minimum,
            arith.MaxSIOp: self.maximum,
        }
        if all(self.range(operand)[0] >= 0 for operand in operands):
            formulas[arith.DivUIOp] = self.quotient
        if operands and self.range(operands[-1])[0] >= 0:
            formulas[arith.DivSIOp] = self.quotient
        formula = formulas.get(type(op))
        return formula(*operands) if formula and len(operands) == 2 else None

    def _chosen(self, op: arith.SelectOp) -> Known:
        test = defining_op(op.cond)
        if not isinstance(test, arith.CmpiOp) or test.predicate.value.data != _IS_LESS:
            return None
        a, b, if_less, otherwise = map(self._number, (*test.operands, op.lhs, op.rhs))
        if a is None or b is None or if_less is None or otherwise is None:
            return None
        return otherwise + self.is_less(a, b) * (if_less - otherwise)

    def _result_shapes(self, op: Operation) -> list[Sequence[Known]]:
        if loop := Structured.of(op):
            return self._of_loop(loop)
        source = self._shape(op.operands[0]) if op.operands else ()
        match op:
            case tensor.EmptyOp():
                return [self._filled_in(shape_of(op.tensor.type), op.dynamic_sizes)]
            case tensor.ExtractSliceOp():
                return [self._filled_in(op.static_sizes.get_values(), op.sizes)]
            case tensor.InsertSliceOp():
                return [self._shape(op.dest)]
            case tensor.CollapseShapeOp():
                return [[_product(source, group) for group in reassociation_of(op)]]
            case tensor.ExpandShapeOp():
                sizes = self._filled_in(
                    op.static_output_shape.get_values(), op.dynamic_output_shape
                )
                for size, group in zip(source, reassociation_of(op), strict=False):
                    self._common([size, _product(sizes, group)])
                return [sizes]
            case tensor.PadOp():
                before, after = (map(self._number, amounts) for amounts in pad_amounts(op))
                return [[*map(_total, zip(before, source, after, strict=True))]]
            case tensor.ConcatOp():
                axes = enumerate(zip(*map(self._shape, op.operands), strict=True))
                return [[_total(n) if a == op.dim.value.data else self._common(n) for a, n in axes]]
            case _ if same := same_shaped_source(op.results[0]):
                return [self._shape(same)]
            case _:
                return [self._of_quantized(op, source)]

    def _of_loop(self, loop: Structured) -> list[Sequence[Known]]:
        lengths: dict[int | None, list[Known]] = {}
        for number, operand in enumerate((*loop.inputs, *loop.outputs)):
            for each, size in zip(loop.loops_of(number), self._shape(operand), strict=True):
                lengths.setdefault(each, []).append(size)
        common = {each: self._common(sizes) for each, sizes in lengths.items() if each is not None}
        numbers = range(len(loop.inputs), len(loop.maps))
        return [[None if n is None else common[n] for n in loop.loops_of(k)] for k in numbers]

    def _of_quantized(self, op: Operation, source: Sequence[Known]) -> Sequence[Known]:
        rank = len(shape_of(op.results[0].type))
        match op:
            case qnn.MatmulOp():
                lhs, rhs = [*source], [*self._shape(op.rhs)]
                self._common([lhs.pop(*op.summed_axes(0)), rhs.pop(*op.summed_axes(1))])
                return [*self._broadcast([lhs[:-1], rhs[:-1]]), *lhs[-1:], *rhs[-1:]]
            case ElementwiseOp() | qnn.MaximumOp() | qnn.MinimumOp():
                return self._broadcast([*map(self._shape, op.operands)])
            case QuantizeOp() | qnn.LookupOp() | qnn.SoftmaxOp():
                return source
            case qnn.ConvOp() | PoolOp():
                slid = dict(zip(spatial_axes(op.layout), op.window, strict=True))
                return [
                    size if role == "N" else self._positions(size, slid.get(axis))
                    for axis, (size, role) in enumerate(zip(source, op.layout, strict=True))
                ]
            case TotalOp() | qnn.ReduceMaxOp():
                sizes = [1 if axis in op.axes else size for axis, size in enumerate(source)]
                kept = [size for axis, size in enumerate(source) if axis not in op.axes]
                return sizes if rank == len(source) else kept
            case _:
                return [None] * rank

    def _positions(self, length: Known, moves: WindowAxis | None) -> Known:
        if length is None or moves is None or moves.input_dilation > 1:
            return None
        beyond_first = length + moves.before + moves.after - moves.extent + moves.stride
        return self.quotient(self.maximum(beyond_first, 0), moves.stride)

    def _broadcast(self, shapes: Sequence[Sequence[Known]]) -> list[Known]:
        rank = max(map(len, shapes))
        axes = zip(*([*[1] * (rank - len(shape)), *shape] for shape in shapes), strict=True)
        return [self._common([size for size in sizes if size != 1] or [1]) for sizes in axes]

    def _common(self, sizes: Iterable[Known]) -> Known:
        """Requires sizes to be equal, and gives one of them."""
        known = [size for size in sizes if size is not None]
        for other in known[1:]:
            self.require_equal(known[0], other, MISFIT)
        return known[0] if known else None

    def _shape(self, value: SSAValue) -> Sequence[Known]:
        return self._shapes.get(value) or [
            None if size == DYNAMIC else size for size in shape_of(value.type)
        ]

    def _number(self, size: Size) -> Known:
        return size if isinstance(size, int) else self._numbers.get(size)

    def _filled_in(self, stated: Sequence[int], dynamic: Iterable[SSAValue]) -> list[Known]:
        rest = map(self._number, dynamic)
        return [next(rest) if size == DYNAMIC else size for size in stated]


def _product(sizes: Sequence[Known], axes: Sequence[int]) -> Known:
    known = [size for axis in axes if (size := sizes[axis]) is not None]
    return product(known) if len(known) == len(axes) else None


def _total(sizes: Sequence[Known]) -> Known:
    known = [size for size in sizes if size is not None]
    return sum(known) if len(known) == len(sizes) else None

"""The sizes of a lowered function as formulas, with every check that its ops need of them."""

import math
from collections.abc import Sequence

from xdsl.dialects import arith, cf, func, tensor
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue

from quantdialect.analysis.dataflow import operands_of
from quantdialect.analysis.moves import pad_amounts
from quantdialect.builder.scalars import is_division
from quantdialect.builder.shapes import is_static, is_tensor, is_unranked
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.builder.values import all_ops, defining_op
from quantdialect.rewriting.size_table import MISFIT, Known, SizeTable
from quantdialect.support.polynomials import Formula, product, terms_of

_PREDICATES = arith.CMPI_COMPARISON_OPERATIONS
_MAX_TERMS = 32
"""Of the product of a tensor's sizes, so that strides stay short formulas."""
_CHECKED_BY_THEIR_SHAPES = (
    tensor.CastOp,
    tensor.CollapseShapeOp,
    tensor.ConcatOp,
    func.ReturnOp,
)


class CheckedSizes(SizeTable):
    """
    Reads a finished block. Once the checks in the prologue have passed, each op that is not in
    `unproven` has operands that agree, and stays inside them.
    """

    def __init__(self, block: Block):
        super().__init__(block)
        self.argument_names = [f"argument{number}" for number in range(len(block.args))]
        self.unproven: set[Operation] = set()

        try:
            self._catch_up()
        except ValueError:
            # No sizes fit, or their formulas explode. Only what the types say is known then.
            self._shapes, self._numbers = {}, {}
            self.unproven = {op for op in block.ops if not _is_fixed(op)}

    def shape(self, value: SSAValue) -> tuple[Formula, ...] | None:
        """The sizes of a tensor, if each has a formula."""
        if not is_tensor(value.type) or is_unranked(value.type):
            return None
        return self.formulas(self._shape(value))

    def number(self, value: SSAValue) -> Known:
        number = self._numbers.get(value)
        return None if number is None else self.simplified(number)

    def formulas(self, sizes: Sequence[Known]) -> tuple[Formula, ...] | None:
        known = tuple(self.simplified(size) for size in sizes if size is not None)
        terms = math.prod(len(terms_of(size)) for size in known)
        return known if len(known) == len(sizes) and terms <= _MAX_TERMS else None

    def loop_sizes(self, loop: Structured) -> tuple[Formula, ...] | None:
        sources = map(loop.size_sources.get, range(loop.loops))
        return self.formulas([source and self._shape(source[0])[source[1]] for source in sources])

    def ranges(self, op: tensor.ExtractSliceOp) -> list[tuple[Formula, ...]] | None:
        """The starts, sizes and steps of a slice."""
        stated = (op.static_offsets, op.static_sizes, op.static_strides)
        parts = zip(stated, (op.offsets, op.sizes, op.strides), strict=True)
        ranges = [self.formulas(self._filled_in(a.get_values(), b)) for a, b in parts]
        known = [numbers for numbers in ranges if numbers is not None]
        return known if len(known) == len(ranges) else None

    def _read(self, op: Operation) -> None:
        super()._read(op)
        if not (self._is_checked_here(op) or _is_fixed(op) or self._is_proven(op)):
            self.unproven.add(op)

    def _is_checked_here(self, op: Operation) -> bool:
        """Repeats an assertion on sizes."""
        test = defining_op(op.arg) if isinstance(op, cf.AssertOp) else None
        if not isinstance(test, arith.CmpiOp):
            return False
        predicate = _PREDICATES[test.predicate.value.data]
        a, b = map(self._number, test.operands)
        if a is None or b is None or predicate not in ("eq", "sle", "ule"):
            return False
        if predicate == "ule" and min(self.range(a)[0], self.range(b)[0]) < 0:
            return False
        (self.require_equal if predicate == "eq" else self.require_at_most)(a, b, MISFIT)
        return True

    def _is_proven(self, op: Operation) -> bool:
        tensors = [value for value in (*operands_of(op), *op.results) if is_tensor(value.type)]
        if any(self.shape(value) is None for value in tensors):
            return False
        if loop := Structured.of(op):
            return self._stays_inside(loop)
        match op:
            case tensor.EmptyOp() | tensor.ExpandShapeOp():
                for size in self.shape(op.results[0]) or ():
                    self.require_at_most(0, size, MISFIT)
                return True
            case tensor.ExtractSliceOp():
                return self._is_inside(op)
            case tensor.PadOp():
                amounts = [self._number(n) for side in pad_amounts(op) for n in side]
                return all(n is not None and self.range(n)[0] >= 0 for n in amounts)
            case _ if op.results and op.results[0] in self._numbers:
                return True
            case _ if op.name.startswith(("arith.", "math.")):
                for sizes in zip(*map(self._shape, tensors), strict=True):
                    self._common(sizes)
                return not is_division(op)
            case _:
                return isinstance(op, _CHECKED_BY_THEIR_SHAPES)

    def _stays_inside(self, loop: Structured) -> bool:
        if (sizes := self.loop_sizes(loop)) is None or not loop.op.results:
            return False
        operands = (*loop.inputs, *loop.outputs)
        for number, operand in enumerate(operands):
            indices = zip(loop.maps[number].results, loop.coefficients(number), strict=True)
            for (index, linear), size in zip(indices, self.shape(operand) or (), strict=True):
                if plain_loop(index) is not None:
                    continue
                if linear is None or min(linear.start, *linear.steps, 0) < 0:
                    return False
                last = sum(step * (n - 1) for step, n in zip(linear.steps, sizes, strict=True))
                self._require_unless_empty(sizes, linear.start + last + 1, size)
        for inner in loop.body.ops:
            if isinstance(inner, tensor.ExtractOp):
                self._require_unless_empty(sizes, 1, product(self.shape(inner.tensor) or ()))
        return True

    def _is_inside(self, op: tensor.ExtractSliceOp) -> bool:
        if (ranges := self.ranges(op)) is None or any(self.range(n)[0] < 1 for n in ranges[2]):
            return False
        for start, size, step, whole in zip(*ranges, self.shape(op.source) or (), strict=True):
            self.require_at_most(0, size, MISFIT)
            self._require_unless_empty([size], 0, start)
            self._require_unless_empty([size], start + (size - 1) * step + 1, whole)
        return True

    def _require_unless_empty(self, sizes: Sequence[Formula], a: Formula, b: Formula) -> None:
        if self.range(b - a)[0] < 0:
            self.require_at_most(self.minimum(product(sizes), 1) * (a - b), 0, MISFIT)


def _is_fixed(op: Operation) -> bool:
    """Whether nothing that the op needs can depend on sizes."""
    if isinstance(op, cf.AssertOp):
        return _is_about_elements(op.arg)
    if isinstance(op, func.CallOp) or op.successors:
        return False
    values = [v for inner in all_ops(op) for v in (*inner.operands, *inner.results)]
    if not all(is_static(value.type) for value in values):
        return False
    if Structured.of(op) or isinstance(op, arith.ConstantOp | tensor.PadOp):
        return True
    return not op.regions and IndexType() not in op.operand_types and not is_division(op)


def _is_about_elements(scalar: SSAValue) -> bool:
    """Whether it is computed from a tensor's element, which only a real run has."""
    op = defining_op(scalar)
    if isinstance(op, arith.CmpiOp):
        op = defining_op(op.lhs)
    return isinstance(op, tensor.ExtractOp) and not op.indices

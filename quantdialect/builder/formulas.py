"""Elementwise loops whose bodies ask for the constants that they need."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.builder.emitter import Emitter, Indexed, LoopOperand, Size, Table
from quantdialect.builder.shapes import element_of
from quantdialect.support.arrays import Array
from quantdialect.support.elements import compact


class FormulaEmitter(Emitter):
    """Emits the scalar ops for one element of a result."""

    def __init__(self, outer: Emitter, block: Block):
        super().__init__(InsertPoint.at_end(block), outer.location)
        self._outer = outer
        self.tables: list[Table] = []
        self._vectors: dict[tuple[str, bytes, Attribute], SSAValue] = {}

    def table(self, values: ArrayLike, type: Attribute) -> SSAValue:
        """Gives this element's entry in constants that broadcast to the result."""
        values = compact(np.asarray(values))
        if values.size == 1:
            return self.constant(values.item(), type)
        self.tables.append(Table(values, type))
        return self.point.block.insert_arg(type, len(self.point.block.args))

    def look_up(self, values: Array, type: Attribute, index: SSAValue) -> SSAValue:
        """Emits `values[index]`, for a vector of constants and an integer that lies inside it."""
        if (key := (values.dtype.str, values.tobytes(), type)) not in self._vectors:
            self._vectors[key] = self._outer.tensor_constant(values, type)
        return self.scalar(self._vectors[key], self.convert(index, IndexType()))


def apply_formula(
    emit: Emitter, sizes: Sequence[Size] | None, formula: Callable[..., SSAValue], *inputs: Indexed
) -> SSAValue:
    """
    A tensor of `formula(a FormulaEmitter, one scalar of each input)`, or without `sizes` a scalar.
    """
    draft = Block(arg_types=[element_of(input.value.type) for input in inputs])
    drafter = FormulaEmitter(emit, draft)
    result = formula(drafter, *draft.args)
    rank = len(sizes or ())
    tables = [Table(_with_rank(values, rank), type) for values, type in drafter.tables]
    used: dict[SSAValue, LoopOperand] = {
        argument: operand
        for argument, operand in zip(draft.args, [*inputs, *tables], strict=True)
        if argument.first_use is not None or argument is result
    }

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        actual = dict(zip(used, scalars, strict=True))
        for argument, scalar in actual.items():
            argument.replace_all_uses_with(scalar)
        for op in list(draft.ops):
            op.detach()
            emit.insert(op)
        return actual.get(result, result)

    if sizes is None:
        return body(emit, *(input.value for input in used.values() if isinstance(input, Indexed)))
    return emit.map(sizes, result.type, body, *used.values())


def _with_rank(values: Array, rank: int) -> Array:
    return values.reshape([1] * (rank - values.ndim) + list(values.shape))

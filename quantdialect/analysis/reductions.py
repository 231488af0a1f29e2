"""What a loop reduces: a sum, a sum of products, or a maximum or minimum."""

from xdsl.dialects import arith
from xdsl.ir import Operation

from quantdialect.analysis.dataflow import unconverted
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import defining_op


def is_reduction(op: Operation) -> bool:
    loop = Structured.of(op)
    return loop is not None and bool(loop.reductions)


def factors_of(op: Structured) -> list[int]:
    """The numbers of the two inputs whose products a loop sums, if that is what it does."""
    combine, term = op.accumulation() or (None, None)
    multiply = term and defining_op(unconverted(term))
    if not isinstance(combine, arith.AddfOp) or not isinstance(multiply, arith.MulfOp):
        return []
    factors = [unconverted(factor) for factor in multiply.operands]
    numbers = [argument.index for argument in op.body.args if argument in factors]
    return numbers if len(numbers) == 2 else []

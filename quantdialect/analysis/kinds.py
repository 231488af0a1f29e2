"""What kind of work an op of a float function does."""

from enum import Enum, auto

from xdsl.dialects import arith, tensor
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import uniform_value
from quantdialect.analysis.dataflow import unconverted
from quantdialect.analysis.moves import RESHAPES
from quantdialect.analysis.reductions import factors_of
from quantdialect.builder.shapes import is_tensor
from quantdialect.builder.structured import Structured, padding_of, picks_greater
from quantdialect.dialect import StatisticsOp
from quantdialect.params.floats import limits
from quantdialect.support.elements import is_float


class Kind(Enum):
    MOVE = auto()
    """Each element of the result is one of the input's, or padding, so one grid holds both."""
    JOIN = auto()
    """Puts several tensors into one."""
    ELEMENTWISE = auto()
    SUM = auto()
    PRODUCTS = auto()
    """A sum of products of two inputs: a convolution or a matrix product."""
    OTHER = auto()


def kind_of(op: Operation) -> Kind:
    match op:
        case _ if isinstance(op, (*RESHAPES, tensor.ExtractSliceOp, StatisticsOp)):
            return Kind.MOVE
        case tensor.PadOp():
            return Kind.MOVE if _is_neutral(padding_of(op)) else Kind.JOIN
        case tensor.InsertSliceOp():
            return Kind.MOVE if _is_neutral(op.dest) else Kind.JOIN
        case tensor.ConcatOp():
            return Kind.JOIN
        case _ if len(op.results) != 1 or not is_tensor(op.results[0].type):
            return Kind.OTHER
        case _ if structured := Structured.of(op):
            return _kind_of_loop(structured)
        case _:
            is_arithmetic = op.name.startswith(("arith.", "math.")) and op.operands
            return Kind.ELEMENTWISE if is_arithmetic else Kind.OTHER


def _kind_of_loop(op: Structured) -> Kind:
    if not op.reductions:
        yielded = op.yielded[0]
        is_copy = yielded.owner is op.body or isinstance(yielded.owner, tensor.ExtractOp)
        return Kind.MOVE if is_copy else Kind.ELEMENTWISE
    combine, term = op.accumulation() or (None, None)
    if term is not None and unconverted(term).owner is op.body:
        if combine is not None and picks_greater(combine) is not None:
            return Kind.MOVE
        return Kind.SUM if isinstance(combine, arith.AddfOp) else Kind.OTHER
    return Kind.PRODUCTS if factors_of(op) else Kind.OTHER


def _is_neutral(filler: SSAValue) -> bool:
    """Every grid holds zero, and the lowest float only ever loses to a maximum."""
    values = uniform_value(filler)
    if values is None or not is_float(values.dtype):
        return False
    return float(values) == 0 or float(values) <= -limits(values.dtype).largest

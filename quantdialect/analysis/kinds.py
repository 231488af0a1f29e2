"""What kind of work an op of a float function does."""

from enum import Enum, auto

from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.moves import Move, Movement
from quantdialect.analysis.reductions import Extremum, Product, Sum, reduction_of
from quantdialect.builder.shapes import is_tensor
from quantdialect.builder.structured import Structured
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
    """Sorts an op by how its result's grid follows from those of its inputs."""
    if isinstance(op, StatisticsOp):
        return Kind.MOVE
    if move := Move.of(op):
        is_filled = move.kind in (Movement.PAD, Movement.INSERT)
        is_join = not _is_neutral(move.sources[1]) if is_filled else move.kind is Movement.CONCAT
        return Kind.JOIN if is_join else Kind.MOVE
    if len(op.results) != 1 or not is_tensor(op.results[0].type):
        return Kind.OTHER
    if (loop := Structured.of(op)) is None:
        is_arithmetic = op.name.startswith(("arith.", "math.")) and op.operands
        return Kind.ELEMENTWISE if is_arithmetic else Kind.OTHER
    if not loop.reductions:
        return Kind.ELEMENTWISE
    return _REDUCTIONS.get(type(reduction_of(op)), Kind.OTHER)


_REDUCTIONS: dict[type, Kind] = {Extremum: Kind.MOVE, Sum: Kind.SUM, Product: Kind.PRODUCTS}


def _is_neutral(filler: SSAValue) -> bool:
    """Whether a filler fits any grid: zero, or the lowest float, which loses to every maximum."""
    values = splat_of(filler)
    if values is None or not is_float(values.dtype):
        return False
    return float(values) == 0 or float(values) <= -limits(values.dtype).largest

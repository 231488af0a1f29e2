"""What the ops of a float function read, and what kind of work each does."""

import math
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from xdsl.dialects import arith, func, tensor
from xdsl.ir import Block, BlockArgument, Operation, Region, SSAValue

from quantdialect.builder.rewriting import constant_value, defining_op
from quantdialect.builder.shapes import is_tensor
from quantdialect.builder.structured import Structured, padding_of, picks_greater
from quantdialect.dialect import StatisticsOp
from quantdialect.params.floats import limits
from quantdialect.passes._evaluation import evaluate
from quantdialect.support.elements import Array, is_float, without_repeats

RESHAPES = (tensor.CollapseShapeOp, tensor.ExpandShapeOp, tensor.CastOp, tensor.ReshapeOp)
CONVERSIONS = (arith.ExtFOp, arith.TruncFOp)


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


def unconverted(scalar: SSAValue) -> SSAValue:
    while isinstance(op := scalar.owner, CONVERSIONS):
        scalar = op.operands[0]
    return scalar


def _is_neutral(filler: SSAValue) -> bool:
    """Every grid holds zero, and the lowest float only ever loses to a maximum."""
    values = uniform_value(filler)
    if values is None or not is_float(values.dtype):
        return False
    return float(values) == 0 or float(values) <= -limits(values.dtype).largest


def uniform_value(value: SSAValue) -> Array | None:
    """The one number that a scalar or a tensor is known to hold, also from inside a loop's body."""
    if (values := constant_value(value)) is not None:
        values = without_repeats(values)
        is_uniform = values.size and (values == values.flat[0]).all()
        return values[(0,) * values.ndim + (...,)] if is_uniform else None
    if (operand := operand_behind(value)) is not None:
        return uniform_value(operand)
    match op := value.owner:
        case tensor.ExtractOp() | tensor.SplatOp():
            return uniform_value(op.operands[0])
        case Operation() if isinstance(op, RESHAPES + CONVERSIONS):
            return uniform_value(op.operands[0])
        case Operation() if (loop := Structured.of(op)) and not loop.reductions:
            return uniform_value(loop.yielded[op.results.index(value)])
        case _:
            return None


def operand_behind(scalar: SSAValue) -> SSAValue | None:
    """The operand of a loop whose elements an argument of its body stands for."""
    if not isinstance(scalar, BlockArgument) or (parent := scalar.block.parent_op()) is None:
        return None
    return parent.operands[scalar.index] if Structured.of(parent) else None


class Clamp(NamedTuple):
    source: SSAValue
    low: float = -math.inf
    high: float = math.inf


def clamp_of(value: SSAValue) -> Clamp:
    """The constant bounds that the producer of `value` applies last, and to what."""
    op = defining_op(value)
    loop = op and Structured.of(op)
    is_in_body = loop is not None and not loop.reductions and len(loop.outputs) == 1
    clamp = Clamp(loop.yielded[0] if loop and is_in_body else value)
    while step := _clamp_step(unconverted(clamp.source)):
        clamp = Clamp(step.source, max(clamp.low, step.low), min(clamp.high, step.high))
        if not is_in_body:
            break
    return clamp._replace(source=operand_behind(unconverted(clamp.source)) or clamp.source)


def _clamp_step(scalar: SSAValue) -> Clamp | None:
    op = defining_op(scalar)
    if op is None or (is_maximum := picks_greater(op)) is None:
        return None
    for source, other in (op.operands[-2:], op.operands[-2:][::-1]):
        if (bound := uniform_value(other)) is not None:
            return (
                Clamp(source, low=float(bound)) if is_maximum else Clamp(source, high=float(bound))
            )
    return None


def scalar_ops(op: Operation) -> list[Operation]:
    """The steps of an elementwise op: its body, or itself if it works on whole tensors."""
    loop = Structured.of(op)
    return list(loop.body.ops)[:-1] if loop else [op]


def operands_of(op: Operation) -> list[SSAValue]:
    """Its operands, and the values from outside that its regions use."""
    inside = set(op.walk())
    used = dict.fromkeys(operand for inner in op.walk() for operand in inner.operands)
    return [value for value in used if _home(value) not in inside]


def _home(value: SSAValue) -> Operation | None:
    return value.owner.parent_op() if isinstance(value.owner, Block) else value.owner


def data_of(op: Operation) -> list[SSAValue]:
    """Of `operands_of`, those whose elements matter and not only their sizes."""
    if isinstance(op, tensor.DimOp):
        return []
    if (loop := Structured.of(op)) is None:
        return operands_of(op)
    read = {operand_behind(argument) for argument in loop.body.args if argument.first_use}
    read.update(operand for inner in loop.body.walk() for operand in inner.operands)
    return [value for value in operands_of(op) if value in read]


def readers_of(value: SSAValue) -> list[Operation]:
    """The ops of the value's own block that read its elements."""
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    users = (block and block.find_ancestor_op_in_block(use.operation) for use in value.uses)
    return [user for user in dict.fromkeys(users) if user and value in data_of(user)]


class Dataflow:
    """Which values of a function's block are constant, and which vary with its inputs."""

    def __init__(self, block: Block):
        self.block = block
        self.constant: set[SSAValue] = set()
        self.varying: set[SSAValue] = set(block.args)
        """A value that only depends on the inputs' sizes is neither."""
        for op in block.ops:
            if any(value in self.varying for value in data_of(op)):
                self.varying.update(op.results)
            elif all(value in self.constant for value in operands_of(op)):
                self.constant.update(op.results)

    def inputs(self, op: Operation) -> list[SSAValue]:
        """The tensors that `op` reads and that vary."""
        return [value for value in data_of(op) if value in self.varying and is_tensor(value.type)]

    def ops(self) -> Iterator[Operation]:
        """Those that read something that varies, in order."""
        return (op for op in self.block.ops if self.inputs(op))


def computed(value: SSAValue, given: Mapping[SSAValue, Array] | None = None) -> Array:
    """The elements of a value that follows from constants and from the `given` values alone."""
    given = given or {}
    if (values := constant_value(value)) is not None:
        return values
    block = Block(arg_types=[known.type for known in given])
    copies: dict[SSAValue, SSAValue] = dict(zip(given, block.args, strict=True))
    pending = [value]
    while pending:
        if (op := defining_op(pending[-1])) is None or pending[-1] in copies:
            pending.pop()
        elif missing := [v for v in operands_of(op) if v not in copies and defining_op(v)]:
            pending += missing
        else:
            block.add_op(op.clone(copies))
    block.add_op(func.ReturnOp(copies[value]))
    return evaluate(Region(block), list(given.values()))[0]

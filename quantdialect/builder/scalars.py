"""Scalar arithmetic, written as calls."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar, cast, get_args

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    f16,
    f32,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.support.diagnostics import op_name
from quantdialect.support.elements import bit_width

Operand = SSAValue | int | float
"""A plain number becomes a constant of the type of the value beside it."""

_Op = TypeVar("_Op", bound=Operation)

# Far quicker than `isinstance` with a union of abstract classes.
_FLOAT_CLASSES = frozenset(get_args(AnyFloat))
_DIVISIONS = {
    f"arith.{name}{sign}i" for name in ("div", "rem", "ceildiv", "floordiv") for sign in "su"
}
DIVIDED_BY_ZERO = "an integer is divided by zero"


def is_float_type(type: Attribute) -> bool:
    return type.__class__ in _FLOAT_CLASSES


def is_division(op: Operation) -> bool:
    """Whether the op gives the quotient or the remainder of integers."""
    return op_name(op) in _DIVISIONS


@lru_cache(maxsize=4096, typed=True)
def _number_attr(spelling: str | int, type: Attribute) -> Attribute:
    if isinstance(spelling, str):
        return FloatAttr(float.fromhex(spelling), cast(AnyFloat, type))
    return IntegerAttr(spelling, cast(IntegerType, type), truncate_bits=True)


class ScalarEmitter:
    """Inserts ops at one point, all with one location."""

    def __init__(self, point: InsertPoint, location: LocationAttr):
        self.point = point
        self.location = location

    @classmethod
    def before(cls, op: Operation):
        return cls(InsertPoint.before(op), op.location)

    @classmethod
    def after(cls, op: Operation):
        return cls(InsertPoint.after(op), op.location)

    def inside(self, block: Block):
        for argument in block.args:
            argument.location = self.location
        return type(self)(InsertPoint.at_end(block), self.location)

    def insert(self, op: _Op) -> _Op:
        op.location = self.location
        if self.point.insert_before is None:
            self.point.block.add_op(op)
        else:
            self.point.block.insert_op_before(op, self.point.insert_before)
        return op

    def value(self, op: Operation) -> SSAValue:
        return self.insert(op).results[0]

    def constant(self, number: int | float, type: Attribute) -> SSAValue:
        # Floats are keyed by their spelling, since 0.0 equals -0.0.
        attr = _number_attr(float(number).hex() if is_float_type(type) else int(number), type)
        return self.value(arith.ConstantOp.create(result_types=[type], properties={"value": attr}))

    def index(self, number: SSAValue | int) -> SSAValue:
        return self.operand(number, IndexType())

    def operand(self, operand: Operand, type: Attribute) -> SSAValue:
        return operand if isinstance(operand, SSAValue) else self.constant(operand, type)

    def apply(self, kind: type[Operation], first: SSAValue, *rest: Operand) -> SSAValue:
        """An op whose operands and result all have one type."""
        operands = [first, *(self.operand(operand, first.type) for operand in rest)]
        return self.value(kind.create(operands=operands, result_types=[first.type]))

    def cast(self, kind: type[Operation], value: SSAValue, to: Attribute) -> SSAValue:
        return self.value(kind.create(operands=[value], result_types=[to]))

    def add(self, a: SSAValue, b: Operand) -> SSAValue:
        return self.apply(arith.AddfOp if is_float_type(a.type) else arith.AddiOp, a, b)

    def sub(self, a: SSAValue, b: Operand) -> SSAValue:
        return self.apply(arith.SubfOp if is_float_type(a.type) else arith.SubiOp, a, b)

    def mul(self, a: SSAValue, b: Operand) -> SSAValue:
        return self.apply(arith.MulfOp if is_float_type(a.type) else arith.MuliOp, a, b)

    def div(self, a: SSAValue, b: Operand) -> SSAValue:
        return self.apply(arith.DivfOp if is_float_type(a.type) else arith.DivUIOp, a, b)

    def max(self, a: SSAValue, b: Operand, is_signed: bool = True) -> SSAValue:
        """A NaN gives NaN."""
        for_integers = arith.MaxSIOp if is_signed else arith.MaxUIOp
        return self.apply(arith.MaximumfOp if is_float_type(a.type) else for_integers, a, b)

    def min(self, a: SSAValue, b: Operand, is_signed: bool = True) -> SSAValue:
        for_integers = arith.MinSIOp if is_signed else arith.MinUIOp
        return self.apply(arith.MinimumfOp if is_float_type(a.type) else for_integers, a, b)

    def clamp(
        self, value: SSAValue, low: Operand, high: Operand, origins: Sequence[Attribute] = ()
    ) -> SSAValue:
        """A NaN gives `low`. `origins` are the types that a float has come through."""
        if not is_float_type(value.type):
            return self.min(self.max(value, low), high)
        if f16 not in (value.type, *origins):
            return self.apply(arith.MinnumfOp, self.apply(arith.MaxnumfOp, value, low), high)
        # LLVM narrows maxnumf to f16 if it can, and there calls a function that IREE cannot link.
        low, high = self.operand(low, value.type), self.operand(high, value.type)
        value = self.select(self.compare("ogt", value, low), value, low)
        return self.select(self.compare("olt", value, high), value, high)

    def bit_and(self, a: SSAValue, b: Operand) -> SSAValue:
        return self.apply(arith.AndIOp, a, b)

    def bit_or(self, a: SSAValue, b: Operand) -> SSAValue:
        return self.apply(arith.OrIOp, a, b)

    def shift_left(self, value: SSAValue, bits: Operand) -> SSAValue:
        return self.apply(arith.ShLIOp, value, bits)

    def shift_right(self, value: SSAValue, bits: Operand, is_signed: bool = True) -> SSAValue:
        return self.apply(arith.ShRSIOp if is_signed else arith.ShRUIOp, value, bits)

    def compare(self, predicate: str, a: SSAValue, b: Operand) -> SSAValue:
        kind, predicates = (
            (arith.CmpfOp, arith.CMPF_COMPARISON_OPERATIONS)
            if is_float_type(a.type)
            else (arith.CmpiOp, arith.CMPI_COMPARISON_OPERATIONS)
        )
        properties = {"predicate": _number_attr(predicates.index(predicate), i64)}
        operands = [a, self.operand(b, a.type)]
        return self.value(kind.create(operands=operands, result_types=[i1], properties=properties))

    def select(self, condition: SSAValue, if_true: Operand, if_false: SSAValue) -> SSAValue:
        operands = [condition, self.operand(if_true, if_false.type), if_false]
        return self.value(arith.SelectOp.create(operands=operands, result_types=[if_false.type]))

    def convert(self, value: SSAValue, to: Attribute, is_signed: bool = True) -> SSAValue:
        """The same number in another type. `is_signed` describes whichever side is an integer."""
        source = value.type
        if source == to:
            return value
        is_widening = bit_width(source) < bit_width(to)
        match is_float_type(source), is_float_type(to):
            case True, True if bit_width(source) == bit_width(to):
                return self.convert(self.convert(value, f32), to)
            case True, True:
                kind = arith.ExtFOp if is_widening else arith.TruncFOp
            case True, False:
                kind = arith.FPToSIOp if is_signed else arith.FPToUIOp
            case False, True:
                kind = arith.SIToFPOp if is_signed else arith.UIToFPOp
            case _ if isinstance(source, IndexType) or isinstance(to, IndexType):
                kind = arith.IndexCastOp
            case _ if is_widening:
                kind = arith.ExtSIOp if is_signed else arith.ExtUIOp
            case _:
                kind = arith.TruncIOp
        return self.cast(kind, value, to)

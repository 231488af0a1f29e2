"""Ops of MLIR's `arith` and `math` dialects that xDSL lacks."""

from abc import ABC

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloatConstr, IndexType, IntegerType, i1
from xdsl.irdl import (
    IRDLOperation,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure


@irdl_op_definition
class RemFOp(arith.FloatingPointLikeBinaryOperation):
    name = "arith.remf"

    traits = traits_def(Pure())


@irdl_op_definition
class IndexCastUIOp(IRDLOperation):
    name = "arith.index_castui"

    input = operand_def(base(IntegerType) | base(IndexType))
    result = result_def(base(IntegerType) | base(IndexType))

    traits = traits_def(Pure())

    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"


class FloatTestOperation(IRDLOperation, ABC):
    input = operand_def(AnyFloatConstr)
    result = result_def(i1)
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)

    traits = traits_def(Pure())

    assembly_format = "$input (`fastmath` `` $fastmath^)? attr-dict `:` type($input)"


@irdl_op_definition
class IsNaNOp(FloatTestOperation):
    name = "math.isnan"


@irdl_op_definition
class IsInfOp(FloatTestOperation):
    name = "math.isinf"


@irdl_op_definition
class IsFiniteOp(FloatTestOperation):
    name = "math.isfinite"


MISSING_OPS = (RemFOp, IndexCastUIOp, IsNaNOp, IsInfOp, IsFiniteOp)

"""Ops of MLIR's standard dialects that xDSL lacks."""

from abc import ABC

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloatConstr,
    IndexType,
    IntegerType,
    TensorType,
    UnrankedTensorType,
    i1,
)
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


# MLIR's own lowering of a cast uses these four to flatten an unranked tensor.

_TENSOR = base(TensorType) | base(UnrankedTensorType)
_SHAPE = TensorType.constr(IndexType())


@irdl_op_definition
class UnrankedReshapeOp(IRDLOperation):
    """A `tensor.reshape` that also takes unranked tensors, as xDSL's does not."""

    name = "tensor.reshape"

    source = operand_def(_TENSOR)
    shape = operand_def(_SHAPE)
    result = result_def(_TENSOR)

    traits = traits_def(Pure())


@irdl_op_definition
class ShapeOfOp(IRDLOperation):
    name = "shape.shape_of"

    input = operand_def(_TENSOR)
    result = result_def(_SHAPE)

    traits = traits_def(Pure())

    assembly_format = "$input attr-dict `:` type($input) `->` type($result)"


@irdl_op_definition
class NumElementsOp(IRDLOperation):
    name = "shape.num_elements"

    shape = operand_def(_SHAPE)
    result = result_def(IndexType)

    traits = traits_def(Pure())

    assembly_format = "$shape attr-dict `:` type($shape) `->` type($result)"


@irdl_op_definition
class SplitAtOp(IRDLOperation):
    name = "shape.split_at"

    shape = operand_def(_SHAPE)
    index = operand_def(IndexType)
    head = result_def(_SHAPE)
    tail = result_def(_SHAPE)

    traits = traits_def(Pure())


MISSING_OPS = (
    *(RemFOp, IndexCastUIOp),
    *(IsNaNOp, IsInfOp, IsFiniteOp),
    *(ShapeOfOp, NumElementsOp, SplitAtOp),
)

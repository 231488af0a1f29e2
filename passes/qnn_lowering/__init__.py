"""`qnn` ops as loops on codes. The formulas are in `semantics`, and the loops in `builder`."""

from collections.abc import Callable
from typing import Any

from xdsl.ir import Operation, SSAValue

from quantdialect.builder.shapes import element_of
from quantdialect.dialect import qnn
from quantdialect.dialect.qnn.base import RescalingOp
from quantdialect.passes.qnn_lowering import averages, elementwise, functions, products, selections
from quantdialect.passes.qnn_lowering.operands import Lowering, check_gives_codes
from quantdialect.semantics.codes import Codes

__all__: list[str] = []

LOWERINGS: dict[type[Operation], Callable[[Lowering, Any], SSAValue | Codes]] = {
    qnn.ConvOp: products.lower_conv,
    qnn.MatmulOp: products.lower_matmul,
    qnn.RequantizeOp: elementwise.lower_requantize,
    qnn.AddOp: elementwise.lower_binary,
    qnn.SubOp: elementwise.lower_binary,
    qnn.MulOp: elementwise.lower_binary,
    qnn.DivOp: elementwise.lower_binary,
    qnn.SquaredDifferenceOp: elementwise.lower_binary,
    qnn.WeightedSumOp: elementwise.lower_weighted_sum,
    qnn.LookupOp: elementwise.lower_lookup,
    qnn.AveragePoolOp: averages.lower_average_pool,
    qnn.MeanOp: averages.lower_total,
    qnn.SumOp: averages.lower_total,
    qnn.ActivationOp: functions.lower_activation,
    qnn.PreluOp: functions.lower_prelu,
    qnn.SoftmaxOp: functions.lower_softmax,
    qnn.LogSoftmaxOp: functions.lower_softmax,
    qnn.L2NormalizeOp: functions.lower_l2_normalize,
    qnn.ResizeOp: functions.lower_resize,
    qnn.MaxPoolOp: selections.lower_max_pool,
    qnn.ReduceMaxOp: selections.lower_reduce_max,
    qnn.MaximumOp: selections.lower_extremum,
    qnn.MinimumOp: selections.lower_extremum,
    qnn.TakeOp: selections.lower_take,
}


def lower(lowering: Lowering, op: Operation) -> SSAValue | Codes:
    """Emits the result's codes, or sums whose zero point is still to be subtracted."""
    result = LOWERINGS[type(op)](lowering, op)
    if isinstance(op, RescalingOp) and isinstance(result, SSAValue):
        check_gives_codes(op, element_of(result.type))
    return result

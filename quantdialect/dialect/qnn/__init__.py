"""The `qnn` dialect: operators on tensors of quantized types."""

from xdsl.ir import Dialect

from quantdialect.dialect.qnn.averages import AveragePoolOp, MeanOp
from quantdialect.dialect.qnn.elementwise import (
    AddOp,
    LookupOp,
    MulOp,
    RequantizeOp,
    SubOp,
    WeightedSumOp,
)
from quantdialect.dialect.qnn.products import ConvOp, MatmulOp
from quantdialect.dialect.qnn.types import AccumulatorType

Qnn = Dialect(
    "qnn",
    [
        ConvOp,
        MatmulOp,
        RequantizeOp,
        AddOp,
        SubOp,
        MulOp,
        WeightedSumOp,
        LookupOp,
        AveragePoolOp,
        MeanOp,
    ],
    [AccumulatorType],
)

__all__ = [
    "AccumulatorType",
    "AddOp",
    "AveragePoolOp",
    "ConvOp",
    "LookupOp",
    "MatmulOp",
    "MeanOp",
    "MulOp",
    "Qnn",
    "RequantizeOp",
    "SubOp",
    "WeightedSumOp",
]

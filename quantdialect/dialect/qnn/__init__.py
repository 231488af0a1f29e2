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
from quantdialect.dialect.qnn.functions import ActivationOp, PreluOp, ResizeOp, SoftmaxOp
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
        ActivationOp,
        PreluOp,
        SoftmaxOp,
        ResizeOp,
    ],
    [AccumulatorType],
)

__all__ = [
    "AccumulatorType",
    "ActivationOp",
    "AddOp",
    "AveragePoolOp",
    "ConvOp",
    "LookupOp",
    "MatmulOp",
    "MeanOp",
    "MulOp",
    "PreluOp",
    "Qnn",
    "RequantizeOp",
    "ResizeOp",
    "SoftmaxOp",
    "SubOp",
    "WeightedSumOp",
]

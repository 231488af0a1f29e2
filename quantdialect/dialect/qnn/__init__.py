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
from quantdialect.dialect.qnn.selections import MaximumOp, MaxPoolOp, MinimumOp, ReduceMaxOp, TakeOp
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
        MaxPoolOp,
        ReduceMaxOp,
        MaximumOp,
        MinimumOp,
        TakeOp,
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
    "MaxPoolOp",
    "MaximumOp",
    "MeanOp",
    "MinimumOp",
    "MulOp",
    "PreluOp",
    "Qnn",
    "ReduceMaxOp",
    "RequantizeOp",
    "ResizeOp",
    "SoftmaxOp",
    "SubOp",
    "TakeOp",
    "WeightedSumOp",
]

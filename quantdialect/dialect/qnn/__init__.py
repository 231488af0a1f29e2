"""The `qnn` dialect: operators on tensors of quantized types."""

from xdsl.ir import Dialect

from quantdialect.dialect.qnn.averages import AveragePoolOp, MeanOp, SumOp
from quantdialect.dialect.qnn.elementwise import (
    AddOp,
    DivOp,
    LookupOp,
    MulOp,
    RequantizeOp,
    SquaredDifferenceOp,
    SubOp,
    WeightedSumOp,
)
from quantdialect.dialect.qnn.functions import (
    ActivationOp,
    L2NormalizeOp,
    LogSoftmaxOp,
    PreluOp,
    ResizeOp,
    SoftmaxOp,
)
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
        DivOp,
        SquaredDifferenceOp,
        WeightedSumOp,
        LookupOp,
        AveragePoolOp,
        MeanOp,
        SumOp,
        ActivationOp,
        PreluOp,
        SoftmaxOp,
        LogSoftmaxOp,
        L2NormalizeOp,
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
    "DivOp",
    "L2NormalizeOp",
    "LogSoftmaxOp",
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
    "SquaredDifferenceOp",
    "SubOp",
    "SumOp",
    "TakeOp",
    "WeightedSumOp",
]

"""The `quant` dialect: its types and ops."""

from xdsl.ir import Dialect

from quantdialect.dialect.casts import DequantizeCastOp, QuantizeCastOp, StorageCastOp
from quantdialect.dialect.fake_quant import (
    ConstFakeQuantOp,
    ConstFakeQuantPerAxisOp,
    QuantizeAndDequantizeOp,
    StatisticsOp,
)
from quantdialect.dialect.packed import DequantizePackedOp, PackOp
from quantdialect.dialect.quantize import DequantizeOp, QuantizeOp
from quantdialect.dialect.types import (
    AnyQuantizedType,
    CalibratedQuantizedType,
    QuantileType,
    QuantizedType,
)
from quantdialect.dialect.uniform import (
    UniformQuantizedPerAxisType,
    UniformQuantizedSubChannelType,
    UniformQuantizedType,
)

Quant = Dialect(
    "quant",
    [
        QuantizeCastOp,
        DequantizeCastOp,
        StorageCastOp,
        ConstFakeQuantOp,
        ConstFakeQuantPerAxisOp,
        StatisticsOp,
        QuantizeOp,
        DequantizeOp,
        QuantizeAndDequantizeOp,
        PackOp,
        DequantizePackedOp,
    ],
    # The three uniform types share one name, and the first parses them all.
    [UniformQuantizedType, AnyQuantizedType, CalibratedQuantizedType, QuantileType],
)

__all__ = [
    "AnyQuantizedType",
    "CalibratedQuantizedType",
    "ConstFakeQuantOp",
    "ConstFakeQuantPerAxisOp",
    "DequantizeCastOp",
    "DequantizeOp",
    "DequantizePackedOp",
    "PackOp",
    "Quant",
    "QuantizeAndDequantizeOp",
    "QuantizeCastOp",
    "QuantizeOp",
    "QuantizedType",
    "StatisticsOp",
    "StorageCastOp",
    "UniformQuantizedPerAxisType",
    "UniformQuantizedSubChannelType",
    "UniformQuantizedType",
]

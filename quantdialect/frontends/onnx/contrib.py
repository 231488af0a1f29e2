"""The forms of ONNX Runtime's own ops and QONNX's, for which the `onnx` package has no schemas."""

from collections.abc import Mapping
from typing import NamedTuple


class NodeSchema(NamedTuple):
    """How many inputs and outputs a node may have, and which attributes."""

    min_inputs: int
    max_inputs: int
    attributes: Mapping[str, str] = {}
    """The type of each, as `AttributeProto` names it."""
    max_outputs: int = 1


def _ints(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "INT")


_POOL = {
    **_ints("ceil_mode channels_last count_include_pad"),
    **dict.fromkeys(("kernel_shape", "pads", "strides"), "INTS"),
    "auto_pad": "STRING",
}

_MICROSOFT = {
    "DequantizeLinear": NodeSchema(2, 3, _ints("axis")),
    "DynamicQuantizeMatMul": NodeSchema(3, 5),
    "GatherBlockQuantized": NodeSchema(3, 4, _ints("bits block_size gather_axis quantize_axis")),
    "Gelu": NodeSchema(1, 1),
    "MatMulIntegerToFloat": NodeSchema(4, 7),
    "MatMulNBits": NodeSchema(3, 6, _ints("K N accuracy_level bits block_size weight_prepacked")),
    "QGemm": NodeSchema(6, 9, _ints("transA transB") | {"alpha": "FLOAT"}),
    "QLinearAdd": NodeSchema(7, 8),
    "QLinearAveragePool": NodeSchema(4, 5, _POOL),
    "QLinearConcat": NodeSchema(3, 2**31 - 1, _ints("axis")),
    "QLinearGlobalAveragePool": NodeSchema(5, 5, _ints("channels_last")),
    "QLinearLeakyRelu": NodeSchema(4, 5, {"alpha": "FLOAT"}),
    "QLinearMul": NodeSchema(7, 8),
    "QLinearSigmoid": NodeSchema(4, 5),
    "QLinearSoftmax": NodeSchema(5, 5, _ints("axis opset")),
    "QLinearWhere": NodeSchema(9, 9),
    "QuantizeLinear": NodeSchema(2, 3, _ints("axis")),
}

QONNX_DOMAINS = ("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")

_ROUNDS_TO_BITS = _ints("narrow signed") | {"rounding_mode": "STRING"}
_QONNX = {
    "BipolarQuant": NodeSchema(2, 2),
    "FloatQuant": NodeSchema(
        6, 6, _ints("has_inf has_nan has_subnormal saturation") | {"rounding_mode": "STRING"}
    ),
    "IntQuant": NodeSchema(4, 4, _ROUNDS_TO_BITS),
    "Quant": NodeSchema(4, 4, _ROUNDS_TO_BITS),
    "Trunc": NodeSchema(5, 6, _ROUNDS_TO_BITS),
}

CONTRIB_FORMS = {
    **{f"{domain}.{op}": form for domain in QONNX_DOMAINS for op, form in _QONNX.items()},
    **{f"com.microsoft.{op}": form for op, form in _MICROSOFT.items()},
    # ONNX Runtime's optimizer writes this name into the default domain.
    "SimplifiedLayerNormalization": NodeSchema(
        2, 2, _ints("axis stash_type") | {"epsilon": "FLOAT"}, 2
    ),
}

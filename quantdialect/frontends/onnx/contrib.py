"""The forms of ONNX Runtime's own ops, for which the `onnx` package has no schemas."""

from collections.abc import Mapping
from typing import NamedTuple


class Form(NamedTuple):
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
    "DequantizeLinear": Form(2, 3, _ints("axis")),
    "DynamicQuantizeMatMul": Form(3, 5),
    "GatherBlockQuantized": Form(3, 4, _ints("bits block_size gather_axis quantize_axis")),
    "Gelu": Form(1, 1),
    "MatMulIntegerToFloat": Form(4, 7),
    "MatMulNBits": Form(3, 6, _ints("K N accuracy_level bits block_size weight_prepacked")),
    "QGemm": Form(6, 9, _ints("transA transB") | {"alpha": "FLOAT"}),
    "QLinearAdd": Form(7, 8),
    "QLinearAveragePool": Form(4, 5, _POOL),
    "QLinearConcat": Form(3, 2**31 - 1, _ints("axis")),
    "QLinearGlobalAveragePool": Form(5, 5, _ints("channels_last")),
    "QLinearLeakyRelu": Form(4, 5, {"alpha": "FLOAT"}),
    "QLinearMul": Form(7, 8),
    "QLinearSigmoid": Form(4, 5),
    "QLinearSoftmax": Form(5, 5, _ints("axis opset")),
    "QLinearWhere": Form(9, 9),
    "QuantizeLinear": Form(2, 3, _ints("axis")),
}

CONTRIB_FORMS = {
    **{f"com.microsoft.{op}": form for op, form in _MICROSOFT.items()},
    # ONNX Runtime's optimizer writes this name into the default domain.
    "SimplifiedLayerNormalization": Form(2, 2, _ints("axis stash_type") | {"epsilon": "FLOAT"}, 2),
}

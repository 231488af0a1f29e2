"""Every op that has a converter. One outside the default domain is named `domain.Op`."""

import onnx

from quantdialect.frontends.onnx import (
    activations,
    block_weights,
    casts,
    elementwise,
    indexing,
    integers,
    layers,
    layout,
    normalization,
    operators,
    products,
    qonnx,
    quantization,
    reductions,
    resize,
    windows,
)
from quantdialect.frontends.onnx.node import Converter
from quantdialect.frontends.onnx.opsets import DEFAULT_DOMAINS

QUANTIZED: dict[str, Converter] = {
    **quantization.CONVERTERS,
    **qonnx.CONVERTERS,
    **block_weights.CONVERTERS,
    **integers.CONVERTERS,
    **layers.CONVERTERS,
    **operators.CONVERTERS,
}
"""These are never folded, since that would turn quantized weights into floats."""

CONVERTERS: dict[str, Converter] = {
    **QUANTIZED,
    **activations.CONVERTERS,
    **casts.CONVERTERS,
    **elementwise.CONVERTERS,
    **indexing.CONVERTERS,
    **layout.CONVERTERS,
    **normalization.CONVERTERS,
    **products.CONVERTERS,
    **reductions.CONVERTERS,
    **resize.CONVERTERS,
    **windows.CONVERTERS,
}


def kind_of(node: onnx.NodeProto) -> str:
    kind = str(node.op_type)
    return kind if node.domain in DEFAULT_DOMAINS else f"{node.domain}.{kind}"

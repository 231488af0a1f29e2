"""The types, scales and zero points that the kernels insist on, or silently misread."""

import math

import numpy as np

from quantdialect.frontends.tflite.kernel_types import check_kernel_type
from quantdialect.frontends.tflite.logic import COMPARISONS
from quantdialect.frontends.tflite.node import Node
from quantdialect.frontends.tflite.reader import FileTensor, quoted
from quantdialect.frontends.tflite.schema import OPS

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")
_OF_SEVERAL = (
    *("ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM"),
    *("ADD_N", "FLOOR_MOD"),
    *("CONCATENATION", "PACK", "LOGICAL_AND", "LOGICAL_OR", "SELECT", "SELECT_V2", *COMPARISONS),
)
_DATA_INPUT = {
    "SELECT": 1,
    "SELECT_V2": 1,
    "SPLIT": 1,
    "TRANSPOSE_CONV": 2,
    "EMBEDDING_LOOKUP": 1,
    "FILL": 1,
}

_ORDERING = ("MAXIMUM", "MINIMUM", "MAX_POOL_2D")
_CONVERSIONS = ("CAST", "ARG_MAX", "ARG_MIN", "QUANTIZE", "DEQUANTIZE", "SHAPE")
_WIDENINGS = {
    ("SOFTMAX", "INT8", "INT16"),
    ("SOFTMAX", "UINT8", "INT16"),
    ("FULLY_CONNECTED", "UINT8", "INT16"),
    *(
        ("EMBEDDING_LOOKUP", table, real)
        for table in ("INT4", "INT8", "UINT8")
        for real in ("FLOAT32", "FLOAT16")
    ),
}
# From each type, those that QUANTIZE goes to in TFLite Micro, and in LiteRT.
_QUANTIZES_TO = {
    "FLOAT32": (("INT8", "INT16"), ("INT8", "INT16", "UINT8")),
    "UINT8": (("INT8",), ("INT8", "INT16", "UINT8")),
    "INT8": (("INT8", "INT16", "UINT8", "INT32"), ("INT8", "INT16", "UINT8")),
    "INT16": (("INT8", "INT16", "INT32"), ("INT8", "INT16", "INT32")),
    "INT32": (("INT8", "INT16"), ("INT8", "INT16")),
}
_WEIGHTS_FOR = {"INT8": ("INT8", "INT4"), "UINT8": ("UINT8",), "INT16": ("INT8", "INT4", "INT16")}

_SYMMETRIC_IN_BOTH = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "BATCH_MATMUL"),
    *("MUL", "LOGISTIC", "TANH", "RELU", "SOFTMAX", "CONCATENATION"),
    *("ABS", "EXP", "GELU", "LOG", "RSQRT", "SQRT", "SQUARED_DIFFERENCE"),
)
"""The ops whose 16-bit codes must have the zero point 0."""
_SYMMETRIC_IN_LITERT = (
    "FULLY_CONNECTED",
    "ADD",
    "SUB",
    "LEAKY_RELU",
    "RELU6",
    "DEQUANTIZE",
    "MEAN",
    "SUM",
    "REDUCE_MAX",
    "REDUCE_MIN",
)

_POOLING_SLACK = 1e-6
_FIXED_SCALE_SLACK = 1e-3


def check_constraints(node: Node) -> None:
    """Raises ValueError for a malformed operator, and notes what only one runtime takes."""
    operator = node.operator
    if (most := OPS[operator.kind].inputs) and any(operator.inputs[most:]):
        raise ValueError(f"it has {len(operator.inputs)} inputs, but takes {most}")
    first = _DATA_INPUT.get(operator.kind, 0)
    numbers = range(first, len(operator.inputs)) if operator.kind in _OF_SEVERAL else None
    inputs = [node.tensor(number) for number in numbers or [first]]
    _check_types(node, inputs)
    for tensor in (*inputs, node.output) if operator.kind == "CAST" else inputs:
        check_kernel_type(node, tensor)
    _check_zero_points(node, inputs)
    _check_shared_grids(node, inputs)
    _check_fixed_grid(node)
    if operator.kind in _LAYERS or operator.kind == "PRELU":
        _check_weights(node, inputs[0])


def _check_types(node: Node, inputs: list[FileTensor]) -> None:
    kind = node.operator.kind
    if kind == "QUANTIZE":
        form = f"{inputs[0].type} to {node.output.type}".lower()
        in_micro, in_litert = _QUANTIZES_TO.get(inputs[0].type, ((), ()))
        if node.output.type not in in_micro:
            node.borrow_kernel(form)
        if node.output.type not in in_litert:
            node.not_in_litert(form)
    if kind in ("ADD", "SUB", "MUL") and node.output.type == "INT64":
        node.borrow_kernel("int64")
    if kind in _CONVERSIONS or (kind, inputs[0].type, node.output.type) in _WIDENINGS:
        return
    if kind in _ORDERING and inputs[0].type == "BOOL":
        raise ValueError("neither runtime has a kernel for BOOL")
    if kind in COMPARISONS and node.output.type != "BOOL":
        raise ValueError(f"its result must be BOOL, not {node.output.type}")
    for tensor in inputs if kind in COMPARISONS else (*inputs, *node.operator.outputs):
        if tensor.type != inputs[0].type:
            raise ValueError(
                f"it takes {inputs[0].type}, so tensor {quoted(tensor)} cannot be {tensor.type}"
            )


def _check_zero_points(node: Node, inputs: list[FileTensor]) -> None:
    kind = node.operator.kind
    tensors = [*inputs, node.tensor(1)] if kind == "BATCH_MATMUL" else inputs
    for tensor in (*tensors, node.output) if inputs[0].type == "INT16" else ():
        if not tensor.zero_points.any():
            continue
        if kind in _SYMMETRIC_IN_BOTH:
            raise ValueError(
                f"its 16-bit codes must have the zero point 0, unlike {quoted(tensor)}"
            )
        if kind in _SYMMETRIC_IN_LITERT:
            node.not_in_litert("asymmetric int16")
        elif kind == "PAD":
            node.borrow_kernel("asymmetric int16")


def _check_shared_grids(node: Node, inputs: list[FileTensor]) -> None:
    kind, output = node.operator.kind, node.output
    if kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        if not _has_grid(inputs[0], *_grid(output), abs_tol=_POOLING_SLACK):
            node.borrow_kernel("change of scale in")
    elif kind in ("REDUCE_MAX", "REDUCE_MIN") and output.type in ("INT8", "UINT8", "INT16"):
        if not _has_grid(inputs[0], *_grid(output)):
            raise ValueError("its input must have its result's scale and zero point")
    elif kind in ("PAD", "PADV2") and node.has(2) and (filler := node.tensor(2)).scales.any():
        if output.type != "FLOAT32" and not _has_grid(filler, *_grid(output)):
            raise ValueError("its padding value must have its result's scale and zero point")
    elif kind in ("CONCATENATION", "PACK") and output.type in ("INT8", "UINT8", "INT16"):
        for tensor in inputs:
            if _has_grid(tensor, *_grid(output)):
                continue
            if kind == "PACK":
                node.not_in_litert("change of scale in")
            elif output.type != "UINT8":
                raise ValueError(f"{quoted(tensor)} must have its result's scale and zero point")


def _check_fixed_grid(node: Node) -> None:
    kind, types = node.operator.kind, (node.tensor(0).type, node.output.type)

    def has(scale: float, zero_point: int) -> bool:
        return _has_grid(node.output, scale, zero_point, abs_tol=scale * _FIXED_SCALE_SLACK)

    if kind in ("LOGISTIC", "TANH", "SOFTMAX") and types[0] == "INT16" and not has(2**-15, 0):
        raise ValueError("its 16-bit result must have the scale 2^-15")
    if kind == "SOFTMAX" and types == ("INT8", "INT8") and not has(2**-8, -128):
        raise ValueError("its result must have the scale 2^-8 and the zero point -128")
    if kind == "SOFTMAX" and types == ("INT8", "INT16") and not has(2**-16, -(2**15)):
        node.borrow_kernel("other result scale in")
    if types[0] in ("INT8", "UINT8"):
        lowest = -128 * (types[0] == "INT8")
        if kind == "LOG_SOFTMAX" and not _has_grid(node.output, 2**-4, lowest + 255):
            raise ValueError(
                f"its result must have the scale 2^-4 and the zero point {lowest + 255}"
            )
        if kind == "L2_NORMALIZATION" and not _has_grid(node.output, 2**-7, lowest + 128):
            node.not_in_litert("other result scale in")
    if kind == "LOGISTIC" and types[0] in ("INT8", "UINT8"):
        scale, zero_point = _grid(node.output)
        if scale != 2**-8:
            node.not_in_litert("other result scale in")
        if types[0] == "INT8" and zero_point != -128:
            node.borrow_kernel("other zero point in")


def _check_weights(node: Node, input: FileTensor) -> None:
    kind, weights = node.operator.kind, node.tensor(1)
    if weights.refusal is None and weights.type not in _WEIGHTS_FOR.get(input.type, [weights.type]):
        raise ValueError(f"it takes {input.type}, so its weights cannot be {weights.type}")
    if input.type not in ("INT8", "INT16"):
        return
    if kind == "CONV_2D" and weights.zero_points.any():
        node.not_in_litert("asymmetric weights in")
    if (kind, input.type, weights.type) == ("DEPTHWISE_CONV_2D", "INT16", "INT4"):
        # Its kernel runs, but gives other values than those of the weights.
        node.not_in_litert("16x4")
    is_per_channel = kind == "FULLY_CONNECTED" and weights.scales.size > 1
    if weights.type == "INT4" and input.type == "INT16":
        node.borrow_kernel("16x4")
    elif weights.type == "INT4" and (is_per_channel or kind == "TRANSPOSE_CONV"):
        node.borrow_kernel("per-channel " * is_per_channel + "int4")
    if weights.type == "INT16" and kind.endswith(("CONV_2D", "_CONV")):
        node.lacks_kernel("16x16")
    bias, stated = (
        3 if kind == "TRANSPOSE_CONV" else 2,
        node.choice("QuantizedBiasType", "TensorType"),
    )
    if (
        input.type == "INT16"
        and node.has(bias)
        and stated not in ("FLOAT32", node.tensor(bias).type)
    ):
        node.not_in_litert("mismatched bias type in")


def _grid(tensor: FileTensor) -> tuple[float, int]:
    """The first scale and zero point, which are all that most kernels read."""
    return float(np.append(tensor.scales, 0)[0]), int(np.append(tensor.zero_points, 0)[0])


def _has_grid(tensor: FileTensor, scale: float, zero_point: int, abs_tol: float = 0) -> bool:
    actual = _grid(tensor)
    return actual[1] == zero_point and math.isclose(actual[0], scale, rel_tol=0, abs_tol=abs_tol)

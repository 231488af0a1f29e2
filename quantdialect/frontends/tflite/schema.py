"""How much of TFLite's schema the reader knows, which is as much as LiteRT 2.4 runs."""

from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

# LiteRT generates this from the schema with each release. It has no type annotations.
generated: Any = import_module("ai_edge_litert.schema_py_generated")


class OpSchema(NamedTuple):
    version: int
    """The newest that has a kernel."""
    inputs: int | None
    """The most that it takes."""
    options: str = ""
    """The kind of table that the runtimes read for it. They take any other as absent."""
    body: str = ""
    """The option that holds the number of the subgraph that it runs."""


OPS = {
    "CONV_2D": OpSchema(8, 3, "Conv2DOptions"),
    "DEPTHWISE_CONV_2D": OpSchema(7, 3, "DepthwiseConv2DOptions"),
    "TRANSPOSE_CONV": OpSchema(5, 4, "TransposeConvOptions"),
    "FULLY_CONNECTED": OpSchema(17, 3, "FullyConnectedOptions"),
    "BATCH_MATMUL": OpSchema(5, 2, "BatchMatMulOptions"),
    "SVDF": OpSchema(4, 5, "SVDFOptions"),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": OpSchema(4, 24, "UnidirectionalSequenceLSTMOptions"),
    "AVERAGE_POOL_2D": OpSchema(3, 1, "Pool2DOptions"),
    "MAX_POOL_2D": OpSchema(3, 1, "Pool2DOptions"),
    "MEAN": OpSchema(3, 2, "ReducerOptions"),
    "RESIZE_BILINEAR": OpSchema(4, 2, "ResizeBilinearOptions"),
    "RESIZE_NEAREST_NEIGHBOR": OpSchema(4, 2, "ResizeNearestNeighborOptions"),
    "ADD": OpSchema(6, 2, "AddOptions"),
    "SUB": OpSchema(5, 2, "SubOptions"),
    "MUL": OpSchema(8, 2, "MulOptions"),
    "PRELU": OpSchema(1, 2),
    "MAXIMUM": OpSchema(4, 2, "MaximumMinimumOptions"),
    "MINIMUM": OpSchema(4, 2, "MaximumMinimumOptions"),
    "RELU": OpSchema(3, 1),
    "RELU6": OpSchema(3, 1),
    "RELU_N1_TO_1": OpSchema(1, 1),
    "LOGISTIC": OpSchema(3, 1),
    "TANH": OpSchema(3, 1),
    "HARD_SWISH": OpSchema(1, 1, "HardSwishOptions"),
    "LEAKY_RELU": OpSchema(2, 1, "LeakyReluOptions"),
    "SOFTMAX": OpSchema(4, 1, "SoftmaxOptions"),
    "GELU": OpSchema(3, 1, "GeluOptions"),
    "ELU": OpSchema(1, 1),
    "EXP": OpSchema(2, 1, "ExpOptions"),
    "LOG": OpSchema(2, 1),
    "SQRT": OpSchema(2, 1),
    "RSQRT": OpSchema(3, 1),
    "ABS": OpSchema(5, 1, "AbsOptions"),
    "NEG": OpSchema(1, 1, "NegOptions"),
    "SQUARE": OpSchema(1, 1, "SquareOptions"),
    "SQUARED_DIFFERENCE": OpSchema(2, 2, "SquaredDifferenceOptions"),
    "DIV": OpSchema(2, 2, "DivOptions"),
    "FLOOR_DIV": OpSchema(3, 2, "FloorDivOptions"),
    "LOG_SOFTMAX": OpSchema(2, 1, "LogSoftmaxOptions"),
    "L2_NORMALIZATION": OpSchema(2, 1, "L2NormOptions"),
    "CAST": OpSchema(10, 1, "CastOptions"),
    "SUM": OpSchema(2, 2, "ReducerOptions"),
    "REDUCE_MAX": OpSchema(3, 2, "ReducerOptions"),
    "REDUCE_MIN": OpSchema(3, 2, "ReducerOptions"),
    "REDUCE_ALL": OpSchema(1, 2, "ReducerOptions"),
    "REDUCE_ANY": OpSchema(1, 2, "ReducerOptions"),
    "ARG_MAX": OpSchema(3, 2, "ArgMaxOptions"),
    "ARG_MIN": OpSchema(3, 2, "ArgMinOptions"),
    "EQUAL": OpSchema(5, 2, "EqualOptions"),
    "NOT_EQUAL": OpSchema(4, 2, "NotEqualOptions"),
    "LESS": OpSchema(3, 2, "LessOptions"),
    "LESS_EQUAL": OpSchema(2, 2, "LessEqualOptions"),
    "GREATER": OpSchema(3, 2, "GreaterOptions"),
    "GREATER_EQUAL": OpSchema(3, 2, "GreaterEqualOptions"),
    "LOGICAL_AND": OpSchema(1, 2, "LogicalAndOptions"),
    "LOGICAL_OR": OpSchema(1, 2, "LogicalOrOptions"),
    "LOGICAL_NOT": OpSchema(1, 1, "LogicalNotOptions"),
    "SELECT": OpSchema(4, 3, "SelectOptions"),
    "SELECT_V2": OpSchema(2, 3, "SelectV2Options"),
    "QUANTIZE": OpSchema(6, 1, "QuantizeOptions"),
    "DEQUANTIZE": OpSchema(10, 1, "DequantizeOptions"),
    "RESHAPE": OpSchema(1, 2, "ReshapeOptions"),
    "SQUEEZE": OpSchema(2, 1, "SqueezeOptions"),
    "EXPAND_DIMS": OpSchema(1, 2, "ExpandDimsOptions"),
    "TRANSPOSE": OpSchema(9, 2, "TransposeOptions"),
    "PAD": OpSchema(6, 3, "PadOptions"),
    "PADV2": OpSchema(6, 3, "PadV2Options"),
    "CONCATENATION": OpSchema(7, None, "ConcatenationOptions"),
    "PACK": OpSchema(5, None, "PackOptions"),
    "SLICE": OpSchema(8, 3, "SliceOptions"),
    "STRIDED_SLICE": OpSchema(8, 4, "StridedSliceOptions"),
    "SPLIT": OpSchema(5, 2, "SplitOptions"),
    "SPLIT_V": OpSchema(3, 3, "SplitVOptions"),
    "UNPACK": OpSchema(6, 1, "UnpackOptions"),
    "TILE": OpSchema(3, 2, "TileOptions"),
    "SHAPE": OpSchema(1, 1, "ShapeOptions"),
    "ADD_N": OpSchema(1, None, "AddNOptions"),
    "CUMSUM": OpSchema(1, 2, "CumsumOptions"),
    "FLOOR_MOD": OpSchema(2, 2, "FloorModOptions"),
    "FLOOR": OpSchema(1, 1),
    "CEIL": OpSchema(1, 1),
    "ROUND": OpSchema(1, 1),
    "SIN": OpSchema(2, 1),
    "COS": OpSchema(2, 1, "CosOptions"),
    "L2_POOL_2D": OpSchema(1, 1, "Pool2DOptions"),
    "GATHER": OpSchema(8, 2, "GatherOptions"),
    "GATHER_ND": OpSchema(6, 2, "GatherNdOptions"),
    "EMBEDDING_LOOKUP": OpSchema(6, 2),
    "BROADCAST_TO": OpSchema(5, 2, "BroadcastToOptions"),
    "BROADCAST_ARGS": OpSchema(1, 2),
    "FILL": OpSchema(5, 2, "FillOptions"),
    "ZEROS_LIKE": OpSchema(1, 1, "ZerosLikeOptions"),
    "MIRROR_PAD": OpSchema(3, 2, "MirrorPadOptions"),
    "REVERSE_V2": OpSchema(4, 2, "ReverseV2Options"),
    "DYNAMIC_UPDATE_SLICE": OpSchema(6, 3, "DynamicUpdateSliceOptions"),
    "SPACE_TO_BATCH_ND": OpSchema(4, 3, "SpaceToBatchNDOptions"),
    "BATCH_TO_SPACE_ND": OpSchema(4, 3, "BatchToSpaceNDOptions"),
    "SPACE_TO_DEPTH": OpSchema(2, 1, "SpaceToDepthOptions"),
    "DEPTH_TO_SPACE": OpSchema(2, 1, "DepthToSpaceOptions"),
    "STABLEHLO_COMPOSITE": OpSchema(
        1, None, "StableHLOCompositeOptions", "DecompositionSubgraphIndex"
    ),
    "VAR_HANDLE": OpSchema(1, 0, "VarHandleOptions"),
    "READ_VARIABLE": OpSchema(1, 1, "ReadVariableOptions"),
    "ASSIGN_VARIABLE": OpSchema(1, 2, "AssignVariableOptions"),
    "CALL_ONCE": OpSchema(1, 0, "CallOnceOptions", "InitSubgraphIndex"),
}

# Written out, since a newer LiteRT would list fields that no converter here obeys.
_FIELD_COUNTS = {
    "BlockwiseQuantization": 4,
    "Buffer": 3,
    "Operator": 14,
    "OperatorCode": 4,
    "QuantizationParameters": 7,
    "Tensor": 11,
    "AddOptions": 2,
    "ArgMaxOptions": 1,
    "ArgMinOptions": 1,
    "BatchMatMulOptions": 3,
    "CastOptions": 2,
    "CallOnceOptions": 1,
    "ConcatenationOptions": 2,
    "Conv2DOptions": 7,
    "CumsumOptions": 2,
    "DepthToSpaceOptions": 1,
    "DepthwiseConv2DOptions": 7,
    "DivOptions": 1,
    "FullyConnectedOptions": 5,
    "GatherOptions": 2,
    "GeluOptions": 1,
    "L2NormOptions": 1,
    "LeakyReluOptions": 1,
    "MirrorPadOptions": 1,
    "MulOptions": 1,
    "PackOptions": 2,
    "Pool2DOptions": 6,
    "ReducerOptions": 1,
    "ReshapeOptions": 1,
    "ResizeBilinearOptions": 4,
    "ResizeNearestNeighborOptions": 2,
    "ShapeOptions": 1,
    "SoftmaxOptions": 1,
    "SpaceToDepthOptions": 1,
    "SplitOptions": 1,
    "SplitVOptions": 1,
    "SqueezeOptions": 1,
    "StableHLOCompositeOptions": 5,
    "StridedSliceOptions": 6,
    "SubOptions": 2,
    "SVDFOptions": 3,
    "TransposeConvOptions": 5,
    "UnidirectionalSequenceLSTMOptions": 6,
    "UnpackOptions": 2,
    "VarHandleOptions": 2,
}
_NEWER_FIELDS = {("FullyConnectedOptions", 5): "quant_spec"}

_flatbuffers: Any = import_module("flatbuffers")
_MAX_FIELDS = 64


@cache
def enum_names(enum: str) -> dict[int, str]:
    members: dict[str, int] = getattr(generated, enum).__dict__
    return {number: name for name, number in members.items() if not name.startswith("_")}


def newer_field(*tables: Any) -> str | None:
    """Describes the first field that one of `tables` has, but the reader does not know."""
    for table in filter(None, tables):
        kind, raw = table.__class__.__name__, table._tab
        layout = raw.Pos - raw.Get(_flatbuffers.number_types.SOffsetTFlags, raw.Pos)
        length: int = raw.Get(_flatbuffers.number_types.VOffsetTFlags, layout)
        for number in range(_FIELD_COUNTS.get(kind, 0), min(length // 2 - 2, _MAX_FIELDS)):
            if raw.Offset(4 + 2 * number):
                name = _NEWER_FIELDS.get((kind, number), f"number {number}")
                return f"has the field {name} of a newer schema in its {kind}"
    return None

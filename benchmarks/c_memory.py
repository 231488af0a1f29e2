"""The memory that `quant-compile` takes for each weight of a model, on its way to C."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from benchmarks.compiling import RANDOM, SCRIPTS, costs
from benchmarks.measure import Row

ROWS = 1024
COLUMNS = (1024, 5120)
"""Of two matrices of weights. Their difference leaves out what any model costs."""


def codes(columns: int) -> np.ndarray:
    return RANDOM.integers(-127, 128, (ROWS, columns), np.int8)


def floats(columns: int) -> np.ndarray:
    return RANDOM.standard_normal((ROWS, columns), np.float32)


def mlir_model(columns: int, activations: str = "i8", weights: str = "i8:f32, 0.03") -> bytes:
    """Float weights behind casts, as calibration leaves them."""
    x, w, y = f"1x{ROWS}", f"{ROWS}x{columns}", f"1x{columns}"

    def rounded(name: str, shape: str, element: str) -> str:
        real, stored = f"tensor<{shape}xf32>", f"tensor<{shape}x!quant.uniform<{element}>>"
        return f"""%{name}q = quant.qcast %{name} : {real} to {stored}
            %{name}d = quant.dcast %{name}q : {stored} to {real}"""

    return f"""func.func @main(%x: tensor<{x}xf32>) -> tensor<{y}xf32> {{
        %w = arith.constant dense<"0x{floats(columns).tobytes().hex()}"> : tensor<{w}xf32>
        %zeros = arith.constant dense<0.0> : tensor<{y}xf32>
        {rounded("x", x, f"{activations}:f32, 0.05:3")}
        {rounded("w", w, weights)}
        %y = linalg.matmul ins(%xd, %wd : tensor<{x}xf32>, tensor<{w}xf32>)
            outs(%zeros : tensor<{y}xf32>) -> tensor<{y}xf32>
        {rounded("y", y, f"{activations}:f32, 0.5:1")}
        return %yd : tensor<{y}xf32>
    }}""".encode()


def onnx_model(columns: int, is_quantized: bool) -> bytes:
    graph = f"""(float[1, {ROWS}] x) => (float[1, {columns}] y) {{ y = MatMul(x, w) }}"""
    if is_quantized:
        graph = f"""(int8[1, {ROWS}] x) => (int8[1, {columns}] y)
            <float s = {{0.1}}, int8 z = {{3}}> {{ y = QLinearMatMul(x, s, z, w, s, z, s, z) }}"""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {graph}')
    weights = codes(columns) if is_quantized else floats(columns)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model.SerializeToString()


def tflite_model(columns: int, activations: str) -> bytes:
    def tensor(shape: list[int], type: str, scale: float, buffer: int = 0) -> schema.TensorT:
        grid = schema.QuantizationParametersT(scale=[scale], zeroPoint=[0])
        return schema.TensorT(shape, getattr(schema.TensorType, type), buffer, quantization=grid)

    tensors = [
        tensor([1, ROWS], activations, 0.05),
        tensor([columns, ROWS], "INT8", 0.03, buffer=1),
        tensor([1, columns], activations, 0.5),
    ]
    layer = schema.OperatorT(0, [0, 1, -1], [2], schema.BuiltinOptions.FullyConnectedOptions)
    layer.builtinOptions = schema.FullyConnectedOptionsT()
    kind = schema.BuiltinOperator.FULLY_CONNECTED
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=kind, builtinCode=kind)],
        subgraphs=[schema.SubGraphT(tensors, [0], [2], [layer])],
        buffers=[schema.BufferT(), schema.BufferT(codes(columns).view(np.uint8).ravel())],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


MODELS: list[tuple[str, str, Callable[[int], bytes]]] = [
    ("ONNX, int8", ".onnx", partial(onnx_model, is_quantized=True)),
    ("ONNX, f32", ".onnx", partial(onnx_model, is_quantized=False)),
    ("TFLite, int8", ".tflite", partial(tflite_model, activations="INT8")),
    ("TFLite, int16 activations", ".tflite", partial(tflite_model, activations="INT16")),
    ("MLIR, f32 weights cast to int8", ".mlir", mlir_model),
    (
        "MLIR, the same with a zero point and int16 activations",
        ".mlir",
        partial(mlir_model, activations="i16", weights="i8:f32, 0.03:5"),
    ),
    (
        "MLIR, the same with int16 weights",
        ".mlir",
        partial(mlir_model, activations="i16", weights="i16:f32, 0.0001:5"),
    ),
]


def sizes(path: Path, data: bytes) -> tuple[float, int]:
    """The peak bytes of the process that compiles a model, and the bytes of its file."""
    path.write_bytes(data)
    (cost,) = costs([SCRIPTS / "quant-compile", path], output=path.with_name("net.c"), rounds=1)
    return cost.megabytes * 2**20, len(data)


def rows(models: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for work, suffix, make in MODELS:
            small, large = (sizes(Path(folder, f"model{suffix}"), make(n)) for n in COLUMNS)
            memory, file = np.subtract(large, small) / (ROWS * (COLUMNS[1] - COLUMNS[0]))
            yield Row(work, memory, "The model's file", file, "bytes a weight")

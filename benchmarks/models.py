"""Fused integer models, beside ONNX Runtime's integer kernels."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import quantdialect
from benchmarks.measure import Row, onnx_runtime, race
from examples import resnet18
from quantdialect.api.entry import Entry
from quantdialect.backends.iree.compiler import compile_for
from quantdialect.backends.iree.input import iree_module

RANDOM = np.random.default_rng(0)


def matmul_model() -> onnx.ModelProto:
    """u8 activations and per-channel i8 weights, which is ONNX Runtime's fastest form."""
    constants = {
        "w": RANDOM.integers(-127, 128, (1024, 1024), np.int8),
        "w_scale": RANDOM.uniform(0.001, 0.002, 1024).astype(np.float32),
        "w_zero": np.zeros(1024, np.int8),
        "x_scale": np.float32(0.02),
        "y_scale": np.float32(0.2),
        "zero": np.uint8(120),
    }
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "x_scale", "zero"], ["a"]),
        helper.make_node("DequantizeLinear", ["w", "w_scale", "w_zero"], ["b"], axis=1),
        helper.make_node("MatMul", ["a", "b"], ["c"]),
        helper.make_node("QuantizeLinear", ["c", "y_scale", "zero"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.UINT8, [256, 1024]) for name in "xy")
    tensors = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "matmul", [x], [y], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def beside_onnx_runtime(work: str, path: Path, x: np.ndarray, target: float) -> Row:
    ours = quantdialect.Program(path, engine="iree", fuse=True, threads=1)
    times = race(
        {"ours": partial(ours, x), "peer": onnx_runtime(onnx.load(path), x, optimize=True)}
    )
    return Row(work, times["ours"], "ONNX Runtime", times["peer"], target)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(matmul_model(), path := Path(folder, "matmul.onnx"))
        x = RANDOM.integers(0, 256, (256, 1024), np.uint8)
        yield beside_onnx_runtime("int8 matmul, 256x1024x1024", path, x, 2)

    path = resnet18.quantized_model(Path("build/resnet18"))
    yield beside_onnx_runtime("ResNet-18", path, resnet18.crops(1, seed=1)[0], 3)

    start = time.perf_counter()
    entry = Entry(path, None)
    entry.lower(fuse=True)
    text = quantdialect.print_module(iree_module(entry.function, entry.functions))
    lowered = time.perf_counter()
    compile_for("cpu", text)
    compiled = time.perf_counter()
    work = "import, fuse and lower ResNet-18"
    yield Row(work, lowered - start, "IREE compiling it", compiled - lowered, 1, "s")

"""Whole models on the IREE engine, beside ONNX Runtime, OpenVINO and LiteRT's XNNPACK."""

import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from ai_edge_litert.interpreter import Interpreter
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static
from tflite_micro.python.tflite_micro import runtime as tflite_micro

import quantdialect
from benchmarks.measure import Row, onnx_runtime, race
from examples import resnet18

RANDOM = np.random.default_rng(0)
MOBILE = Path(__file__).parent.parent / "tests" / "data" / "onnx" / "mobile_plain.onnx"
TFLITE_MODELS = {
    "mobilenet_v2": "MobileNetV2",
    "pretrainedResnet_quant": "MLPerf Tiny's ResNet-8",
    "pretrainedResnet_large_int8": "MLPerf Tiny's large ResNet",
    "vww_96_int8": "MLPerf Tiny's visual wake words",
    "kws_ref_model": "MLPerf Tiny's keyword spotting",
    "ad01_int8": "MLPerf Tiny's anomaly detection",
}
SENTENCE = [1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 1012]
"""Token ids of a pangram, which is repeated between the marks for the start and the end."""

Agreement = Callable[[np.ndarray, np.ndarray], bool]


def small_model(nodes: list[onnx.NodeProto], constants: dict, x: np.ndarray) -> onnx.ModelProto:
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    source = helper.make_tensor_value_info("x", element, x.shape)
    result = helper.make_tensor_value_info("y", element, [len(x), None])
    tensors = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "product", [source], [result], tensors)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def int8_matmul(x: np.ndarray) -> onnx.ModelProto:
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
    return small_model(nodes, constants, x)


def int4_product(x: np.ndarray) -> onnx.ModelProto:
    length, columns, block = x.shape[1], 4096, 32
    constants = {
        "w": RANDOM.integers(0, 256, (columns, length // block, block // 2), np.uint8),
        "scales": RANDOM.uniform(0.001, 0.002, columns * length // block).astype(np.float32),
    }
    settings = {"K": length, "N": columns, "bits": 4, "block_size": block, "accuracy_level": 0}
    node = helper.make_node(
        "MatMulNBits", ["x", "w", "scales"], ["y"], domain="com.microsoft", **settings
    )
    return small_model([node], constants, x)


class Noise(CalibrationDataReader):
    def __init__(self, name: str, shape: tuple[int, ...]):
        self.feeds = ({name: RANDOM.standard_normal(shape, np.float32)} for _ in range(8))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def quantize_mobile(path: Path, shape: tuple[int, ...]) -> None:
    model = onnx.load(MOBILE)
    quantize_static(
        model,
        path,
        Noise(model.graph.input[0].name, shape),
        quant_format=QuantFormat.QDQ,
        per_channel=True,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
    )


def minilm(models: Path) -> Path:
    folder = models / "all-MiniLM-L6-v2"
    path = folder / "onnx" / "model_quantized.onnx"
    if not path.exists():
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", local_dir=folder)
    return path


def are_close(a: np.ndarray, b: np.ndarray) -> bool:
    """For float sums in another order."""
    return bool(np.abs(a - b).max() <= 1e-5 * np.abs(b).max())


def are_aligned(a: np.ndarray, b: np.ndarray) -> bool:
    """For token embeddings, where one flipped tie changes every later code a little."""
    a, b = a.mean(1).ravel(), b.mean(1).ravel()
    return bool(a @ b > 0.995 * np.linalg.norm(a) * np.linalg.norm(b))


def rank_alike(a: np.ndarray, b: np.ndarray) -> bool:
    """For the logits of a peer that rounds its layers in another way."""
    return a.argmax() == b.argmax() and are_aligned(a[None], b[None])


def openvino(path: Path, x: np.ndarray) -> Callable[[], np.ndarray]:
    """One thread, with the input bound beforehand."""
    # Without this package, importing OpenVINO reports nothing to its makers.
    sys.modules["openvino_telemetry"] = None
    from openvino import Core, Tensor

    settings = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    request = Core().compile_model(path, "CPU", settings).create_infer_request()
    request.set_input_tensor(Tensor(x))
    return lambda: request.infer(share_outputs=True)[0]


def beside_onnx_runtime(
    work: str,
    path: Path,
    inputs: list[np.ndarray],
    agree: Agreement = np.array_equal,
    with_openvino: bool = False,
) -> Iterator[Row]:
    model = onnx.load(path)
    program = quantdialect.Program(path, engine="iree", runtime="onnxruntime", threads=1)
    ours, precise = partial(program, *inputs), onnx_runtime(model, *inputs, precise=True)
    assert agree(ours(), precise()), work
    # The default setting saturates on some processors. It competes wherever it is right.
    contenders, default = {"ours": ours, "precise": precise}, onnx_runtime(model, *inputs)
    if agree(default(), precise()):
        contenders["default"] = default
    if with_openvino:
        contenders["OpenVINO"] = openvino(path, *inputs)
        assert rank_alike(contenders["OpenVINO"](), precise()), work
    times = race(contenders)
    fastest = min(times["precise"], times.get("default", math.inf))
    yield Row(work, times["ours"], "ONNX Runtime", fastest)
    if with_openvino:
        yield Row(work, times["ours"], "OpenVINO", times["OpenVINO"])


def beside_xnnpack(work: str, path: Path) -> Iterator[Row]:
    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    x = RANDOM.integers(-128, 128, source["shape"], np.int8)

    def peer() -> np.ndarray:
        interpreter.set_tensor(source["index"], x)
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    ours = partial(quantdialect.Program(path, engine="iree", threads=1), x)
    reference = tflite_micro.Interpreter.from_file(str(path), arena_size=1 << 25)
    reference.set_input(x, 0)
    reference.invoke()
    np.testing.assert_array_equal(ours(), reference.get_output(0))
    alike = partial(quantdialect.Program(path, engine="iree", runtime="xnnpack", threads=1), x)
    np.testing.assert_array_equal(alike(), peer())
    times = race({"TFLite Micro": ours, "XNNPACK": alike, "peer": peer})
    for bits in ("TFLite Micro", "XNNPACK"):
        yield Row(f"{work}, {bits}'s bits", times[bits], "XNNPACK", times["peer"])


def rows(models: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        x = RANDOM.integers(0, 256, (256, 1024), np.uint8)
        onnx.save(int8_matmul(x), path)
        yield from beside_onnx_runtime("int8 matmul, 256x1024x1024", path, [x])

        x = RANDOM.standard_normal((1, 2048), np.float32)
        onnx.save(int4_product(x), path)
        yield from beside_onnx_runtime("1x2048x4096, 4-bit blocks of 32", path, [x], are_close)

        x = RANDOM.standard_normal((1, 3, 64, 64), np.float32)
        quantize_mobile(path, x.shape)
        yield from beside_onnx_runtime("A small MobileNet at 64x64, QDQ", path, [x])

    image = resnet18.crops(1, seed=1)
    yield from beside_onnx_runtime(
        "ResNet-18, QDQ", resnet18.quantized_model(models), image, with_openvino=True
    )

    tokens = np.array([[101, *np.resize(SENTENCE, 126), 102]])
    inputs = [tokens, np.ones_like(tokens), np.zeros_like(tokens)]
    yield from beside_onnx_runtime(
        "MiniLM, dynamic int8, 128 tokens", minilm(models), inputs, are_aligned
    )

    for name, work in TFLITE_MODELS.items():
        if (path := models / f"{name}.tflite").exists():
            yield from beside_xnnpack(work, path)
        else:
            print(f"{path} is missing; docs/performance.md says where to get it", file=sys.stderr)

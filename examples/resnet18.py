"""
ResNet-18, from published float weights to integer-only IR, checked against ONNX Runtime.

    pip install '.[resnet]'
    python examples/resnet18.py build/resnet18
"""

import argparse
import sys
from pathlib import Path

import matplotlib.cbook
import matplotlib.image
import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static
from safetensors.numpy import load_file

import quantdialect
from quantdialect.passes import FuseQuantOpsPass, QuantToArithPass

WEIGHTS = "timm/resnet18.a1_in1k"
SIDE = 224


class Builder:
    """The network as ONNX nodes, with each batch norm folded into its convolution."""

    def __init__(self, weights: dict[str, np.ndarray]):
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, op: str, name: str, *inputs: str, **attributes: object) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, name: str, values: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def conv(self, x: str, name: str, norm: str, stride: int) -> str:
        parts = ("weight", "bias", "running_mean", "running_var")
        gain, shift, mean, variance = (self.weights[f"{norm}.{part}"] for part in parts)
        factor, taps = gain / np.sqrt(variance + 1e-5), self.weights[f"{name}.weight"]
        weight = self.constant(f"{name}.weight", taps * factor[:, None, None, None])
        bias = self.constant(f"{name}.bias", shift - mean * factor)
        pads = [taps.shape[-1] // 2] * 4
        return self.node("Conv", name, x, weight, bias, strides=[stride] * 2, pads=pads)

    def block(self, x: str, name: str, stride: int) -> str:
        y = self.node("Relu", f"{name}.act1", self.conv(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.conv(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride > 1:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node("Relu", f"{name}.act2", self.node("Add", f"{name}.add", x, y))

    def model(self) -> onnx.ModelProto:
        x = self.node("Relu", "act1", self.conv("image", "conv1", "bn1", 2))
        x = self.node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for layer in range(1, 5):
            x = self.block(x, f"layer{layer}.0", 1 if layer == 1 else 2)
            x = self.block(x, f"layer{layer}.1", 1)
        x = self.node("Flatten", "flatten", self.node("GlobalAveragePool", "pool", x))
        head = [self.constant(name, self.weights[name]) for name in ("fc.weight", "fc.bias")]
        self.node("Gemm", "logits", x, *head, transB=1)
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, SIDE, SIDE])
        logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 1000])
        graph = helper.make_graph(self.nodes, "resnet18", [image], [logits], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def crops(count: int, seed: int) -> list[np.ndarray]:
    """Normalized crops of the photograph that comes with Matplotlib."""
    with matplotlib.cbook.get_sample_data("grace_hopper.jpg") as file:
        photo = matplotlib.image.imread(file) / 255
    photo = ((photo - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype(np.float32)
    random, images = np.random.default_rng(seed), []
    for step in random.integers(1, 3, count):
        top, left = (random.integers(size - SIDE * step) for size in photo.shape[:2])
        crop = photo[top::step, left::step][:SIDE, :SIDE]
        images.append(np.ascontiguousarray(crop.transpose(2, 0, 1)[None]))
    return images


class Calibration(CalibrationDataReader):
    def __init__(self) -> None:
        self.feeds = ({"image": image} for image in crops(32, seed=0))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def quantized_model(folder: Path) -> Path:
    """The file that ONNX Runtime's quantizer writes. It is made once."""
    path = folder / "resnet18_int8.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        quantize_static(
            Builder(load_file(hf_hub_download(WEIGHTS, "model.safetensors"))).model(),
            path,
            Calibration(),
            quant_format=QuantFormat.QDQ,
            per_channel=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
        )
    return path


def onnx_runtime(path: Path, images: list[np.ndarray], optimized: bool) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Without this, its kernels for processors that lack VNNI saturate at 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    return np.concatenate([session.run(None, {"image": image})[0] for image in images])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[1])
    parser.add_argument("folder", type=Path, help="where the model and its IR go")
    folder = parser.parse_args().folder
    print("quantizing with ONNX Runtime", file=sys.stderr)
    path = quantized_model(folder)

    module, ctx = quantdialect.load(path), quantdialect.make_context()
    FuseQuantOpsPass(explain=True).apply(ctx, module)
    QuantToArithPass().apply(ctx, module)
    (folder / "resnet18_integer.mlir").write_text(quantdialect.print_module(module))

    images = crops(16, seed=1)
    expected = onnx_runtime(path, images, optimized=True)
    scales = {tensor.name: tensor for tensor in onnx.load(path).graph.initializer}
    step = numpy_helper.to_array(scales["logits_scale"]).item()

    def compare(name: str, logits: np.ndarray) -> None:
        steps = np.rint(np.abs(logits - expected) / step)
        same_class = np.count_nonzero(logits.argmax(1) == expected.argmax(1))
        print(
            f"{name:30} {np.mean(steps == 0):6.1%} of logits equal, at most {steps.max():.0f} "
            f"steps apart, same top class for {same_class} of {len(images)} images"
        )

    def run(**settings: object) -> np.ndarray:
        program = quantdialect.Program(path, **settings)
        return np.concatenate([program(image) for image in images])

    print("against ONNX Runtime's optimized session:")
    exact = {engine: run(engine=engine, runtime="onnxruntime") for engine in ("numpy", "iree")}
    for engine, logits in exact.items():
        compare(f"runtime=onnxruntime, {engine}", logits)
    compare("fused, our own arithmetic", run(engine="iree", fuse=True))
    compare("unfused, numpy", run())
    compare("its own unoptimized graph", onnx_runtime(path, images, optimized=False))
    if not all(np.array_equal(logits, expected) for logits in exact.values()):
        sys.exit("runtime=onnxruntime did not give ONNX Runtime's bits")


if __name__ == "__main__":
    main()

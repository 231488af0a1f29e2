"""
Calibration and the report, against ONNX Runtime's quantizer and ONNX Runtime itself.

    python -m benchmarks.calibration MODEL.onnx [SAMPLES.npy UNSEEN.npy]

Without the arrays, each is 32 inputs of seeded normal noise.
"""

import argparse
import contextlib
import io
import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnxruntime import quantization

import quantdialect

METHODS = ("MinMax", "Entropy", "Percentile")
_REPORTED_SAMPLES = 4


def decibels(exact: np.ndarray, actual: np.ndarray) -> float:
    exact = exact.astype(np.float64)
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(np.sum(exact**2) / np.sum((exact - actual) ** 2)))


def rank_correlation(a: list[float], b: list[float]) -> float:
    return float(np.corrcoef(np.argsort(np.argsort(a)), np.argsort(np.argsort(b)))[0, 1])


def noise(model: onnx.ModelProto) -> np.ndarray:
    """Two sets of 32 inputs, with 1 for each dynamic size."""
    shape = [size.dim_value or 1 for size in model.graph.input[0].type.tensor_type.shape.dim]
    return np.random.default_rng(0).standard_normal((2, 32, *shape)).astype(np.float32)


def run(model: onnx.ModelProto, samples: np.ndarray) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return np.stack([session.run(None, {model.graph.input[0].name: x})[0] for x in samples])


def quantize(path: Path, output: Path, samples: np.ndarray, method: str) -> onnx.ModelProto:
    """int8 activations and per-channel int8 weights, in QDQ form."""
    model = onnx.load(path)
    feeds = iter([{model.graph.input[0].name: x} for x in samples])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    with contextlib.redirect_stdout(io.StringIO()):
        method = quantization.CalibrationMethod[method]
        quantization.quantize_static(
            model, output, Reader(), per_channel=True, calibrate_method=method
        )
    return onnx.load(output)


def one_at_a_time(
    exact: onnx.ModelProto, quantized: onnx.ModelProto, samples: np.ndarray
) -> dict[str, float]:
    """By node name: the float model's output SNR with one quantizer, or one set of weights, in."""
    constants = {tensor.name: tensor for tensor in quantized.graph.initializer}
    expected, ratios = run(exact, samples), {}
    for node in quantized.graph.node:
        codes, parameters = constants.get(node.input[0]), node.input[1:]
        is_weights = codes is not None and codes.data_type != onnx.TensorProto.INT32
        if node.op_type != "QuantizeLinear" and not is_weights:
            continue
        tensor = node.name.removesuffix(f"_{node.op_type}")
        model = onnx.ModelProto()
        model.CopyFrom(exact)
        graph = model.graph
        for user in graph.node:
            user.input[:] = ["restored" if name == tensor else name for name in user.input]
        if graph.output[0].name == tensor:
            graph.output[0].name = "restored"
        graph.initializer.extend(constants[name] for name in node.input if name in constants)
        if not is_weights:
            graph.node.append(helper.make_node("QuantizeLinear", [tensor, *parameters], ["codes"]))
        inputs = node.input if is_weights else ["codes", *parameters]
        graph.node.append(helper.make_node("DequantizeLinear", inputs, ["restored"]))
        graph.node[-1].attribute.extend(node.attribute)
        ratios[node.name] = decibels(expected, run(model, samples))
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[1])
    parser.add_argument("model", type=Path)
    parser.add_argument("arrays", type=Path, nargs="*")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    exact = onnx.load(options.model)
    if len(options.arrays) not in (0, 2):
        parser.error("give both SAMPLES.npy and UNSEEN.npy, or neither")
    samples, unseen = map(np.load, options.arrays) if options.arrays else noise(exact)
    expected = run(exact, unseen)

    module = quantdialect.calibrate(options.model, ([x] for x in samples)).module
    program = quantdialect.Program(module, fuse=True)
    print(f"quant-calibrate: {decibels(expected, np.stack([program(x) for x in unseen])):.1f} dB")
    with tempfile.TemporaryDirectory() as folder:
        for method in METHODS:
            quantized = quantize(options.model, Path(folder, f"{method}.onnx"), samples, method)
            print(f"{method}: {decibels(expected, run(quantized, unseen)):.1f} dB")

        path, few = Path(folder, "MinMax.onnx"), unseen[:_REPORTED_SAMPLES]
        truth = one_at_a_time(exact, onnx.load(path), few)
        for reference in (options.model, None):
            costs = quantdialect.report(path, ([x] for x in few), reference=reference)
            pairs = [(c.output_snr_db, truth[c.name]) for c in costs if c.name in truth]
            agreement = rank_correlation(*zip(*pairs, strict=True))
            form = "with" if reference else "without"
            print(f"report {form} a reference: {len(pairs)} rows, rank correlation {agreement:.3f}")
        pairs = [(cost.snr_db, truth[cost.name]) for cost in costs]
        print(f"by each tensor's own SNR: {rank_correlation(*zip(*pairs, strict=True)):.3f}")


if __name__ == "__main__":
    main()

"""
The time and memory that calibrating a deep model takes.

    python -m benchmarks.deep_calibration LAYERS
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from quantdialect import calibrate

_SHAPE = _ROWS, _WIDTH = 8, 16


def feed_forward_stack(layers: int, random: np.random.Generator) -> onnx.ModelProto:
    """Each two layers have a ReLU between them, and then a residual sum and a norm."""
    constants, nodes, x = {"gain": np.ones(_WIDTH)}, [], "x"

    def node(op: str, *inputs: str) -> str:
        nodes.append(helper.make_node(op, inputs, [name := f"n{len(nodes)}"], name))
        return name

    def dense(x: str) -> str:
        constants[name := f"w{len(nodes)}"] = random.normal(0, 0.5 / _WIDTH**0.5, (_WIDTH, _WIDTH))
        return node("MatMul", x, name)

    for _ in range(layers // 2):
        x = node("LayerNormalization", node("Add", x, dense(node("Relu", dense(x)))), "gain")
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, _SHAPE)] for name in ("x", x))
    weights = [numpy_helper.from_array(np.float32(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "deep", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[1])
    parser.add_argument("layers", type=int)
    layers, random = parser.parse_args().layers, np.random.default_rng(0)
    samples = [[x] for x in random.standard_normal((2, *_SHAPE), np.float32)]
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(feed_forward_stack(layers, random), path := Path(folder, "deep.onnx"))
        start = time.process_time()
        result = calibrate(path, samples, min_snr=0)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{layers} layers: {seconds:.1f} s, {peak / 1024:.0f} MiB, {result.snr_db:.1f} dB")


if __name__ == "__main__":
    main()

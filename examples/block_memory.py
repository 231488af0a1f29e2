"""
The memory that a model of 100 million 4-bit weights takes, as multiples of its file. Linux only.

    pip install '.[iree,onnx]'
    python examples/block_memory.py
"""

import multiprocessing
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import quantdialect

BLOCK = 32
MODELS = {"Six matrices of 4096x4096": (6, 4096), "One of 10240x10240": (1, 10240)}


def write_model(path: Path, layers: int, side: int) -> None:
    """A chain of MatMulNBits. Half of the scales are negative, as ONNX Runtime's are."""
    random, nodes, constants = np.random.default_rng(0), [], []
    sizes = {"K": side, "N": side, "bits": 4, "block_size": BLOCK}
    for n in range(layers):
        codes = random.integers(0, 256, (side, side // BLOCK, BLOCK // 2), np.uint8)
        scales = random.normal(0, 0.003, codes.shape[:2]).astype(np.float32)
        constants += map(numpy_helper.from_array, (codes, scales), (f"codes{n}", f"scales{n}"))
        names = [f"x{n}", f"codes{n}", f"scales{n}"], [f"x{n + 1}"]
        nodes.append(helper.make_node("MatMulNBits", *names, domain="com.microsoft", **sizes))
    x, y = (
        helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, [1, side]) for n in (0, layers)
    )
    onnx.save(helper.make_model(helper.make_graph(nodes, "chain", [x], [y], constants)), path)


def resident(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def after_one_call(path: Path, side: int, engine: str) -> quantdialect.Program:
    program = quantdialect.Program(path, engine=engine, cache=False)
    program(np.ones((1, side), np.float32))
    return program


def measure(folder: Path, name: str, engine: str) -> None:
    after_one_call(folder / "tiny.onnx", 2 * BLOCK, engine)
    start, path = resident("VmRSS"), folder / "large.onnx"
    program = after_one_call(path, MODELS[name][1], engine)
    peak, kept = ((resident(field) - start) / path.stat().st_size for field in ("VmHWM", "VmRSS"))
    print(f"{name}, {engine}: peak {peak:.2f}, kept {kept:.2f}, giving {program.result_types[0]}")


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_model(folder / "tiny.onnx", 1, 2 * BLOCK)
        for name, (layers, side) in MODELS.items():
            write_model(folder / "large.onnx", layers, side)
            for engine in ("numpy", "iree"):
                fresh = multiprocessing.get_context("spawn")
                process = fresh.Process(target=measure, args=(folder, name, engine))
                process.start()
                process.join()


if __name__ == "__main__":
    main()

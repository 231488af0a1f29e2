"""The IREE engine beside itself: threads, the cache, the cost of a call, and rounding modes."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import quantdialect
from benchmarks.casts import PER_TENSOR, Layout, X, compiled
from benchmarks.compiling import SCRIPTS
from benchmarks.measure import Row, onnx_runtime, program, race
from examples import resnet18

ITSELF = "Itself"
ROUNDINGS = {
    "nearest_even": np.rint,
    "nearest_away": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "nearest_toward_zero": lambda x: np.copysign(np.ceil(np.abs(x) - 0.5), x),
    "nearest_up": lambda x: np.floor(x + 0.5),
    "nearest_down": lambda x: np.ceil(x - 0.5),
    "away": lambda x: np.copysign(np.ceil(np.abs(x)), x),
    "toward_zero": np.trunc,
    "up": np.ceil,
    "down": np.floor,
}
"""Of an f32 that is held in an f64, so that adding a half is exact."""


def on_two_threads(work: str, make, x: np.ndarray, expected: np.ndarray) -> Row:
    contenders = {str(count): partial(make(threads=count), x) for count in (1, 2)}
    for call in contenders.values():
        np.testing.assert_array_equal(call(), expected)
    times = race(contenders)
    return Row(f"{work} on two threads, beside one", times["2"], ITSELF, times["1"])


def second_run(model: Path, x: np.ndarray, expected: np.ndarray) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "x.npy"), x)
        np.save(Path(folder, "y.npy"), expected)
        command = [SCRIPTS / "quant-run", model.resolve(), "--engine=iree", "--runtime=onnxruntime"]
        command += ["--input=x.npy", "--expect=y.npy"]
        environment = os.environ | {"QUANTDIALECT_CACHE": "on", "QUANTDIALECT_CACHE_DIR": folder}

        def seconds() -> float:
            start = time.perf_counter()
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            return time.perf_counter() - start

        first, second = seconds(), seconds()
    return Row(
        "`quant-run` of ResNet-18 a second time, beside the first", second, ITSELF, first, "s"
    )


def call_overhead() -> Row:
    text = PER_TENSOR.mlir("quantize")
    kernel, call = compiled(text), partial(program(text), X)
    np.testing.assert_array_equal(call(), PER_TENSOR.expected("quantize"))
    times = race({"call": call, "kernel": partial(kernel.invoke, kernel.upload([X]))})
    return Row(
        "Quantize from Python, beside its kernel alone", times["call"], ITSELF, times["kernel"]
    )


def rounding_modes() -> Row:
    contenders = {}
    for mode, rounded in ROUNDINGS.items():
        text = PER_TENSOR.mlir("quantize", f'{{rounding = "{mode}"}}')
        contenders[mode] = partial(program(text), X)
        np.testing.assert_array_equal(contenders[mode](), PER_TENSOR.expected("quantize", rounded))
    times = race(contenders)
    even = times.pop("nearest_even")
    work = "Quantize in the slowest other rounding mode, beside `nearest_even`"
    return Row(work, max(times.values()), ITSELF, even)


def rows(models: Path) -> Iterator[Row]:
    model, (image,) = resnet18.quantized_model(models), resnet18.crops(1, seed=1)
    logits = onnx_runtime(onnx.load(model), image, precise=True)()
    make = partial(quantdialect.Program, model, engine="iree", runtime="onnxruntime")
    yield on_two_threads("ResNet-18", make, image, logits)

    # 32-bit codes need an f64 division, which is bound by arithmetic and not by memory.
    layout = Layout("i32", (), code=np.int32)
    steps = np.floor(X.astype(np.float64) / float(layout.scales) + 0.5)
    text = layout.mlir("fake-quant", '{rounding = "nearest_up"}')
    expected = steps.astype(np.float32) * layout.scales
    yield on_two_threads("Fake-quant to i32", partial(program, text), X, expected)

    yield second_run(model, image, logits)
    yield call_overhead()
    yield rounding_modes()

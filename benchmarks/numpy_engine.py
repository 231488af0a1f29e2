"""Per-tensor casts on the NumPy engine."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.casts import PER_TENSOR
from benchmarks.measure import Row, onnx_runtime, program, race


def rows(models: Path) -> Iterator[Row]:
    scale, zero = PER_TENSOR.scales, PER_TENSOR.zero_points.astype(np.float32)
    one_liners: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "quantize": lambda x: np.clip(np.rint(x / scale) + zero, -128, 127).astype(np.int8),
        "dequantize": lambda q: (q.astype(np.float32) - zero) * scale,
        "fake-quant": lambda x: (np.clip(np.rint(x / scale) + zero, -128, 127) - zero) * scale,
    }
    for work, one_liner in one_liners.items():
        x = PER_TENSOR.input(work)
        ours = partial(program(PER_TENSOR.mlir(work), "numpy"), x)
        peers = {
            "A NumPy one-liner": partial(one_liner, x),
            "ONNX Runtime": onnx_runtime(PER_TENSOR.onnx(work), x, optimize=False),
        }
        times = race({"ours": ours, **peers})
        for name, peer in peers.items():
            np.testing.assert_array_equal(ours(), peer())
            yield Row(work.capitalize(), times["ours"], name, times[name])
        tracemalloc.start()
        held = x.nbytes + ours().nbytes
        peak = x.nbytes + tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Row(f"{work.capitalize()}, memory", peak / 1e6, "Input plus output", held / 1e6, "MB")

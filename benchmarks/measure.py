"""Timing contenders side by side, and the rows that come of it."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime

import quantdialect


class Row(NamedTuple):
    work: str
    ours: float
    peer_name: str
    peer: float
    unit: str = "ms"

    @property
    def ratio(self) -> float:
        return self.ours / self.peer


def race(contenders: Mapping[str, Callable[[], object]], rounds: int = 9) -> dict[str, float]:
    """
    Milliseconds for each: the median, over the rounds, of the best of a burst of calls.

    Turns alternate, so that a slow spell of the machine falls on all alike.
    """
    bests: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            burst: list[float] = []
            while len(burst) < 3 or (len(burst) < 12 and sum(burst) < 0.1):
                start = time.perf_counter()
                call()
                burst.append(time.perf_counter() - start)
            bests[name].append(min(burst))
    return {name: 1000 * statistics.median(times) for name, times in bests.items()}


def copier(moved_bytes: int) -> Callable[[], object]:
    """A copy that reads and writes that many bytes in all."""
    source = np.ones(moved_bytes // 2, np.uint8)
    target = np.ones_like(source)
    return lambda: np.copyto(target, source)


def onnx_runtime(
    model: onnx.ModelProto, *inputs: np.ndarray, optimize: bool = True, precise: bool = False
) -> Callable[[], np.ndarray]:
    """One thread, with the inputs and the output bound beforehand."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", str(int(precise)))
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feeds = {source.name: x for source, x in zip(session.get_inputs(), inputs, strict=True)}
    (result,), (output,) = session.get_outputs(), session.run(None, feeds)
    binding = session.io_binding()
    for name, x in feeds.items():
        binding.bind_cpu_input(name, x)
    binding.bind_ortvalue_output(result.name, onnxruntime.OrtValue.ortvalue_from_numpy(output))

    def run() -> np.ndarray:
        session.run_with_iobinding(binding)
        return output

    return run


def program(text: str, engine: str = "iree", threads: int = 1) -> quantdialect.Program:
    return quantdialect.Program(quantdialect.parse(text), engine=engine, threads=threads)

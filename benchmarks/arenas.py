"""The RAM of quant-compile's C, beside the arena of TFLite Micro, for each model in a folder."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import quantdialect
from benchmarks.measure import Row
from benchmarks.micro_arena import tflite_micro_arena

CPUS = {"portable": None, "M4": "cortex-m4", "M55": "cortex-m55"}


def rows(models: Path | None) -> Iterator[Row]:
    for model in sorted(models.glob("*.tflite")) if models else ():
        try:
            peer = tflite_micro_arena(model)
        except RuntimeError:
            # It has no kernel for one of the layers.
            continue
        for io_in_arena in (False, True):
            for label, cpu in CPUS.items():
                with tempfile.TemporaryDirectory() as folder:
                    footprint = quantdialect.compile_model(
                        model, Path(folder, "net.c"), target_cpu=cpu, io_in_arena=io_in_arena
                    )
                assert footprint is not None
                work = f"{model.stem}, {label}{', --io-in-arena' * io_in_arena}"
                yield Row(work, footprint.ram_bytes, "TFLite Micro's arena", peer, "bytes")

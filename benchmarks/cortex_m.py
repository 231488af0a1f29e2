"""
The instructions that quant-compile's C takes on Cortex-M, beside those of CMSIS-NN.

`python -m benchmarks.cortex_m MODEL` counts them for each layer of one model.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tflite_micro.python.tflite_micro import runtime

import quantdialect
from benchmarks.boards import GCC
from benchmarks.instructions import Count, count
from benchmarks.measure import Row


class Setup(NamedTuple):
    core: str
    compiler: str
    target_cpu: str | None


SETUPS = {
    "m4": Setup("cortex-m4", GCC, "cortex-m4"),
    "m4-portable": Setup("cortex-m4", GCC, None),
    "m55": Setup("cortex-m55", "clang-19", "cortex-m55"),
    "m55-gcc": Setup("cortex-m55", GCC, "cortex-m55"),
    "m0plus": Setup("cortex-m0plus", GCC, None),
}

CMSIS_NN = {
    "kws_ref_model": (7_840_638, 1_752_780, 55_000),
    "pretrainedResnet_quant": (29_869_715, 4_572_789, 106_000),
    "vww_96_int8": (24_712_199, 6_255_606, 299_000),
    "ad01_int8": (579_754, 62_167, 278_000),
}
"""
Instructions on the M4 with GCC 12 and on the M55 with Clang 19, and bytes of flash. They were
counted in the same way, with its kernels called directly.
"""
STAND_INS = {"person_detect": "vww_96_int8"}
"""It has the same layers, but one colour in the place of three."""


def measured(
    model: Path, setup: Setup, by_layer: bool = False, io_in_arena: bool = False
) -> tuple[Count, list[str]]:
    """Counts one inference, and checks it against TFLite Micro. Also gives the layers' names."""
    interpreter = runtime.Interpreter.from_file(str(model), arena_size=1 << 22)
    shape = interpreter.get_input_details(0)["shape"]
    x = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    interpreter.set_input(x, 0)
    interpreter.invoke()
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "net.c")
        layers = quantdialect.compile_model(
            model, source, target_cpu=setup.target_cpu, io_in_arena=io_in_arena
        ).layers
        found = count(source.parent, setup.core, setup.compiler, x, by_layer)
    np.testing.assert_array_equal(found.output, interpreter.get_output(0).ravel())
    return found, [layer.label for layer in layers]


def rows(models: Path | None) -> Iterator[Row]:
    for name in (*CMSIS_NN, *STAND_INS):
        if models is None or not (model := models / f"{name}.tflite").exists():
            continue
        on_m4, on_m55, flash = CMSIS_NN[STAND_INS.get(name, name)]
        for label, setup in SETUPS.items():
            peer = {"cortex-m4": on_m4, "cortex-m55": on_m55}.get(setup.core)
            if peer and shutil.which(setup.compiler):
                found, work = measured(model, setup)[0], f"{name}, {label}"
                yield Row(work, found.instructions, "CMSIS-NN", peer, "instructions")
                yield Row(f"{work}, flash", found.flash_bytes, "CMSIS-NN", flash, "bytes")
                yield Row(f"{work}, stack", found.stack_bytes, "The limit", 2048, "bytes")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cortex_m", description=__doc__)
    parser.add_argument("model", type=Path, help="a .tflite file with one int8 input and output")
    parser.add_argument("--setup", choices=SETUPS, default="m4", help="default: %(default)s")
    parser.add_argument("--io-in-arena", action="store_true", help="as for quant-compile")
    options = parser.parse_args()
    found, names = measured(
        options.model, SETUPS[options.setup], by_layer=True, io_in_arena=options.io_in_arena
    )
    for number, (name, instructions) in enumerate(zip(names, found.layers, strict=True)):
        print(f"layer{number:<4}{instructions:12,}  {name}")
    print(
        f"{'all':9}{found.instructions:12,}  flash {found.flash_bytes:,}, stack {found.stack_bytes}"
    )


if __name__ == "__main__":
    main()

"""`quant-compile`: writes a model as C, as an IREE module, or for another runtime."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from functools import partial

from quantdialect.api.compile import Footprint, compile_model
from quantdialect.execution.reading import display_name
from quantdialect.support.arrays import Array
from quantdialect.support.files import STANDARD_OUTPUT
from quantdialect.tools.arrays import bind_arrays
from quantdialect.tools.command import OptionParser, diagnostics_to, run_command, show
from quantdialect.tools.layer_table import layer_table
from quantdialect.tools.options import add_model_options
from quantdialect.tools.progress import progress

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("quant-compile", lambda: _compile_file(_options().parse_args(argv)))


def _options() -> OptionParser:
    parser = OptionParser(
        "quant-compile",
        "Compiles a model to C99 or to an IREE module, or writes it for another runtime.",
    )
    add = parser.add_argument
    add("file", metavar="MODEL", help="MLIR text, .onnx, .tflite, or - for standard input")
    outputs = "NAME.c, with NAME.h; NAME.vmfb, .onnx or .tflite; or - for the header and the C"
    add("-o", "--output", required=True, metavar="FILE", help=outputs)
    add_model_options(parser)
    add("--function", metavar="NAME", help="or a .tflite signature; default: main, or the only one")
    add("--integer-io", action="store_true", help="drop the first quantize and last dequantize")
    add("--target-triple", metavar="TRIPLE", help="for a .vmfb; default: this machine's")
    cpus = "for C: cortex-m4, -m7, -m33, -m55 or -m85; default: portable C, or this machine's .vmfb"
    add("--target-cpu", metavar="CPU", help=cpus)
    add("--io-in-arena", action="store_true", help="for C: least RAM; inputs and outputs share it")
    stored = "for C: the next input of net_self_test, as x.npy, data.npz or data.npz:key"
    add("--self-test", action="append", metavar="ARRAY", help=stored)
    return parser


def _compile_file(options: argparse.Namespace) -> int:
    with diagnostics_to(lambda diagnostic: show(diagnostic, display_name(options.file))):
        names = ("runtime", "approximate", "shapes", "integer_io", "target_triple", "target_cpu")
        settings = {name: getattr(options, name) for name in (*names, "io_in_arena")}
        if options.self_test:
            settings["self_test"] = partial(_test_inputs, options.self_test)
        with progress("compiling"):
            footprint = compile_model(options.file, options.output, options.function, **settings)
        if footprint is not None:
            stream = sys.stderr if options.output == STANDARD_OUTPUT else sys.stdout
            print(_summary(footprint), file=stream)
        return 0
    return 1


def _test_inputs(specs: list[str], names: Sequence[str], aliases: Mapping[str, str]) -> list[Array]:
    return [array.read() for array in bind_arrays(names, specs, "inputs", aliases)]


def _summary(footprint: Footprint) -> str:
    state = f"state {footprint.state_bytes}, " if footprint.state_bytes else ""
    arena = f"arena {footprint.arena_bytes}"
    ports = f"inputs {footprint.input_bytes}, outputs {footprint.output_bytes}"
    parts = f"{state}{arena} with {ports}" if footprint.io_in_arena else f"{arena}, {state}{ports}"
    lines = [
        f"RAM: {footprint.ram_bytes} bytes ({parts})",
        f"constants: {footprint.constant_bytes} bytes",
    ]
    return "\n".join([*lines, *layer_table(footprint.layers)])

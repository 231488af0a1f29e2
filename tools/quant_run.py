"""`quant-run`: lowers a function and runs it on NumPy's files."""

import argparse
import sys
from collections.abc import Sequence

import numpy as np

from quantdialect.api.loading import display_name, make_context, read
from quantdialect.api.program import ENGINES, Program
from quantdialect.api.report import report
from quantdialect.backends.iree.compiler import DEVICES
from quantdialect.builder.shapes import element_of, is_unranked, merge_shapes, shape_of
from quantdialect.support.diagnostics import Diagnostic, QuantError
from quantdialect.support.elements import Array, bit_width
from quantdialect.tools import report_formats
from quantdialect.tools.arrays import compare, read_arrays, write_arrays
from quantdialect.tools.command import OptionParser, diagnostics_to, run_command, show
from quantdialect.tools.options import add_model_options
from quantdialect.tools.progress import progress

__all__ = ["main"]

_MAX_PRINTED = 200


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("quant-run", lambda: _run_file(_options().parse_args(argv)))


def _options() -> OptionParser:
    parser = OptionParser(
        "quant-run",
        "Lowers a function of an MLIR file or an ONNX model, and runs it.",
        epilog="An ARRAY is x.npy, data.npz:KEY or data.npz. Without a key, --input takes 'inputs' "
        "and --expect 'outputs' if the file has them, and otherwise all its arrays in order.",
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="MLIR text, an .onnx model, or - for standard input")
    for flag, metavar, description in [
        ("--input", "ARRAY", "the next argument"),
        ("--output", "FILE", "a .npy for the next result, or one .npz for all"),
        ("--expect", "ARRAY", "compare the next result, and exit with 1 if it differs"),
    ]:
        add(flag, metavar=metavar, help=description, action="append", default=[])
    add("--tolerance", type=float, default=0, help="the absolute difference that --expect allows")
    add("--samples", action="store_true", help="run once for each index of the arrays' first axis")
    add("--function", metavar="NAME", help="default: main, or the only public function")
    add("--fuse", action="store_true", help="run fuse-quant-ops first")
    add_model_options(parser)
    add("--engine", choices=ENGINES, default="numpy", help="default: numpy")
    add("--device", choices=DEVICES, default="cpu", help="for the iree engine; default: cpu")
    add("--threads", type=int, metavar="N", help="for the iree engine; default: every core")
    add("--report", action="store_true", help="print what each quantize costs, worst first")
    add("--json", action="store_true", help="print the report as JSON")
    add("--plot", metavar="FILE", help="draw the report, as .png, .svg or .pdf")
    return parser


def _run_file(options: argparse.Namespace) -> int:
    def handle(diagnostic: Diagnostic) -> None:
        # The report lowers the function a second time, with the same warnings.
        if (text := str(diagnostic)) not in shown:
            show(diagnostic, display_name(options.file))
        shown.add(text)

    shown: set[str] = set()
    with diagnostics_to(handle):
        return _run(options)
    return 1


def _run(options: argparse.Namespace) -> int:
    if options.plot:
        report_formats.check_plot_file(options.plot)
    inputs = [array for spec in options.input for array in read_arrays(spec, "inputs")]
    expected = [array for spec in options.expect for array in read_arrays(spec, "outputs")]
    calls = _samples(inputs) if options.samples else [inputs]
    with progress("reading"):
        module = read(
            options.file, make_context(True), runtime=options.runtime, shapes=options.shapes
        )
    with progress("compiling"):
        settings = {
            name: getattr(options, name)
            for name in ("engine", "fuse", "device", "threads", "runtime")
        }
        program = Program(module, options.function, **settings)
    if not options.samples:
        _notice_samples(program, inputs)

    is_reporting = options.report or options.json or options.plot
    if is_reporting:
        with progress("measuring"):
            costs = report(module, calls, options.function)
        if options.plot:
            report_formats.plot(costs, options.plot)
        if options.report or options.json:
            print((report_formats.as_json if options.json else report_formats.as_table)(costs))
    if is_reporting and not (options.output or options.expect):
        return 0

    with progress("running"):
        outcomes = [program.run(arguments) for arguments in calls]
    results = [np.stack(r) for r in zip(*outcomes, strict=True)] if options.samples else outcomes[0]
    if options.output:
        write_arrays(options.output, results)
    if options.expect:
        return _check(program, results, expected, options)
    for result in () if options.output else results:
        print(np.array2string(result, threshold=_MAX_PRINTED, floatmode="unique"))
    return 0


def _samples(inputs: Sequence[Array]) -> list[list[Array]]:
    counts = {len(array) if array.ndim else 0 for array in inputs}
    if len(counts) != 1 or 0 in counts:
        raise QuantError("--samples needs inputs with first axes of one length, which is not 0")
    return [[array[number, ...] for array in inputs] for number in range(counts.pop())]


def _notice_samples(program: Program, inputs: Sequence[Array]) -> None:
    for number, (array, type) in enumerate(zip(inputs, program.argument_types, strict=False)):
        if array.ndim and not is_unranked(type) and merge_shapes(shape_of(type), array.shape[1:]):
            raise QuantError(
                f"input {number} has shape {list(array.shape)}, but the function needs {type}; "
                "if the first axis counts samples, add --samples"
            )


def _check(
    program: Program, results: list[Array], expected: list[Array], options: argparse.Namespace
) -> int:
    if len(expected) != len(results):
        raise QuantError(f"there are {len(results)} results, but --expect gives {len(expected)}")
    # Standard output stays valid JSON.
    stream = sys.stderr if options.json else sys.stdout
    code = 0
    for number, type in enumerate(program.result_types):
        bits = bit_width(element_of(type))
        is_equal, summary = compare(results[number], expected[number], bits, options.tolerance)
        print(f"result {number}: {summary}", file=stream)
        code |= not is_equal
    return code

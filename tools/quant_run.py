"""`quant-run`: lowers a function and runs it on NumPy's files."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from quantdialect.api.loading import load
from quantdialect.api.program import Program, is_bytecode
from quantdialect.backends.iree.target import DEVICES
from quantdialect.builder.shapes import element_of
from quantdialect.execution.engines import ENGINES
from quantdialect.execution.overwriting import check_model_is_kept
from quantdialect.execution.reading import display_name
from quantdialect.frontends.formats import model_format
from quantdialect.frontends.marks import Shapes
from quantdialect.params import Rounding
from quantdialect.support.array_files import open_arrays
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import Diagnostic, QuantError
from quantdialect.support.elements import bit_width
from quantdialect.support.files import is_standard_output
from quantdialect.support.outputs import check_distinct, check_output_name
from quantdialect.tools.arrays import (
    bind_arrays,
    bind_samples,
    compare,
    first_files,
    has_folder,
    notice_samples,
    write_arrays,
)
from quantdialect.tools.command import OptionParser, diagnostics_to, run_command, show
from quantdialect.tools.defaults import with_given_defaults
from quantdialect.tools.options import add_model_options, add_runtime_option
from quantdialect.tools.progress import progress

__all__ = ["main"]

_MAX_PRINTED = 200
_SETTINGS = (
    "engine",
    "fuse",
    "device",
    "threads",
    "runtime",
    "approximate",
    "rounding",
    "shapes",
    "cache",
)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("quant-run", lambda: _run_file(_options().parse_args(argv)))


def _options() -> OptionParser:
    parser = OptionParser(
        "quant-run",
        "Lowers a function of an MLIR file or a model, and runs it.",
        epilog="An ARRAY is x.npy, data.npz:KEY or data.npz. Keys that are the model's own names "
        "bind by name. Otherwise --input takes 'inputs' and --expect 'outputs' if the file has "
        "them, or else all its arrays in order.",
    )
    add = parser.add_argument
    add("file", metavar="FILE", help="MLIR text, .onnx, .tflite, .vmfb, or - for standard input")
    for flag, metavar, description in [
        ("--input", "ARRAY", "the next argument"),
        (
            "--output",
            "FILE",
            "a .npy for the next result, or one .npz for all; - is standard output",
        ),
        ("--expect", "ARRAY", "compare the next result, and exit with 1 if it differs"),
    ]:
        add(flag, metavar=metavar, help=description, action="append", default=[])
    add("--tolerance", type=float, default=0, help="the absolute difference that --expect allows")
    add("--samples", action="store_true", help="run once for each index of the arrays' first axis")
    add("--function", metavar="NAME", help="or a .tflite signature; default: main, or the only one")
    add("--fuse", action="store_true", help="run fuse-quant-ops first")
    add_model_options(parser)
    modes = [mode.value for mode in Rounding]
    add("--rounding", choices=modes, metavar="MODE", help="for the ops that name no mode")
    add("--engine", choices=ENGINES, default="numpy", help="default: numpy")
    add("--device", choices=DEVICES, default="cpu", help="for the iree engine; default: cpu")
    add("--threads", type=int, metavar="N", help="for the iree engine; default: every core")
    add("--no-cache", dest="cache", action="store_false", help="neither use nor keep compiled code")
    add("--report", action="store_true", help="print what each quantizer costs, worst first")
    add("--reference", metavar="MODEL", help="the float model, for the report to compare with")
    add_runtime_option(parser, "--against", "list the layers whose bits differ on this runtime")
    add("--json", action="store_true", help="print the report, or that list, as JSON")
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
    _check_outputs(options)
    # A mistyped name should not cost a compilation.
    for spec in (*first_files(options.input), *options.expect):
        open_arrays(spec, "")
    options.samples |= has_folder(options.input)
    # Standard input can be read only once, and a model may be imported for several sizes.
    source: ModuleOp | str = options.file
    if not (model_format(options.file) or is_bytecode(options.file)):
        with progress("reading"):
            source = load(options.file)
    options.shapes = with_given_defaults(
        options.shapes, options.file, options.input, options.samples
    )
    with progress("compiling"):
        settings = {name: getattr(options, name) for name in _SETTINGS}
        program = Program(source, options.function, **settings)
    if options.samples:
        calls = bind_samples(program.input_names, options.input, program.input_aliases)
    else:
        stored = bind_arrays(program.input_names, options.input, "inputs", program.input_aliases)
        calls = [[array.read() for array in stored]]
        notice_samples(program.argument_types, calls[0])

    if options.against or options.report or options.json or options.plot:
        (_against if options.against else _report)(source, program, calls, options)
        if not (options.output or options.expect):
            return 0

    with progress("running"):
        outcomes = [program.run(arguments) for arguments in calls]
    results = _stacked(outcomes) if options.samples else outcomes[0]
    # Read first, since an output may replace one of these files.
    stored = bind_arrays(program.result_names, options.expect, "outputs", program.result_aliases)
    expected = [array.read() for array in stored]
    if options.output:
        write_arrays(options.output, results)
    if options.expect:
        return _check(program, results, expected, options)
    for result in () if options.output else results:
        print(np.array2string(result, threshold=_MAX_PRINTED, floatmode="unique"))
    return 0


def _check_outputs(options: argparse.Namespace) -> None:
    if options.against and (options.report or options.plot or options.reference):
        raise QuantError("--against and the report are separate runs; ask for one at a time")
    if options.reference is not None and not (options.report or options.json or options.plot):
        raise QuantError("--reference is for the report, so add --report, --json or --plot")
    for path in options.output:
        check_output_name(path, [".npy", ".npz"])
    if options.plot:
        from quantdialect.tools import report_formats

        report_formats.check_plot_file(options.plot)
        check_output_name(options.plot, [os.path.splitext(options.plot)[1].lower()])
    written = [*options.output, *filter(None, [options.plot])]
    check_distinct(written)
    for model in filter(None, [options.file, options.reference]):
        check_model_is_kept(model, written)
    if any(map(is_standard_output, options.output)):
        if options.report or options.json or options.against:
            raise QuantError("the report goes to standard output, so --output needs a file")
        if sys.stdout.isatty():
            raise QuantError("arrays are binary; redirect standard output, or leave out --output")


def _sizes_to_measure(
    source: ModuleOp | str,
    program: Program,
    calls: Iterable[Sequence[Array]],
    options: argparse.Namespace,
    purpose: str,
) -> Shapes | None:
    """The samples' sizes for a model file, if they share them, and else those of `--shape`."""
    from quantdialect.accuracy.sampled import sizes_in

    if not isinstance(source, str):
        return options.shapes
    if is_bytecode(source):
        raise QuantError(f"{purpose} needs the model that this .vmfb was compiled from")
    sizes = sizes_in(next(iter(calls)), program.input_names)
    differ = has_folder(options.input) and any(
        sizes_in(c, program.input_names) != sizes for c in calls
    )
    return options.shapes if differ else sizes


def _report(
    source: ModuleOp | str,
    program: Program,
    calls: Iterable[Sequence[Array]],
    options: argparse.Namespace,
) -> None:
    # Imported here, so that a function from the cache does not pay for the passes.
    from quantdialect.api.report import report
    from quantdialect.tools import report_formats

    shapes = _sizes_to_measure(source, program, calls, options, "a report")
    with progress("measuring") as set_step:
        counted = _counted(calls, set_step)
        costs = report(
            source, counted, options.function, reference=options.reference, shapes=shapes
        )
    if options.plot:
        report_formats.plot(costs, options.plot)
    if options.report or options.json:
        print((report_formats.as_json if options.json else report_formats.as_table)(costs))
    for note in report_formats.notes(costs, options.reference is not None):
        print(f"note: {note}", file=sys.stderr)


def _counted(
    calls: Iterable[Sequence[Array]], set_step: Callable[[str], None]
) -> Iterator[Sequence[Array]]:
    for number, arguments in enumerate(calls, 1):
        set_step(f"measuring sample {number}")
        yield arguments


def _against(
    source: ModuleOp | str,
    program: Program,
    calls: Iterable[Sequence[Array]],
    options: argparse.Namespace,
) -> None:
    from quantdialect.api.comparison import compare_runtimes
    from quantdialect.tools import comparison_formats

    settings = {name: getattr(options, name) for name in _SETTINGS}
    settings["shapes"] = _sizes_to_measure(source, program, calls, options, "--against")
    with progress("comparing"):
        rows = compare_runtimes(source, calls, options.against, options.function, **settings)
    formats = comparison_formats
    print(formats.as_json(rows) if options.json else formats.as_table(rows, options.against))


def _stacked(outcomes: Sequence[Sequence[Array]]) -> list[Array]:
    for sample, results in enumerate(outcomes):
        for number, (result, first) in enumerate(zip(results, outcomes[0], strict=True)):
            if result.shape != first.shape:
                raise QuantError(
                    f"--samples needs results of one shape, but result {number} has "
                    f"{list(first.shape)} for sample 0 and {list(result.shape)} for sample {sample}"
                )
    return [np.stack(results) for results in zip(*outcomes, strict=True)]


def _check(
    program: Program, results: list[Array], expected: list[Array], options: argparse.Namespace
) -> int:
    if len(expected) != len(results):
        raise QuantError(f"there are {len(results)} results, but --expect gives {len(expected)}")
    is_taken = options.json or any(map(is_standard_output, options.output))
    stream = sys.stderr if is_taken else sys.stdout
    code = 0
    for number, type in enumerate(program.result_types):
        bits = bit_width(element_of(type))
        is_equal, summary = compare(results[number], expected[number], bits, options.tolerance)
        print(f"result {number}: {summary}", file=stream)
        code |= not is_equal
    return code

"""`quant-calibrate`: quantizes a float model, given samples of its inputs."""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import BinaryIO, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from quantdialect.accuracy.sampled import needs_fixed_sizes, peeked
from quantdialect.api.calibrate import Calibration, QuantizedTensor, calibrate
from quantdialect.api.saving import write_compactly
from quantdialect.execution.entry import Entry
from quantdialect.execution.options import Options
from quantdialect.execution.overwriting import check_model_is_kept
from quantdialect.execution.reading import display_name
from quantdialect.frontends.marks import NeedsStaticShapes
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError, printable, shorten
from quantdialect.support.files import is_standard_output, replacing
from quantdialect.support.outputs import check_output_name
from quantdialect.tools.arrays import bind_arrays, bind_samples, has_folder, notice_samples
from quantdialect.tools.command import OptionParser, diagnostics_to, run_command, show
from quantdialect.tools.defaults import with_given_defaults
from quantdialect.tools.options import add_approximate_option, add_runtime_option, add_shape_option
from quantdialect.tools.progress import progress

__all__ = ["main"]

_SETTINGS = (
    "activation_bits",
    "weight_bits",
    "block_size",
    "weights_only",
    "dynamic",
    "keep_float",
    "min_snr",
    "runtime",
    "approximate",
    "shapes",
)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("quant-calibrate", lambda: _calibrate_file(_options().parse_args(argv)))


def _options() -> OptionParser:
    parser = OptionParser(
        "quant-calibrate",
        "Quantizes a float model, given samples of its inputs.",
        epilog="An ARRAY is x.npy, data.npz:KEY, data.npz or a folder, as for quant-run.",
    )
    add = parser.add_argument
    add("file", metavar="MODEL", help="MLIR text, .onnx, .tflite, or - for standard input")
    add("-o", "--output", required=True, metavar="FILE", help="MLIR text with typed casts")
    add("--input", metavar="ARRAY", action="append", default=[], help="the next argument")
    add("--samples", action="store_true", help="run once for each index of the arrays' first axis")
    add("--activation-bits", type=int, choices=(8, 16), default=8, help="default: 8")
    add("--weight-bits", type=int, choices=(4, 8, 16), default=8, help="default: 8")
    add("--block-size", type=int, metavar="N", help="weights that share a scale; 0: a channel")
    add("--weights-only", action="store_true", help="leave activations in floats; needs no samples")
    add("--dynamic", action="store_true", help="find int8 scales at run time; needs no samples")
    add(
        "--keep-float",
        metavar="PATTERN",
        action="append",
        default=[],
        help="leave the layers with such names in floats, as in 'head*'; may be repeated",
    )
    add("--min-snr", type=float, metavar="DB", help="widen tensors to reach this; may be under 10")
    add_runtime_option(parser, "--runtime", "keep to the types of this runtime, and store its name")
    add_approximate_option(parser)
    add_shape_option(parser)
    add("--function", metavar="NAME", help="default: main, or the only public function")
    return parser


def _calibrate_file(options: argparse.Namespace) -> int:
    with diagnostics_to(lambda diagnostic: show(diagnostic, display_name(options.file))):
        check_output_name(options.output, [".mlir"])
        check_model_is_kept(options.file, [options.output])
        read = [
            spec.rpartition(".npz:")[0] + ".npz" if ".npz:" in spec else spec
            for spec in options.input
        ]
        if os.path.realpath(options.output) in map(os.path.realpath, read):
            raise QuantError(f"'{options.output}' is an input, and would be lost")
        options.shapes = with_given_defaults(
            options.shapes, options.file, options.input, options.samples
        )
        with progress("reading") as set_step, replacing(options.output) as file:
            source, samples = _read(options)
            settings = {name: getattr(options, name) for name in _SETTINGS}
            result = calibrate(source, samples, options.function, progress=set_step, **settings)
            set_step("writing")
            write_compactly(result.module, cast(BinaryIO, file))
        print(_summary(result), file=sys.stderr if is_standard_output(options.output) else None)
        return 0
    return 1


def _read(options: argparse.Namespace) -> tuple[ModuleOp | str, Iterable[Sequence[Array]] | None]:
    """
    The model and its samples. A model that needs fixed sizes stays a path, which `calibrate` opens
    with those of the first sample.
    """
    try:
        entry = Entry(options.file, Options(options.function, options.shapes))
    except NeedsStaticShapes as error:
        return options.file, _samples(error.inputs, {}, options)
    options.function = entry.function.sym_name.data
    types = zip(entry.input_names, entry.function.function_type.inputs, strict=False)
    samples = _samples(dict(types), entry.input_aliases, options)
    stays_a_path = needs_fixed_sizes(options.file, entry, peeked(samples or ())[0])
    return options.file if stays_a_path else entry.module, samples


def _samples(
    inputs: Mapping[str, Attribute], aliases: Mapping[str, str], options: argparse.Namespace
) -> Iterable[Sequence[Array]] | None:
    if not options.input:
        if options.samples:
            raise QuantError("--samples needs --input")
        return None
    if options.samples or has_folder(options.input):
        return bind_samples(list(inputs), options.input, aliases)
    stored = bind_arrays(list(inputs), options.input, "inputs", aliases)
    arguments = [array.read() for array in stored]
    notice_samples(list(inputs.values()), arguments)
    return [arguments]


def _summary(result: Calibration) -> str:
    lines = [f"widened to {tensor.bits} bits: {_label(tensor)}" for tensor in result.widened]
    lines += [f"left in floats: {printable(shorten(name, 100))}" for name in result.left_in_floats]
    for is_weights, kind in ((False, "activations"), (True, "weights")):
        widths = Counter(t.bits for t in result.tensors if t.is_weights == is_weights)
        counts = ", ".join(f"{count} of {bits} bits" for bits, count in sorted(widths.items()))
        lines.append(f"{kind}: {counts or 'left in floats'}")
    if result.snr_db is not None:
        part = f", for {printable(shorten(result.worst_part))}" if result.worst_part else ""
        lines.append(f"output SNR: {result.snr_db:.1f} dB{part}")
    return "\n".join(lines)


def _label(tensor: QuantizedTensor) -> str:
    layer = printable(shorten(tensor.layer, 100))
    return f"the weights of {layer}" if tensor.is_weights else layer

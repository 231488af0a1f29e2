"""`quant-opt`: reads MLIR or a model, runs passes and prints MLIR."""

import argparse
import atexit
import gc
import io
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import fields
from typing import IO, Any, BinaryIO, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from quantdialect.execution.options import Options
from quantdialect.execution.overwriting import check_model_is_kept
from quantdialect.execution.reading import make_context, parse_source, read, read_source
from quantdialect.execution.universe import PASSES
from quantdialect.frontends.formats import model_format
from quantdialect.support.diagnostics import Diagnostic, QuantError, Source
from quantdialect.support.files import replacing
from quantdialect.support.outputs import check_output_name
from quantdialect.text.writer import print_module, write_module
from quantdialect.tools.command import OptionParser, diagnostics_to, run_command, show
from quantdialect.tools.expectations import mismatches
from quantdialect.tools.options import add_model_options
from quantdialect.tools.pipeline import (
    MLIR_15_NAMES,
    apply_pass,
    for_runtime,
    named_runtime,
    parse_passes,
    pass_names,
    suggestion,
)
from quantdialect.tools.progress import progress

__all__ = ["main"]

_SEPARATOR = "// -----\n"
_SWITCHES = {
    "split-input-file": "treat each part between `// -----` lines as a file of its own",
    "verify-diagnostics": "check diagnostics against expected-error and expected-warning comments",
    "allow-unregistered-dialect": "pass through generic ops of any unknown dialect",
    "mlir-print-op-generic": "print every op in generic form",
    "mlir-print-debuginfo": "print locations",
    "mlir-print-ir-after-all": "print the IR to standard error after each pass",
}
_LONG_OPTIONS = (
    *_SWITCHES,
    "pass-pipeline",
    "passes",
    "output",
    "runtime",
    "approximate",
    "shape",
    "function",
    "version",
    "help",
)


def main(argv: Sequence[str] | None = None) -> int:
    # Python's last collection would walk all IR and classes, in a quarter of a short run's time.
    atexit.register(gc.freeze)
    return run_command("quant-opt", lambda: _run(sys.argv[1:] if argv is None else argv))


def _run(argv: Sequence[str]) -> int:
    options = _Options().parse_args(list(_normalized(argv)))
    passes = [step for text in options.pipelines for step in parse_passes(text)]
    passes = for_runtime(passes, options.runtime, options.approximate)
    options.runtime = named_runtime(passes)
    check_output_name(options.output, [".mlir"])
    format = model_format(options.file)
    if options.function is not None and not (format and format.has_signatures):
        raise QuantError("--function chooses a signature, which only a .tflite model has")
    if format:
        check_model_is_kept(options.file, [options.output])
    source = Source(options.file, "") if format else _read(options.file)
    chunks = _split(source) if options.split_input_file else [source]
    # A pass that frees its weights then need not walk all the classes that are loaded by now.
    gc.freeze()
    try:
        results = [_process(chunk, passes, options) for chunk in chunks]
    finally:
        gc.unfreeze()
    has_failed = not all(is_ok for _, is_ok in results)
    modules = [module for module, _ in results]
    if options.output == "-":
        _write(sys.stdout.buffer, modules, options)
    elif not has_failed:
        with replacing(options.output) as file:
            _write(file, modules, options)
    return int(has_failed)


def _read(path: str) -> Source:
    if path == "-" and sys.stdin.isatty():
        print("quant-opt: reading standard input; end it with Ctrl-D", file=sys.stderr)
    return read_source(path)


def _split(source: Source) -> Iterator[Source]:
    line = 1
    for text in re.split(r"(?m)^[ \t]*// -----[ \t]*$", source.text):
        yield Source(source.name, text, line)
        line += text.count("\n")


def _process(
    source: Source, passes: Sequence[ModulePass], options: argparse.Namespace
) -> tuple[ModuleOp | None, bool]:
    """The output for one chunk, and whether all went as it should."""
    ctx = make_context(options.allow_unregistered_dialect)
    result: ModuleOp | None = None
    diagnostics: list[Diagnostic] = []

    def handle(diagnostic: Diagnostic) -> None:
        diagnostics.append(diagnostic)
        if not options.verify_diagnostics:
            show(diagnostic, source.name)

    with diagnostics_to(handle):
        with progress("reading"):
            if model_format(source.name):
                choices = Options(options.function, options.shapes, options.runtime)
                module = read(source.name, ctx, choices)
            else:
                module = parse_source(ctx, source, options.shapes)
        for step in passes:
            with progress(step.name):
                apply_pass(ctx, module, step)
            if options.mlir_print_ir_after_all:
                heading = f"// -----// IR Dump After {step.name} //----- //"
                print(heading, print_module(module, **_style(options)), sep="\n", file=sys.stderr)
        result = module
    if not options.verify_diagnostics:
        return result, not any(isinstance(each, QuantError) for each in diagnostics)
    errors = mismatches(source, diagnostics)
    for error in errors:
        show(error, source.name)
    return result, not errors


def _style(options: argparse.Namespace) -> dict[str, Any]:
    return {"generic": options.mlir_print_op_generic, "debuginfo": options.mlir_print_debuginfo}


def _write(
    file: IO[bytes], modules: Sequence[ModuleOp | None], options: argparse.Namespace
) -> None:
    stream = io.TextIOWrapper(cast(BinaryIO, file), "utf-8", "surrogateescape", newline="")
    with ExitStack() as stack:
        stack.callback(stream.detach)
        if not file.isatty():
            stack.enter_context(progress("printing"))
        for number, module in enumerate(modules):
            stream.write(_SEPARATOR if number else "")
            if module is not None:
                write_module(module, stream, **_style(options))


def _normalized(argv: Sequence[str]) -> Iterator[str]:
    """Long options get two dashes, and a pass flag becomes a pipeline of that pass."""
    for number, word in enumerate(argv):
        if word == "--":
            yield from argv[number:]
            return
        name, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or len(name) <= 1:
            yield word
        elif name in _LONG_OPTIONS:
            yield f"--{name}{equals}{value}"
        elif name in pass_names():
            yield f"--passes={name}{{{value.strip().removeprefix('{').removesuffix('}')}}}"
        else:
            advice = suggestion(name, [*pass_names(), *_LONG_OPTIONS], "--")
            raise QuantError(f"unknown pass or option '{word}'{advice}")


class _Options(OptionParser):
    def __init__(self) -> None:
        super().__init__(
            "quant-opt",
            "Runs passes, in the order given, on MLIR text or an .onnx or .tflite model.",
            usage="quant-opt [FILE] [-o OUT] [--PASS[='OPTION=VALUE ...']]... [options]",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        add = self.add_argument
        add("file", metavar="FILE", nargs="?", default="-", help="the input; - is standard input")
        add(
            "-o", "--output", metavar="OUT", default="-", help="the output, written only on success"
        )
        add(
            *("-p", "--passes", "--pass-pipeline"),
            dest="pipelines",
            metavar="LIST",
            action="append",
            default=[],
            help="passes, as a,b{k=v} or builtin.module(a,b{k=v})",
        )
        add_model_options(self)
        add("--function", metavar="NAME", help="the signature to read, of a .tflite model")
        for name, description in _SWITCHES.items():
            add(f"--{name}", action="store_true", help=description)

    def format_help(self) -> str:
        # Built on demand, since it imports every pass of ours.
        lines = [self.description or "", "", "quantization passes:"]
        for name, factory in PASSES.items():
            kind = factory()
            lines += [f"  --{name}", f"      {kind.__doc__}"]
            if defaults := [f"{f.name}={str(f.default).lower()}" for f in fields(kind)]:
                lines.append(f"      Options: {' '.join(defaults)}")
        for name, spec in MLIR_15_NAMES.items():
            lines += [f"  --{name}", f"      MLIR 15's name for {spec}."]
        others = sorted({*pass_names()} - {*PASSES, *MLIR_15_NAMES})
        listed = textwrap.wrap(", ".join(others), 96, break_on_hyphens=False)
        self.description = "\n".join(lines)
        self.epilog = "\n  ".join(["other passes, from xDSL:", *listed])
        return super().format_help()

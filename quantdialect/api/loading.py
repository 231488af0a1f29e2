"""From MLIR text, an MLIR file or a model to a verified module."""

import io
import os
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import IO, TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.frontend import Frontend

from quantdialect.execution.universe import UNIVERSE
from quantdialect.frontends.mlir.reading import read_mlir, reading_context
from quantdialect.support.diagnostics import QuantError, Source
from quantdialect.support.extras import import_extra
from quantdialect.support.files import file_errors
from quantdialect.support.placeholders import read_file, refuse_placeholder
from quantdialect.text.verifier import verify_module

if TYPE_CHECKING:
    from quantdialect.frontends.marks import Shapes

__all__ = ["load", "make_context", "parse"]

Path = str | os.PathLike[str]


# The values of `params.runtime.Runtime`, whose package would bring NumPy into every start-up.
RUNTIMES = ("tflite-micro", "litert", "onnxruntime")


@dataclass(frozen=True)
class ModelFormat:
    name: str
    """Of the package under `frontends`, of the extra, and of the library that it installs."""
    description: str
    has_signatures: bool = False
    """Whether a file may hold several functions, of which the frontend reads one."""

    def import_model(
        self,
        data: bytes,
        path: str,
        runtime: str | None = None,
        shapes: "Shapes | None" = None,
        function: str | None = None,
    ) -> ModuleOp:
        import_extra(self.name, self.name, f"reading {self.description}")
        frontend = import_module(f"quantdialect.frontends.{self.name}")
        choice = {"function": function} if self.has_signatures else {}
        return frontend.import_model(data, path, runtime=runtime, shapes=shapes, **choice)


MODEL_FORMATS = {
    ".onnx": ModelFormat("onnx", "an ONNX model"),
    ".tflite": ModelFormat("tflite", "a TFLite model", has_signatures=True),
}


@cache
def multiverse() -> Universe:
    """The dialects and passes of xDSL and of every installed plug-in."""
    return Universe.get_multiverse()


def make_context(allow_unregistered: bool = False) -> Context:
    """Every installed dialect. The producers that `import-quant-ops` knows are always allowed."""
    dialects = multiverse().all_dialects | UNIVERSE.all_dialects
    return reading_context(dialects, allow_unregistered)


def parse(text: str, name: str = "<string>", ctx: Context | None = None) -> ModuleOp:
    """Reads and verifies MLIR. `name` stands for the file in diagnostics."""
    return parse_source(ctx or make_context(allow_unregistered=True), Source(name, text))


def load(
    path: Path,
    ctx: Context | None = None,
    *,
    runtime: str | None = None,
    approximate: bool = False,
    shapes: "Shapes | None" = None,
    function: str | None = None,
) -> ModuleOp:
    """
    Reads and verifies a model if the name ends as one does, and otherwise MLIR. With `runtime`,
    the result has `qnn` ops with that runtime's bits, and `approximate` accepts the layers that
    cannot have them. `shapes` fixes the sizes of named inputs, and `function` chooses among the
    signatures of a TFLite model.
    """
    ctx = ctx or make_context(allow_unregistered=True)
    module = read(path, ctx, runtime=runtime, shapes=shapes, function=function)
    if runtime is not None:
        forming_pass(runtime, approximate=approximate).apply(ctx, module)
    return module


def read(
    path: Path,
    ctx: Context,
    *,
    runtime: str | None = None,
    shapes: "Shapes | None" = None,
    function: str | None = None,
) -> ModuleOp:
    """What the file says. Here `runtime` reaches only the ops that are already integer."""
    name = os.fspath(path)
    check_runtime(runtime)
    if (format := model_format(name)) is None:
        return parse_source(ctx, read_source(name), shapes)
    return format.import_model(read_file(name), name, runtime, shapes, function)


def check_runtime(runtime: str | None) -> None:
    if runtime is not None and runtime not in RUNTIMES:
        raise QuantError(f"unknown runtime '{runtime}'; the runtimes are {', '.join(RUNTIMES)}")


def forming_pass(
    runtime: str | None, rounding: str | None = None, approximate: bool = False
) -> ModulePass:
    """What gives a module the bits of a runtime."""
    from quantdialect.passes import FormQnnOpsPass

    return FormQnnOpsPass(
        runtime=runtime, rounding=rounding or FormQnnOpsPass.rounding, approximate=approximate
    )


def model_format(path: str) -> ModelFormat | None:
    return MODEL_FORMATS.get(os.path.splitext(path)[1].lower())


def display_name(path: str) -> str:
    return "<stdin>" if path == "-" else path


def read_source(path: str) -> Source:
    # Bytes that are not UTF-8 are harmless in a comment, and the lexer refuses them elsewhere.
    with file_errors("read", path), sys.stdin.buffer if path == "-" else open(path, "rb") as file:
        text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape").read()
    refuse_placeholder(text[:1024].encode(errors="replace"), display_name(path))
    return Source(display_name(path), text)


def parse_source(ctx: Context, source: Source, shapes: "Shapes | None" = None) -> ModuleOp:
    module = read_mlir(ctx, source)
    if shapes:
        from quantdialect.execution.shapes import fix_shapes_in

        fix_shapes_in(module, shapes)
        verify_module(module)
    return module


@dataclass(frozen=True)
class _ModelFrontend(Frontend):
    """How stock `xdsl-opt` reads the files whose suffix is `name`."""

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        refuse_placeholder(data := input.read(), input_name)
        return MODEL_FORMATS[f".{self.name}"].import_model(data, input_name)


@dataclass(frozen=True)
class OnnxFrontend(_ModelFrontend):
    name = "onnx"


@dataclass(frozen=True)
class TfliteFrontend(_ModelFrontend):
    name = "tflite"

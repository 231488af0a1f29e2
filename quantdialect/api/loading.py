"""From MLIR text, an MLIR file or an ONNX file to a verified module."""

import io
import os
import sys
from dataclasses import dataclass
from functools import cache
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.universe import Universe
from xdsl.utils.frontend import Frontend

from quantdialect.api.universe import UNIVERSE
from quantdialect.support.diagnostics import Source
from quantdialect.support.extras import import_extra
from quantdialect.support.files import file_errors
from quantdialect.text.context import SelectiveContext
from quantdialect.text.reader import read_module
from quantdialect.text.verifier import verify_module

__all__ = ["load", "make_context", "parse"]

Path = str | os.PathLike[str]

_PRODUCERS = frozenset(
    {"tf", "tf_type", "tf_saved_model", "tfl", "stablehlo", "chlo", "quantization", "quantfork"}
)


@cache
def multiverse() -> Universe:
    """The dialects and passes of xDSL and of every installed plug-in."""
    return Universe.get_multiverse()


def make_context(allow_unregistered: bool = False) -> Context:
    """Every installed dialect. The producers that `import-quant-ops` knows are always allowed."""
    dialects = multiverse().all_dialects | UNIVERSE.all_dialects
    ctx = SelectiveContext(
        allow_unregistered=allow_unregistered,
        # xDSL lacks most named linalg ops, but their generic form says all there is to know.
        opaque_dialects=_PRODUCERS | {"linalg"},
        closed_dialects=frozenset({"quant"}),
    )
    for name in dialects.keys() - _PRODUCERS:
        ctx.register_dialect(name, dialects[name])
    return ctx


def parse(text: str, name: str = "<string>", ctx: Context | None = None) -> ModuleOp:
    """Reads and verifies MLIR. `name` stands for the file in diagnostics."""
    return parse_source(ctx or make_context(allow_unregistered=True), Source(name, text))


def load(path: Path, ctx: Context | None = None) -> ModuleOp:
    """Reads and verifies an ONNX model if the name ends in `.onnx`, and otherwise MLIR."""
    name, ctx = os.fspath(path), ctx or make_context(allow_unregistered=True)
    if not is_onnx(name):
        return parse_source(ctx, read_source(name))
    with file_errors("read", name), open(name, "rb") as file:
        return OnnxFrontend().parse(ctx, file, name)


def is_onnx(path: str) -> bool:
    return path.lower().endswith(".onnx")


def display_name(path: str) -> str:
    return "<stdin>" if path == "-" else path


def read_source(path: str) -> Source:
    # Bytes that are not UTF-8 are harmless in a comment, and the lexer refuses them elsewhere.
    with file_errors("read", path), sys.stdin.buffer if path == "-" else open(path, "rb") as file:
        text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape").read()
    return Source(display_name(path), text)


def parse_source(ctx: Context, source: Source) -> ModuleOp:
    module = read_module(ctx, source)
    verify_module(module)
    return module


@dataclass(frozen=True)
class OnnxFrontend(Frontend):
    name = "onnx"

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        import_extra("onnx", "onnx", "reading an ONNX model")
        from quantdialect.frontends.onnx import import_model

        return import_model(input.read(), os.path.dirname(input_name))

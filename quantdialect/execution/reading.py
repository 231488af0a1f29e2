"""From MLIR text, an MLIR file or a model to a verified module."""

import io
import os
import sys
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect

from quantdialect.execution.options import DEFAULTS, Options
from quantdialect.execution.universe import DIALECTS, multiverse
from quantdialect.frontends.formats import model_format
from quantdialect.frontends.mlir.reading import read_mlir, reading_context
from quantdialect.support.diagnostics import Source
from quantdialect.support.files import file_errors
from quantdialect.support.placeholders import read_file, refuse_placeholder
from quantdialect.text.verifier import verify_module

if TYPE_CHECKING:
    from quantdialect.frontends.marks import Shapes

Path = str | os.PathLike[str]


def make_context(allow_unregistered: bool = False) -> Context:
    """Every installed dialect. The producers that `import-quant-ops` knows are always allowed."""
    dialects = multiverse().all_dialects | DIALECTS | {"tosa": _completed_tosa}
    return reading_context(dialects, allow_unregistered)


def _completed_tosa() -> Dialect:
    """It is not in the plug-in, where its name would clash with that of xDSL's own."""
    from quantdialect.dialect.tosa import Tosa

    return Tosa


def read(path: Path, ctx: Context, options: Options = DEFAULTS) -> ModuleOp:
    """Reads what the file says. Here a runtime reaches only the ops that are already integer."""
    name = os.fspath(path)
    if (format := model_format(name)) is None:
        return parse_source(ctx, read_source(name), options.shapes)
    choices = options.runtime, options.shapes, options.function
    return format.import_model(read_file(name), name, *choices)


def display_name(path: str) -> str:
    return "<stdin>" if path == "-" else path


def read_source(path: str) -> Source:
    # Bytes that are not UTF-8 are harmless in a comment, and the lexer refuses them elsewhere.
    with (
        file_errors("read", path),
        sys.stdin.buffer if path == "-" else open(path, "rb") as file,
        io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape") as reader,
    ):
        text = reader.read()
    refuse_placeholder(text[:1024].encode(errors="replace"), display_name(path))
    return Source(display_name(path), text)


def parse_source(ctx: Context, source: Source, shapes: "Shapes | None" = None) -> ModuleOp:
    module = read_mlir(ctx, source)
    if shapes:
        from quantdialect.execution.shapes import fix_shapes_in

        fix_shapes_in(module, shapes)
        verify_module(module)
    return module

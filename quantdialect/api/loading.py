"""`parse` and `load`."""

import os
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from quantdialect.execution.options import Options
from quantdialect.execution.reading import Path, make_context, parse_source, read
from quantdialect.frontends.formats import model_format
from quantdialect.support.diagnostics import QuantError, Source

if TYPE_CHECKING:
    from quantdialect.frontends.marks import Shapes

__all__ = ["load", "make_context", "parse"]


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
    format = model_format(os.fspath(path))
    if function is not None and not (format and format.has_signatures):
        raise QuantError(
            "'function' chooses a signature here, which only a .tflite model has; "
            "load the whole module, and name the function where you use it"
        )
    ctx = ctx or make_context(allow_unregistered=True)
    options = Options(function, shapes, runtime, approximate)
    module = read(path, ctx, options)
    if runtime is not None:
        # Imported here, so that reading alone does not pay for the passes.
        from quantdialect.execution.pipeline import pipeline

        for step in pipeline(options).forming:
            step.apply(ctx, module)
    return module

"""From a model to the file of another runtime."""

import os
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from quantdialect.analysis.walk import Walk
from quantdialect.builder.inlining import inline_calls
from quantdialect.dialect.binding import Binding
from quantdialect.execution.entry import Entry
from quantdialect.execution.options import Options
from quantdialect.execution.reading import Path
from quantdialect.execution.shapes import refine_shapes
from quantdialect.exporters.binding import bind_to_format
from quantdialect.exporters.formats import ExportFormat
from quantdialect.exporters.names import keeping_layer_names
from quantdialect.frontends.formats import model_format
from quantdialect.semantics.runtimes import runtime_named

__all__: list[str] = []


def exported(source: ModuleOp | Path, format: ExportFormat, options: Options) -> bytes:
    """Gives the contents of the file."""
    format.require_library()
    entry = Entry(source, _for_reading(source, options))
    function = entry.function
    inline_calls(function, entry.functions)

    def form(runtime: str, approximate: bool) -> None:
        entry.options = replace(options, runtime=runtime, approximate=approximate)
        with keeping_layer_names(function):
            entry.form()
        refine_shapes(function)

    runtime = bind_to_format(entry.module, format, options.runtime, options.approximate, form)
    walk = Walk(function, format.title)
    if entry.state:
        raise walk.refusal(function, f"it keeps the state '{entry.state[0].name}' between calls")
    approximate = options.approximate or Binding.of(entry.module).approximate
    return format.write(walk, entry.unsigned, runtime, approximate)


def _for_reading(source: ModuleOp | Path, options: Options) -> Options:
    """A .tflite file is read for its default runtime, if the named one does not run such files."""
    model = None if isinstance(source, ModuleOp) else model_format(os.fspath(source))
    is_tflite = model is not None and model.name == "tflite"
    if is_tflite and options.runtime and runtime_named(options.runtime).tflite is None:
        return replace(options, runtime=None)
    return options

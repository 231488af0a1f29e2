"""Keeping outputs away from the files that a model is made of."""

import os
from collections.abc import Iterable
from importlib import import_module

from quantdialect.api.loading import model_format
from quantdialect.support.diagnostics import QuantError
from quantdialect.support.extras import import_extra
from quantdialect.support.files import STANDARD_OUTPUT, file_errors


def check_model_is_kept(model: str, outputs: Iterable[str]) -> None:
    """Refuses an output that is the model or a file of its weights, under any name."""
    existing = [path for path in outputs if path != STANDARD_OUTPUT and os.path.isfile(path)]
    if not existing or model == "-" or not os.path.isfile(model):
        return
    parts = dict.fromkeys(_weight_files(model), f"it holds weights of '{model}'")
    parts[model] = "the model is also named as an output"
    for part, cause in parts.items():
        for path in existing:
            if os.path.exists(part) and os.path.samefile(path, part):
                raise QuantError(f"cannot write '{path}': {cause}, and would be lost")


def _weight_files(model: str) -> list[str]:
    format = model_format(model)
    if format is None or format.name != "onnx":
        return []
    import_extra(format.name, format.name, f"reading {format.description}")
    with file_errors("read", model), open(model, "rb") as file:
        return import_module("quantdialect.frontends.onnx").external_files(file.read(), model)

"""Keeping outputs away from the files that a model is made of."""

import os
from collections.abc import Iterable

from quantdialect.frontends.formats import model_format
from quantdialect.support.diagnostics import QuantError
from quantdialect.support.files import STANDARD_OUTPUT


def check_model_is_kept(model: str, outputs: Iterable[str]) -> None:
    """Refuses an output that is the model or a file of its weights, under any name."""
    existing = [path for path in outputs if path != STANDARD_OUTPUT and os.path.isfile(path)]
    if not existing or model == "-" or not os.path.isfile(model):
        return
    weights = format.weight_files(model) if (format := model_format(model)) else []
    parts = dict.fromkeys(weights, f"it holds weights of '{model}'")
    parts[model] = "the model is also named as an output"
    for part, cause in parts.items():
        for path in existing:
            if os.path.exists(part) and os.path.samefile(path, part):
                raise QuantError(f"cannot write '{path}': {cause}, and would be lost")

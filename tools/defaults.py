"""Arrays for the inputs of an ONNX model that have a default value."""

from collections.abc import Sequence

from quantdialect.api.loading import MODEL_FORMATS, model_format
from quantdialect.frontends.marks import Shapes
from quantdialect.support.array_files import open_arrays
from quantdialect.support.extras import import_extra
from quantdialect.support.placeholders import read_file


def with_given_defaults(
    shapes: Shapes | None, model: str, specs: Sequence[str], are_samples: bool
) -> Shapes | None:
    """`shapes`, with that of each such input in a whole .npz, which makes it an argument."""
    if model_format(model) is not (format := MODEL_FORMATS[".onnx"]):
        return shapes
    arrays = {
        array.name: array
        for spec in specs
        for array in open_arrays(spec, "")
        if array.path == spec and array.name not in (None, "inputs", "outputs")
    }
    if not arrays:
        return shapes
    import_extra(format.name, format.name, f"reading {format.description}")
    from quantdialect.frontends.onnx import inputs_with_defaults

    names = [name for name in inputs_with_defaults(read_file(model)) if name in arrays]
    given = {name: arrays[name].shape[1 if are_samples else 0 :] for name in names}
    return {**given, **(shapes or {})} or None

"""Arrays for the inputs of an ONNX model that have a default value."""

from collections.abc import Sequence

from quantdialect.frontends.formats import model_format
from quantdialect.frontends.marks import Shapes
from quantdialect.support.array_files import open_arrays
from quantdialect.tools.arrays import first_files, has_folder


def with_given_defaults(
    shapes: Shapes | None, model: str, specs: Sequence[str], are_samples: bool
) -> Shapes | None:
    """Adds to `shapes` that of each such input in a whole .npz, which makes it an argument."""
    if (format := model_format(model)) is None:
        return shapes
    arrays = {
        array.name: array
        for spec in first_files(specs)
        for array in open_arrays(spec, "")
        if array.path == spec and array.name not in (None, "inputs", "outputs")
    }
    if not arrays:
        return shapes
    names = [name for name in format.inputs_with_defaults(model) if name in arrays]
    given = {
        name: arrays[name].shape[int(are_samples and not has_folder(specs)) :] for name in names
    }
    return {**given, **(shapes or {})} or None

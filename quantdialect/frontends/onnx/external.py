"""Weights that a model keeps in other files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from onnx import TensorProto

from quantdialect.support.placeholders import PLACEHOLDER_BYTES, refuse_placeholder

_KEYS = ("location", "offset", "length", "checksum", "basepath")


def is_external(proto: TensorProto) -> bool:
    return proto.data_location == TensorProto.EXTERNAL


def external_path(proto: TensorProto, model_path: str) -> str:
    """Beside the model or, if only there, beside the file that the model is a link to."""
    location = _entries(proto).get("location", "")
    paths = [os.path.join(folder, location) for folder in _folders(model_path)]
    return next(filter(os.path.lexists, paths), paths[0])


def _folders(model_path: str) -> list[str]:
    targets = [os.path.realpath(model_path)] if os.path.islink(model_path) else []
    return [os.path.dirname(path) for path in (model_path, *targets)]


def read_external(proto: TensorProto, model_path: str, size: int) -> bytes:
    """The `size` bytes of a tensor of the model at `model_path`."""
    entries, path = _entries(proto), external_path(proto, model_path)
    if unknown := [key for key in entries if key not in _KEYS]:
        raise ValueError(f"its external data has the unknown key {unknown[0]!r}")
    _check_is_beside(path, model_path)
    offset, length = (int(entries.get(key) or 0) for key in ("offset", "length"))
    if offset < 0 or length not in (0, size):
        raise ValueError(f"it needs {size} bytes, but is given {length} at offset {offset}")
    with open(path, "rb") as file:
        refuse_placeholder(file.read(PLACEHOLDER_BYTES), path)
        if (held := file.seek(0, os.SEEK_END)) < offset + size:
            raise ValueError(f"'{path}' is cut off: it has {held} of {offset + size} bytes")
        file.seek(offset)
        return file.read(size)


def _entries(proto: TensorProto) -> dict[str, str]:
    # Protobuf gives bytes for text that is not UTF-8.
    return {entry.key: os.fsdecode(entry.value) for entry in proto.external_data}


def _check_is_beside(path: str, model_path: str) -> None:
    """
    A model must not make us read just any file. As in ONNX Runtime, links may lead into its own
    folder, or into that of the file which it is itself a link to, as in a Hugging Face cache.
    """
    real = Path(os.path.realpath(path))
    if not any(real.is_relative_to(os.path.realpath(folder)) for folder in _folders(model_path)):
        raise ValueError(f"'{path}' leads outside the model's folder; copy the file into it")
    if not real.is_file():
        raise ValueError(f"there is no file '{path}', which must come with the model")


def stored_tensors(model: onnx.ModelProto) -> Iterator[TensorProto]:
    """Every tensor that the file holds, also in branches and functions."""
    yield from _in_graph(model.graph)
    for function in model.functions:
        yield from _in_attributes(function.attribute_proto)
        for node in function.node:
            yield from _in_attributes(node.attribute)


def _in_graph(graph: onnx.GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    for node in graph.node:
        yield from _in_attributes(node.attribute)


def _in_attributes(attributes: Iterable[onnx.AttributeProto]) -> Iterator[TensorProto]:
    for attribute in attributes:
        sparse = attribute.sparse_tensor
        yield from (attribute.t, *attribute.tensors, sparse.values, sparse.indices)
        if attribute.HasField("g"):
            yield from _in_graph(attribute.g)

"""Operators and tensors as the bytes of a .tflite file."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.frontends.tflite.reader import FileTensor, Graph, Operator
from quantdialect.frontends.tflite.schema import OPS, generated

_flatbuffers: Any = import_module("flatbuffers")

_SCHEMA_VERSION = 3
_LARGEST_FILE = 2**31 - 1
_ALIGNMENT = 16
_LAST_SHORT_CODE = 127
_FIRST_VERSIONS = {"BROADCAST_TO": 2}
"""A kernel has the same types in each of its versions, so the first runs in the most places."""


class _AlignedBuffer(generated.BufferT):
    """TFLite Micro reads constants where they lie."""

    def Pack(self, builder: Any) -> int:
        builder.Prep(_ALIGNMENT, self.data.size)
        return generated.BufferT.Pack(self, builder)


def file_of(graph: Graph, names: Mapping[FileTensor, str], signature: str) -> bytes:
    """Packs a graph. Tensors have the given `names`, or none."""
    used = [tensor for op in graph.operators for tensor in (*op.inputs, *op.outputs) if tensor]
    numbers = {tensor: n for n, tensor in enumerate(dict.fromkeys([*graph.inputs, *used]))}
    kinds = list(dict.fromkeys(operator.kind for operator in graph.operators))
    contents = {b"": 0}

    def indices(tensors: Sequence[FileTensor | None]) -> list[int]:
        return [-1 if tensor is None else numbers[tensor] for tensor in tensors]

    def ports(tensors: Mapping[str, FileTensor]) -> list[Any]:
        return [generated.TensorMapT(name, numbers[tensor]) for name, tensor in tensors.items()]

    subgraph = generated.SubGraphT(name="main")
    subgraph.tensors = [
        _tensor(tensor, names.get(tensor), contents.setdefault(_contents(tensor), len(contents)))
        for tensor in numbers
    ]
    subgraph.inputs, subgraph.outputs = indices(graph.inputs), indices(graph.outputs)
    subgraph.operators = [
        generated.OperatorT(
            kinds.index(op.kind), indices(op.inputs), indices(op.outputs), *_options(op)
        )
        for op in graph.operators
    ]
    if (size := sum(map(len, contents))) > _LARGEST_FILE * 0.99:
        raise Unwritable("its constants take more than the 2 GiB that a file can hold")
    sides = ports(graph.signature_inputs), ports(graph.signature_outputs)
    model = generated.ModelT(
        version=_SCHEMA_VERSION,
        operatorCodes=[*map(_operator_code, kinds)],
        subgraphs=[subgraph],
        description=f"quantdialect {version('quantdialect')}",
        buffers=[
            _AlignedBuffer(np.frombuffer(data, np.uint8)) if data else generated.BufferT()
            for data in contents
        ],
        signatureDefs=[generated.SignatureDefT(*sides, signature)],
    )
    builder = _flatbuffers.Builder(size + 1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _contents(tensor: FileTensor) -> bytes:
    if tensor.data is None:
        return b""
    if tensor.type != "INT4":
        return tensor.data.astype(tensor.data.dtype.newbyteorder("<")).tobytes()
    nibbles = np.pad(tensor.data.ravel().view(np.uint8) & 15, (0, tensor.data.size % 2))
    return (nibbles[::2] | nibbles[1::2] << 4).tobytes()


def _tensor(tensor: FileTensor, name: str | None, buffer: int) -> Any:
    type = getattr(generated.TensorType, tensor.type)
    table = generated.TensorT(list(tensor.shape), type, buffer, name, hasRank=not tensor.shape)
    if tensor.scales.size:
        table.quantization = generated.QuantizationParametersT(
            scale=tensor.scales, zeroPoint=tensor.zero_points, quantizedDimension=tensor.axis
        )
    return table


def _options(operator: Operator) -> tuple[Any, ...]:
    if not (table := OPS[operator.kind].options):
        return ()
    fields = {name[0].lower() + name[1:]: value for name, value in operator.options.items()}
    return getattr(generated.BuiltinOptions, table), getattr(generated, f"{table}T")(**fields)


def _operator_code(kind: str) -> Any:
    code: int = getattr(generated.BuiltinOperator, kind)
    return generated.OperatorCodeT(
        deprecatedBuiltinCode=min(code, _LAST_SHORT_CODE),
        version=_FIRST_VERSIONS.get(kind, 1),
        builtinCode=code,
    )

"""From the bytes of a flatbuffer to plain, checked records."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from quantdialect.builder.shapes import Shape, format_shape
from quantdialect.frontends.tflite.schema import OPS, enum_names, generated, newer_field
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError, printable, shorten
from quantdialect.support.limits import MAX_ELEMENTS
from quantdialect.support.nibbles import unpack_nibbles

MAX_RANK = 16
MAX_AXIS = 2**24

_MAX_GROWTH = 32
"""A flatbuffer may name one vector many times. Reading stops at this multiple of its size."""

_TABLE_BYTES = 64
"""What reading one table counts as, so that the limit bounds time as well as memory."""

_MAX_NESTING = 32
_SCHEMA_VERSION = 3
_DEFAULT_SIGNATURE = "serving_default"

STORED_AS: dict[str, DTypeLike] = {
    "FLOAT32": np.float32,
    "FLOAT16": np.float16,
    "BOOL": np.bool_,
    "INT4": np.int8,
    "INT8": np.int8,
    "UINT8": np.uint8,
    "INT16": np.int16,
    "INT32": np.int32,
    "INT64": np.int64,
}


@dataclass(frozen=True, eq=False)
class FileTensor:
    number: int
    name: str
    type: str
    """The schema's name, as in "INT8"."""
    shape: Shape
    dynamic_axes: frozenset[int]
    """Those whose size in `shape` is only a default."""
    scales: Array
    zero_points: Array
    axis: int
    data: Array | None
    refusal: str | None
    """Why the tensor cannot be used, which matters only if it is."""
    is_variable: bool = False
    blocks: "Blocks | None" = None
    """Such a tensor keeps a refusal, which the few ops that take it lift."""
    has_rank: bool = True
    """Without it, an empty shape may be a scalar's or may be unknown."""


class Blocks(NamedTuple):
    """Blockwise quantization, whose parameters are other tensors."""

    shape: Shape
    scales: FileTensor
    zero_points: FileTensor | None


@dataclass(frozen=True)
class Operator:
    kind: str
    inputs: Sequence[FileTensor | None]
    outputs: Sequence[FileTensor]
    options: Mapping[str, Any]
    """By the schema's names, as in "StrideH"."""
    refusal: str | None
    body: "Graph | None" = None
    """The subgraph that it runs. No other operator shares its tensors."""
    intermediates: Sequence[FileTensor] = ()
    """These hold no data, only the scales of values inside the kernel."""
    is_in_composite: bool = False


@dataclass(frozen=True)
class Graph:
    inputs: Sequence[FileTensor]
    outputs: Sequence[FileTensor]
    operators: Sequence[Operator]
    signature_inputs: Mapping[str, FileTensor]
    signature_outputs: Mapping[str, FileTensor]
    siblings: Sequence[tuple[str, "Graph"]] = ()
    """The other graphs that signatures name, if this one reads a resource variable."""


def read_graph(data: bytes, signature: str | None = None) -> Graph:
    """
    Reads the graph of a signature, which defaults to `serving_default` or the only one; else the
    first graph.
    """
    if data[4:8] != b"TFL3":
        raise QuantError("this is not a TFLite model: it does not start as one does")
    try:
        return _Reader(data).graph(signature)
    except _Corrupt as error:
        raise QuantError(f"the TFLite model is corrupt: {error}") from None
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        # These are how the flatbuffers library and NumPy meet an offset that points nowhere.
        raise QuantError(
            f"the TFLite model is truncated or corrupt: it points outside its {len(data)} bytes"
        ) from None


def check_shape(shape: Sequence[int]) -> None:
    """Raises ValueError past the limits that docs/tflite.md states."""
    if len(shape) > MAX_RANK:
        raise ValueError(f"a shape of {len(shape)} axes has more than {MAX_RANK}")
    if not all(0 <= size <= MAX_AXIS for size in shape) or math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(
            f"shape {list(shape)} must have sizes from 0 to 2^24, and at most 2^31 elements"
        )


def quoted(tensor: FileTensor) -> str:
    return _quoted(tensor.name, tensor.number)


def _quoted(name: str, number: int) -> str:
    return shorten(repr(name), 100) if name else f"number {number}"


class _Corrupt(Exception):
    pass


class _Kind(NamedTuple):
    name: str
    refusal: str | None = None
    custom_code: str = ""


def _chosen_signature(signatures: Mapping[str, Any], key: str | None) -> Any:
    if key is not None and key in signatures:
        return signatures[key]
    listed = shorten(", ".join(map(repr, signatures)))
    if key not in (None, "main"):
        known = f"the signatures are {listed}" if signatures else "it has only @main"
        raise QuantError(f"there is no function @{printable(key)} in the model; {known}")
    if _DEFAULT_SIGNATURE in signatures or len(signatures) < 2:
        return signatures.get(_DEFAULT_SIGNATURE) or next(iter(signatures.values()), None)
    raise QuantError(f"the model has several signatures, so choose one with --function: {listed}")


@cache
def _option_fields(table: type) -> list[str]:
    helpers = ("Init", "HasIdentifier", "IsNone", "Length", "AsNumpy")
    return [
        name
        for name in vars(table)
        if not name.startswith(("_", "GetRootAs")) and not name.endswith(helpers)
    ]


class _Reader:
    def __init__(self, data: bytes):
        self.data = data
        self.model = generated.Model.GetRootAs(data)
        self.allowance = _MAX_GROWTH * len(data)
        self.constants: dict[tuple[int, str, Shape], Array] = {}
        self.nesting = 0
        model = self.model
        if model.Version() != _SCHEMA_VERSION:
            raise _Corrupt(f"its schema version is {model.Version()}, not {_SCHEMA_VERSION}")
        if not model.SubgraphsLength():
            raise _Corrupt("it has no graph")
        self.graphs = self._tables(model, "Subgraphs")
        self.buffers = [
            (self._buffer(each), newer_field(each)) for each in self._tables(model, "Buffers")
        ]
        self.kinds = [self._kind(table) for table in self._tables(model, "OperatorCodes")]

    def graph(self, key: str | None) -> Graph:
        signatures = {
            self._text(table.SignatureKey()): table
            for table in self._tables(self.model, "SignatureDefs")
        }
        signature = _chosen_signature(signatures, key)
        graph = self._subgraph(number := signature.SubgraphIndex() if signature else 0, signature)
        if any(operator.kind == "READ_VARIABLE" for operator in graph.operators):
            keys = {table.SubgraphIndex(): name for name, table in signatures.items()}
            others = [(name, self._subgraph(n)) for n, name in keys.items() if n != number]
            graph = replace(graph, siblings=others)
        if graph.signature_outputs and (key in signatures or len(signatures) > 1):
            # Signatures may share a graph, and differ in what they give.
            given = graph.signature_outputs.values()
            listed, wanted = {*graph.outputs}, {*given}
            outputs = [tensor for tensor in graph.outputs if tensor in wanted]
            outputs += [tensor for tensor in given if tensor not in listed]
            return replace(graph, outputs=outputs)
        return graph

    def _subgraph(self, number: int, signature: Any = None) -> Graph:
        graph = _pick(self.graphs, number, "graph")
        if self.nesting > _MAX_NESTING:
            raise _Corrupt(f"its graphs run each other in a circle, or over {_MAX_NESTING} deep")
        tables = self._tables(graph, "Tensors")
        plain = [self._tensor(place, table, self.buffers) for place, table in enumerate(tables)]
        tensors = [self._with_blocks(*pair, plain) for pair in zip(plain, tables, strict=True)]
        self.nesting += 1
        operators = [self._operator(table, tensors) for table in self._tables(graph, "Operators")]
        self.nesting -= 1
        inputs, outputs = (self._chosen(graph, field, tensors) for field in ("Inputs", "Outputs"))
        taken, given = (self._named(signature, field, tensors) for field in ("Inputs", "Outputs"))
        return Graph(inputs, outputs, operators, taken, given)

    def _named(
        self, signature: Any, field: str, tensors: Sequence[FileTensor]
    ) -> dict[str, FileTensor]:
        return {
            self._text(entry.Name()): _pick(tensors, entry.TensorIndex(), "tensor")
            for entry in (self._tables(signature, field) if signature else ())
        }

    def _spend(self, size: int) -> None:
        self.allowance -= size
        if self.allowance < 0:
            raise _Corrupt(f"it describes more than {_MAX_GROWTH} times its own size")

    def _tables(self, table: Any, field: str) -> list[Any]:
        count: int = getattr(table, f"{field}Length")()
        self._spend(count * _TABLE_BYTES)
        return [getattr(table, field)(number) for number in range(count)]

    def _vector(self, table: Any, field: str) -> Array:
        if table is None or getattr(table, f"{field}IsNone")():
            return np.zeros(0, np.int32)
        vector: Array = getattr(table, f"{field}AsNumpy")()
        self._spend(vector.nbytes)
        return vector

    def _text(self, raw: bytes | None) -> str:
        self._spend(len(raw or b""))
        return (raw or b"").decode(errors="replace")

    def _buffer(self, table: Any) -> Array:
        # Large models keep their weights after the flatbuffer.
        if table.Offset() > 1:
            return np.frombuffer(self.data, np.uint8, table.Size(), table.Offset())
        return np.zeros(0, np.uint8) if table.DataIsNone() else table.DataAsNumpy()

    def _kind(self, table: Any) -> _Kind:
        # The runtimes take the larger of two fields.
        code = max(table.DeprecatedBuiltinCode(), table.BuiltinCode())
        kind = enum_names("BuiltinOperator").get(code, f"builtin op {code}")
        if kind == "CUSTOM":
            return _Kind(kind, newer_field(table), self._text(table.CustomCode()))
        if kind in OPS and not 1 <= table.Version() <= OPS[kind].version:
            return _Kind(kind, f"has version {table.Version()} (the newest is {OPS[kind].version})")
        return _Kind(kind, newer_field(table))

    def _tensor(
        self, place: int, table: Any, buffers: Sequence[tuple[Array, str | None]]
    ) -> FileTensor:
        name, shape = self._text(table.Name()), tuple(self._vector(table, "Shape").tolist())
        subject = f"tensor {_quoted(name, place)}"
        type = enum_names("TensorType").get(table.Type(), f"number {table.Type()}")
        signature = self._vector(table, "ShapeSignature")
        dynamic_axes = frozenset(np.flatnonzero(signature[: len(shape)] < 0).tolist())
        # Some producers write the -1 of a dynamic size into the shape itself.
        dynamic_axes |= {axis for axis, size in enumerate(shape) if size == -1}
        shape = tuple(1 if size == -1 else size for size in shape)
        try:
            check_shape(shape)
        except ValueError as error:
            raise _Corrupt(f"{subject}: {error}") from None
        # Buffer 0 is the empty one, and need not be there.
        if (number := int(table.Buffer())) >= max(len(buffers), 1):
            raise _Corrupt(f"{subject} names buffer {number} of {len(buffers)}")

        quantization = table.Quantization()
        raw, refusal = buffers[number] if buffers else (np.zeros(0, np.uint8), None)
        refusal = refusal or _refusal(table, type, quantization)
        data = None
        if is_variable := table.IsVariable():
            # LiteRT refuses such data, and TFLite Micro ignores it.
            refusal = refusal or ("is a variable with data" if raw.any() else None)
        elif refusal is None and raw.size:
            if (number, type, shape) not in self.constants:
                self._spend(raw.size)
                self.constants[number, type, shape] = _array(raw, type, shape, subject)
            data = self.constants[number, type, shape]
        scales, zero_points = (self._vector(quantization, f) for f in ("Scale", "ZeroPoint"))
        axis = 0 if quantization is None else quantization.QuantizedDimension()
        grid = scales, zero_points, axis
        fields = place, name, type, shape, dynamic_axes, *grid, data, refusal, is_variable
        return FileTensor(*fields, has_rank=bool(shape or table.HasRank()))

    def _with_blocks(
        self, tensor: FileTensor, table: Any, tensors: Sequence[FileTensor]
    ) -> FileTensor:
        if tensor.refusal or (details := _details(table.Quantization())) is None:
            return tensor
        if refusal := newer_field(details):
            return replace(tensor, refusal=refusal)
        along_rows = [*[1] * (len(tensor.shape) - 1), details.BlockSize()]
        blocks = Blocks(
            tuple(self._vector(details, "BlockShape").tolist() or along_rows),
            _pick(tensors, details.Scales(), "tensor"),
            None if details.ZeroPoints() == -1 else _pick(tensors, details.ZeroPoints(), "tensor"),
        )
        return replace(tensor, refusal="has blockwise scales in this place", blocks=blocks)

    def _chosen(self, table: Any, field: str, tensors: Sequence[FileTensor]) -> list[FileTensor]:
        return [_pick(tensors, number, "tensor") for number in self._vector(table, field).tolist()]

    def _operator(self, table: Any, tensors: Sequence[FileTensor]) -> Operator:
        inputs = [
            None if number == -1 else _pick(tensors, number, "tensor")
            for number in self._vector(table, "Inputs").tolist()
        ]
        kind, refusal, custom_code = _pick(self.kinds, table.OpcodeIndex(), "op code")
        outputs, options = self._chosen(table, "Outputs", tensors), _options_of(table, kind)
        refusal = refusal or newer_field(table, options)
        fields = self._fields(options)
        body = self._subgraph(fields[OPS[kind].body]) if fields and OPS[kind].body else None
        if kind == "CUSTOM":
            fields = {"CustomCode": custom_code, "CustomOptions": self._custom_options(table)}
        intermediates = self._chosen(table, "Intermediates", tensors)
        return Operator(kind, inputs, outputs, fields, refusal, body, intermediates=intermediates)

    def _custom_options(self, table: Any) -> Array:
        if (offset := table.LargeCustomOptionsOffset()) > 1:
            self._spend(size := table.LargeCustomOptionsSize())
            return np.frombuffer(self.data, np.uint8, size, offset)
        return self._vector(table, "CustomOptions")

    def _fields(self, table: Any) -> dict[str, Any]:
        options: dict[str, Any] = {}
        for field in _option_fields(table.__class__) if table else ():
            is_vector = hasattr(table, f"{field}AsNumpy")
            options[field] = self._vector(table, field) if is_vector else getattr(table, field)()
            if isinstance(options[field], bytes):
                options[field] = self._text(options[field])
        return options


def _options_of(operator: Any, kind: str) -> Any:
    name = OPS[kind].options if kind in OPS else ""
    # The first union is full, so newer tables are in a second.
    union = "BuiltinOptions2" if hasattr(generated.BuiltinOptions2, name) else "BuiltinOptions"
    return _member(operator, union, union, name)


def _details(quantization: Any) -> Any:
    name = "BlockwiseQuantization"
    return quantization and _member(quantization, "Details", "QuantizationDetails", name)


def _member(owner: Any, field: str, union: str, name: str) -> Any:
    """The table in a field that is a union, or None unless it is a `name`."""
    held = enum_names(union).get(getattr(owner, f"{field}Type")())
    if held != name or (place := getattr(owner, field)()) is None:
        return None
    table = getattr(generated, name)()
    table.Init(place.Bytes, place.Pos)
    return table


def _pick(items: Sequence[Any], number: int, what: str) -> Any:
    if not 0 <= number < len(items):
        raise _Corrupt(f"it names {what} {number} of {len(items)}")
    return items[number]


def _refusal(table: Any, type: str, quantization: Any) -> str | None:
    if type not in STORED_AS:
        return f"has type {type}"
    if table.Sparsity() is not None:
        return "is sparse"
    if quantization is not None and quantization.DetailsType() and not _details(quantization):
        return "has multi-axis or custom quantization"
    if table.ExternalBuffer():
        return "has its data in an external buffer"
    return newer_field(table, quantization)


def _array(raw: Array, type: str, shape: Shape, subject: str) -> Array:
    count, dtype = math.prod(shape), np.dtype(STORED_AS[type])
    needed = (count + 1) // 2 if type == "INT4" else count * dtype.itemsize
    if raw.size < needed:
        described = f"{type} {format_shape(shape)}"
        raise _Corrupt(f"{subject} has {raw.size} bytes, but {described} needs {needed}")
    values: Array = raw[:needed] != 0 if type == "BOOL" else raw[:needed].view(dtype)
    if type == "INT4":
        values = (unpack_nibbles(raw, 0, count).view(np.int8) << 4) >> 4
    return values.reshape(shape)

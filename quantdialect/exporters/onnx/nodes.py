"""The nodes and constants of an ONNX graph, and how each wire is held in it."""

import hashlib
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.shapes import DYNAMIC
from quantdialect.exporters.steps import INDEX, Length, Step, StepGraph, Wire
from quantdialect.support.arrays import Array, DType
from quantdialect.support.diagnostics import location_name, warn
from quantdialect.support.elements import without_repeats

OPSET, IR_VERSION = 21, 10
I8, U8, I32, F32 = map(np.dtype, ("int8", "uint8", "int32", "float32"))

_LARGEST_FILE = 2**31 - 1
_SMALLEST_SPLAT = 64
"""A constant that repeats itself is expanded by a node, if that saves this many bytes."""
_BEST_NAMED = ("Conv", "Gemm", "MatMul", "ConvInteger", "MatMulInteger", "MatMulNBits")
_LEAST_NAMED = ("QuantizeLinear", "DequantizeLinear", "Cast", "BitwiseXor", "Reshape", "Transpose")

Order = tuple[int, ...]
Input = str | Array | None
"""A value's name, a constant, or an input that is left out."""


class Held(NamedTuple):
    """The ONNX value of a wire."""

    name: str
    dtype: DType
    """The wire's own, or uint8 for int8 codes that are held with 128 added."""
    order: Order
    """The wire's axis at each of the value's. Transposes are put off for as long as possible."""


StepWriter = Callable[["NodeWriter", Step], Held]


def plain(wire: Wire) -> Order:
    return tuple(range(wire.rank))


def data_type(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


class NodeWriter:
    def __init__(self, graph: StepGraph, approximate: bool):
        self.graph, self._approximate = graph, approximate
        self._held = {x: Held(name, x.dtype, plain(x)) for name, x in graph.inputs.items()}
        self._nodes: list[tuple[onnx.NodeProto, str | None]] = []
        """Each with the name of the layer that it is a part of."""
        self._constants: dict[str, Array] = {}
        self._known: dict[object, str] = {}
        """The value of each node and constant, by all that decides it."""
        self._step: Step | None = None
        self._warned: set[object] = set()
        self._stem = "t"
        while any(re.fullmatch(rf"{self._stem}\d+", n) for n in (*graph.inputs, *graph.outputs)):
            self._stem += "_"

    def write(self, step: Step, writer: StepWriter) -> None:
        self._step = step
        self._held[step.result] = writer(self, step)

    def hold(self, wire: Wire, held: Held) -> None:
        """Gives a wire that is written already another value, for the steps to come."""
        self._held[wire] = held

    def inexact(self, cause: str) -> None:
        """Refuses the layer that is being written, or warns of it if that was asked for."""
        assert self._step is not None
        if not self._approximate:
            raise Unwritable(f"{cause}; --approximate (approximate=True) accepts it")
        op = self._step.op
        if (layer := location_name(op.location) or op) not in self._warned:
            self._warned.add(layer)
            warn(op, f"is only approximated in ONNX: {cause}")

    def node(self, kind: str, *inputs: Input, **attributes: Any) -> str:
        """Adds a node, unless there is an equal one. `kind` may start with a domain."""
        return self.node_with_results(1, kind, *inputs, **attributes)[0]

    def node_with_results(
        self, count: int, kind: str, *inputs: Input, **attributes: Any
    ) -> list[str]:
        names, key = self._keyed(kind, inputs, attributes)
        is_new = key not in self._known
        results = [self._new_name((key, number) if number else key) for number in range(count)]
        if is_new:
            domain, _, op = kind.rpartition(".")
            node = helper.make_node(op, names, results, domain=domain or None, **attributes)
            self._nodes.append((node, self._step and location_name(self._step.op.location)))
        return results

    def has_node(self, kind: str, *inputs: Input, **attributes: Any) -> bool:
        return self._keyed(kind, inputs, attributes)[1] in self._known

    def _keyed(
        self, kind: str, inputs: Sequence[Input], attributes: dict[str, Any]
    ) -> tuple[list[str], object]:
        names = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in inputs]
        while names and not names[-1]:
            names.pop()
        return names, (kind, *names, repr(attributes))

    def _new_name(self, key: object) -> str:
        return self._known.setdefault(key, f"{self._stem}{len(self._known)}")

    def constant(self, values: Array) -> str:
        values = np.asarray(values, order="C")
        digest = hashlib.sha256(values.reshape(-1).view(U8).data).digest()
        # With `x64quantprecision`, a session fails to load int8 constants that two layers share.
        owner = self._step if values.dtype in (I8, ml_dtypes.int4) else None
        key = values.dtype, values.shape, digest, owner
        self._constants.setdefault(name := self._new_name(key), values)
        return name

    def cast(self, value: str, source: DType, to: DType) -> str:
        return value if source == to else self.node("Cast", value, to=data_type(to))

    def lengths(self, lengths: Sequence[Length]) -> Input:
        """Gives a vector of sizes or offsets."""
        if all(isinstance(length, int) for length in lengths):
            return np.array(lengths, INDEX)
        first = np.zeros(1, INDEX)
        parts = [
            self.node("Unsqueeze", self.read(n), first) if isinstance(n, Wire) else first + n
            for n in lengths
        ]
        return parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=0)

    def held(self, wire: Wire) -> Held:
        """Tells how a wire is held. A constant can be had in any way, and has no name yet."""
        return self._held.get(wire) or Held("", wire.dtype, plain(wire))

    def common_order(self, wires: Sequence[Wire], rank: int) -> Order:
        """Chooses the order of axes in which tensors that broadcast are combined."""
        varying = [wire for wire in wires if wire.values is None and wire.rank]
        if not varying or any(wire.rank != rank for wire in varying):
            return tuple(range(rank))
        return self.held(max(varying, key=lambda x: x.rank - x.shape.count(1))).order

    def read(self, wire: Wire, order: Order | None = None, dtype: DType | None = None) -> str:
        """Gives a wire with its axes in some order, and int8 codes perhaps as uint8."""
        dtype = dtype or wire.dtype
        if order is None or not wire.rank or order == tuple(range(len(order))):
            order = plain(wire)
        if wire.values is not None:
            values = wire.values[(None,) * (len(order) - wire.rank)].transpose(order)
            return self.stored(values, wire, dtype)
        name, own, axes = self._held[wire]
        if axes != order:
            name = self.node("Transpose", name, perm=[*map(axes.index, order)])
        return name if own == dtype else self.flipped(name, own, dtype)

    def flipped(self, value: str, source: DType, to: DType) -> str:
        """Adds 128 to int8 codes, or takes it off again."""
        value = self.node("BitwiseXor", self.cast(value, source, U8), np.array(128, U8))
        return self.cast(value, U8, to)

    def stored(self, values: Array, wire: Wire, dtype: DType) -> str:
        """Stores the elements of a constant wire, in some arrangement, in as few bits as it can."""
        distinct = without_repeats(values)
        if values.nbytes - distinct.nbytes >= _SMALLEST_SPLAT:
            sizes = np.array(values.shape, INDEX)
            return self.node("Expand", self.stored(np.array(distinct), wire, dtype), sizes)
        if dtype != wire.dtype:
            return self.constant(values.view(U8) ^ np.uint8(128))
        if wire.quantized is None or wire.quantized.storage.bits > 4 or dtype.kind not in "iu":
            return self.constant(values)
        nibbles = values.astype(ml_dtypes.int4 if dtype == I8 else ml_dtypes.uint4)
        return self.cast(self.constant(nibbles), nibbles.dtype, dtype)

    def model(self) -> onnx.ModelProto:
        self._step, graph = None, self.graph
        nodes = self._needed_nodes({name: self.read(x) for name, x in graph.outputs.items()})
        used = {name for node in nodes for name in node.input}
        constants = {name: values for name, values in self._constants.items() if name in used}
        if sum(values.nbytes for values in constants.values()) > _LARGEST_FILE * 0.99:
            raise Unwritable("its constants take more than the 2 GiB that a file can hold")
        inputs, outputs = (
            [_described(name, wire) for name, wire in ports.items()]
            for ports in (graph.inputs, graph.outputs)
        )
        tensors = [numpy_helper.from_array(values, name) for name, values in constants.items()]
        domains = sorted({node.domain for node in nodes} - {""})
        return helper.make_model(
            helper.make_graph(nodes, graph.name, inputs, outputs, tensors),
            opset_imports=[helper.make_opsetid(d, 1 if d else OPSET) for d in ("", *domains)],
            ir_version=IR_VERSION,
            producer_name="quantdialect",
        )

    def _needed_nodes(self, outputs: dict[str, str]) -> list[onnx.NodeProto]:
        """Drops the nodes that no output needs, and names the layers and the outputs."""
        made, renamed = {node.output[0] for node, _ in self._nodes}, dict[str, str]()
        copies: list[onnx.NodeProto] = []
        for name, value in outputs.items():
            if name in self.graph.inputs and name != value:
                raise Unwritable(f"an input and another output are both named '{name}'")
            if value in made and value not in renamed:
                renamed[value] = name
            elif name != value:
                copies.append(helper.make_node("Identity", [value], [name]))
        wanted, nodes = set(outputs.values()), list[onnx.NodeProto]()
        layers: dict[str, list[onnx.NodeProto]] = {}
        for node, layer in reversed(self._nodes):
            if not wanted.isdisjoint(node.output):
                wanted.update(node.input)
                nodes.append(node)
                layers.setdefault(layer or "", []).append(node)
        for layer, parts in layers.items():
            if layer:
                max(parts, key=_importance).name = layer
        for node in (nodes := nodes[::-1] + copies):
            for names in (node.input, node.output):
                names[:] = [renamed.get(name, name) for name in names]
        return nodes


def _importance(node: onnx.NodeProto) -> int:
    return (node.op_type in _BEST_NAMED) - (node.op_type in _LEAST_NAMED)


def _described(name: str, wire: Wire) -> onnx.ValueInfoProto:
    shape = [None if size == DYNAMIC else size for size in wire.shape]
    return helper.make_tensor_value_info(name, data_type(wire.dtype), shape)

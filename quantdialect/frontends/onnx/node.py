"""One node of a graph, with its inputs as values or as constants."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import TensorProto
from xdsl.dialects import builtin
from xdsl.dialects.builtin import IntegerType, TensorType, UnrankedTensorType
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import DYNAMIC, shape_of
from quantdialect.support.elements import Array, dtype_of, is_integer

_Default = TypeVar("_Default")

_FLOATS: dict[str, Attribute] = {
    "FLOAT": builtin.f32,
    "DOUBLE": builtin.f64,
    "FLOAT16": builtin.f16,
    "BFLOAT16": builtin.bf16,
    "FLOAT8E4M3FN": builtin.f8E4M3FN,
    "FLOAT8E5M2": builtin.f8E5M2,
    "FLOAT4E2M1": builtin.f4E2M1FN,
}


def element_type(data_type: int) -> Attribute:
    name = TensorProto.DataType.Name(data_type)
    if (bits := name.removeprefix("U").removeprefix("INT")).isdigit():
        return IntegerType(int(bits))
    if name == "BOOL":
        return builtin.i1
    if name not in _FLOATS:
        raise ValueError(f"tensors of {name} are not supported")
    return _FLOATS[name]


def is_unsigned(data_type: int) -> bool:
    return TensorProto.DataType.Name(data_type).startswith("UINT")


def tensor_type(type: onnx.TypeProto) -> Attribute:
    if not type.HasField("tensor_type"):
        raise ValueError("only tensors are supported, not sequences, maps or optionals")
    tensor = type.tensor_type
    if not tensor.HasField("shape"):
        return UnrankedTensorType(element_type(tensor.elem_type))
    sizes = [dim.dim_value if dim.HasField("dim_value") else DYNAMIC for dim in tensor.shape.dim]
    return TensorType(element_type(tensor.elem_type), [s if s >= 0 else DYNAMIC for s in sizes])


@dataclass
class Graph:
    """What is known about each name so far."""

    opset: int
    folder: str
    """Where external weights are."""
    types: dict[str, onnx.TypeProto]
    constants: dict[str, Array] = field(default_factory=dict[str, Array])
    values: dict[str, SSAValue] = field(default_factory=dict[str, SSAValue])

    def data_type(self, name: str) -> int:
        if name in self.constants:
            return onnx.helper.np_dtype_to_tensor_dtype(self.constants[name].dtype)
        if name not in self.types:
            raise ValueError(f"'{name}' is not defined, or its type cannot be inferred")
        return self.types[name].tensor_type.elem_type

    def value(self, emit: Emitter, name: str) -> SSAValue:
        """A constant gets its op when it is first used as a value."""
        if name not in self.values:
            if name not in self.constants:
                raise ValueError(f"'{name}' is used before it is defined")
            element = element_type(self.data_type(name))
            values = self.constants[name]
            held = values.astype(dtype_of(element), copy=False) if is_integer(element) else values
            self.values[name] = emit.tensor_constant(held, element)
        return self.values[name]


@dataclass
class Node:
    proto: onnx.NodeProto
    graph: Graph
    emit: Emitter

    def has(self, number: int) -> bool:
        return number < len(self.proto.input) and bool(self.proto.input[number])

    def input(self, number: int) -> SSAValue:
        return self.graph.value(self.emit, self.proto.input[number])

    def constant(self, number: int) -> Array | None:
        return self.graph.constants.get(self.proto.input[number])

    def data_type(self, number: int) -> int:
        return self.graph.data_type(self.proto.input[number])

    @property
    def is_signed(self) -> bool:
        return not is_unsigned(self.data_type(0))

    @property
    def result_data_type(self) -> int:
        return self.graph.data_type(self.proto.output[0])

    def attribute(self, name: str, default: _Default) -> _Default:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                value: Any = onnx.helper.get_attribute_value(attribute)
                return value.decode() if attribute.type == attribute.STRING else value
        return default

    def axis(self, axis: int) -> int:
        """An axis of the first input, counted from the front."""
        rank = len(shape_of(self.input(0).type))
        if not -rank <= axis < rank:
            raise ValueError(f"axis {axis} is outside a tensor of rank {rank}")
        return axis % rank


Converter = Callable[[Node], SSAValue | Array]
"""Gives the node's result, as an array if it is a constant."""


def read_tensor(tensor: TensorProto, folder: str) -> Array:
    try:
        return np.asarray(onnx.numpy_helper.to_array(tensor, folder))
    except Exception as error:
        # A missing or short file of external weights surfaces as any of several exceptions.
        raise ValueError(f"the data of tensor '{tensor.name}' cannot be read: {error}") from None

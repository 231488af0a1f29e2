"""Parsing a model without copying its large weights, which stay where they are in the file."""

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from onnx import TensorProto, numpy_helper

from quantdialect.frontends.onnx.tensors import Constant, Tensor, byte_count
from quantdialect.support.arrays import Array
from quantdialect.support.elements import bit_width

_LARGE = 1 << 16
_FIXED_SIZES = {1: 8, 5: 4}
"""Protobuf's wire types other than a varint, which is 0, and bytes with a length, which is 2."""


class InFile(Constant):
    def __init__(self, proto: TensorProto, data: memoryview):
        Tensor.__init__(self, proto.data_type, proto.dims)
        self._data = data

    def raw(self) -> Array:
        return np.frombuffer(self._data, np.uint8)

    def array(self) -> Array:
        if bit_width(self.element) < 8:
            raw = bytes(self._data)
            return numpy_helper.to_array(
                TensorProto(dims=self.shape, data_type=self.data_type, raw_data=raw)
            )
        dtype = onnx.helper.tensor_dtype_to_np_dtype(self.data_type)
        return np.frombuffer(self._data, dtype).reshape(self.shape)


def parse_model(data: bytes) -> tuple[onnx.ModelProto, dict[str, Tensor]]:
    """The model, in which some initializers lack their data, and those by name."""
    model, large = onnx.ModelProto(), dict[str, Tensor]()
    for graph in _merge_all_but(model, memoryview(data), onnx.ModelProto.GRAPH_FIELD_NUMBER):
        model.graph.SetInParent()
        for tensor in _merge_all_but(model.graph, graph, onnx.GraphProto.INITIALIZER_FIELD_NUMBER):
            proto = model.graph.initializer.add()
            if len(tensor) < _LARGE:
                proto.MergeFromString(bytes(tensor))
                raw = []
            else:
                raw = _merge_all_but(proto, tensor, TensorProto.RAW_DATA_FIELD_NUMBER)
            # Of two initializers with one name, ONNX Runtime takes the last.
            large.pop(proto.name, None)
            if raw and _fits(proto, raw[-1]):
                large[proto.name] = InFile(proto, raw[-1])
            elif raw:
                proto.raw_data = bytes(raw[-1])
    return model, large


def _fits(proto: TensorProto, raw: memoryview) -> bool:
    try:
        size = byte_count(proto.data_type, proto.dims)
    except ValueError:
        return False
    is_plain = proto.data_location == TensorProto.DEFAULT and min(proto.dims, default=0) > 0
    return is_plain and len(raw) == size


def _merge_all_but(message: Message, data: memoryview, number: int) -> list[memoryview]:
    """Parses every other field into `message`, and gives the contents of those with `number`."""
    kept: list[memoryview] = []
    position = unparsed = 0
    while position < len(data):
        tag, start = _varint(data, position)
        if tag & 7 in _FIXED_SIZES:
            end = start + _FIXED_SIZES[tag & 7]
        else:
            length, start = _varint(data, start)
            end = start + (length if tag & 7 == 2 else 0)
        if end > len(data):
            raise DecodeError("a field is cut off")
        if tag == number << 3 | 2:
            message.MergeFromString(bytes(data[unparsed:position]))
            kept.append(data[start:end])
            unparsed = end
        position = end
    message.MergeFromString(bytes(data[unparsed:]))
    return kept


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for place, byte in enumerate(data[start : start + 10]):
        number |= (byte & 127) << 7 * place
        if byte < 128:
            return number, start + place + 1
    raise DecodeError("a number is cut off")

"""What a name in a graph stands for: a computed value, a constant, or weights not yet decoded."""

import math
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from xdsl.dialects import builtin
from xdsl.dialects.builtin import IntegerType, TensorType, UnrankedTensorType
from xdsl.dialects.tensor import FromElementsOp
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import DYNAMIC, Shape, element_of, shape_of
from quantdialect.builder.size_arithmetic import SizeArithmetic
from quantdialect.frontends.onnx.external import is_external, read_external
from quantdialect.support.arrays import Array
from quantdialect.support.elements import as_unsigned, bit_width, dtype_of, is_integer, wrap
from quantdialect.support.limits import MAX_ELEMENTS
from quantdialect.support.polynomials import Formula

_SIGNLESS: dict[str, Attribute] = {
    "FLOAT": builtin.f32,
    "DOUBLE": builtin.f64,
    "FLOAT16": builtin.f16,
    "BFLOAT16": builtin.bf16,
    "FLOAT8E4M3FN": builtin.f8E4M3FN,
    "FLOAT8E5M2": builtin.f8E5M2,
    "FLOAT8E8M0": builtin.f8E8M0FNU,
    "FLOAT4E2M1": builtin.f4E2M1FN,
    "BOOL": builtin.i1,
    **{f"INT{bits}": IntegerType(bits) for bits in (2, 4, 8, 16, 32, 64)},
}
_NAMES = {element: name for name, element in _SIGNLESS.items()}


@cache
def data_type_name(data_type: int) -> str:
    if data_type not in TensorProto.DataType.values():
        raise ValueError(f"{data_type} is not a data type")
    return TensorProto.DataType.Name(data_type)


def element_type(data_type: int) -> Attribute:
    name = data_type_name(data_type)
    if (element := _SIGNLESS.get(name.removeprefix("U"))) is None:
        raise ValueError(f"tensors of {name} are not supported")
    return element


def is_unsigned(data_type: int) -> bool:
    return data_type_name(data_type).startswith("UINT")


def signed_data_type(element: Attribute) -> int:
    return TensorProto.DataType.Value(_NAMES[element])


def byte_count(data_type: int, shape: Sequence[int]) -> int:
    """
    Counts a tensor's bytes in a file, where a boolean takes one and narrower types are packed.
    """
    bits = 8 if data_type == TensorProto.BOOL else bit_width(element_type(data_type))
    return -(-math.prod(shape) * bits // 8)


def tensor_type(type: onnx.TypeProto) -> Attribute:
    if not type.HasField("tensor_type"):
        raise ValueError("only tensors are supported, not sequences, maps or optionals")
    tensor = type.tensor_type
    if not tensor.HasField("shape"):
        return UnrankedTensorType(element_type(tensor.elem_type))
    sizes = [dim.dim_value if dim.HasField("dim_value") else DYNAMIC for dim in tensor.shape.dim]
    return TensorType(element_type(tensor.elem_type), [s if s >= 0 else DYNAMIC for s in sizes])


class Tensor:
    """Integers are signless in the IR, so the ONNX data type goes with each value."""

    is_constant = False
    is_given_by_sizes = False
    """Whether it would be a constant if the inputs' sizes were fixed."""
    nibbles: "Tensor | None" = None
    """The same codes in 4 bits, for weights that a Clip has brought into their range."""

    def __init__(self, data_type: int, shape: Sequence[int]):
        self.data_type = data_type
        self.shape: Shape = tuple(shape)
        self._value: SSAValue | None = None

    @property
    def element(self) -> Attribute:
        return element_type(self.data_type)

    def array(self) -> Array | None:
        """The elements, if they are known at import."""
        return None

    def value(self, emit: Emitter) -> SSAValue:
        """A constant gets its op when it is first used as a value."""
        if self._value is None:
            self._value = emit.tensor_constant(self.signless_array(), self.element)
        return self._value

    def signless_array(self) -> Array:
        """A constant's elements as the IR and the NumPy engine hold them."""
        if (values := self.array()) is None:
            raise ValueError("it is given a sequence in place of a tensor")
        return wrap(values, self.element) if is_integer(self.element) else values


class Computed(Tensor):
    def __init__(self, value: SSAValue, data_type: int | None = None):
        """Wraps a value. Without a `data_type`, integers are signed."""
        data_type = data_type or signed_data_type(element_of(value.type))
        super().__init__(data_type, shape_of(value.type))
        self._value = value


class Repeated(Computed):
    """A constant that is repeated along dynamic axes."""

    def __init__(self, value: SSAValue, once: Tensor):
        super().__init__(value, once.data_type)
        self.once = once
        """It has a size of 1 for each of those."""


class SizeTensor(Tensor):
    """A few whole numbers that follow from dynamic sizes, as those of a shape do."""

    is_given_by_sizes = True

    def __init__(
        self, formulas: Sequence[Formula], shape: Shape, data_type: int, sizes: SizeArithmetic
    ):
        super().__init__(data_type, shape)
        self.formulas, self._sizes = formulas, sizes

    def value(self, emit: Emitter) -> SSAValue:
        if self._value is None:
            numbers = [emit.convert(self._sizes.index(each), builtin.i64) for each in self.formulas]
            self._value = emit.value(
                FromElementsOp.create(
                    operands=[emit.convert(number, self.element) for number in numbers],
                    result_types=[TensorType(self.element, self.shape)],
                )
            )
        return self._value


class Constant(Tensor):
    is_constant = True

    def __init__(self, values: Array):
        super().__init__(onnx.helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)
        self._values = values

    @staticmethod
    def of_signless(values: Array, data_type: int) -> "Constant":
        if is_unsigned(data_type):
            values = as_unsigned(values, bit_width(element_type(data_type)))
        return Constant(values.astype(onnx.helper.tensor_dtype_to_np_dtype(data_type), copy=False))

    def array(self) -> Array:
        return self._values

    def raw(self) -> Array:
        return np.frombuffer(numpy_helper.from_array(self.array()).raw_data, np.uint8)


class Stored(Constant):
    """Decoded each time that it is read, so that no second copy of the weights is kept."""

    def __init__(self, proto: TensorProto, model_path: str):
        Tensor.__init__(self, proto.data_type, proto.dims)
        self._proto, self._model_path = proto, model_path

    def array(self) -> Array:
        with self._reading() as proto:
            return np.asarray(numpy_helper.to_array(proto))

    def raw(self) -> Array:
        with self._reading() as proto:
            if not proto.HasField("raw_data"):
                return super().raw()
            data = np.frombuffer(proto.raw_data, np.uint8)
            if data.size != self._byte_count:
                raise ValueError(f"{data.size} bytes do not fit the shape {list(self.shape)}")
            return data

    @property
    def _byte_count(self) -> int:
        return byte_count(self.data_type, self.shape)

    @contextmanager
    def _reading(self) -> Generator[TensorProto]:
        proto = self._proto
        try:
            dtype_of(self.element)
            if min(self.shape, default=0) < 0:
                raise ValueError("it has a negative size")
            if is_external(proto):
                data = read_external(proto, self._model_path, self._byte_count)
                proto = TensorProto(name=proto.name, dims=self.shape, data_type=self.data_type)
                proto.raw_data = data
                del data
            yield proto
        except (ValueError, TypeError, OSError) as error:
            raise ValueError(f"the data of tensor '{proto.name}' cannot be read: {error}") from None


class Sparse(Constant):
    """Zeros, but for some elements, each at a flat index or at a row of coordinates."""

    def __init__(self, proto: onnx.SparseTensorProto, model_path: str):
        Tensor.__init__(self, proto.values.data_type, proto.dims)
        self._name = proto.values.name
        self._parts = Stored(proto.values, model_path), Stored(proto.indices, model_path)

    def array(self) -> Array:
        values, places = (part.array() for part in self._parts)
        if (size := math.prod(self.shape)) > MAX_ELEMENTS:
            raise ValueError(f"it has {size} elements, and a constant may have {MAX_ELEMENTS}")
        dense = np.zeros(self.shape, values.dtype)
        is_flat = places.ndim == 1
        try:
            if places.shape[:1] != values.shape:
                raise ValueError("they differ in number from its values")
            flat = np.ravel_multi_index(
                (places,) if is_flat else tuple(places.T), (size,) if is_flat else self.shape
            )
        except (ValueError, TypeError) as error:
            raise ValueError(f"the indices of tensor '{self._name}' do not fit: {error}") from None
        dense.put(flat, values)
        return dense


class TensorSequence(Tensor):
    """A list whose length is known at import. It leaves no trace in the IR."""

    def __init__(self, items: Sequence[Tensor]):
        super().__init__(items[0].data_type if items else TensorProto.FLOAT, ())
        self.items = list(items)

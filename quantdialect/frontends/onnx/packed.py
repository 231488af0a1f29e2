"""Weights whose bytes go from the file into the IR as they are."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import onnx
from onnx import TensorProto
from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.frontends.onnx.tensors import Constant, Tensor
from quantdialect.support.arrays import Array
from quantdialect.support.elements import bit_width
from quantdialect.support.nibbles import pack_nibbles, unpack_lanes
from quantdialect.text.dense import DenseType, dense_from_bytes, dense_from_nibbles


class Lanes(Constant):
    """The unsigned codes in a constant of bytes, low bits first."""

    def __init__(self, packed: Tensor, bits: int, shape: Sequence[int]):
        if bits not in (2, 4, 8):
            raise ValueError(f"codes of {bits} bits are not supported, only of 2, 4 and 8")
        if not isinstance(packed, Constant) or packed.data_type != TensorProto.UINT8:
            raise ValueError("its packed codes must be a constant of uint8")
        if (held := int(np.prod(packed.shape))) * 8 != np.prod(shape) * bits:
            raise ValueError(f"{held} bytes do not hold {list(shape)} codes of {bits} bits")
        Tensor.__init__(self, TensorProto.DataType.Value(f"UINT{bits}"), shape)
        self._packed, self._bits = packed, bits

    def raw(self) -> Array:
        return self._packed.raw()

    def array(self) -> Array:
        codes = unpack_lanes(self.raw(), self._bits)
        return codes.reshape(self.shape).view(onnx.helper.tensor_dtype_to_np_dtype(self.data_type))


def packed_constant(emit: Emitter, codes: Tensor, padding: Sequence[int]) -> SSAValue | None:
    """Constant codes, with `padding` zeros after each axis. Those of 4 bits stay two to a byte."""
    element, bits = codes.element, bit_width(codes.element)
    if not isinstance(codes, Constant) or bits > 8:
        return None
    shape = [size + more for size, more in zip(codes.shape, padding, strict=True)]
    if any(padding) or bits < 4:
        values = np.pad(codes.signless_array(), [(0, more) for more in padding])
        if bits != 4:
            return emit.tensor_constant(values, element)
        raw = pack_nibbles(values)
    else:
        raw = codes.raw()
    if bits == 4:
        return emit.value(arith.ConstantOp(dense_from_nibbles(raw.data, shape, element)))
    type = cast(DenseType, TensorType(element, shape))
    return emit.value(arith.ConstantOp(dense_from_bytes(type, raw.tobytes())))

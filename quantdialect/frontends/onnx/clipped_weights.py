"""Weights of 4 bits or fewer, which Brevitas writes as bytes behind a Clip."""

import ml_dtypes
from onnx import TensorProto

from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect import QuantizeCastOp, StorageCastOp
from quantdialect.dialect.uniform import UniformType, with_storage
from quantdialect.frontends.onnx.node import Node
from quantdialect.frontends.onnx.tensors import Computed, Constant, Tensor
from quantdialect.params import Storage


def as_nibbles(clip: Node, clipped: Tensor) -> Tensor | None:
    """A Clip's result as 4-bit codes, if it is of 8-bit weights and its bounds allow that."""
    if clip.data_type(0) not in (TensorProto.INT8, TensorProto.UINT8):
        return None
    low, high = (clip.constant(number) if clip.has(number) else None for number in (1, 2))
    if high is None or (low is None and (clip.is_signed or clip.has(1))):
        return None
    full, bounds = (
        Storage.integer(4, clip.is_signed),
        (0 if low is None else low.item(), high.item()),
    )
    if not full.min <= bounds[0] < bounds[1] <= full.max:
        return None
    if (codes := clipped.array()) is not None:
        return Constant(codes.astype(ml_dtypes.int4 if clip.is_signed else ml_dtypes.uint4))
    return _quantized_again(clip, full.narrowed(*bounds))


def _quantized_again(clip: Node, storage: Storage) -> Tensor | None:
    """Float weights that a QuantizeLinear has made the codes of go straight to `storage`."""
    bare = defining_op(clip.input(0))
    cast = defining_op(bare.input) if isinstance(bare, StorageCastOp) else None
    if not isinstance(cast, QuantizeCastOp) or constant_value(cast.input) is None:
        return None
    type = element_of(cast.result.type)
    assert isinstance(type, UniformType)
    narrow = QuantizeCastOp(cast.input, with_storage(type, storage), precision=cast.precision)
    codes = clip.emit.value(StorageCastOp(clip.emit.insert(narrow)))
    return Computed(codes, TensorProto.INT4 if storage.is_signed else TensorProto.UINT4)

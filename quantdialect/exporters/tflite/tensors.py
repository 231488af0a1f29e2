"""The tensors of a .tflite file, which carry their own scales and zero points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from quantdialect.analysis.walk import Unwritable
from quantdialect.dialect import UniformQuantizedSubChannelType
from quantdialect.exporters.steps import Wire
from quantdialect.frontends.tflite.reader import STORED_AS, FileTensor
from quantdialect.support.arrays import DType

I8, U8, I32, F32 = map(np.dtype, ("int8", "uint8", "int32", "float32"))


class ElementFormat(NamedTuple):
    """What a file says of a tensor's elements. Plain numbers have no scales."""

    dtype: DType
    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()
    axis: int = 0

    @staticmethod
    def of(tensor: FileTensor) -> "ElementFormat":
        grid = tuple(tensor.scales.tolist()), tuple(tensor.zero_points.tolist())
        return ElementFormat(np.dtype(STORED_AS[tensor.type]), *grid, tensor.axis)

    @staticmethod
    def of_codes(
        dtype: DType, scales: ArrayLike, zero_points: ArrayLike = 0, axis: int = 0
    ) -> "ElementFormat":
        steps, zeros = (table.ravel() for table in np.broadcast_arrays(scales, zero_points))
        grid = tuple(steps.astype(F32).tolist()), tuple(zeros.tolist())
        return ElementFormat(dtype, *grid, axis if steps.size > 1 else 0)

    def with_type(self, dtype: DType) -> "ElementFormat":
        """Describes the same real values, as codes of the other sign."""
        shift = lowest(dtype) - lowest(self.dtype) if dtype != self.dtype else 0
        return self._replace(dtype=dtype, zero_points=tuple(z + shift for z in self.zero_points))


def lowest(dtype: DType) -> int:
    return int(np.iinfo(dtype).min)


def format_of(wire: Wire, order: Sequence[int]) -> ElementFormat:
    """Describes a wire's elements as they are, for a tensor whose axes are in that order."""
    if wire.quantized is None:
        return ElementFormat(wire.dtype)
    if wire.quantized.storage.float_format:
        raise Unwritable("the format has no codes that are floats")
    _, scale, zero_point = wire.grids
    scale, zero_point = np.broadcast_arrays(scale, zero_point)
    axes = [axis + len(order) - wire.rank for axis, size in enumerate(scale.shape) if size > 1]
    if len(axes) > 1 or (axes and isinstance(wire.quantized, UniformQuantizedSubChannelType)):
        raise Unwritable("its kernels take no scales for blocks")
    return ElementFormat.of_codes(
        wire.dtype, scale, zero_point, order.index(axes[0]) if axes else 0
    )


def new_tensor(
    shape: Sequence[int], format: ElementFormat, data: ArrayLike | None = None
) -> FileTensor:
    if (type := format.dtype.name.upper()) not in STORED_AS:
        raise Unwritable(f"its kernels take no {format.dtype}")
    if 0 in shape:
        raise Unwritable("it has an empty tensor")
    return FileTensor(
        number=0,
        name="",
        type=type,
        shape=tuple(shape),
        dynamic_axes=frozenset(),
        scales=np.array(format.scales, F32),
        zero_points=np.array(format.zero_points, np.int64),
        axis=format.axis,
        data=None if data is None else np.asarray(data, format.dtype, order="C").reshape(shape),
        refusal=None,
    )

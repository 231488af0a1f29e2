"""Ops that pick among their operands' codes. They round nothing, so all runtimes agree on them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ArrayAttr, BoolAttr, DenseArrayBase, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import DYNAMIC, element_of, is_tensor, shape_of
from quantdialect.builder.windows import spatial_axes, window_of
from quantdialect.dialect.base import flag, is_set
from quantdialect.dialect.qnn.averages import reduced_shape
from quantdialect.dialect.qnn.base import (
    Integers,
    PoolOp,
    Properties,
    QnnOp,
    ValueLike,
    check_grid_varies_along,
    check_layout,
    integer_array,
    result_type,
    slid_shape,
    stated_shape,
    verified_broadcast,
    window_properties,
)
from quantdialect.dialect.qnn.types import check_integer_grid
from quantdialect.support.arrays import Array
from quantdialect.support.elements import integers_of


class SelectionOp(QnnOp, ABC):
    """An op whose operands and result have one element type."""

    def _build(
        self, operands: Sequence[SSAValue], shape: Sequence[int], properties: Properties
    ) -> None:
        type = result_type(element_of(operands[0].type), shape, operands[0])
        super().__init__(operands=operands, result_types=[type], properties=properties)

    @abstractmethod
    def _inferred_shape(self) -> Sequence[int]:
        """Infers the result's shape, and checks the attributes against the operands."""

    def _check_grid_varies_along(self, axes: Iterable[int]) -> None:
        check_grid_varies_along(self.operands[0].type, axes, "an input")

    def verify_(self) -> None:
        super().verify_()
        element = element_of(self.result.type)
        for type in self.operand_types:
            check_integer_grid(type, "operands")
            if is_tensor(type) != is_tensor(self.result.type):
                raise VerifyException("needs operands and a result that are all tensors or scalars")
            if element_of(type) != element:
                raise VerifyException(
                    f"does not rescale, so it cannot make {element} of {element_of(type)}"
                )
        check_integer_grid(self.result.type, "a result")
        self.verify_shape(self._inferred_shape())


@irdl_op_definition
class MaxPoolOp(SelectionOp, PoolOp):
    """The greatest code of each window. Padding is the storage type's lowest integer."""

    name = "qnn.max_pool"

    def __init__(
        self,
        input: ValueLike,
        *,
        window: Sequence[int],
        layout: str = "NHWC",
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        padding: Sequence[Sequence[int]] | None = None,
    ):
        input = SSAValue.get(input)
        check_layout(layout, "NC", input.type)
        moves = window_of(window, strides, dilations, padding)
        properties = window_properties(layout, strides, dilations, padding)
        properties["window"] = integer_array(window)
        self._build([input], slid_shape(shape_of(input.type), layout, moves), properties)

    def _inferred_shape(self) -> Sequence[int]:
        shape, layout = self._pooled_shape(), self.layout
        self._check_grid_varies_along({*range(len(layout))} - {*spatial_axes(layout)})
        return shape


@irdl_op_definition
class ReduceMaxOp(SelectionOp):
    """The greatest code along some axes. That of none is the storage type's lowest integer."""

    name = "qnn.reduce_max"

    input = operand_def()
    axes_attr = prop_def(Integers, prop_name="axes")
    keep_axes = opt_prop_def(BoolAttr)

    def __init__(self, input: ValueLike, *, axes: Sequence[int], keep_axes: bool = False):
        input = SSAValue.get(input)
        properties: Properties = {"axes": integer_array(sorted(axes)), "keep_axes": flag(keep_axes)}
        self._build([input], reduced_shape(shape_of(input.type), axes, keep_axes), properties)

    @property
    def axes(self) -> tuple[int, ...]:
        return integers_of(self.axes_attr)

    def _inferred_shape(self) -> Sequence[int]:
        shape, axes, keeps_axes = shape_of(self.input.type), self.axes, is_set(self.keep_axes)
        _check_axes(axes, len(shape))
        # The type names an axis by its number, which dropping an earlier axis would change.
        self._check_grid_varies_along({*range(len(shape) if keeps_axes else axes[0])} - {*axes})
        return reduced_shape(shape, axes, keeps_axes)


class ExtremumOp(SelectionOp, ABC):
    """An op that picks one of two codes. The operands broadcast as NumPy's do."""

    lhs = operand_def()
    rhs = operand_def()

    def __init__(self, lhs: ValueLike, rhs: ValueLike):
        operands = [SSAValue.get(lhs), SSAValue.get(rhs)]
        self._build(operands, verified_broadcast(*(shape_of(x.type) for x in operands)), {})

    def _inferred_shape(self) -> Sequence[int]:
        shapes = [stated_shape(type) for type in self.operand_types]
        if len(shapes[0]) != len(shapes[1]):
            self._check_grid_varies_along([])
        return verified_broadcast(*shapes)


@irdl_op_definition
class MaximumOp(ExtremumOp):
    name = "qnn.maximum"


@irdl_op_definition
class MinimumOp(ExtremumOp):
    name = "qnn.minimum"


@irdl_op_definition
class TakeOp(SelectionOp):
    """The codes at constant indices along each of some axes, as in nearest resizing."""

    name = "qnn.take"

    input = operand_def()
    axes_attr = prop_def(Integers, prop_name="axes")
    indices_attr = prop_def(ArrayAttr[DenseArrayBase], prop_name="indices")

    def __init__(self, input: ValueLike, *, indices: Mapping[int, ArrayLike]):
        """Builds the op. `indices` maps each axis to a vector of indices into the input."""
        input, vectors = SSAValue.get(input), {a: np.ravel(indices[a]) for a in sorted(indices)}
        properties: Properties = {
            "axes": integer_array(vectors),
            "indices": ArrayAttr([integer_array(vector) for vector in vectors.values()]),
        }
        self._build([input], _taken_shape(shape_of(input.type), vectors), properties)

    @property
    def indices(self) -> dict[int, Array]:
        pairs = zip(integers_of(self.axes_attr), self.indices_attr, strict=True)
        return {axis: np.array(integers_of(vector), np.int64) for axis, vector in pairs}

    def _inferred_shape(self) -> Sequence[int]:
        shape, axes = shape_of(self.input.type), integers_of(self.axes_attr)
        _check_axes(axes, len(shape))
        if [vector.elt_type for vector in self.indices_attr] != [i64] * len(axes):
            raise VerifyException(f"needs {len(axes)} arrays of i64 as its 'indices'")
        self._check_grid_varies_along({*range(len(shape))} - {*axes})
        for axis, vector in self.indices.items():
            if shape[axis] == DYNAMIC:
                raise VerifyException("needs static sizes along its axes")
            if (outside := vector[(vector < 0) | (vector >= min(shape[axis], 2**31))]).size:
                raise VerifyException(
                    f"has the index {outside[0]} for dimension {axis}, of size {shape[axis]}"
                )
        return _taken_shape(shape, self.indices)


def _check_axes(axes: Sequence[int], rank: int) -> None:
    if not axes or list(axes) != sorted({*axes}) or not {*axes} <= {*range(rank)}:
        raise VerifyException(f"needs one or more ascending axes below {rank}, not {list(axes)}")


def _taken_shape(shape: Sequence[int], indices: Mapping[int, Array]) -> list[int]:
    return [len(indices[axis]) if axis in indices else size for axis, size in enumerate(shape)]

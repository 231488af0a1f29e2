"""Ops that make each code from one code of each operand. Operands broadcast as NumPy's do."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ArrayAttr, BoolAttr, DenseIntOrFPElementsAttr, StringAttr, f64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import element_of, is_tensor, shape_of, with_element
from quantdialect.dialect.qnn.base import (
    Properties,
    QnnOp,
    Rescaling,
    RescalingOp,
    ValueLike,
    check_grid_varies_along,
    result_type,
    stated_shape,
    verified_broadcast,
)
from quantdialect.dialect.qnn.types import check_integer_grid, grids_of
from quantdialect.dialect.types import StoredType
from quantdialect.support.arrays import Array
from quantdialect.support.elements import as_unsigned, compact
from quantdialect.text.dense import dense_from_array, dense_to_array

KERNELS = ("conv", "transpose_conv", "matmul", "batch_matmul", "relu", "gemm", "col2im")

_NARROW_BITS = 16


class ElementwiseOp(RescalingOp, ABC):
    def _build_on(
        self,
        operands: Sequence[ValueLike],
        type: Attribute,
        properties: Properties,
        **rescaling: Unpack[Rescaling],
    ) -> None:
        values = [SSAValue.get(operand) for operand in operands]
        shape = verified_broadcast(*(shape_of(value.type) for value in values))
        self._build(values, result_type(type, shape, values[0]), properties, **rescaling)

    def _broadcast_shapes(self) -> list[Sequence[int]]:
        return [stated_shape(operand.type) for operand in self.operands]

    def verify_(self) -> None:
        super().verify_()
        if len({is_tensor(type) for type in (*self.operand_types, self.result.type)}) > 1:
            raise VerifyException("needs operands and a result that are all tensors or all scalars")
        self.verify_shape(verified_broadcast(*self._broadcast_shapes()))


@irdl_op_definition
class RequantizeOp(ElementwiseOp):
    """The same real values, rounded to the codes of another type."""

    name = "qnn.requantize"
    TAKES_ROUNDING: ClassVar[bool] = True

    input = operand_def()
    kernel_attr = opt_prop_def(StringAttr, prop_name="kernel")

    def __init__(
        self,
        input: ValueLike,
        type: Attribute,
        *,
        kernel: str | None = None,
        **rescaling: Unpack[Rescaling],
    ):
        """Builds the op. `type` is the quantized element type, or the whole result type."""
        properties: Properties = {"kernel": None if kernel is None else StringAttr(kernel)}
        self._build_on([input], type, properties, **rescaling)

    @property
    def kernel(self) -> str | None:
        """The runtime's kernel whose last step this is, since each rescales in its own way."""
        return None if self.kernel_attr is None else self.kernel_attr.data

    def verify_(self) -> None:
        super().verify_()
        if self.kernel not in (None, *KERNELS):
            raise VerifyException(f"needs a 'kernel' of {', '.join(KERNELS)}, not {self.kernel!r}")


class BinaryOp(ElementwiseOp, ABC):
    lhs = operand_def()
    rhs = operand_def()

    def __init__(
        self, lhs: ValueLike, rhs: ValueLike, type: Attribute, **rescaling: Unpack[Rescaling]
    ):
        """Builds the op. `type` is the quantized element type, or the whole result type."""
        self._build_on([lhs, rhs], type, {}, **rescaling)


@irdl_op_definition
class AddOp(BinaryOp):
    name = "qnn.add"
    TAKES_ROUNDING: ClassVar[bool] = True


@irdl_op_definition
class SubOp(BinaryOp):
    name = "qnn.sub"
    TAKES_ROUNDING: ClassVar[bool] = True


@irdl_op_definition
class MulOp(BinaryOp):
    name = "qnn.mul"
    TAKES_ROUNDING: ClassVar[bool] = True


class NarrowBinaryOp(BinaryOp, ABC):
    """An op on codes of at most 16 bits, with one scale for each tensor."""

    def verify_(self) -> None:
        super().verify_()
        for type in self.operand_types:
            check_narrow_grid(type, "an operand")
        check_narrow_grid(self.result.type, "a result")


def check_narrow_grid(type: Attribute, role: str) -> None:
    """Refuses a type with several scales, or with more than 16 bits."""
    check_grid_varies_along(type, [], role)
    if (bits := grids_of(type).storage.bits) > _NARROW_BITS:
        raise VerifyException(f"needs {role} of at most {_NARROW_BITS} bits, not {bits}")


@irdl_op_definition
class DivOp(NarrowBinaryOp):
    name = "qnn.div"

    guarded = opt_prop_def(BoolAttr)
    """Whether it gives the nearest code also where its runtime's kernel is undefined."""


@irdl_op_definition
class SquaredDifferenceOp(NarrowBinaryOp):
    name = "qnn.squared_difference"


@irdl_op_definition
class WeightedSumOp(ElementwiseOp):
    """
    Rounds `sum(weight * input) + offset`, for real constants that broadcast. No runtime has this
    op.
    """

    name = "qnn.weighted_sum"
    TAKES_ROUNDING: ClassVar[bool] = True

    inputs = var_operand_def()
    weights_attr = prop_def(ArrayAttr[DenseIntOrFPElementsAttr], prop_name="weights")
    offset_attr = opt_prop_def(DenseIntOrFPElementsAttr, prop_name="offset")

    def __init__(
        self,
        inputs: Sequence[ValueLike],
        weights: Sequence[ArrayLike],
        type: Attribute,
        *,
        offset: ArrayLike = 0,
        **rescaling: Unpack[Rescaling],
    ):
        """Builds the op. `type` is the quantized element type, or the whole result type."""
        values = [SSAValue.get(input) for input in inputs]
        *tables, constant = (_table_attr(table) for table in (*weights, offset))
        shapes = [attr.get_shape() for attr in (*tables, constant)]
        shape = verified_broadcast(*shapes, *(shape_of(value.type) for value in values))
        properties: Properties = {
            "weights": ArrayAttr(tables),
            "offset": constant if np.any(offset) else None,
        }
        self._build([values], result_type(type, shape, values[0]), properties, **rescaling)

    @property
    def weights(self) -> list[Array]:
        return [_values(attr) for attr in self.weights_attr]

    @property
    def offset(self) -> Array:
        return np.zeros(()) if self.offset_attr is None else _values(self.offset_attr)

    def _broadcast_shapes(self) -> list[Sequence[int]]:
        return [*super()._broadcast_shapes(), *(t.shape for t in (*self.weights, self.offset))]

    def verify_(self) -> None:
        if not len(self.inputs) == len(self.weights_attr) > 0:
            raise VerifyException(
                f"needs one weight for each of one or more inputs, but has "
                f"{len(self.weights_attr)} for {len(self.inputs)}"
            )
        for attr in (*self.weights_attr, self.offset_attr):
            if attr is None:
                continue
            if 0 in attr.get_shape():
                raise VerifyException("needs weights and an offset that are not empty")
            if attr.get_element_type() != f64 or not np.isfinite(compact(_values(attr))).all():
                raise VerifyException("needs weights and an offset that are finite and of f64")
        if self.runtime_attr is not None:
            raise VerifyException("cannot name a 'runtime', since none has such a kernel")
        super().verify_()


def _table_attr(table: ArrayLike) -> DenseIntOrFPElementsAttr:
    values = compact(np.asarray(table, np.float64))
    return dense_from_array(values.reshape(()) if values.size == 1 else values, f64)


def _values(attr: DenseIntOrFPElementsAttr) -> Array:
    return cast(Array, dense_to_array(attr))


@irdl_op_definition
class LookupOp(QnnOp):
    """Looks up a code of at most 8 bits in a table that starts at the lowest code."""

    name = "qnn.lookup"

    input = operand_def()
    table_attr = prop_def(DenseIntOrFPElementsAttr, prop_name="table")

    def __init__(self, input: ValueLike, table: ArrayLike, type: Attribute):
        """Builds the op. `type` is the quantized element type, or the whole result type."""
        input, element = SSAValue.get(input), element_of(type)
        if not isinstance(element, StoredType):
            raise VerifyException(f"needs a result of a quantized type, not {element}")
        super().__init__(
            operands=[input],
            result_types=[type if is_tensor(type) else with_element(input.type, type)],
            properties={"table": dense_from_array(np.asarray(table), element.storage_type)},
        )

    @property
    def table(self) -> Array:
        """The result's codes, signed or not as its type says."""
        storage, codes = grids_of(self.result.type).storage, _values(self.table_attr)
        return codes if storage.is_signed else as_unsigned(codes, storage.bits)

    def verify_(self) -> None:
        super().verify_()
        for type, role in ((self.input.type, "an input"), (self.result.type, "a result")):
            check_integer_grid(type, role)
            check_grid_varies_along(type, [], role)
        if is_tensor(self.input.type) != is_tensor(self.result.type):
            raise VerifyException("needs an input and a result that are both tensors or scalars")
        self.verify_shape(shape_of(self.input.type))
        if (bits := grids_of(self.input.type).storage.bits) > 8:
            raise VerifyException(f"needs an input of at most 8 bits, not {bits}")
        code = cast(StoredType, element_of(self.result.type)).storage_type
        attr = self.table_attr
        if attr.get_shape() != (1 << bits,) or attr.get_element_type() != code:
            raise VerifyException(f"needs a table of tensor<{1 << bits}x{code}>, not {attr.type}")

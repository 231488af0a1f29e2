"""The walk of a `qnn` graph that every exporter shares: its layers, its constants, its refusals."""

from collections.abc import Generator
from contextlib import contextmanager

import numpy as np
from xdsl.dialects import cf, func, tensor
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import value_of
from quantdialect.analysis.dataflow import operands_of
from quantdialect.builder.shapes import DYNAMIC, element_of, is_unranked, shape_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect import StorageCastOp
from quantdialect.dialect.types import StoredType
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError, op_error, op_name
from quantdialect.support.elements import as_signed, as_unsigned

_FOLDED_DIALECTS = ("arith.", "math.", "tensor.", "linalg.")


class Unwritable(ValueError):
    """The format has no form for a layer. The message is a clause, such as "it has 4 axes"."""


def stored(value: SSAValue) -> SSAValue:
    """Finds the value whose bits this one has, behind any `quant.scast`s."""
    while isinstance(cast := defining_op(value), StorageCastOp):
        value = cast.input
    return value


class Walk:
    """Sorts the ops of a function into constants and the layers that a format has to run."""

    def __init__(self, function: func.FuncOp, format: str):
        """`format` is what errors call the output, such as "ONNX"."""
        self.function, self.format = function, format
        end = function.body.blocks[0].last_op if len(function.body.blocks) == 1 else None
        if not isinstance(end, func.ReturnOp):
            raise self.refusal(function, "its body is not one block")
        self.results: list[SSAValue] = list(end.operands)
        self._constants: set[Operation] = set()
        self._values: dict[SSAValue, Array] = {}
        *ops, _ = function.body.ops
        for op in ops:
            if self._is_foldable(op):
                self._constants.add(op)
        self.layers: list[Operation] = self._needed(ops)
        """
        The ops that the results need, in order. Constants, `quant.scast`, `tensor.empty` and
        run-time checks are left out.
        """

    def is_constant(self, value: SSAValue) -> bool:
        """Whether standard ops make it from constants alone. No `quant.dcast` is folded."""
        return defining_op(value) in self._constants or constant_value(value) is not None

    def constant(self, value: SSAValue) -> Array | None:
        """
        Computes a constant's elements. Codes are signed or not as a quantized type says, and bare
        integers are signed. None if the value is only known at run time.
        """
        if not self.is_constant(value):
            return None
        codes, element = self._folded(stored(value)), element_of(value.type)
        if not isinstance(element, StoredType) or element.storage.float_format:
            return codes
        return as_signed(codes) if element.is_signed else as_unsigned(codes, element.storage.bits)

    def refusal(self, op: Operation, cause: str) -> QuantError:
        """The error that names the layer, and says why it cannot be written."""
        return op_error(op, f"cannot be written as {self.format}: {cause}")

    @contextmanager
    def writing(self, op: Operation) -> Generator[None]:
        """Turns an `Unwritable`, or any other `ValueError`, into the refusal of `op`."""
        try:
            yield
        except ValueError as cause:
            raise self.refusal(op, str(cause)) from None

    def _is_foldable(self, op: Operation) -> bool:
        if _static_size(op) is not None:
            return True
        is_standard = isinstance(op, StorageCastOp) or op_name(op).startswith(_FOLDED_DIALECTS)
        is_plain = all(not inner.name.startswith(("quant.", "func.")) for inner in _inside(op))
        return is_standard and is_plain and all(map(self.is_constant, operands_of(op)))

    def _folded(self, value: SSAValue) -> Array:
        if (values := constant_value(value)) is not None:
            return values
        if value not in self._values:
            op = defining_op(value)
            assert op is not None
            if (size := _static_size(op)) is not None:
                return np.array(size)
            given = {each: self._folded(stored(each)) for each in operands_of(op)}
            self._values[value] = value_of(value, given)
        return self._values[value]

    def _needed(self, ops: list[Operation]) -> list[Operation]:
        wanted, layers = set(self.results), list[Operation]()
        for op in reversed(ops):
            has_effect = not op.results and not isinstance(op, cf.AssertOp)
            if op in self._constants or not (has_effect or wanted.intersection(op.results)):
                continue
            wanted.update(operands_of(op))
            if not isinstance(op, StorageCastOp | tensor.EmptyOp):
                layers.append(op)
        return layers[::-1]


def _inside(op: Operation) -> list[Operation]:
    return [inner for region in op.regions for inner in region.walk()]


def _static_size(op: Operation) -> int | None:
    """Reads a `tensor.dim` whose answer is in the type."""
    if not isinstance(op, tensor.DimOp) or is_unranked(op.source.type):
        return None
    axis, shape = constant_value(op.index), shape_of(op.source.type)
    is_known = axis is not None and 0 <= axis < len(shape) and shape[int(axis)] != DYNAMIC
    return shape[int(axis)] if axis is not None and is_known else None

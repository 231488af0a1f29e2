"""Walking ops, finding what defines a value, and reading constant ops."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from quantdialect.builder.shapes import KeepsShape
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import op_name
from quantdialect.support.elements import is_float, optional_dtype, wrap
from quantdialect.text.dense import dense_to_array

CONSTANT_OPS = {"arith.constant", "tf.Const", "tfl.pseudo_const", "stablehlo.constant"}


def all_ops(root: Operation) -> list[Operation]:
    """Lists the ops of `root.walk()`, without a generator for every op, block and region."""
    ops = [root]
    for region in root.regions:
        for block in region.blocks:
            op = block.first_op
            while op is not None:
                ops += all_ops(op) if op.regions else (op,)
                op = op.next_op
    return ops


def defining_op(value: SSAValue) -> Operation | None:
    return value.op if isinstance(value, OpResult) else None


def same_shaped_source(value: SSAValue) -> SSAValue | None:
    """An operand of the value's producer that has the same sizes at run time."""
    if not isinstance(value, OpResult) or not (op := value.op).operands:
        return None
    if op_name(op).startswith("linalg."):
        return op.operands[value.index - len(op.results)]
    if op.name.startswith(("arith.", "math.")):
        return op.operands[-1]
    keeps_shape = op.name == "tensor.cast" or op.has_trait(KeepsShape, value_if_unregistered=False)
    return op.operands[0] if keeps_shape else None


def constant_value(value: SSAValue) -> Array | None:
    """The elements of a value that a constant op defines, perhaps behind a `tensor.cast`."""
    op = defining_op(value)
    if op is not None and op.name == "tensor.cast":
        op = defining_op(op.operands[0])
    if op is None or op_name(op) not in CONSTANT_OPS:
        return None
    attr = op.get_attr_or_prop("value")
    return None if attr is None else attribute_value(attr)


def attribute_value(attr: Attribute) -> Array | None:
    if not isinstance(attr, IntegerAttr | FloatAttr):
        return dense_to_array(attr)
    element = attr.get_type()
    if (dtype := optional_dtype(element)) is None:
        return None
    number = np.array(attr.value.data)
    return np.asarray(number.astype(dtype) if is_float(dtype) else wrap(number, element))


def defined_values(op: Operation) -> Iterator[SSAValue]:
    """The op's results and the arguments of its blocks."""
    yield from op.results
    for region in op.regions:
        for block in region.blocks:
            yield from block.args


_Op = TypeVar("_Op", bound=Operation)


def live_ops(root: Operation, kind: type[_Op] | tuple[type[_Op], ...]) -> Iterator[_Op]:
    """The ops of a kind that are there now, less any that is erased before its turn."""
    for op in [op for op in all_ops(root) if isinstance(op, kind)]:
        if op.parent is not None:
            yield op

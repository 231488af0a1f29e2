"""Replacing ops, reading constants and clearing away what is dead."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import FloatAttr, FunctionType, IntegerAttr
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import IsTerminator
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

from quantdialect.builder.shapes import KeepsShape, is_tensor
from quantdialect.support.diagnostics import op_name
from quantdialect.support.elements import Array, is_float, optional_dtype, wrap
from quantdialect.text.dense import dense_to_array

_CONSTANTS = {"arith.constant", "tf.Const", "tfl.pseudo_const", "stablehlo.constant"}


def all_ops(root: Operation) -> list[Operation]:
    """As `list(root.walk())`, without a generator for every op, block and region."""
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
    if op is None or op_name(op) not in _CONSTANTS:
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


def retype(value: SSAValue, type: Attribute) -> SSAValue:
    retyped = Rewriter.replace_value_with_new_type(value, type)
    if isinstance(value, BlockArgument) and isinstance(retyped, BlockArgument):
        retyped.location = value.location
    return retyped


def retype_signature(op: Operation, convert: Callable[[Attribute], Attribute]) -> None:
    if isinstance(op, func.FuncOp):
        inputs, outputs = op.function_type.inputs, op.function_type.outputs
        op.function_type = FunctionType.from_lists(
            [*map(convert, inputs)], [*map(convert, outputs)]
        )


def replace(op: Operation, *results: SSAValue) -> None:
    """Puts `results` in the place of the op's, and erases it and whatever only it needed."""
    for old, new in zip(op.results, results, strict=True):
        old.replace_all_uses_with(new)
    erase_unused(_erase(op))


def erase_unused(values: Iterable[SSAValue]) -> None:
    """Erases the ops that define `values` if nothing needs them, and so on upward."""
    pending = list(values)
    while pending:
        op = defining_op(pending.pop())
        if op is not None and op.parent is not None and _is_dead(op):
            pending += _erase(op)


def erase_dead_ops(root: Operation) -> None:
    for op in reversed(all_ops(root)):
        if op is not root and op.parent is not None and _is_dead(op):
            _erase(op)


def _erase(op: Operation) -> list[SSAValue]:
    operands = [operand for inner in op.walk() for operand in inner.operands]
    op.detach()
    op.erase()
    return operands


def _is_dead(op: Operation) -> bool:
    return bool(op.results) and all(r.first_use is None for r in op.results) and _is_pure(op)


def _is_pure(op: Operation) -> bool:
    """xDSL leaves the trait off `linalg` ops on tensors and several `arith` ops."""
    if op_name(op).startswith("linalg.") and all(is_tensor(type) for type in op.result_types):
        body = (inner for region in op.regions for inner in region.ops)
        return all(inner.has_trait(IsTerminator) or _is_pure(inner) for inner in body)
    return (
        op.name.startswith(("arith.", "math.", "linalg.index"))
        or op_name(op) in _CONSTANTS
        or would_be_trivially_dead(op)
    )

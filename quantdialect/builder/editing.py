"""Replacing ops, retyping values and clearing away what is dead."""

from collections.abc import Callable, Iterable

from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import IsTerminator
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

from quantdialect.builder.shapes import is_tensor
from quantdialect.builder.values import CONSTANT_OPS, all_ops, defining_op
from quantdialect.support.diagnostics import op_name


def retype(value: SSAValue, type: Attribute) -> SSAValue:
    retyped = Rewriter.replace_value_with_new_type(value, type)
    if isinstance(value, BlockArgument) and isinstance(retyped, BlockArgument):
        retyped.location = value.location
    return retyped


def interpose(
    value: SSAValue, build: Callable[[SSAValue], SSAValue], type: Attribute | None = None
) -> SSAValue:
    """Gives a value's present users `build(value)` instead. The value first gets `type`, if any."""
    users = {use.operation for use in value.uses}
    value = value if type is None else retype(value, type)
    new = build(value)
    name = new.name_hint
    value.replace_uses_with_if(new, lambda use: use.operation in users)
    # xDSL hands the name on, but the old value still has it.
    new.name_hint = name
    return new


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
    """Whether the op has no effects. xDSL leaves that trait off `linalg` and some `arith` ops."""
    if op_name(op).startswith("linalg.") and all(is_tensor(type) for type in op.result_types):
        body = (inner for region in op.regions for inner in region.ops)
        return all(inner.has_trait(IsTerminator) or _is_pure(inner) for inner in body)
    return (
        op.name.startswith(("arith.", "math.", "linalg.index"))
        or op_name(op) in CONSTANT_OPS
        or would_be_trivially_dead(op)
    )

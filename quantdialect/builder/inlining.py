"""Putting the bodies of functions in the place of their calls."""

from collections.abc import Mapping

from xdsl.dialects import func
from xdsl.ir import SSAValue

from quantdialect.builder.editing import replace

_MAX_ADDED_OPS = 100_000


def inline_calls(function: func.FuncOp, functions: Mapping[str, func.FuncOp]) -> None:
    """Inlines the calls in the function's own blocks, unless the callee branches or recurses."""
    callers = frozenset({function.sym_name.data})
    pending = [(op, callers) for block in function.body.blocks for op in block.ops]
    room = _MAX_ADDED_OPS
    while pending and room > 0:
        call, callers = pending.pop()
        if not isinstance(call, func.CallOp) or call.parent is None:
            continue
        callee = functions.get(name := call.callee.string_value())
        if callee is None or len(callee.body.blocks) != 1 or name in callers:
            continue
        copies: dict[SSAValue, SSAValue] = dict(zip(callee.args, call.arguments, strict=True))
        *ops, end = callee.body.ops
        for op in ops:
            call.parent.insert_op_before(copy := op.clone(copies), call)
            pending.append((copy, callers | {name}))
        room -= len(ops)
        replace(call, *(copies[value] for value in end.operands))

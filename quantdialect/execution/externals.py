"""Python callables that stand for the functions that a module only declares."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from quantdialect.builder.shapes import element_of
from quantdialect.execution.arguments import from_engine, to_engine
from quantdialect.frontends.marks import custom_code, input_signs, result_signs
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import op_error, printable, shorten

Externals = Mapping[str, Callable[..., Any]]
"""A callable for each declared function, by its name or by that of its TFLite custom op."""


def external_calls(
    module: ModuleOp, declarations: Mapping[str, func.FuncOp], externals: Externals
) -> dict[Operation, Callable[..., list[Array]]]:
    """Gives what each call to a declared function runs. `declarations` are not yet lowered."""
    calls: dict[Operation, Callable[..., list[Array]]] = {}
    for op in module.walk():
        if isinstance(op, func.CallOp) and (name := op.callee.string_value()) in declarations:
            key = name if name in externals else custom_code(declarations[name]) or name
            if not callable(externals.get(key)):
                raise op_error(
                    op,
                    f"cannot run: {op.callee} has no body; give Program a callable for it, as in "
                    f"externals={{{shorten(repr(key), 100)}: ...}}, or compile to C and link one",
                )
            calls[op] = partial(_call, op, declarations[name], externals[key])
    return calls


def _call(
    op: func.CallOp, declaration: func.FuncOp, function: Callable[..., Any], *operands: Array
) -> list[Array]:
    arguments: list[Array] = []
    for array, type, sign in zip(operands, op.operand_types, input_signs(declaration), strict=True):
        # Later layers may read the same array, and weights serve every call.
        arguments.append(view := from_engine(array, element_of(type), sign is False).view())
        view.flags.writeable = False
    try:
        returned: Any = function(*arguments)
    except Exception as error:
        cause = shorten(printable(repr(error)))
        raise op_error(op, f"failed: the callable for {op.callee} raised {cause}") from error
    return _results(op, declaration, returned)


def _results(op: func.CallOp, declaration: func.FuncOp, returned: Any) -> list[Array]:
    is_several = len(op.results) != 1 and isinstance(returned, tuple | list)
    given: list[Any] = [] if returned is None else [*returned] if is_several else [returned]
    if len(given) != len(op.results):
        counts = f"{len(given)} results, but it is declared with {len(op.results)}"
        raise op_error(op, f"failed: the callable for {op.callee} gave {counts}")
    results: list[Array] = []
    expected = zip(given, op.result_types, result_signs(declaration), strict=True)
    for number, (value, type, sign) in enumerate(expected):
        try:
            # A copy, since the callable may use its array again.
            results.append(np.array(to_engine(value, type, sign)))
        except ValueError as error:
            subject = f"result {number} of the callable for {op.callee}"
            declared = declaration.function_type.outputs.data[number]
            raise op_error(op, f"failed: {subject} {error}, but must be {declared}") from None
    return results

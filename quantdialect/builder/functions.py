"""Finding the function to run, and those that it calls."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr

from quantdialect.support.diagnostics import QuantError, op_error, shorten


def choose_function(module: ModuleOp, name: str | None) -> func.FuncOp:
    """Finds the function to run, by a plain name or a path such as `outer::inner::main`."""
    defined = [op for op in module.walk() if isinstance(op, func.FuncOp) and not op.is_declaration]
    if not defined:
        raise QuantError("there is no function to run")
    wanted = (name or "main").replace("::@", "::").removeprefix("@")
    matches = [f for f in defined if _path_of(f, module) == wanted] or [
        f for f in defined if f.sym_name.data == wanted
    ]
    if name is None and not matches:
        matches = [f for f in defined if f.sym_visibility != StringAttr("private")] or defined
    if len(matches) == 1:
        return matches[0]
    listed = shorten(", ".join(_path_of(function, module) for function in matches or defined))
    if matches:
        raise QuantError(f"there are several functions, so name the one to run: {listed}")
    raise QuantError(f"there is no function @{wanted}; the functions are {listed}")


def _path_of(function: func.FuncOp, root: ModuleOp) -> str:
    path, parent = function.sym_name.data, function.parent_op()
    while parent is not None and parent is not root:
        if isinstance(name := parent.get_attr_or_prop("sym_name"), StringAttr):
            path = f"{name.data}::{path}"
        parent = parent.parent_op()
    return path


def reachable_copies(entry: func.FuncOp) -> dict[str, func.FuncOp]:
    """Copies `entry`, and then all that it calls. A call names a function of the same module."""
    siblings = entry.parent.ops if entry.parent else [entry]
    functions = {op.sym_name.data: op for op in siblings if isinstance(op, func.FuncOp)}
    copies: dict[str, func.FuncOp] = {}
    pending = [entry.sym_name.data]
    while pending:
        if (name := pending.pop()) in copies:
            continue
        copies[name] = functions[name].clone()
        for call in copies[name].walk():
            if isinstance(call, func.CallOp):
                if (callee := call.callee.string_value()) not in functions:
                    raise op_error(call, f"calls {call.callee}, which is not in this module")
                pending.append(callee)
    return copies

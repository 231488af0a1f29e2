"""The function to run, with its callees, in a module of its own."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnregisteredOp
from xdsl.ir import SSAValue

from quantdialect.api.arguments import to_engine
from quantdialect.api.loading import Path, load, make_context
from quantdialect.builder.rewriting import defining_op
from quantdialect.builder.shapes import element_of
from quantdialect.builder.structured import Structured
from quantdialect.dialect import PackOp, QuantizeOp, StorageCastOp
from quantdialect.dialect.types import StoredType
from quantdialect.frontends.marks import UNSIGNED_MARK
from quantdialect.passes import FuseQuantOpsPass, ImportQuantOpsPass, QuantToArithPass
from quantdialect.support.diagnostics import QuantError, op_error, shorten
from quantdialect.support.elements import Array, optional_dtype


class Entry:
    def __init__(self, source: ModuleOp | Path, name: str | None):
        module = source if isinstance(source, ModuleOp) else load(source)
        everything = {op.sym_name.data: op for op in module.walk() if isinstance(op, func.FuncOp)}
        name = _choose(everything, name)
        self.functions = _reachable_copies(everything, name)
        self.function = self.functions[name]
        self.module = ModuleOp(list(self.functions.values()))
        self.ctx = make_context(allow_unregistered=True)
        ImportQuantOpsPass().apply(self.ctx, self.module)
        for op in self.module.walk():
            is_unknown = isinstance(op, UnregisteredOp) and Structured.of(op) is None
            if is_unknown and (not op.results or op.results[0].first_use):
                raise op_error(op, "cannot run, since it has no lowering to standard dialects")
        self.unsigned = _unsigned_results(self.function)

    def lower(self, fuse: bool = False) -> None:
        if fuse:
            FuseQuantOpsPass().apply(self.ctx, self.module)
        QuantToArithPass().apply(self.ctx, self.module)
        signature = self.function.function_type
        for type in (*signature.inputs, *signature.outputs):
            if optional_dtype(element_of(type)) is None:
                raise op_error(self.function, f"cannot run, since no array holds a {type}")

    def checked_arguments(self, given: Sequence[Any]) -> list[Array]:
        types, name = self.function.function_type.inputs.data, self.function.sym_name.data
        if len(given) != len(types):
            plural = "" if len(types) == 1 else "s"
            raise QuantError(f"@{name} takes {len(types)} input{plural}, but got {len(given)}")
        arrays: list[Array] = []
        for number, (value, type) in enumerate(zip(given, types, strict=True)):
            try:
                arrays.append(to_engine(value, type))
            except ValueError as error:
                raise QuantError(f"input {number} {error}, but @{name} needs {type}") from None
        return arrays


def _choose(functions: dict[str, func.FuncOp], name: str | None) -> str:
    defined = [key for key, function in functions.items() if not function.is_declaration]
    public = [key for key in defined if functions[key].sym_visibility != StringAttr("private")]
    listed = shorten(", ".join(defined))
    if not defined:
        raise QuantError("there is no function to run")
    if name is None and "main" not in defined and len(public or defined) > 1:
        raise QuantError(f"there are several functions, so name the one to run: {listed}")
    if name is None:
        return "main" if "main" in defined else (public or defined)[0]
    if (name := name.removeprefix("@")) not in defined:
        raise QuantError(f"there is no function @{name}; the functions are {listed}")
    return name


def _reachable_copies(functions: dict[str, func.FuncOp], name: str) -> dict[str, func.FuncOp]:
    copies: dict[str, func.FuncOp] = {}
    pending = [name]
    while pending:
        if (name := pending.pop()) not in copies:
            copies[name] = functions[name].clone()
            calls = (op for op in copies[name].walk() if isinstance(op, func.CallOp))
            pending += [call.callee.string_value() for call in calls]
    return copies


def _unsigned_results(function: func.FuncOp) -> list[bool]:
    """Lowering forgets signedness, so it is noted first."""
    end = next((op for op in function.walk() if isinstance(op, func.ReturnOp)), None)
    if end is None:
        raise op_error(function, "never returns")
    marks = [UNSIGNED_MARK in attrs.data for attrs in function.res_attrs or ()]
    return [
        _is_unsigned(value) or marks[number : number + 1] == [True]
        for number, value in enumerate(end.operands)
    ]


def _is_unsigned(value: SSAValue) -> bool:
    while not isinstance(element := element_of(value.type), StoredType):
        op = defining_op(value)
        if not isinstance(op, StorageCastOp | tensor.CastOp):
            return isinstance(op, PackOp) or (
                isinstance(op, QuantizeOp) and not op.storage.is_signed
            )
        value = op.operands[0]
    return not element.is_signed

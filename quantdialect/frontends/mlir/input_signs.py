"""Marking the inputs that TensorFlow and StableHLO read as signed, before their ops are gone."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, Signedness, UnitAttr
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import live_ops
from quantdialect.frontends.marks import SIGNED_MARK
from quantdialect.frontends.mlir.importers import is_stablehlo
from quantdialect.support.diagnostics import op_name
from quantdialect.support.elements import is_integer


def mark_signed_inputs(module: ModuleOp) -> None:
    """Marks the signless inputs that these producers' ops read as signed, also in a callee."""
    functions = [op for op in live_ops(module, func.FuncOp) if not op.is_declaration]
    by_name = {function.sym_name.data: function for function in functions}
    passed_as: dict[SSAValue, list[SSAValue]] = {}
    for call in live_ops(module, func.CallOp):
        if callee := by_name.get(call.callee.string_value()):
            for operand, argument in zip(call.operands, callee.args, strict=False):
                passed_as.setdefault(argument, []).append(operand)
    pending: list[SSAValue] = [
        argument
        for function in functions
        for argument in function.args
        if _may_be_signed(argument) and any(_reads_sign(use.operation) for use in argument.uses)
    ]
    signed = set(pending)
    while pending:
        operands = passed_as.pop(pending.pop(), [])
        signed.update(operands)
        pending += operands
    for function in functions:
        flags = [argument in signed for argument in function.args]
        function.arg_attrs = with_mark(function.arg_attrs, SIGNED_MARK, flags)


def _may_be_signed(value: SSAValue) -> bool:
    element = element_of(value.type)
    if not is_integer(element):
        return False
    return element.signedness.data == Signedness.SIGNLESS and element.bitwidth > 1


def _reads_sign(op: Operation) -> bool:
    name = op_name(op)
    return name.startswith("tf.") or (is_stablehlo(op) and name != "stablehlo.bitcast_convert")


def with_mark(
    before: ArrayAttr[DictionaryAttr] | None, mark: str, flags: list[bool]
) -> ArrayAttr[DictionaryAttr] | None:
    """The attributes of a function's inputs or results, with `mark` on those that are flagged."""
    if not any(flags):
        return before
    return ArrayAttr(
        DictionaryAttr({**attributes.data, mark: UnitAttr()}) if flag else attributes
        for attributes, flag in zip(before or [DictionaryAttr({})] * len(flags), flags, strict=True)
    )

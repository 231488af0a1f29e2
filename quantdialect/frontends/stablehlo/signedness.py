"""From StableHLO's signed and unsigned integers to signless ones with marks."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerType, ModuleOp, UnitAttr, i1
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.analysis.dataflow import operands_of
from quantdialect.builder.editing import retype, retype_signature
from quantdialect.builder.shapes import element_of, with_element
from quantdialect.builder.values import defined_values, live_ops
from quantdialect.frontends.marks import SIGNED_MARK, UNSIGNED_MARK
from quantdialect.frontends.mlir.importers import is_stablehlo
from quantdialect.frontends.stablehlo.plain_types import is_unsigned, kind_of
from quantdialect.support.elements import is_integer


def is_signless(op: Operation) -> bool:
    return all(_signless(value.type) == value.type for value in (*operands_of(op), *op.results))


def _signless(type: Attribute) -> Attribute:
    element = element_of(type)
    return with_element(type, IntegerType(element.bitwidth)) if is_integer(element) else type


def make_signless(module: ModuleOp) -> None:
    """As IREE's lowering has them. A mark on each input and result says how to read it."""
    for op in live_ops(module, Operation):
        if isinstance(op, func.FuncOp):
            inputs, outputs = op.function_type.inputs, op.function_type.outputs
            op.arg_attrs = _marked(op.arg_attrs, UNSIGNED_MARK, [*map(is_unsigned, inputs)])
            op.res_attrs = _marked(op.res_attrs, UNSIGNED_MARK, [*map(is_unsigned, outputs)])
            retype_signature(op, _signless)
        for value in list(defined_values(op)):
            if (type := _signless(value.type)) != value.type:
                retype(value, type)


def mark_signed_inputs(function: func.FuncOp) -> None:
    """To StableHLO a signless integer is signed."""

    def is_signed(argument: SSAValue) -> bool:
        element, users = element_of(argument.type), (use.operation for use in argument.uses)
        is_signless = is_integer(element) and element != i1 and _signless(element) == element
        is_read = any(is_stablehlo(op) and kind_of(op) != "bitcast_convert" for op in users)
        return is_signless and is_read

    if not function.is_declaration:
        flags = [*map(is_signed, function.args)]
        function.arg_attrs = _marked(function.arg_attrs, SIGNED_MARK, flags)


def _marked(
    before: ArrayAttr[DictionaryAttr] | None, mark: str, flags: list[bool]
) -> ArrayAttr[DictionaryAttr] | None:
    if not any(flags):
        return before
    return ArrayAttr(
        DictionaryAttr({**attributes.data, mark: UnitAttr()}) if flag else attributes
        for attributes, flag in zip(before or [DictionaryAttr({})] * len(flags), flags, strict=True)
    )

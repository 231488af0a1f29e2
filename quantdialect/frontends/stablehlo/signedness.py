"""From StableHLO's signed and unsigned integers to signless ones with marks."""

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.ir import Attribute, Operation

from quantdialect.analysis.dataflow import operands_of
from quantdialect.builder.editing import retype, retype_signature
from quantdialect.builder.shapes import element_of, with_element
from quantdialect.builder.values import defined_values, live_ops
from quantdialect.frontends.marks import UNSIGNED_MARK
from quantdialect.frontends.mlir.input_signs import with_mark
from quantdialect.frontends.stablehlo.plain_types import is_unsigned
from quantdialect.support.elements import is_integer


def is_signless(op: Operation) -> bool:
    return all(_signless(value.type) == value.type for value in (*operands_of(op), *op.results))


def _signless(type: Attribute) -> Attribute:
    element = element_of(type)
    return with_element(type, IntegerType(element.bitwidth)) if is_integer(element) else type


def make_signless(module: ModuleOp) -> None:
    """Makes integers signless, as IREE's lowering has them, and marks how to read each port."""
    for op in live_ops(module, Operation):
        if isinstance(op, func.FuncOp):
            inputs, outputs = op.function_type.inputs, op.function_type.outputs
            op.arg_attrs = with_mark(op.arg_attrs, UNSIGNED_MARK, [*map(is_unsigned, inputs)])
            op.res_attrs = with_mark(op.res_attrs, UNSIGNED_MARK, [*map(is_unsigned, outputs)])
            retype_signature(op, _signless)
        for value in list(defined_values(op)):
            if (type := _signless(value.type)) != value.type:
                retype(value, type)

"""Ops of StableHLO that a lowering would get wrong, as other ops of StableHLO."""

import re
from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerType, Signedness, UnregisteredOp, bf16, f16, f32, f64, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, with_element
from quantdialect.passes.importers.stablehlo_types import kind_of, like
from quantdialect.support.diagnostics import op_name
from quantdialect.support.elements import is_integer

_PRODUCTS = {"convolution", "dot", "dot_general", "einsum"}
_FLOATS = {str(type): type for type in (f16, bf16, f32, f64)}
_BOOLEAN_SUMS = {"stablehlo.add": "stablehlo.or", "chlo.broadcast_add": "chlo.broadcast_or"}


class SpellOutTypes(RewritePattern):
    """
    IREE reads the unsigned operands of a product as signed, lets a sum of booleans wrap, and
    ignores a dot's algorithm.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if len(op.results) != 1 or len(op.operands) != 2:
            return
        emit, element = Emitter.before(op), element_of(op.results[0].type)
        if op_name(op) in _BOOLEAN_SUMS and element == i1:
            either = UnregisteredOp.with_name(_BOOLEAN_SUMS[op_name(op)]).create(
                operands=op.operands, result_types=op.result_types, properties=op.properties
            )
            either.attributes |= {n: a for n, a in op.attributes.items() if n != "op_name__"}
            rewriter.replace(op, [], [emit.value(either)])
        elif kind_of(op) in _PRODUCTS and (types := dot_algorithm(op) or _exact_types(op)):
            *factors, total = types
            operands = [_converted(emit, x, e) for x, e in zip(op.operands, factors, strict=True)]
            (result,) = like(emit, op, operands, [with_element(op.results[0].type, total)])
            for attributes in (result.op.properties, result.op.attributes):
                attributes.pop("algorithm", None)
            rewriter.replace(op, [], [_converted(emit, result, element)])


def dot_algorithm(op: Operation) -> Sequence[Attribute] | None:
    """The types that its operands are rounded to, and that of its sum."""
    fields = dict(re.findall(r"(\w+)\s*=\s*(\w+)", str(op.get_attr_or_prop("algorithm"))))
    names = "lhs_precision_type", "rhs_precision_type", "accumulation_type"
    counts = "lhs_component_count", "rhs_component_count", "num_primitive_operations"
    types = [_FLOATS[fields[name]] for name in names if fields.get(name) in _FLOATS]
    return types if len(types) == 3 and all(fields.get(n) == "1" for n in counts) else None


def _exact_types(op: Operation) -> Sequence[Attribute] | None:
    """With operands of the sum's own type, their signedness no longer matters."""
    *factors, total = (element_of(type) for type in (*op.operand_types, *op.result_types))
    if not any(map(_is_unsigned, (*factors, total))):
        return None
    return [IntegerType(64) if total == i1 else total] * 3


def _is_unsigned(element: Attribute) -> bool:
    return element == i1 or (is_integer(element) and element.signedness.data == Signedness.UNSIGNED)


def _converted(emit: Emitter, value: SSAValue, element: Attribute) -> SSAValue:
    if element_of(value.type) == element:
        return value
    convert = UnregisteredOp.with_name("stablehlo.convert")
    return emit.value(
        convert.create(operands=[value], result_types=[with_element(value.type, element)])
    )

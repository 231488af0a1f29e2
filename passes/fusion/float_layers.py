"""Telling an integer layer that was left in floats from what a model computes in floats."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.rewriting import all_ops, constant_value, defining_op
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of
from quantdialect.builder.structured import Structured
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp
from quantdialect.dialect.base import is_set
from quantdialect.passes._movement import moved_operands
from quantdialect.passes.fusion.linear import Forming, Unfusable
from quantdialect.passes.fusion.softmax import softmax_input
from quantdialect.support.elements import compact


def layers_left_in_floats(
    module: ModuleOp, forming: Forming, reasons: Mapping[Operation, str]
) -> Iterator[tuple[Operation, str]]:
    """An op of each such layer, with the reason. `reasons` are those that forming found."""
    dequantized: set[SSAValue] = set()
    for op in all_ops(module):
        if isinstance(op, DequantizeCastOp):
            if not is_set(op.keeps_floats):
                dequantized.add(op.result)
        elif isinstance(op, QuantizeCastOp):
            if not is_set(op.keeps_floats) and (layer := _layer(op.input, dequantized, forming)):
                causes = [reasons[each] for each in (*layer, op) if each in reasons]
                yield layer[0], causes[0] if causes else "no integer kernel computes it"
        elif dequantized.isdisjoint(op.operands) and not op.regions:
            continue
        elif moved := [source for source in moved_operands(op) if not _is_uniform(source)]:
            if dequantized.issuperset(moved):
                dequantized.update(op.results)
        elif _is_product_of(dequantized, op):
            yield op, reasons.get(op, "its sums are not quantized next")


def _is_product_of(dequantized: set[SSAValue], op: Operation) -> bool:
    loop = Structured.of(op)
    if loop is None or not loop.reductions or len(loop.inputs) != 2:
        return False
    multiplies = any(isinstance(inner, arith.MulfOp) for inner in loop.body.ops)
    return multiplies and dequantized.issuperset(loop.inputs)


def _is_uniform(value: SSAValue) -> bool:
    if isinstance(defining_op(value), tensor.EmptyOp):
        return True
    return (constant := constant_value(value)) is not None and compact(constant).size <= 1


def _layer(result: SSAValue, dequantized: set[SSAValue], forming: Forming) -> list[Operation]:
    """
    The ops that make `result` from dequantized tensors alone, last first, if they are a softmax or
    plain arithmetic with at most one sum. Float weights, a float input or a function such as a
    square root show that the model itself computes in floats.
    """
    with suppress(Unfusable):
        if softmax_input(result, forming)[0] in dequantized and (op := defining_op(result)):
            return [op]
    layer: dict[Operation, None] = {}
    pending, sums, reads_codes = [result], 0, False
    for value in pending:
        if value in dequantized:
            reads_codes = True
        elif not is_float_type(element_of(value.type)) or _is_uniform(value):
            continue
        elif (op := defining_op(value)) is None or not _is_plain_arithmetic(op):
            return []
        elif op not in layer:
            layer[op] = None
            sums += bool((loop := Structured.of(op)) and loop.reductions)
            if sums > 1:
                return []
            reads = (operand for inner in op.walk() for operand in inner.operands)
            pending += [operand for operand in reads if not op.is_ancestor(operand.owner)]
    return list(layer) if reads_codes else []


def _is_plain_arithmetic(op: Operation) -> bool:
    return (
        bool(op.operands)
        and op.name.startswith(("arith.", "linalg.", "tensor."))
        and not any(inner.name.startswith("math.") for inner in op.walk())
    )

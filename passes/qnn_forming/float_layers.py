"""Telling an integer layer that was left in floats from what a model computes in floats."""

from collections.abc import Iterator
from contextlib import suppress

from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.dataflow import operands_of
from quantdialect.analysis.mismatch import Mismatch
from quantdialect.analysis.moves import Move
from quantdialect.analysis.reductions import Extremum, Product, is_reduction, reduction_of
from quantdialect.analysis.softmax import softmax_of
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import all_ops, defining_op, live_ops
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp
from quantdialect.dialect.base import is_set
from quantdialect.passes.qnn_forming.stablehlo import has_stablehlo_order


def float_products(module: ModuleOp, *, behind_maxima: bool = False) -> Iterator[Operation]:
    """Finds the loops that sum products of two dequantized tensors."""
    dequantized = _dequantized(module, behind_maxima)
    for op in all_ops(module):
        if isinstance(found := reduction_of(op), Product) and dequantized >= {*found.loop.inputs}:
            yield op


def products_left_in_floats(module: ModuleOp) -> set[Operation]:
    """Finds the float products, less those whose quantizers ask for floats or their bits."""
    casts = live_ops(module, QuantizeCastOp)
    pending = [op.input for op in casts if is_set(op.keeps_floats) or has_stablehlo_order(op)]
    kept: set[Operation] = set()
    while pending:
        if (op := defining_op(pending.pop())) is not None and op not in kept:
            kept.add(op)
            pending += [value for value in operands_of(op) if is_float_type(element_of(value.type))]
    return set(float_products(module, behind_maxima=True)) - kept


def float_layers(module: ModuleOp) -> Iterator[list[Operation]]:
    """Finds the float ops of each layer between casts, last first, and then its `qcast`."""
    dequantized = _dequantized(module)
    for op in live_ops(module, QuantizeCastOp):
        if not is_set(op.keeps_floats) and (layer := _layer(op.input, dequantized)):
            yield [*layer, op]


def _dequantized(module: ModuleOp, behind_maxima: bool = False) -> set[SSAValue]:
    """Finds the results of `dcast`s and of moves of those, unless the model asks for the floats."""
    values: set[SSAValue] = set()
    for op in all_ops(module):
        if isinstance(op, DequantizeCastOp) and not is_set(op.keeps_floats):
            values.add(op.result)
        elif (op.regions or not values.isdisjoint(op.operands)) and (move := Move.of(op)):
            moved = [source for source in move.sources if not _is_filler(source)]
            if moved and values.issuperset(moved):
                values.update(op.results)
        elif behind_maxima and not values.isdisjoint(op.operands):
            # A max pool only picks among its elements too.
            is_pool = isinstance(found := reduction_of(op), Extremum) and found.is_maximum
            values.update(op.results if is_pool else ())
    return values


def _is_filler(value: SSAValue) -> bool:
    return isinstance(defining_op(value), tensor.EmptyOp) or splat_of(value) is not None


def _layer(result: SSAValue, dequantized: set[SSAValue]) -> list[Operation]:
    """
    Finds the ops that make `result` from dequantized tensors alone, last first, if they are a
    softmax or plain arithmetic with at most one sum, or a call, which hides what it computes. Float
    weights, a float input or a function such as a square root show that the model itself computes
    in floats.
    """
    with suppress(Mismatch):
        if softmax_of(result).input in dequantized and (op := defining_op(result)):
            return [op]
    layer: dict[Operation, None] = {}
    pending, sums, reads_codes = [result], 0, False
    for value in pending:
        if value in dequantized:
            reads_codes = True
        elif not is_float_type(element_of(value.type)) or _is_filler(value):
            continue
        elif (op := defining_op(value)) is None or not _is_plain_arithmetic(op):
            return []
        elif op not in layer:
            layer[op] = None
            sums += is_reduction(op)
            if sums > 1:
                return []
            pending += operands_of(op)
    return list(layer) if reads_codes else []


def _is_plain_arithmetic(op: Operation) -> bool:
    return (
        bool(op.operands)
        and op.name.startswith(("arith.", "linalg.", "tensor.", "func.call"))
        and not any(inner.name.startswith("math.") for inner in op.walk())
    )

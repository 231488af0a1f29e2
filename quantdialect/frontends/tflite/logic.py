"""Comparisons, logic, selection and casts."""

from functools import partial

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import f16, f32, i1, i32
from xdsl.ir import SSAValue

from quantdialect.builder.arithmetic import compare
from quantdialect.builder.broadcasting import broadcasting, mapped
from quantdialect.builder.emitter import Body, Emitter, whole
from quantdialect.builder.formulas import FormulaEmitter, apply_formula
from quantdialect.builder.movement import reshape
from quantdialect.builder.reductions import value_range
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.frontends.tflite.node import (
    Converter,
    Node,
    bare,
    is_quantized,
    one_grid,
    stored_type,
)
from quantdialect.semantics.codes import Codes
from quantdialect.semantics.runtimes.tflite_binary import widened
from quantdialect.support.elements import bit_width


def _comparison(relation: str, node: Node) -> SSAValue:
    inputs, type = node.broadcast_inputs(), node.tensor(0).type
    # LiteRT orders 16-bit codes as they are.
    is_scaled = type in ("INT8", "UINT8") or (type == "INT16" and relation in ("eq", "ne"))
    if is_scaled and any(map(is_quantized, inputs)):
        numbers = [_in_256ths(node, value) for value in inputs]
    elif _have_two_grids(*inputs) and node.mends("of int16 with two scales"):
        numbers = [node.reals(value) for value in inputs]
    else:
        numbers = [bare(node.emit, value) for value in inputs]

    def body(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
        return compare(emit, relation, a, b)

    return broadcasting(node.emit, body, *numbers, element=i1)


def _have_two_grids(a: SSAValue, b: SSAValue) -> bool:
    return is_quantized(a) and is_quantized(b) and element_of(a.type) != element_of(b.type)


def _in_256ths(node: Node, value: SSAValue) -> SSAValue:
    """Emits what a comparison sees of codes: their real values, with eight fraction bits."""
    emit, grid = node.emit, one_grid(element_of(value.type))
    low, high = (code - grid.zero_point for code in grid.storage.full_range)
    if grid.scale >= 1:
        # TFLite Micro stops, and LiteRT shifts by a negative count.
        node.lacks_kernel("scale of 1 or more in")
    if max(-low, high) * max(grid.scale, 1) >= 2**22:
        raise ValueError(f"it cannot compare the values of {grid} in 32 bits")

    def formula(emit: FormulaEmitter, code: SSAValue) -> SSAValue:
        return widened(emit, Codes(code, *grids_of(grid), low, high), 8, unit=1)

    return apply_formula(emit, emit.sizes(value), formula, whole(bare(emit, value)))


def _logical(body: Body, node: Node) -> SSAValue:
    return broadcasting(node.emit, body, *node.broadcast_inputs())


def _not(node: Node) -> SSAValue:
    return mapped(node.emit, node.input(0), lambda emit, x: emit.apply(arith.XOrIOp, x, 1))


def _select(node: Node) -> SSAValue:
    """The kernels pick codes, whatever their scales."""
    if node.tensor(0).type != "BOOL":
        raise ValueError(f"its condition must be BOOL, not {node.tensor(0).type}")
    if node.operator.kind == "SELECT_V2":
        values = [bare(node.emit, value) for value in node.broadcast_inputs(3)]
    else:
        values = [_condition_of_rows(node), node.codes(1), node.codes(2)]
    return broadcasting(node.emit, Emitter.select, *values, element=element_of(values[1].type))


def _condition_of_rows(node: Node) -> SSAValue:
    """Aligns the condition of a SELECT, which may have one entry for all, or one for each row."""
    condition, shape, other = shapes = [node.shape(number) for number in range(3)]
    if condition == shape == other or all(np.prod(each) == 1 for each in shapes):
        return node.input(0)
    if shape != other or condition not in ((), shape[:1]):
        raise ValueError(f"it cannot take the shapes {', '.join(str([*each]) for each in shapes)}")
    return reshape(node.emit, node.input(0), [*condition, *[1] * (len(shape) - len(condition))])


def _cast(node: Node) -> SSAValue:
    """The kernels convert codes, whatever their scales."""
    codes, to, source = node.codes(0), stored_type(node.output), node.tensor(0).type
    if "INT4" in (source, node.output.type) and to != f32:
        raise ValueError("it takes INT4 only to FLOAT32")
    if source == node.output.type:
        return codes

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        if to == i1:
            return compare(emit, "ne", x, 0)
        if is_float_type(x.type) and not is_float_type(to):
            return _saturated(node, emit, emit.convert(x, f32))
        is_signed = source not in ("UINT8", "BOOL")
        x = emit.convert(x, i32, is_signed) if bit_width(x.type) < 8 else x
        return emit.convert(emit.convert(x, f32 if to == f16 else to, is_signed), to)

    return mapped(node.emit, codes, body, to)


def _saturated(node: Node, emit: Emitter, x: SSAValue) -> SSAValue:
    """Truncates an f32 to the result's integers."""
    to, is_signed = stored_type(node.output), node.output.type != "UINT8"
    low, high = value_range(to, is_signed)
    # The highest integer may be no f32, but the one after it is.
    below = np.nextafter(np.float32(high + 1), np.float32(0)).item()
    integer = emit.convert(emit.clamp(x, low, below), to, is_signed)
    integer = emit.select(emit.compare("oge", x, high + 1), high, integer)
    return emit.select(
        emit.compare("uno", x, x), 0 if node.rules.casts_nan_to_zero else high, integer
    )


_RELATIONS = {
    "EQUAL": "eq",
    "NOT_EQUAL": "ne",
    "LESS": "lt",
    "LESS_EQUAL": "le",
    "GREATER": "gt",
    "GREATER_EQUAL": "ge",
}
COMPARISONS: dict[str, Converter] = {
    kind: partial(_comparison, relation) for kind, relation in _RELATIONS.items()
}
UNARY: dict[str, Converter] = {"LOGICAL_NOT": _not, "CAST": _cast}
CONVERTERS: dict[str, Converter] = {
    **COMPARISONS,
    "LOGICAL_AND": partial(_logical, Emitter.bit_and),
    "LOGICAL_OR": partial(_logical, Emitter.bit_or),
    **dict.fromkeys(("SELECT", "SELECT_V2"), _select),
    **UNARY,
}

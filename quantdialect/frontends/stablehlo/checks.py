"""The constraints of StableHLO's specification that no lowering would notice."""

import math
import re
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation

from quantdialect.builder.shapes import DYNAMIC, element_of, is_unranked, shape_of
from quantdialect.dialect import UniformQuantizedPerAxisType
from quantdialect.dialect.uniform import UniformType
from quantdialect.frontends.mlir.attributes import unknown_attribute
from quantdialect.frontends.mlir.importers import attribute, check_scale_counts
from quantdialect.frontends.stablehlo.ops import conv_layouts, integers_in
from quantdialect.frontends.stablehlo.plain_types import KEEP_THEIR_SCALES, is_unsigned, kind_of
from quantdialect.frontends.stablehlo.repairs import dot_algorithm
from quantdialect.support.diagnostics import op_name
from quantdialect.support.elements import is_integer


def check_types(op: Operation) -> None:
    """Refuses an op whose types contradict each other or its attributes."""
    check_scale_counts(op)
    if kind_of(op) in KEEP_THEIR_SCALES and op.operands and op.results:
        _check_scales_follow(op)
    if op_name(op).endswith("compare") and op.operands:
        _check_comparison(op)


def reason_to_leave(op: Operation) -> str | None:
    """Why a valid op has no one right result here."""
    if kind_of(op) == "rng":
        return "its numbers would be the same in every run"
    if kind_of(op) == "reduce_precision" and attribute(op, "mantissa_bits", 0) == 0:
        return "it is lowered only for one or more mantissa bits"
    if kind_of(op) == "einsum" and not _is_contraction(attribute(op, "einsum_config", "")):
        return "each of its letters must stand once in two or three of its terms"
    if any(integers_in(op, "window_reversal") or ()) and conv_layouts(op) is None:
        return "it reverses its window, and its 'dimension_numbers' are in the raw syntax"
    if "PACKED_NIBBLE" in str(op.get_attr_or_prop("precision_config")):
        return "its operands are packed nibbles"
    if op.get_attr_or_prop("algorithm") is not None and dot_algorithm(op) is None:
        return "its algorithm is not one product of f16, bf16, f32 or f64"
    elements = [element_of(type) for type in (*op.operand_types, *op.result_types)]
    is_quantized = any(isinstance(element, UniformType) for element in elements)
    if kind_of(op) == "convert" and is_quantized and any(map(is_integer, elements)):
        return "it could mean the codes or the real values; bitcast_convert gives the codes"
    return unknown_attribute(op)


def _is_contraction(equation: str) -> bool:
    terms = re.split(",|->", equation.replace(" ", ""))
    letters = "".join(terms)
    is_plain = len(terms) == 3 and all(len({*term}) == len(term) for term in terms)
    return is_plain and all(letters.count(letter) > 1 for letter in letters)


def _check_scales_follow(op: Operation) -> None:
    source, result = op.operands[0].type, op.results[0].type
    before, after = element_of(source), element_of(result)
    if isinstance(before, UniformQuantizedPerAxisType) and isinstance(after, type(before)):
        tables = (
            (before.scale_array, after.scale_array),
            (
                before.zero_point_array,
                after.zero_point_array,
            ),
        )
        follows = (
            (before.storage, before.expressed_type) == (after.storage, after.expressed_type)
            and all(np.array_equal(a, b) or (a.size == 1 and (a == b).all()) for a, b in tables)
            and not (is_unranked(source) or is_unranked(result))
            and _is_same_axis(op, before.quantized_dimension, after.quantized_dimension)
        )
    else:
        follows = before == after or not any(isinstance(e, UniformType) for e in (before, after))
    if not follows:
        raise ValueError(f"each element must keep its scale, but {source} becomes {result}")


def _is_same_axis(op: Operation, before: int, after: int) -> bool:
    if kind_of(op) == "transpose":
        return (integers_in(op, "permutation") or [])[after : after + 1] == [before]
    if kind_of(op) in ("broadcast_in_dim", "dynamic_broadcast_in_dim"):
        return (integers_in(op, "broadcast_dimensions") or [])[before : before + 1] == [after]
    source, result = shape_of(op.operands[0].type), shape_of(op.results[0].type)
    # Both have as many elements, so one side of the axis tells where it is.
    sides = (source[:before], result[:after]), (source[before + 1 :], result[after + 1 :])
    return source[before] == result[after] and any(_hold_as_many(*side) for side in sides)


def _hold_as_many(a: Sequence[int], b: Sequence[int]) -> bool:
    return DYNAMIC not in (*a, *b) and math.prod(a) == math.prod(b)


def _check_comparison(op: Operation) -> None:
    stated = re.search(r"\b(UN)?SIGNED\b", str(op.get_attr_or_prop("compare_type")))
    element = element_of(op.operands[0].type)
    if (
        stated
        and is_integer(element)
        and bool(stated[1]) != (element == i1 or is_unsigned(element))
    ):
        raise ValueError(f"its compare_type is {stated[0]}, but its operands are {element}")

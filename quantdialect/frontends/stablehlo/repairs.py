"""Ops of StableHLO that a lowering would get wrong, as other ops of StableHLO."""

import re
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import (
    DenseArrayBase,
    TensorType,
    UnregisteredOp,
    bf16,
    f16,
    f32,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, with_element
from quantdialect.frontends.stablehlo.ops import conv_layouts, integers_in
from quantdialect.frontends.stablehlo.plain_types import REDUCTIONS, is_unsigned, kind_of, like
from quantdialect.support.diagnostics import blame, op_name
from quantdialect.support.elements import bit_width
from quantdialect.text.dense import dense_from_array

_PRODUCTS = {"convolution", "dot", "dot_general", "einsum"}
_FLOATS = {str(type): type for type in (f16, bf16, f32, f64)}
_BOOLEAN_SUMS = {"stablehlo.add": "stablehlo.or", "chlo.broadcast_add": "chlo.broadcast_or"}
_INDEX_OPERANDS = {
    **dict.fromkeys(("gather", "dynamic_gather", "torch_index_select"), slice(1, 2)),
    "dynamic_slice": slice(1, None),
    "dynamic_update_slice": slice(2, None),
}


class RepairOps(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not op.results or len(op.operands) < 2:
            return
        emit = Emitter.before(op)
        with blame(op, "cannot be imported"):
            if kind_of(op) == "convolution":
                _reverse_filter(emit, op)
            if places := _INDEX_OPERANDS.get(kind_of(op) or ""):
                for number in range(len(op.operands))[places]:
                    op.operands[number] = _signed_index(emit, op.operands[number])
            if kind_of(op) in REDUCTIONS and op.regions and op.regions[0].blocks:
                _promote_inputs(emit, op)
            elif op_name(op) in _BOOLEAN_SUMS and element_of(op.results[0].type) == i1:
                rewriter.replace(op, [], [_either(emit, op)])
            elif kind_of(op) in _PRODUCTS and (types := dot_algorithm(op) or _exact_types(op)):
                rewriter.replace(op, [], [_product_in(emit, op, types)])


def _reverse_filter(emit: Emitter, op: Operation) -> None:
    """Reverses the filter, since IREE forgets a depthwise convolution's `window_reversal`."""
    flags: list[int] = integers_in(op, "window_reversal") or []
    if any(flags) and (layouts := conv_layouts(op)) is not None:
        axes = [layouts[1].index(str(number)) for number, flag in enumerate(flags) if flag]
        filter, dimensions = op.operands[1], DenseArrayBase.from_list(i64, axes)
        op.operands[1] = _new(
            emit, "stablehlo.reverse", [filter], filter.type, dimensions=dimensions
        )
        _remove(op, "window_reversal")


def _signed_index(emit: Emitter, index: SSAValue) -> SSAValue:
    """Makes an index signed, since IREE may clamp a large unsigned one to the wrong end."""
    if not is_unsigned(element := element_of(index.type)):
        return index
    if bit_width(element) == 64:
        low, high = (
            _new(emit, "stablehlo.constant", [], TensorType(element, []), value=bound)
            for bound in (dense_from_array(np.array(n, np.int64), element) for n in (0, 2**63 - 1))
        )
        index = _new(emit, "stablehlo.clamp", [low, index, high], index.type)
    return _converted(emit, index, i64)


def _promote_inputs(emit: Emitter, op: Operation) -> None:
    """The body of a reduction may have wider types than its inputs."""
    types = op.regions[0].blocks[0].arg_types
    if len(types) != len(op.operands):
        raise ValueError(f"its body must have {len(op.operands)} arguments, not {len(types)}")
    pairs = zip(op.operands, types, strict=True)
    op.operands = [_converted(emit, value, element_of(type)) for value, type in pairs]


def _either(emit: Emitter, op: Operation) -> SSAValue:
    """The sum of two booleans is their `or`, and IREE would let it wrap."""
    axes = op.get_attr_or_prop("broadcast_dimensions")
    properties = {} if axes is None else {"broadcast_dimensions": axes}
    return _new(emit, _BOOLEAN_SUMS[op_name(op)], op.operands, op.results[0].type, **properties)


def _product_in(emit: Emitter, op: Operation, types: Sequence[Attribute]) -> SSAValue:
    """Repeats a product in `types`, which are those of the two factors and the sum."""
    (*factors, total), declared = types, op.results[0].type
    operands = [_converted(emit, x, type) for x, type in zip(op.operands, factors, strict=True)]
    (result,) = like(emit, op, operands, [with_element(declared, total)])
    _remove(result.op, "algorithm")
    return _converted(emit, result, element_of(declared))


def dot_algorithm(op: Operation) -> Sequence[Attribute] | None:
    """The types that its operands are rounded to, and that of its sum."""
    fields = dict(re.findall(r"(\w+)\s*=\s*(\w+)", str(op.get_attr_or_prop("algorithm"))))
    names = "lhs_precision_type", "rhs_precision_type", "accumulation_type"
    counts = "lhs_component_count", "rhs_component_count", "num_primitive_operations"
    types = [_FLOATS[fields[name]] for name in names if fields.get(name) in _FLOATS]
    return types if len(types) == 3 and all(fields.get(n) == "1" for n in counts) else None


def _exact_types(op: Operation) -> Sequence[Attribute] | None:
    """Chooses the sum's type for unsigned factors, which IREE would widen as signed ones."""
    *factors, total = (element_of(type) for type in (*op.operand_types, *op.result_types))
    if not any(element == i1 or is_unsigned(element) for element in (*factors, total)):
        return None
    return [i64 if total == i1 else total] * 3


def _converted(emit: Emitter, value: SSAValue, element: Attribute) -> SSAValue:
    if element_of(value.type) == element:
        return value
    return _new(emit, "stablehlo.convert", [value], with_element(value.type, element))


def _new(
    emit: Emitter, name: str, operands: Sequence[SSAValue], type: Attribute, **properties: Attribute
) -> SSAValue:
    kind = UnregisteredOp.with_name(name)
    return emit.value(kind.create(operands=operands, result_types=[type], properties=properties))


def _remove(op: Operation, name: str) -> None:
    op.properties.pop(name, None)
    op.attributes.pop(name, None)

"""StableHLO's ops on quantized types, as casts around the same ops on plain ones."""

from collections.abc import Sequence

from xdsl.dialects.builtin import Signedness, TensorType
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from quantdialect.builder.broadcasting import converted
from quantdialect.builder.editing import retype
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.reductions import promoted
from quantdialect.builder.shapes import element_of, with_element
from quantdialect.builder.values import defined_values
from quantdialect.dialect import StorageCastOp, UniformQuantizedType
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.uniform import UniformType
from quantdialect.frontends.mlir import casts
from quantdialect.params.rounding import Kernel, Rounding
from quantdialect.rewriting.casts import codes_of
from quantdialect.support.diagnostics import blame, op_name
from quantdialect.support.elements import is_integer

KEEP_THEIR_SCALES = {"transpose", "reshape", "dynamic_reshape", "broadcast_in_dim"} | {
    "dynamic_broadcast_in_dim",
}
"""The specification has the result's parameters follow the elements."""
_ONLY_MOVE = {"slice", "dynamic_slice", "dynamic_update_slice", "real_dynamic_slice", "reverse"} | {
    "gather",
    "concatenate",
    "pad",
    "select",
}
REDUCTIONS = {"reduce", "reduce_window"}
_SUMS = {"convolution", "dynamic_conv", "dot_general", "einsum", "unary_einsum"} | {
    "batch_norm_training",
    "batch_norm_grad",
}
_PASS_TYPES_ON = {"constant", "return", "custom_call", "composite", "tuple", "get_tuple_element"}


def kind_of(op: Operation) -> str | None:
    """The name of an op of StableHLO, without its dialect."""
    dialect, _, kind = op_name(op).partition(".")
    return kind if dialect == "stablehlo" else None


class UsePlainTypes(RewritePattern):
    """
    An op on quantized types means dequantize, the float op, and quantize. One that only moves
    elements works on the codes. A sum of 16-bit floats is also widened here.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        kind = kind_of(op)
        if kind is None or kind in _PASS_TYPES_ON:
            return
        elements = {element_of(type) for type in (*op.operand_types, *op.result_types)}
        quantized = [element for element in elements if isinstance(element, UniformType)]
        is_one_grid = len(quantized) == 1 and isinstance(quantized[0], UniformQuantizedType)
        emit = Emitter.before(op)
        with blame(op, "cannot be imported"):
            if kind in REDUCTIONS:
                results = _plain_reduction(emit, op)
            elif not quantized or op.regions:
                return
            elif kind in (*KEEP_THEIR_SCALES, "bitcast_convert") or (
                kind in _ONLY_MOVE and is_one_grid
            ):
                results = _on_codes(emit, op)
            else:
                results = _on_floats(emit, op)
        if results is not None:
            rewriter.replace(op, [], results)


class WidenSums(RewritePattern):
    """Does in f32 an op that IREE would lower to a sum in a narrower float."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        is_narrow = any(_widened(type) != type for type in op.result_types)
        if not is_narrow or not (kind_of(op) in _SUMS or _has_adding_body(op)):
            return
        emit = Emitter.before(op)
        with blame(op, "cannot be imported"):
            operands = [converted(emit, x, promoted(element_of(x.type))) for x in op.operands]
            wide = op.clone()
            wide.operands = operands
            for inner in list(emit.insert(wide).walk()):
                for value in list(defined_values(inner)):
                    retype(value, _widened(value.type))
            pairs = zip(wide.results, op.result_types, strict=True)
            results = [converted(emit, total, element_of(type)) for total, type in pairs]
        rewriter.replace(op, [], results)


def _widened(type: Attribute) -> Attribute:
    return with_element(type, promoted(element_of(type)))


def _has_adding_body(op: Operation) -> bool:
    """Constants, outer values and bit patterns would tie a body to its narrow type."""
    if kind_of(op) not in REDUCTIONS:
        return False
    steps = [step for region in op.regions for step in region.walk()]
    kinds = {kind_of(step) for step in steps}
    is_closed = all(op.is_ancestor(value.owner) for step in steps for value in step.operands)
    return is_closed and "add" in kinds and not kinds & {"constant", "bitcast_convert", None}


def is_unsigned(type: Attribute) -> bool:
    element = element_of(type)
    return is_integer(element) and element.signedness.data == Signedness.UNSIGNED


def like(
    emit: Emitter,
    op: Operation,
    operands: Sequence[SSAValue],
    types: Sequence[Attribute],
    regions: Sequence[Region] = (),
) -> Sequence[OpResult]:
    """The same op with the same attributes, on other operands."""
    copy = type(op).create(
        operands=operands,
        result_types=types,
        properties=dict(op.properties),
        attributes=dict(op.attributes),
        regions=regions,
    )
    return emit.insert(copy).results


def _is_quantized(type: Attribute) -> bool:
    return isinstance(element_of(type), UniformType)


def _on_codes(emit: Emitter, op: Operation) -> list[SSAValue]:
    operands = [codes_of(emit, x) if _is_quantized(x.type) else x for x in op.operands]
    results = like(emit, op, operands, [storage_of(type) for type in op.result_types])
    return [
        emit.value(StorageCastOp(codes, type)) if _is_quantized(type) else codes
        for codes, type in zip(results, op.result_types, strict=True)
    ]


def _real_type(type: Attribute) -> Attribute:
    element = element_of(type)
    return with_element(type, element.expressed_type) if isinstance(element, UniformType) else type


def _real(emit: Emitter, value: SSAValue) -> SSAValue:
    return casts.dequantize(emit, value, Kernel.STABLEHLO) if _is_quantized(value.type) else value


def _as_element(emit: Emitter, value: SSAValue, element: Attribute) -> SSAValue:
    if element_of(value.type) == element or not isinstance(element, UniformType):
        return converted(emit, value, element)
    return casts.quantize(emit, value, element, Rounding.NEAREST_EVEN, Kernel.STABLEHLO)


def _on_floats(emit: Emitter, op: Operation) -> list[SSAValue]:
    operands = [_real(emit, operand) for operand in op.operands]
    results = like(emit, op, operands, [_real_type(type) for type in op.result_types])
    return [
        _as_element(emit, real, element_of(type))
        for real, type in zip(results, op.result_types, strict=True)
    ]


def _plain_reduction(emit: Emitter, op: Operation) -> list[SSAValue] | None:
    """Reduces in floats, since on one grid a sum or an extreme needs no rounding until its end."""
    body = op.regions[0].first_block if len(op.regions) == len(op.results) == 1 else None
    if body is None or len(body.ops) != 2 or len(body.args) != 2:
        return None
    step, end = body.ops
    is_one_step = {*step.operands} == {*body.args} and [*end.operands] == [*step.results]
    if not is_one_step or kind_of(step) not in ("add", "maximum", "minimum"):
        return None
    running = element_of(body.args[0].type)
    real = _real_type(running)
    wide = promoted(real) if kind_of(step) == "add" else real
    if wide == running:
        return None
    operands = [_real(emit, _as_element(emit, operand, running)) for operand in op.operands]
    scalar = TensorType(wide, [])
    inner = emit.inside(block := Block(arg_types=[scalar, scalar]))
    like(inner, end, like(inner, step, block.args, [scalar]), [])
    (declared,) = op.result_types
    widened = [converted(emit, operand, wide) for operand in operands]
    (total,) = like(emit, op, widened, [with_element(declared, wide)], [Region(block)])
    return [_as_element(emit, converted(emit, total, real), element_of(declared))]

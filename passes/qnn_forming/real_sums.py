"""An integer sum of products whose result stays float."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp, f32, f64
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import constant_codes
from quantdialect.builder.broadcasting import broadcasting
from quantdialect.builder.editing import erase_unused
from quantdialect.builder.editing import replace as replace_op
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.values import defining_op, live_ops
from quantdialect.dialect import DequantizeCastOp, StorageCastOp
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.qnn import ConvOp
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.dialect.uniform import UniformType
from quantdialect.params import Rounding
from quantdialect.params.floats import F32, all_normal
from quantdialect.passes.qnn_forming.rescaling import product_behind
from quantdialect.passes.qnn_forming.sums import AffineSum, ScaledTensor, Unfusable
from quantdialect.passes.qnn_forming.terms import as_codes, scale_tolerance, tensor_of
from quantdialect.passes.qnn_lowering.operands import each
from quantdialect.passes.quant_lowering.folding import evaluate_op
from quantdialect.rewriting.casts import codes_of
from quantdialect.semantics.codes import Codes
from quantdialect.semantics.runtimes.onnxruntime import real_sum


def real_sums(emit: Emitter, linear: AffineSum, like: SSAValue, runtime: str | None) -> SSAValue:
    """Emits the floats that the runtime makes of `linear`, in the type of `like`."""
    floats = _own if runtime is None else _as_onnxruntime
    return emit.as_type(floats(emit, linear, like), like.type)


def fold_biases(module: ModuleOp) -> None:
    """Dequantizes the 32-bit constants that are added to floats. Their floats are no larger."""
    for op in live_ops(module, DequantizeCastOp):
        element, codes = element_of(op.input.type), constant_codes(op.input)
        is_wide = isinstance(element, UniformType) and element.storage.bits == 32
        if is_wide and codes is not None and codes.size == max(codes.shape, default=0):
            values = evaluate_op(op, [codes], Rounding.NEAREST_EVEN)
            floats = Emitter.before(op).tensor_constant(values, element_of(op.result.type))
            op.result.replace_all_uses_with(floats)
            erase_unused([op.result])


def share_sums(
    earlier: Mapping[Operation, Operation], later: Mapping[Operation, Operation]
) -> None:
    """
    Reads the sums of each later product off an earlier one for the same loop, less its bias. A
    layer that feeds both a quantizer and a float residual is then computed once.
    """
    twins = {loop: op for op, loop in earlier.items() if op.parent is not None}
    for op, loop in later.items():
        if op.parent is None or (twin := twins.get(loop)) is None or not _has_sums_of(twin, op):
            continue
        emit = Emitter.before(op)
        sums = codes_of(emit, twin.results[0])
        if len(twin.operands) > 2:
            bias, rank = twin.operands[2], len(shape_of(sums.type))
            behind = rank - 1 - twin.layout.index("C") if isinstance(twin, ConvOp) else 0
            bias = emit.expand(bias, [[*emit.sizes(bias), *[1] * behind]]) if behind else bias
            sums = broadcasting(emit, Emitter.sub, sums, bias)
        for reader in [use.operation for use in op.results[0].uses]:
            if isinstance(reader, tensor.DimOp):
                reader.operands[0] = twin.results[0]
            else:
                replace_op(reader, sums)


def _has_sums_of(twin: Operation, op: Operation) -> bool:
    readers = (use.operation for use in op.results[0].uses)
    return (
        twin.operand_types[:2] == op.operand_types
        and storage_of(twin.result_types[0]) == storage_of(op.result_types[0])
        and all(isinstance(reader, StorageCastOp | tensor.DimOp) for reader in readers)
    )


def _own(emit: Emitter, linear: AffineSum, like: SSAValue) -> SSAValue:
    """Emits `sum * scale + bias` in f32, or in f64 if the result or the scale needs that."""
    terms, offset = linear.without_constant_terms()
    if len(terms) != 1 or linear.is_clamped:
        raise Unfusable("its sums neither start from a constant nor are quantized next")
    (term,), element = terms, element_of(like.type)
    precision = f32 if element != f64 and all_normal(np.abs(term.scale), F32) else f64

    def formula(emit: FormulaEmitter, total: Codes) -> SSAValue:
        real = emit.mul(total.centered(emit, precision), emit.table(total.scale, precision))
        if offset.any():
            real = emit.add(real, emit.table(offset, precision))
        return emit.convert(real, element)

    return each(emit, formula, as_codes(term, tensor_of(emit, term, emit.sizes(like))))


def _as_onnxruntime(emit: Emitter, linear: AffineSum, like: SSAValue) -> SSAValue:
    terms, offset = linear.without_constant_terms()
    product = product_behind(_before_grouping(terms[0])) if len(terms) == 1 else None
    if product is None or linear.is_clamped or terms[0].expressed != f32:
        raise Unfusable("only a product in f32 has a kernel whose result stays float")
    if any(grids_of(factor.type).storage.bits != 8 for factor in product.operands[:2]):
        raise Unfusable("a kernel whose result stays float takes 8 bits")
    (term,) = terms
    bias = np.rint(offset / term.scale.astype(np.float32))
    if not np.allclose(bias * term.scale, offset, rtol=scale_tolerance(term), atol=0):
        raise Unfusable("its bias is no whole number of the sums' steps")
    biased = replace(term, zero_point=-bias.astype(np.int64))
    return each(emit, real_sum, as_codes(biased, tensor_of(emit, term, emit.sizes(like))))


def _before_grouping(term: ScaledTensor) -> ScaledTensor:
    """The term with the sums of a grouped convolution as that gives them, with one channel axis."""
    split = defining_op(term.codes) if isinstance(term.codes, SSAValue) else None
    return replace(term, codes=split.src) if isinstance(split, tensor.ExpandShapeOp) else term

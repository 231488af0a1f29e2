"""An integer matrix product whose result stays float."""

from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.dialect.qnn import MatmulOp
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.passes.qnn_forming.rescaling import product_behind
from quantdialect.passes.qnn_forming.sums import AffineSum, Unfusable
from quantdialect.passes.qnn_forming.terms import as_codes, scale_tolerance, tensor_of
from quantdialect.passes.qnn_lowering.operands import each
from quantdialect.semantics.runtimes.onnxruntime import real_sum


def real_sums(emit: Emitter, linear: AffineSum, like: SSAValue) -> SSAValue:
    """Emits the floats that ONNX Runtime makes of `linear`, in the type of `like`."""
    terms, offset = linear.without_constant_terms()
    product = product_behind(terms[0]) if len(terms) == 1 else None
    if not isinstance(product, MatmulOp) or linear.is_clamped or terms[0].expressed != f32:
        raise Unfusable("only a matrix product in f32 has a kernel whose result stays float")
    if any(grids_of(factor.type).storage.bits != 8 for factor in product.operands[:2]):
        raise Unfusable("a kernel whose result stays float takes 8 bits")
    (term,) = terms
    bias = np.rint(offset / term.scale.astype(np.float32))
    if not np.allclose(bias * term.scale, offset, rtol=scale_tolerance(term), atol=0):
        raise Unfusable("its bias is no whole number of the sums' steps")
    biased = replace(term, zero_point=-bias.astype(np.int64))
    codes = as_codes(biased, tensor_of(emit, term, emit.sizes(like)))
    return emit.as_type(each(emit, real_sum, codes), like.type)

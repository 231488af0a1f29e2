"""Where terms come from, and the forms that ops need them in."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, Size, Table
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked, shape_of
from quantdialect.dialect import DequantizeCastOp
from quantdialect.dialect.uniform import UniformType
from quantdialect.passes._common import codes_of, constant_codes
from quantdialect.passes.fusion.linear import Linear, Term, Unfusable, compact, integer_type
from quantdialect.support.elements import Array, as_signed, as_unsigned, dtype_of, without_repeats


def parameters_of(value: SSAValue) -> tuple[UniformType, Array, Array]:
    """The type of a quantized value, and its scales and zero points along the value's axes."""
    quantized = element_of(value.type)
    if not isinstance(quantized, UniformType) or quantized.storage.float_format:
        raise Unfusable(f"{quantized} has no integer grid")
    if is_unranked(value.type) or not is_tensor(value.type):
        raise Unfusable(f"{value.type} is not a ranked tensor")
    blocks = quantized.blocks()
    shape = [blocks.get(axis, (1, 1))[0] for axis in range(len(shape_of(value.type)))]
    tables = [table.reshape(shape) for table in (quantized.scale_array, quantized.zero_point_array)]
    scale, zero_point = map(compact, tables)
    if np.abs(zero_point.astype(float)).max() > 2**32:
        raise Unfusable("its zero point is beyond 32 bits")
    for axis, (_, size) in blocks.items():
        scale, zero_point = (
            t.repeat(size, axis) if t.shape[axis] > 1 else t for t in (scale, zero_point)
        )
    return quantized, scale, zero_point


def from_dcast(emit: Emitter, op: DequantizeCastOp) -> Linear:
    quantized, scale, zero_point = parameters_of(op.input)
    storage, axes = quantized.storage, tuple(range(scale.ndim))
    codes = constant_codes(op.input)
    if codes is None or codes.size == 0:
        # The full range, since scast can put any code into a narrowed type.
        low, high = storage.full_range
        codes = codes_of(emit, op.input)
    else:
        codes = as_signed(codes) if storage.is_signed else as_unsigned(codes, storage.bits)
        low, high = int(without_repeats(codes).min()), int(without_repeats(codes).max())
    return Linear.of(Term(codes, axes, storage.is_signed, low, high, zero_point, scale))


def single_term(emit: Emitter, linear: Linear, sizes: Sequence[Size]) -> Term:
    """The one term that a sum consists of, with any clamp applied to its codes."""
    if not linear.terms:
        raise Unfusable("it has a float constant as an operand, which is not quantized")
    if len(linear.terms) > 1 or linear.offset.any():
        raise Unfusable("it reads a sum that is not quantized first")
    (term,) = linear.terms
    if not linear.is_clamped:
        return term
    if (linear.low, linear.high) != (0, math.inf) or (term.scale < 0).any():
        raise Unfusable("it reads a clamped value that is not quantized first")
    term = centered(emit, term, sizes)
    codes = term.tensor(emit, sizes)
    rectified = emit.elementwise(codes, element_of(codes.type), lambda emit, x: emit.max(x, 0))
    return replace(term, codes=rectified, low=0, high=max(term.high, 0))


def centered(emit: Emitter, term: Term, sizes: Sequence[Size]) -> Term:
    """An equal term with signed codes and no zero point."""
    rank, constant = term.rank, term.constant()
    if constant is not None:
        codes = without_repeats(constant).astype(np.int32 if constant.itemsize < 4 else np.int64)
        codes = codes - term.zero_point if term.zero_point.any() else codes
        low, high = int(codes.min()), int(codes.max())
        shape = np.broadcast_shapes(constant.shape, codes.shape)
        codes = np.broadcast_to(codes.astype(dtype_of(integer_type(low, high))), shape)
    elif term.is_signed and not term.zero_point.any():
        return replace(term, codes=term.tensor(emit, sizes), axes=tuple(range(rank)))
    else:
        low, high = term.centered_range
        type = integer_type(low, high)

        def body(emit: Emitter, code: SSAValue, zero_point: SSAValue | None) -> SSAValue:
            return term.centered(emit, code, zero_point, type)

        codes = emit.map(sizes, type, body, *term.operands(type))
    return Term(codes, tuple(range(rank)), True, low, high, np.zeros([1] * rank, int), term.scale)


def signed(emit: Emitter, term: Term, sizes: Sequence[Size]) -> Term:
    """An equal term with signed codes of the same width, which is what matmul kernels take."""
    codes, axes = term.tensor(emit, sizes), tuple(range(term.rank))
    if term.is_signed:
        return replace(term, codes=codes, axes=axes)
    type = element_of(codes.type)
    assert isinstance(type, IntegerType)
    half = 1 << (type.bitwidth - 1)
    sign_bit = Table(np.full([1] * term.rank, half), type)
    codes = emit.elementwise(
        codes, type, lambda emit, a, b: emit.apply(arith.XOrIOp, a, b), sign_bit
    )
    zero_point = term.zero_point - half
    return Term(codes, axes, True, term.low - half, term.high - half, zero_point, term.scale)

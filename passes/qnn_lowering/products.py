"""
Convolution and matmul.

sum((a - za) * (b - zb)) is sum(a * (b - zb)) - za * sum(b - zb). With constant weights b the last
term is a constant, which joins the bias in the zero point of the sums.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects import cf
from xdsl.dialects.builtin import IntegerType, i32, i64
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import read_codes
from quantdialect.builder.broadcasting import broadcasting
from quantdialect.builder.emitter import Emitter, Size, dynamic_sizes
from quantdialect.builder.matmul import matmul
from quantdialect.builder.movement import reshape
from quantdialect.builder.reductions import Accumulator
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of
from quantdialect.builder.windows import convolution
from quantdialect.dialect.base import is_set
from quantdialect.dialect.qnn import ConvOp, MatmulOp
from quantdialect.dialect.qnn.products import MAX_DYNAMIC_LENGTH, ProductOp
from quantdialect.dialect.qnn.types import SumStorage, grids_of
from quantdialect.dialect.types import StoredType
from quantdialect.params import Storage
from quantdialect.passes.qnn_lowering.operands import Lowering, centered
from quantdialect.rewriting.casts import codes_of
from quantdialect.semantics.codes import Codes, integer_type
from quantdialect.support.elements import compact, largest_absolute_sum, without_repeats


def lower_conv(lowering: Lowering, op: ConvOp) -> Codes:
    def convolve(image: Codes, filter: Codes, accumulator: Accumulator) -> SSAValue:
        return convolution(
            lowering.emit,
            image.value,
            filter.value,
            op.window,
            op.layout,
            op.filter_layout,
            accumulator,
            groups=op.groups,
            padding_value=image.zero_point.item(),
        )

    image = paddable(lowering.emit, lowering.codes(op.input))
    return _sums(lowering.emit, op, [image, lowering.codes(op.filter)], 1, convolve)


def lower_matmul(lowering: Lowering, op: MatmulOp) -> Codes:
    emit, factors = lowering.emit, [lowering.codes(op.lhs), lowering.codes(op.rhs)]
    flags = {"transpose_lhs": is_set(op.transpose_lhs), "transpose_rhs": is_set(op.transpose_rhs)}

    def multiply(lhs: Codes, rhs: Codes, accumulator: Accumulator) -> SSAValue:
        return matmul(emit, lhs.value, rhs.value, accumulator, **flags)

    weights = 0 if factors[1].constant is None else 1
    return _sums(emit, op, factors, weights, multiply)


def paddable(emit: Emitter, codes: Codes) -> Codes:
    """Emits equal codes, whose storage holds their one zero point."""
    lowest, highest = codes.storage.full_range
    fits = codes.zero_point.size == 1 and lowest <= codes.zero_point.item() <= highest
    return codes if fits else without_zero_point(emit, codes)


def without_zero_point(emit: Emitter, codes: Codes) -> Codes:
    """Emits equal codes with the zero point 0. Constants of under 8 bits keep their width."""
    if not codes.zero_point.any():
        return codes
    low, high = min(codes.low, 0), max(codes.high, 0)
    type, bits = integer_type(low, high), codes.storage.bits
    if codes.constant is not None and bits < 8 and max(-low - 1, high) < 1 << (bits - 1):
        type = IntegerType(bits)
    if codes.constant is not None and (bits >= 8 or type.bitwidth == bits):
        value = emit.tensor_constant(codes.constant, type)
    else:
        value = centered(emit, codes, type)
    storage = SumStorage.of(64) if type.bitwidth == 64 else Storage.signed(type.bitwidth)
    zero_point = np.zeros([1] * codes.zero_point.ndim, np.int64)
    return replace(codes, value=value, storage=storage, zero_point=zero_point)


def largest_code(codes: Codes) -> int:
    """Computes the largest magnitude of a code, with or without its zero point."""
    lowest, highest = codes.low + codes.zero_point.min(), codes.high + codes.zero_point.max()
    return max(
        -codes.low, codes.high, -int(lowest), int(highest), int(np.abs(codes.zero_point).max())
    )


def check_length(emit: Emitter, length: Size) -> Operation | None:
    """Emits the check that a sum of dynamic length is as short as its accumulator assumes."""
    if isinstance(length, int):
        return None
    is_short = emit.compare("ule", length, MAX_DYNAMIC_LENGTH)
    message = f"a sum of dynamic length has more than {MAX_DYNAMIC_LENGTH} terms"
    return emit.insert(cf.AssertOp(is_short, message))


def _sums(
    emit: Emitter,
    op: ProductOp,
    factors: list[Codes],
    weights: int,
    add_up: Callable[[Codes, Codes, Accumulator], SSAValue],
) -> Codes:
    """Emits the sums and their bias. `weights` says which factor may be constant."""
    declared, scale, zero_point = grids_of(op.result.type)
    a, b = factors[1 - weights], without_zero_point(emit, factors[weights])
    axes = op.summed_axes(weights)
    if b.constant is None or a.zero_point.size > 1:
        a = without_zero_point(emit, a)
    elif a.zero_point.any():
        zero_point = op.on_result(weights, b.constant.sum(axes, np.int64, keepdims=True))
        zero_point = zero_point * a.zero_point.item()

    largest = largest_code(a)
    reach = largest * _magnitude_of_sums(emit, b, axes)
    if reach >= 2**31 and b.constant is not None:
        # It takes a pass over the weights, but may show that 32 bits are enough.
        reach = largest * largest_absolute_sum(b.constant, axes)
    # Sums that are declared to have 32 bits wrap, but a partial one may need more.
    is_partial = zero_point.any() or len(op.operands) > 2
    type = i32 if reach < 2**31 or (declared.bits == 32 and not is_partial) else i64
    lhs, rhs = (a, b) if weights else (b, a)
    total = add_up(
        lhs, rhs, Accumulator.products(type, lhs.storage.is_signed, rhs.storage.is_signed)
    )
    low, high = max(-reach, declared.min), min(reach, declared.max)
    sums = Codes(total, declared, scale, compact(zero_point), low, high)
    return _with_bias(emit, op, sums) if len(op.operands) > 2 else sums


def _magnitude_of_sums(emit: Emitter, b: Codes, axes: Sequence[int]) -> int:
    """Computes a bound on sum(|b|) along `axes`."""
    length = emit.size_product([emit.size(b.value, axis) for axis in axes])
    check_length(emit, length)
    return max(-b.low, b.high) * (length if isinstance(length, int) else MAX_DYNAMIC_LENGTH)


def _with_bias(emit: Emitter, op: ProductOp, sums: Codes) -> Codes:
    bias, declared = op.operands[2], sums.storage
    shape, constant = op.bias_shape(shape_of(bias.type)), read_codes(bias)
    if constant is not None and constant.size:
        table = without_repeats(constant.reshape(shape)).astype(np.int64)
        low = max(sums.low + int(table.min()), declared.min)
        high = min(sums.high + int(table.max()), declared.max)
        return replace(sums, zero_point=compact(sums.zero_point - table), low=low, high=high)
    quantized, type = element_of(bias.type), IntegerType(declared.bits)
    is_signed = not isinstance(quantized, StoredType) or quantized.is_signed
    bias = codes_of(emit, bias) if isinstance(quantized, StoredType) else bias
    sizes = iter(dynamic_sizes(emit.sizes(bias)))
    bias = reshape(emit, bias, [next(sizes) if size == DYNAMIC else size for size in shape])

    def add(emit: Emitter, total: SSAValue, bias: SSAValue) -> SSAValue:
        return emit.add(total, emit.convert(bias, type, is_signed))

    total = broadcasting(emit, add, centered(emit, sums, type), bias)
    zero_point = np.zeros([1] * sums.scale.ndim, np.int64)
    return Codes(total, declared, sums.scale, zero_point, declared.min, declared.max)

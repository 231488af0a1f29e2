"""Dynamic quantization: grids that are found at run time, and sums of products of their codes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from onnx import TensorProto
from xdsl.dialects.builtin import f32, i8, i16, i32
from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import broadcasting, converted
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape
from quantdialect.builder.values import defining_op
from quantdialect.builder.windows import padded_image
from quantdialect.dialect.binding import mark_exact_only
from quantdialect.dialect.qnn import ConvOp, MatmulOp
from quantdialect.dialect.qnn.base import window_options
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.frontends.onnx.microsoft import microsoft_ops
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.frontends.onnx.tensors import Computed, Tensor, is_unsigned
from quantdialect.frontends.onnx.windows import layouts, sliding_window
from quantdialect.rewriting.casts import as_whole_numbers, codes_of
from quantdialect.rewriting.dynamic import quantize_dynamically
from quantdialect.support.arrays import Array
from quantdialect.support.runtime_registry import ONNXRUNTIME

_Size = TypeVar("_Size")


@dataclass(frozen=True)
class IntegerOperand:
    """8-bit codes, with a zero point that may be missing or known only at run time."""

    codes: Tensor
    zero_point: Tensor | None
    axis: int
    """Along which a vector of parameters lies, counted from the back as a negative number."""

    @staticmethod
    def of(node: Node, codes: int, zero_point: int, axis: int) -> "IntegerOperand":
        check_codes(node, codes, zero_point)
        return IntegerOperand(
            node.tensor(codes), node.tensor(zero_point) if node.has(zero_point) else None, axis
        )

    @property
    def is_signed(self) -> bool:
        return not is_unsigned(self.codes.data_type)

    @property
    def has_one_zero_point(self) -> bool:
        return self.zero_point is None or set(self.zero_point.shape) <= {1}

    def aligned(self, emit: Emitter, parameter: Tensor) -> SSAValue:
        """A scale or a zero point, in a shape that broadcasts to the codes."""
        value = parameter.value(emit)
        if set(parameter.shape) <= {1}:
            return reshape(emit, value, [])
        return reshape(emit, value, self._aligned(emit.sizes(value)))

    def _aligned(self, shape: Sequence[_Size]) -> list[_Size | int]:
        return [*shape, *[1] * (-self.axis - 1)] if len(shape) == 1 else list(shape)

    def centered_constant(self) -> Array | None:
        zero_point = np.zeros((), np.int16) if self.zero_point is None else self.zero_point.array()
        if zero_point is None or (codes := self.codes.array()) is None:
            return None
        shape = [] if self.has_one_zero_point else self._aligned(zero_point.shape)
        return np.subtract(
            codes, np.broadcast_to(zero_point.reshape(shape), codes.shape), dtype=np.int16
        )

    def centered(self, emit: Emitter) -> SSAValue:
        """Emits `codes - zero_point`, as i16."""
        codes = self.codes.value(emit)
        if self.zero_point is None:
            return converted(emit, codes, i16, self.is_signed)

        def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
            return emit.sub(*(emit.convert(x, i16, self.is_signed) for x in scalars))

        return broadcasting(emit, body, codes, self.aligned(emit, self.zero_point), element=i16)


def check_codes(node: Node, codes: int, zero_point: int) -> None:
    if node.data_type(codes) not in (TensorProto.INT8, TensorProto.UINT8):
        raise ValueError(f"its input {codes} must be int8 or uint8")
    if node.has(zero_point) and node.data_type(zero_point) != node.data_type(codes):
        raise ValueError(f"its input {zero_point} must have the type of its input {codes}")


def rescaled_here(result: SSAValue) -> SSAValue:
    """Marks a loop with ONNX Runtime's rescaling built in, so that no other runtime takes it."""
    if op := defining_op(result):
        mark_exact_only(
            op, "only ONNX Runtime has a kernel for its scales or its result", ONNXRUNTIME
        )
    return result


def _sums(
    emit: Emitter,
    a: IntegerOperand,
    b: IntegerOperand,
    product: Callable[[SSAValue, SSAValue, SSAValue | None], ProductOp],
    sums_of_weights: Callable[[Array], Array] | None,
) -> SSAValue:
    """
    sum((a - za) * (b - zb)), as plain i32. With constant weights the `qnn` op multiplies bytes. No
    type holds a za that is known only at run time, so za * sum(b - zb) is then subtracted after
    the op, and `product` gets za as a rank-0 tensor to pad with.
    """

    def add_up(lhs: SSAValue, rhs: SSAValue, late_zero: SSAValue | None = None) -> SSAValue:
        return codes_of(emit, emit.value(product(lhs, as_whole_numbers(emit, rhs), late_zero)))

    weights = b.centered_constant() if sums_of_weights and a.has_one_zero_point else None
    if weights is None or sums_of_weights is None:
        return add_up(as_whole_numbers(emit, a.centered(emit)), b.centered(emit))
    is_narrow = weights.min(initial=0) >= -128 and weights.max(initial=0) <= 127
    codes, constant = a.codes.value(emit), emit.tensor_constant(weights, i8 if is_narrow else i16)
    known = np.zeros((), int) if a.zero_point is None else a.zero_point.array()
    if known is not None:
        return add_up(as_whole_numbers(emit, codes, a.is_signed, known.item()), constant)
    assert a.zero_point is not None
    zero_point = a.aligned(emit, a.zero_point)
    total = add_up(as_whole_numbers(emit, codes, a.is_signed), constant, zero_point)

    def body(emit: Emitter, total: SSAValue, zero: SSAValue, weights: SSAValue) -> SSAValue:
        return emit.sub(total, emit.mul(emit.convert(zero, i32, a.is_signed), weights))

    table = emit.tensor_constant(sums_of_weights(weights), i32)
    return broadcasting(emit, body, total, zero_point, table)


def matmul_sums(emit: Emitter, a: IntegerOperand, b: IntegerOperand) -> SSAValue:
    def multiply(lhs: SSAValue, rhs: SSAValue, _: SSAValue | None) -> ProductOp:
        return MatmulOp(lhs, rhs)

    def column_sums(weights: Array) -> Array:
        return weights.sum(axis=0, dtype=np.int32)

    return _sums(emit, a, b, multiply, column_sums if len(b.codes.shape) == 2 else None)


def conv_sums(node: Node, image: IntegerOperand, filter: IntegerOperand) -> SSAValue:
    emit, rank = node.emit, node.rank
    window, groups = sliding_window(node, filter.codes.shape[2:]), node.attribute("group", 1)
    layout, filter_layout = layouts(rank)
    if not image.has_one_zero_point:
        raise ValueError("its input must have one zero point")

    def convolve(x: SSAValue, w: SSAValue, late_zero: SSAValue | None) -> ProductOp:
        options = window_options(window)
        if late_zero and any(axis.before or axis.after for axis in window):
            padded, _ = padded_image(
                emit, codes_of(emit, x), window, layout, emit.scalar(late_zero)
            )
            x, options["padding"] = as_whole_numbers(emit, padded, image.is_signed), []
        return ConvOp(x, w, layout=layout, filter_layout=filter_layout, groups=groups, **options)

    def filter_sums(weights: Array) -> Array:
        sums = weights.sum(axis=tuple(range(1, rank)), dtype=np.int32)
        return sums.reshape(-1, *[1] * (rank - 2))

    return _sums(emit, image, filter, convolve, filter_sums)


def _matmul_integer(node: Node) -> SSAValue:
    return matmul_sums(
        node.emit, IntegerOperand.of(node, 0, 2, -2), IntegerOperand.of(node, 1, 3, -1)
    )


def _conv_integer(node: Node) -> SSAValue:
    return conv_sums(
        node, IntegerOperand.of(node, 0, 2, -1), IntegerOperand.of(node, 1, 3, -node.rank)
    )


def _dynamic_quantize(node: Node) -> list[Tensor]:
    if node.element() != f32:
        raise ValueError(f"its input must be f32, not {node.element()}")
    op = quantize_dynamically(node.emit, node.input(0))
    return [
        Computed(op.result, TensorProto.UINT8),
        Computed(op.scale),
        Computed(op.zero_point, TensorProto.UINT8),
    ]


def _matmul_integer_to_float(node: Node) -> SSAValue:
    emit, a, b = node.emit, IntegerOperand.of(node, 0, 4, -2), IntegerOperand.of(node, 1, 5, -1)
    floats = [a.aligned(emit, node.tensor(2)), b.aligned(emit, node.tensor(3))]
    floats += [node.input(6)] if node.has(6) else []

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        total, a_scale, b_scale, *bias = (emit.convert(x, f32) for x in scalars)
        real = emit.mul(total, emit.mul(a_scale, b_scale))
        return emit.convert(emit.add(real, bias[0]) if bias else real, node.element(2))

    sums = matmul_sums(emit, a, b)
    return rescaled_here(broadcasting(emit, body, sums, *floats, element=node.element(2)))


def _dynamic_quantize_matmul(node: Node) -> SSAValue:
    codes, scale, zero_point = _dynamic_quantize(node)
    weights, weight_scale, *optional = node.tensor(1), node.tensor(2), *node.inputs[3:]
    inputs = [codes, weights, scale, weight_scale, zero_point, *optional]
    return _matmul_integer_to_float(replace(node, inputs=inputs))


CONVERTERS: dict[str, Converter] = {
    "DynamicQuantizeLinear": _dynamic_quantize,
    "MatMulInteger": _matmul_integer,
    "ConvInteger": _conv_integer,
    # ONNX Runtime's optimizer merges those with the scaling that follows them.
    **microsoft_ops(
        {
            "MatMulIntegerToFloat": _matmul_integer_to_float,
            "DynamicQuantizeMatMul": _dynamic_quantize_matmul,
        }
    ),
}

"""Matrix products and Einsum."""

from itertools import zip_longest

from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import broadcasting, converted
from quantdialect.builder.contraction import einsum
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.matmul import matmul
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import shape_of
from quantdialect.frontends.onnx.node import Converter, Node


def _matmul(node: Node) -> SSAValue:
    return converted(node.emit, matmul(node.emit, node.input(0), node.input(1)), node.element())


def _gemm(node: Node) -> SSAValue:
    emit, element = node.emit, node.element()
    alpha, beta = node.attribute("alpha", 1.0), node.attribute("beta", 1.0)
    if not is_float_type(element) and (alpha % 1 or beta % 1):
        raise ValueError("it scales integers by a fraction")
    product = matmul(
        emit,
        node.input(0),
        node.input(1),
        transpose_lhs=bool(node.attribute("transA", 0)),
        transpose_rhs=bool(node.attribute("transB", 0)),
    )

    def body(emit: Emitter, x: SSAValue, bias: SSAValue | None = None) -> SSAValue:
        x = x if alpha == 1 else emit.mul(x, alpha)
        if bias is not None:
            bias = emit.convert(bias, x.type)
            x = emit.add(x, bias if beta == 1 else emit.mul(bias, beta))
        return emit.convert(x, element)

    if node.has(2) and beta:
        pairs = zip_longest(reversed(node.shape(2)), reversed(shape_of(product.type)))
        if any(size is None or (size == 1 and (own or 0) > 1) for own, size in pairs):
            raise ValueError("its bias is larger than its product")
        return broadcasting(emit, body, product, node.input(2), element=element)
    if alpha == 1:
        return converted(emit, product, element)
    return emit.elementwise(product, element, body)


def _einsum(node: Node) -> SSAValue:
    return einsum(node.emit, node.attributes["equation"], node.all_inputs())


CONVERTERS: dict[str, Converter] = {"MatMul": _matmul, "Gemm": _gemm, "Einsum": _einsum}

"""Matrix products and Einsum."""

import string
from functools import reduce
from itertools import zip_longest

from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import broadcasting, converted
from quantdialect.builder.contraction import contraction
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.matmul import matmul
from quantdialect.builder.reductions import Accumulator, promoted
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
    emit, values = node.emit, node.all_inputs()
    ranks = [len(node.shape(number)) for number in range(len(values))]
    terms, result = _einsum_labels(node.attributes["equation"], ranks)
    loops = list(dict.fromkeys([*result, *(label for term in terms for label in term)]))
    numbers = [[*map(loops.index, term)] for term in terms]
    wide = promoted(node.element())

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        *factors, total = scalars
        return emit.add(total, reduce(emit.mul, [emit.convert(x, wide) for x in factors]))

    total = contraction(emit, values, numbers, len(result), Accumulator(wide, 0, body))
    return converted(emit, total, node.element())


def _einsum_labels(equation: str, ranks: list[int]) -> tuple[list[list[str]], list[str]]:
    """A label for each axis of the inputs and of the result. Those under `...` are numbered."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    letters = left.replace("...", "").replace(",", "")
    misfit = ValueError(f"its equation {equation!r} does not fit inputs of ranks {ranks}")
    if len(texts) != len(ranks) or not set(letters) <= set(string.ascii_letters):
        raise misfit

    def labels(text: str, hidden: int) -> list[str]:
        before, dots, after = text.partition("...")
        return [*before, *(str(n) for n in range(-hidden, 0) if dots), *after]

    counts = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks, strict=True)]
    terms = list(map(labels, texts, counts))
    if not arrow:
        right = "..." + "".join(sorted(a for a in letters if letters.count(a) == 1))
    result = labels(right, max(counts))
    known = {label for term in terms for label in term}
    if list(map(len, terms)) != ranks or len(known.intersection(result)) != len(result):
        raise misfit
    return terms, result


CONVERTERS: dict[str, Converter] = {"MatMul": _matmul, "Gemm": _gemm, "Einsum": _einsum}

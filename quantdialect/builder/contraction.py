"""Sums of products over any axes, as in `einsum`."""

import string
from collections.abc import Sequence
from functools import reduce

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr

from quantdialect.builder.broadcasting import broadcast_sizes, converted
from quantdialect.builder.emitter import Emitter, Indexed, Size, whole
from quantdialect.builder.reductions import Accumulator, promoted
from quantdialect.builder.shapes import element_of, shape_of


def contraction(
    emit: Emitter,
    factors: Sequence[SSAValue],
    loops: Sequence[Sequence[int]],
    rank: int,
    accumulator: Accumulator,
) -> SSAValue:
    """
    Emits one loop nest. `loops` numbers the loop of each axis of each factor: the first `rank` are
    the result's axes, and the others are summed, in their order. An axis of size 1 is broadcast.
    """
    axes = [
        list(zip(numbers, emit.sizes(factor), strict=True))
        for factor, numbers in zip(factors, loops, strict=True)
    ]
    sizes: dict[int, Size] = {}
    for loop, size in (pair for pairs in axes for pair in pairs):
        (sizes[loop],), _ = broadcast_sizes([sizes.get(loop, 1)], [size])
    first = AffineConstantExpr(0)
    inputs = [
        Indexed(factor, [first if size == 1 != sizes[loop] else loop for loop, size in pairs])
        for factor, pairs in zip(factors, axes, strict=True)
    ]
    shape = [sizes[loop] for loop in range(rank)]
    output = emit.filled(shape, accumulator.start, accumulator.element)
    return emit.loop(inputs, whole(output), accumulator.body, len(sizes))


def einsum(emit: Emitter, equation: str, values: Sequence[SSAValue]) -> SSAValue:
    """Emits NumPy's `einsum` of tensors of one element type."""
    terms, result = _einsum_labels(equation, [len(shape_of(value.type)) for value in values])
    loops = list(dict.fromkeys([*result, *(label for term in terms for label in term)]))
    numbers = [[*map(loops.index, term)] for term in terms]
    wide = promoted(element := element_of(values[0].type))

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        *factors, total = scalars
        return emit.add(total, reduce(emit.mul, [emit.convert(x, wide) for x in factors]))

    total = contraction(emit, values, numbers, len(result), Accumulator(wide, 0, body))
    return converted(emit, total, element)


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

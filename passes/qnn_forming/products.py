"""A loop that sums products, as `qnn.conv` or `qnn.matmul`."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from quantdialect.analysis.mismatch import Mismatch
from quantdialect.analysis.reductions import Product
from quantdialect.analysis.windows import SPATIAL_LETTERS, slides_of, sliding_axes
from quantdialect.builder.emitter import Emitter, Size
from quantdialect.builder.structured import Structured
from quantdialect.dialect.qnn import ConvOp, MatmulOp
from quantdialect.dialect.qnn.base import window_options
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.passes.qnn_forming.rescaling import accumulator_bounds
from quantdialect.passes.qnn_forming.sums import FormingState, ScaledTensor
from quantdialect.passes.qnn_forming.terms import arranged, sum_type_bits, typed, unstretched
from quantdialect.passes.qnn_forming.windows import windowed_image
from quantdialect.rewriting.casts import codes_of
from quantdialect.support.elements import largest_absolute_sum, without_offset

AxisLoops = list[int]
"""The loops that one axis stands for: none, one, or several that are merged."""


class ProductOperand(NamedTuple):
    """An input of the loop."""

    term: ScaledTensor
    sizes: Sequence[Size]
    loops: Sequence[int | None]
    """The loop that indexes each axis, if one does by itself."""

    def axes(self, loops: Sequence[int]) -> list[int]:
        return [self.loops.index(loop) for loop in loops if loop in self.loops]


def form_product(
    emit: Emitter,
    product: Product,
    factors: Sequence[ProductOperand],
    reach: int,
    forming: FormingState,
) -> tuple[SSAValue, tuple[int | None, ...], int]:
    """
    Emits the `qnn` op for a product's `lhs` and `rhs`. Gives its plain sums, the axis of the
    loop's result that each of their axes is, and a bound on them no worse than `reach`.
    Raises `Mismatch` or `VerifyException` if no op has such loops or such scales.
    """
    op, (lhs, rhs) = product.loop, factors
    for factor in factors:
        if any(factor.loops.count(loop) > 1 for loop in range(op.loops)):
            raise Mismatch  # It reads a diagonal.
    reach = _bound_from_weights(reach, op, lhs, rhs)
    width = sum_type_bits(-reach, reach), accumulator_bounds(-reach, reach)
    form = _conv if sliding_axes(op, product.lhs) else _matmul
    formed, layout = form(emit, product, lhs, rhs, width)
    codes = codes_of(emit, emit.value(formed))
    forming.products[formed] = op.op
    groups: list[list[Size]] = [
        [op.sizes[loop] for loop in loops] if len(loops) > 1 else [size]
        for loops, size in zip(layout, emit.sizes(codes), strict=True)
    ]
    results = op.loops_of(-1)
    axes = [
        results.index(loop) if loop is not None else None for g in layout for loop in g or [None]
    ]
    return emit.expand(codes, groups), tuple(axes), reach


def _bound_from_weights(
    reach: int, op: Structured, lhs: ProductOperand, rhs: ProductOperand
) -> int:
    """Bounds the sums by the constant weights themselves, if `reach` would need 64 bits."""
    weights, axes = rhs.term.constant(), rhs.axes(op.reductions)
    if reach < 2**31 or weights is None or len(axes) < len(op.reductions):
        return reach
    if any(weights.shape[axis] != rhs.sizes[axis] for axis in axes):
        return reach
    centered = without_offset(weights, rhs.term.zero_point)
    return lhs.term.magnitude * largest_absolute_sum(centered, axes)


Width = tuple[int, tuple[int, int] | None]


def _matmul(
    emit: Emitter, product: Product, lhs: ProductOperand, rhs: ProductOperand, width: Width
) -> tuple[ProductOp, list[AxisLoops]]:
    if not product.is_matmul:
        raise Mismatch
    rows, columns, summed = [*product.rows[-1:]], [*product.columns[-1:]], [*product.summed]
    results = [loop for loop in product.loop.loops_of(-1) if loop is not None]
    batches = [[loop] for loop in results if loop not in (*rows, *columns)]

    def operand(
        factor: ProductOperand, first: AxisLoops, second: AxisLoops
    ) -> tuple[SSAValue, bool]:
        leading, matrix = list(map(factor.axes, batches)), [factor.axes(first), factor.axes(second)]
        while leading and not leading[0]:
            leading.pop(0)
        is_transposed = all(matrix) and matrix[0] > matrix[1]
        groups = [*leading, *(reversed(matrix) if is_transposed else matrix)]
        return typed(emit, arranged(emit, factor.term, factor.sizes, groups)), is_transposed

    (a, transpose_lhs), (b, transpose_rhs) = (
        operand(lhs, rows, summed),
        operand(rhs, summed, columns),
    )
    bits, bounds = width
    matmul = MatmulOp(
        a, b, transpose_lhs=transpose_lhs, transpose_rhs=transpose_rhs, bits=bits, bounds=bounds
    )
    return matmul, [*batches, rows, columns]


def _conv(
    emit: Emitter, product: Product, image: ProductOperand, filter: ProductOperand, width: Width
) -> tuple[ProductOp, list[AxisLoops]]:
    op, along_axes = product.loop, slides_of(product.loop, product.lhs)
    slides = list(along_axes.values())
    batch, group = [*product.rows], [*product.batch]
    channel, output = [*product.summed], [*product.columns]
    offsets = [[] if slide.offset is None else [slide.offset] for slide in slides]
    roles = [batch, group, channel, output, *offsets, *([slide.position] for slide in slides)]
    if (
        sliding_axes(op, product.rhs)
        or len(slides) not in SPATIAL_LETTERS
        or max(map(len, roles)) > 1
        or sorted(loop for role in roles for loop in role) != list(range(op.loops))
        or not {loop for offset in offsets for loop in offset} <= {*filter.loops}
        or any(op.sizes[loop] < 1 for loop in (*group, *output))
    ):
        raise Mismatch  # One of its loops belongs to no convolution.

    letters = SPATIAL_LETTERS[len(slides)]
    image_axes = {"N": image.axes(batch), "C": image.axes(group + channel)}
    image_axes |= {letter: [axis] for letter, axis in zip(letters, along_axes, strict=True)}
    filter_axes = {"O": filter.axes(group + output), "I": filter.axes(channel)}
    filter_axes |= dict(zip(letters, map(filter.axes, offsets), strict=True))
    layout, filter_layout = _in_order(image_axes), _in_order(filter_axes)
    x = arranged(emit, image.term, image.sizes, [image_axes[letter] for letter in layout])
    taps = arranged(
        emit, filter.term, filter.sizes, [filter_axes[letter] for letter in filter_layout]
    )
    if x.zero_point.size > 1:
        raise Mismatch
    along = {layout.index(letter): slide for letter, slide in zip(letters, slides, strict=True)}
    source, window = windowed_image(emit, op, unstretched(emit, x), along, x.zero_point.item())
    bits, bounds = width
    conv = ConvOp(
        typed(emit, x, source),
        typed(emit, taps),
        layout=layout,
        filter_layout=filter_layout,
        **window_options(window),
        groups=op.sizes[group[0]] if group else 1,
        input_dilations=[axis.input_dilation for axis in window],
        bits=bits,
        bounds=bounds,
    )
    loops = {"N": batch, "C": group + output}
    loops |= {letter: [slide.position] for letter, slide in zip(letters, slides, strict=True)}
    return conv, [loops[letter] for letter in layout]


def _in_order(axes: dict[str, list[int]]) -> str:
    """Finds the layout that moves the fewest axes. One that is missing goes first."""
    return "".join(sorted(axes, key=lambda letter: min(axes[letter], default=-1)))

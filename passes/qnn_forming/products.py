"""A loop that sums products, as `qnn.conv` or `qnn.matmul`."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineMap
from xdsl.utils.exceptions import VerifyException

from quantdialect.analysis.windows import SPATIAL_LETTERS, Slide, loop_size, window_over
from quantdialect.builder.emitter import Emitter, Size
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.dialect.qnn import ConvOp, MatmulOp
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.passes.qnn_forming.linear import Term, Unfusable
from quantdialect.passes.qnn_forming.rescaling import accumulator_bounds
from quantdialect.passes.qnn_forming.terms import arranged, sum_type_bits, typed, unstretched
from quantdialect.rewriting.casts import codes_of
from quantdialect.support.elements import largest_absolute_sum, without_offset

Loops = list[int]
"""The loops that one axis stands for: none, one, or several that are merged."""


class Factor(NamedTuple):
    """An input of the loop."""

    term: Term
    sizes: Sequence[Size]
    map: AffineMap

    @property
    def axis_of(self) -> dict[int, int]:
        """For each loop that is an axis by itself."""
        loops = enumerate(map(plain_loop, self.map.results))
        return {loop: axis for axis, loop in loops if loop is not None}

    @property
    def sliding_axes(self) -> list[int]:
        return [
            axis
            for axis, index in enumerate(self.map.results)
            if plain_loop(index) is None and index != AffineConstantExpr(0)
        ]

    def axes(self, loops: Loops) -> list[int]:
        return [self.axis_of[loop] for loop in loops if loop in self.axis_of]


def form_product(
    emit: Emitter, op: Structured, factors: Sequence[Factor], reach: int
) -> tuple[SSAValue, tuple[int | None, ...], int]:
    """
    The plain sums, the axis of the loop's result that each of their axes is, and a bound on their
    magnitude no worse than `reach`.
    """
    results = [loop for index in op.maps[-1].results if (loop := plain_loop(index)) is not None]
    for factor in factors:
        if len(factor.axis_of) < sum(plain_loop(index) is not None for index in factor.map.results):
            raise Unfusable("it reads a diagonal")
    lhs, rhs = factors if not factors[1].sliding_axes else reversed(factors)
    reach = _tighter(reach, op, lhs, rhs)
    width = sum_type_bits(-reach, reach), accumulator_bounds(-reach, reach)
    try:
        form = _conv if lhs.sliding_axes else _matmul
        product, layout = form(emit, op, results, lhs, rhs, width)
    except VerifyException as error:
        raise Unfusable(str(error)) from None
    codes = codes_of(emit, emit.value(product))
    groups: list[list[Size]] = [
        [loop_size(op, loop) for loop in loops] if len(loops) > 1 else [size]
        for loops, size in zip(layout, emit.sizes(codes), strict=True)
    ]
    axes = [
        results.index(loop) if loop is not None else None for g in layout for loop in g or [None]
    ]
    return emit.expand(codes, groups), tuple(axes), reach


def _tighter(reach: int, op: Structured, lhs: Factor, rhs: Factor) -> int:
    """It takes a pass over the weights, but may show that 32 bits are enough."""
    weights, axes = rhs.term.constant(), rhs.axes(op.reductions)
    if reach < 2**31 or weights is None or len(axes) < len(op.reductions):
        return reach
    if any(weights.shape[axis] != rhs.sizes[axis] for axis in axes):
        return reach
    centered = without_offset(weights, rhs.term.zero_point)
    return lhs.term.magnitude * largest_absolute_sum(centered, axes)


Width = tuple[int, tuple[int, int] | None]


def _matmul(
    emit: Emitter, op: Structured, results: Loops, lhs: Factor, rhs: Factor, width: Width
) -> tuple[ProductOp, list[Loops]]:
    left, right, summed = lhs.axis_of.keys(), rhs.axis_of.keys(), op.reductions
    if not {*summed} <= left & right or not {*results} <= left | right:
        raise Unfusable("one of its loops belongs to no matrix product")
    rows = [loop for loop in results if loop not in right][-1:]
    columns = [loop for loop in results if loop not in left][-1:]
    batches = [[loop] for loop in results if loop not in (*rows, *columns)]

    def operand(factor: Factor, first: Loops, second: Loops) -> tuple[SSAValue, bool]:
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
    product = MatmulOp(
        a, b, transpose_lhs=transpose_lhs, transpose_rhs=transpose_rhs, bits=bits, bounds=bounds
    )
    return product, [*batches, rows, columns]


def _conv(
    emit: Emitter, op: Structured, results: Loops, image: Factor, filter: Factor, width: Width
) -> tuple[ProductOp, list[Loops]]:
    slides = [Slide.of(image.map.results[axis], op.reductions) for axis in image.sliding_axes]
    in_image, in_filter = image.axis_of.keys(), filter.axis_of.keys()
    batch = [loop for loop in in_image if loop in results and loop not in in_filter]
    group = [loop for loop in in_image if loop in results and loop in in_filter]
    channel = [loop for loop in in_image if loop not in results and loop in in_filter]
    output = [loop for loop in in_filter if loop in results and loop not in in_image]
    offsets = [[] if slide.offset is None else [slide.offset] for slide in slides]
    roles = [batch, group, channel, output, *offsets, *([slide.position] for slide in slides)]
    if (
        filter.sliding_axes
        or len(slides) not in SPATIAL_LETTERS
        or max(map(len, roles)) > 1
        or sorted(loop for role in roles for loop in role) != list(range(op.loops))
        or not {loop for offset in offsets for loop in offset} <= in_filter
        or any(loop_size(op, loop) < 1 for loop in (*group, *output))
    ):
        raise Unfusable("one of its loops belongs to no convolution")

    letters = SPATIAL_LETTERS[len(slides)]
    image_axes = {"N": image.axes(batch), "C": image.axes(group + channel)}
    image_axes |= {letter: [axis] for letter, axis in zip(letters, image.sliding_axes, strict=True)}
    filter_axes = {"O": filter.axes(group + output), "I": filter.axes(channel)}
    filter_axes |= dict(zip(letters, map(filter.axes, offsets), strict=True))
    layout, filter_layout = _in_order(image_axes), _in_order(filter_axes)
    x = arranged(emit, image.term, image.sizes, [image_axes[letter] for letter in layout])
    taps = arranged(
        emit, filter.term, filter.sizes, [filter_axes[letter] for letter in filter_layout]
    )
    if x.zero_point.size > 1:
        raise Unfusable("its input has several zero points")
    along = {layout.index(letter): slide for letter, slide in zip(letters, slides, strict=True)}
    source, window = window_over(emit, op, unstretched(emit, x), along, x.zero_point.item())
    bits, bounds = width
    product = ConvOp(
        typed(emit, x, source),
        typed(emit, taps),
        layout=layout,
        filter_layout=filter_layout,
        strides=[axis.stride for axis in window],
        dilations=[axis.dilation for axis in window],
        padding=[(axis.before, axis.after) for axis in window],
        groups=loop_size(op, group[0]) if group else 1,
        input_dilations=[axis.input_dilation for axis in window],
        bits=bits,
        bounds=bounds,
    )
    loops = {"N": batch, "C": group + output}
    loops |= {letter: [slide.position] for letter, slide in zip(letters, slides, strict=True)}
    return product, [loops[letter] for letter in layout]


def _in_order(axes: dict[str, list[int]]) -> str:
    """The layout that moves the fewest axes. One that is missing goes first."""
    return "".join(sorted(axes, key=lambda letter: min(axes[letter], default=-1)))

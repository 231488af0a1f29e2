"""A sum that becomes `qnn.mean` or `qnn.average_pool` if it is then divided by its count."""

import math
from functools import partial

from xdsl.ir import Attribute, SSAValue

from quantdialect.analysis.windows import SPATIAL_LETTERS, Slide, loop_size, window_over
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import shape_of
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.builder.windows import window_counts
from quantdialect.dialect.qnn import AveragePoolOp, MeanOp
from quantdialect.dialect.qnn.base import Rescaling
from quantdialect.passes.qnn_forming.linear import Origin, Unfusable
from quantdialect.passes.qnn_forming.products import Factor
from quantdialect.passes.qnn_forming.terms import typed
from quantdialect.support.elements import Array


def averages_of(emit: Emitter, op: Structured, input: Factor, scale: Array) -> tuple[Origin, ...]:
    """`scale` is that of the sums."""
    if any(loop_size(op, loop) < 1 for loop in op.reductions):
        return ()
    try:
        return _pools(emit, op, input, scale) if input.sliding_axes else _means(op, input, scale)
    except Unfusable:
        return ()


def _means(op: Structured, input: Factor, scale: Array) -> tuple[Origin, ...]:
    loops = [plain_loop(index) for index in input.map.results]
    kept = [loop for loop in loops if loop not in op.reductions]
    if kept != [plain_loop(index) for index in op.maps[-1].results] or len(loops) != op.loops:
        return ()

    def mean(emit: Emitter, type: Attribute, options: Rescaling) -> MeanOp:
        return MeanOp(typed(emit, input.term), type, axes=input.axes(op.reductions), **options)

    return (Origin(scale / math.prod(loop_size(op, loop) for loop in op.reductions), mean),)


def _pools(emit: Emitter, op: Structured, input: Factor, scale: Array) -> tuple[Origin, ...]:
    term, indices = input.term, input.map.results
    slides = {axis: Slide.of(indices[axis], op.reductions) for axis in input.sliding_axes}
    loops = [slides[a].position if a in slides else plain_loop(i) for a, i in enumerate(indices)]
    offsets = sorted(slide.offset for slide in slides.values() if slide.offset is not None)
    if (
        loops != [plain_loop(index) for index in op.maps[-1].results]
        or offsets != op.reductions
        or len(slides) not in SPATIAL_LETTERS
        or len(indices) != len(slides) + 2
        or term.scale.size * term.zero_point.size > 1
    ):
        return ()
    assert isinstance(term.codes, SSAValue)
    source, window = window_over(emit, op, term.codes, slides, term.zero_point.item())
    if any(axis.input_dilation > 1 for axis in window):
        return ()
    spatial, others = iter(SPATIAL_LETTERS[len(slides)]), iter("NC")
    layout = "".join(next(spatial if axis in slides else others) for axis in range(len(indices)))

    def pool(emit: Emitter, type: Attribute, options: Rescaling, counts_padding: bool):
        return AveragePoolOp(
            typed(emit, term, source),
            type,
            window=[axis.size for axis in window],
            layout=layout,
            strides=[axis.stride for axis in window],
            dilations=[axis.dilation for axis in window],
            padding=[(axis.before, axis.after) for axis in window],
            counts_padding=counts_padding,
            **options,
        )

    counts = window_counts(shape_of(source.type), window, layout)
    whole = Origin(
        scale / math.prod(axis.size for axis in window), partial(pool, counts_padding=True)
    )
    if not counts.all():
        return (whole,)
    return Origin(scale / counts, partial(pool, counts_padding=False)), whole

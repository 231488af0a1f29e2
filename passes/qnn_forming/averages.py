"""A sum that becomes `qnn.mean` or `qnn.average_pool` if it is then divided by its count."""

import math
from functools import partial

from xdsl.dialects import tensor
from xdsl.ir import Attribute, SSAValue

from quantdialect.analysis.mismatch import Mismatch
from quantdialect.analysis.reductions import Sum
from quantdialect.analysis.windows import Slide, pooling_layout, reduced_axes, slides_of
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import DYNAMIC, shape_of
from quantdialect.builder.windows import window_counts
from quantdialect.dialect.qnn import AveragePoolOp, MeanOp
from quantdialect.dialect.qnn.base import Rescaling, window_options
from quantdialect.passes.qnn_forming.sums import Candidate, ScaledTensor
from quantdialect.passes.qnn_forming.terms import typed
from quantdialect.passes.qnn_forming.windows import windowed_image
from quantdialect.support.arrays import Array


def averages_of(
    emit: Emitter, total: Sum, term: ScaledTensor, scale: Array
) -> tuple[Candidate, ...]:
    """Finds the ops that could average `term` as the loop sums it. `scale` is that of the sums."""
    op = total.loop
    if any(op.sizes[loop] < 1 for loop in op.reductions):
        return ()
    try:
        slides = slides_of(op, total.input)
        return _pools(emit, total, slides, term, scale) if slides else _means(total, term, scale)
    except Mismatch:
        return ()


def _means(total: Sum, term: ScaledTensor, scale: Array) -> tuple[Candidate, ...]:
    op, axes = total.loop, reduced_axes(total.loop, total.input)

    def mean(emit: Emitter, type: Attribute, options: Rescaling) -> MeanOp:
        return MeanOp(typed(emit, term), type, axes=axes, **options)

    count = math.prod(op.sizes[loop] for loop in op.reductions)
    return (Candidate(scale / count, mean, count),)


def _pools(
    emit: Emitter, total: Sum, slides: dict[int, Slide], term: ScaledTensor, scale: Array
) -> tuple[Candidate, ...]:
    op, layout = total.loop, pooling_layout(total.loop, total.input, slides)
    if term.scale.size * term.zero_point.size > 1:
        return ()
    assert isinstance(term.codes, SSAValue)
    source, window = windowed_image(emit, op, term.codes, slides, term.zero_point.item())
    if any(axis.input_dilation > 1 for axis in window):
        return ()

    def pool(emit: Emitter, type: Attribute, options: Rescaling, counts_padding: bool):
        return AveragePoolOp(
            typed(emit, term, source),
            type,
            window=[axis.size for axis in window],
            layout=layout,
            **window_options(window),
            counts_padding=counts_padding,
            **options,
        )

    counts = window_counts(shape_of(source.type), window, layout)
    size = math.prod(axis.size for axis in window)
    whole = Candidate(scale / size, partial(pool, counts_padding=True), size)
    # A dynamic image keeps its padding, which then counts.
    is_dynamic = any(shape_of(source.type)[axis] == DYNAMIC for axis in slides)
    if not counts.all() or (is_dynamic and isinstance(term.codes.owner, tensor.PadOp)):
        return (whole,)
    return Candidate(scale / counts, partial(pool, counts_padding=False), counts), whole

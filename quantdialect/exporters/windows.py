"""Loops that slide a window, as convolutions and poolings with their channels first."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from quantdialect.analysis.mismatch import Mismatch
from quantdialect.analysis.rearrangements import aligned, loop_extent, result_loops
from quantdialect.analysis.reductions import Product, reduction_of
from quantdialect.analysis.walk import Unwritable
from quantdialect.analysis.windows import Slide, bare_window, slides_of
from quantdialect.builder.reductions import value_range
from quantdialect.builder.shapes import DYNAMIC
from quantdialect.builder.structured import Structured
from quantdialect.builder.windows import WindowAxis
from quantdialect.exporters.scalars import with_sign
from quantdialect.exporters.steps import Length, Wire
from quantdialect.exporters.values import Wiring, bits_of

_POOLS = {"sum": "sum_pool", "greatest": "max_pool"}


def windowed(
    build: Wiring, loop: Structured, reduction: str, term: SSAValue, is_signed: bool | None
) -> Wire | None:
    """Reads the reduction of `term` over a window. None if the loop has no window."""
    product = found if isinstance(found := reduction_of(loop.op), Product) else None
    if product is None and term not in loop.body.args:
        return None
    number = product.lhs if product else loop.body.args.index(term)
    try:
        slides = slides_of(loop, number)
        if all(slide.offset is None for slide in slides.values()):
            return None
        window = list(bare_window(loop, slides).values())
    except Mismatch:
        return None
    image, loops = build.wire(loop.inputs[number]), loop.loops_of(number)
    image = image if is_signed is None else with_sign(build, image, is_signed, bits_of(term))
    others = [axis for axis in range(image.rank) if axis not in slides]
    if any(loops[axis] is None and image.shape[axis] != 1 for axis in others):
        raise Unwritable("its window slides over a part of a tensor")

    if product:
        channels = [loops.index(each) for each in (*product.batch, *product.summed)]
        made = [*product.batch, *product.columns]
    else:
        channels = others[1:]
        made = [each for axis in channels if (each := loops[axis]) is not None]
    batch = [axis for axis in others if axis not in channels]
    made[:0] = [each for axis in batch if (each := loops[axis]) is not None]
    made += [slide.position for slide in slides.values()]
    offsets = [slide.offset for slide in slides.values() if slide.offset is not None]
    is_complete = sorted([*offsets, *(product.summed if product else ())]) == loop.reductions
    if not is_complete or sorted(made) != sorted(order := result_loops(loop)):
        raise Unwritable("its window is not that of a convolution or a pooling")
    if not product and reduction not in _POOLS:
        raise Unwritable(f"the format has no pooling that takes the {reduction}")

    filler = 0 if reduction == "sum" else value_range(term.type, image.dtype.kind == "i")[0]
    x, window = _unpadded(_grouped(build, image, batch, channels, slides), window, filler)
    space = [axis.positions(size) for axis, size in zip(window, x.shape[2:], strict=True)]
    if product:
        weights = _filter(build, product, offsets, window)
        groups = build.product([loop.sizes[each] for each in product.batch])
        result = Wire(x.dtype, (x.shape[0], weights.shape[0], *space))
        y = build.add("conv", [x, weights], result, window=window, groups=groups)
    else:
        y = build.move(_POOLS[reduction], [x], (*x.shape[:2], *space), window=window)
    sizes = build.lengths([loop_extent(loop, each) for each in made])
    if DYNAMIC not in space:
        kept = [build.size(y, 0), build.size(y, 1), *sizes[-len(space) :]]
        is_cut = kept[2:] != space
        y = build.slice(y, [0] * y.rank, kept, [1] * y.rank) if is_cut else y
    y = y if len(batch) == 1 and len(made) == y.rank else build.reshape(y, sizes)
    return build.transpose(y, [*map(made.index, order)])


def _grouped(
    build: Wiring, x: Wire, batch: Sequence[int], channels: Sequence[int], slides: dict[int, Slide]
) -> Wire:
    """Gives the image one axis for its batch, one for its channels, and then its spatial ones."""
    sizes = build.sizes(x)
    merged: list[Length] = [build.product([sizes[n] for n in axes]) for axes in (batch, channels)]
    x = build.transpose(x, [*batch, *channels, *slides])
    is_merged = len(batch) == len(channels) == 1
    return x if is_merged else build.reshape(x, [*merged, *(sizes[axis] for axis in slides)])


def _unpadded(x: Wire, window: list[WindowAxis], filler: float) -> tuple[Wire, list[WindowAxis]]:
    """Takes a padding that changes no result into the window."""
    if (pad := x.made_by("pad")) is None or pad.inputs[1].number != filler:
        return x, window
    before, after = pad.options["before"], pad.options["after"]
    amounts = list(zip(before[2:], after[2:], window, strict=True))
    fits = all(isinstance(n, int) and 0 <= n < axis.size for *pair, axis in amounts for n in pair)
    if not fits or (*before[:2], *after[:2]) != (0, 0, 0, 0):
        return x, window
    return pad.inputs[0], [replace(axis, before=low, after=high) for low, high, axis in amounts]


def _filter(
    build: Wiring, product: Product, offsets: Sequence[int], window: Sequence[WindowAxis]
) -> Wire:
    loop, outputs = product.loop, (*product.batch, *product.columns)
    steps = aligned(loop, product.rhs, [*outputs, *product.summed, *offsets])
    weights = build.rearranged(loop.inputs[product.rhs], steps)
    if DYNAMIC in weights.shape:
        raise Unwritable("its filter has a dynamic size")
    counts = [build.product([loop.sizes[n] for n in each]) for each in (outputs, product.summed)]
    return build.reshape(weights, [*counts, *(axis.size for axis in window)])

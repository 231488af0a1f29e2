"""The image and the window that a `qnn` convolution or pool takes in the place of a loop."""

from collections.abc import Mapping

from xdsl.ir import SSAValue

from quantdialect.analysis.windows import Slide, bare_window, window_over
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.structured import Structured
from quantdialect.builder.windows import WindowAxis


def windowed_image(
    emit: Emitter, op: Structured, image: SSAValue, slides: Mapping[int, Slide], padding_code: int
) -> tuple[SSAValue, list[WindowAxis]]:
    """
    Reads the window. A dynamic image keeps its padding, and is cropped only if it has room for more
    windows than the loop reads, since a runtime may choose its kernel by the image's size.
    """
    if (found := window_over(op, image, slides, padding_code)) is not None:
        return found
    window, sizes = bare_window(op, slides), emit.sizes(image)
    for axis, slide in slides.items():
        count = emit.index(emit.size(op.outputs[0], op.loops_of(-1).index(slide.position)))
        longest = emit.add(emit.mul(count, slide.stride), window[axis].extent - 1)
        sizes[axis] = emit.min(longest, emit.index(sizes[axis]))
    return emit.corner(image, sizes), list(window.values())

"""The nodes whose bits in ONNX Runtime's default session are not reproduced, and why."""

from itertools import zip_longest

from xdsl.dialects.builtin import f32

from quantdialect.builder.shapes import element_of
from quantdialect.passes.qnn_forming.onnxruntime.graph import DEQUANTIZE, QUANTIZE, GraphNode
from quantdialect.passes.qnn_forming.onnxruntime.groups import KERNELS, LAYERS, sink, source

_PRODUCTS = (*LAYERS, "ConvTranspose", "Einsum")
# These round several times, in an order of the runtime's own.
_REGROUPED = ("Resize", "BatchNormalization")
_FOLDED_INTO_WEIGHTS = ("BatchNormalization", "Add", "Mul")
# The session moves no Transpose across these.
_FIX_THE_LAYOUT = (*_PRODUCTS, "Reshape", "Flatten", "Transpose")


def why_floats_differ(node: GraphNode) -> str | None:
    """Says why the last bits of a node that the session leaves in floats cannot be matched."""
    first, *others = node.inputs
    if not node.computes or not _is_dequantized(first):
        return None
    is_product = node.kind in _PRODUCTS and all(map(_is_dequantized, others[:1]))
    if node.kind in ("Conv", "ConvTranspose", "Gemm") and others and others[0].is_constant:
        is_product |= _is_quantized(node, _FOLDED_INTO_WEIGHTS)
    if not is_product and not _is_quantized(node):
        return None
    if element_of(node.result.type) != f32:
        return "the runtime computes it in f32, and leaves out some of the model's roundings"
    has_kernel = node.kind in (*LAYERS, *KERNELS)
    casts = [each for each in (*node.inputs, *node.users) if each.kind in (QUANTIZE, DEQUANTIZE)]
    if has_kernel and any(cast.cast_type is None for cast in casts):
        return "its scales are not all positive constants"
    if not (is_product or (node.sums and node.kind not in _PRODUCTS) or node.kind in _REGROUPED):
        return None
    if has_kernel and any(side and side.storage == "i8" for side in (source(first), sink(node))):
        return (
            "the runtime sums it in floats, as it does around int8 codes that have several readers "
            "or are the model's inputs or outputs, so quantize the activations to uint8"
        )
    return "the runtime computes it in floats, in an order of its own"


def why_layout_matters(node: GraphNode) -> str | None:
    """The session moves Transposes, the model's and those around each Conv, where that pays."""
    if node.kind == "Transpose" and _changes_the_grid(node):
        if "Transpose" in _neighbors(node, forward=True) | _neighbors(node, forward=False):
            return "the runtime may move it and merge the two grids around it, so make them equal"
    elif node.kind == "Add" and _repeats_its_first_input(node):
        is_kernel = sink(node) and all(map(source, node.inputs))
        if is_kernel and _neighbors(node, forward=False) & {"Transpose", "Conv"}:
            return "its ties depend on a layout that the runtime chooses, so swap its two inputs"
    return None


def _is_dequantized(node: GraphNode) -> bool:
    """Whether its elements come straight from codes, whatever the session sees."""
    while node.kind != DEQUANTIZE and node.inputs and not node.computes:
        node = node.inputs[0]
    return node.kind == DEQUANTIZE


def _is_quantized(node: GraphNode, through: tuple[str, ...] = ()) -> bool:
    """Whether its elements go straight into codes, or through nodes of these kinds."""

    def stops(user: GraphNode) -> bool:
        return user.kind == QUANTIZE or (user.computes and user.kind not in through)

    return any(user.kind == QUANTIZE for user in node.reached(stops, forward=True))


def _neighbors(node: GraphNode, forward: bool) -> set[str]:
    return {each.kind for each in node.reached(lambda n: n.kind in _FIX_THE_LAYOUT, forward)}


def _changes_the_grid(transpose: GraphNode) -> bool:
    before, after = source(transpose.inputs[0]), sink(transpose, passes_clamps=False)
    if before is None or after is None:
        return False
    return before.type != after.type and before.type.storage == after.type.storage


def _repeats_its_first_input(add: GraphNode) -> bool:
    """Whether it broadcasts along some axes but not all, so that the innermost one matters."""
    sizes = zip_longest(reversed(add.inputs[0].shape), reversed(add.shape), fillvalue=1)
    return len({own == 1 for own, size in sizes if size != 1}) == 2

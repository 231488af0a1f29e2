"""Notices when a pass moves the casts by which ONNX Runtime's session chooses its kernels."""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.ir import Attribute, Operation

from quantdialect.builder.values import all_ops
from quantdialect.dialect import QuantizeCastOp
from quantdialect.dialect.binding import mark_inexact
from quantdialect.passes.qnn_forming.onnxruntime.graph import GraphNode, read_graph
from quantdialect.passes.qnn_forming.onnxruntime.groups import (
    KERNELS,
    LAYERS,
    SessionLayer,
    before_padding,
    sink,
    source,
)
from quantdialect.passes.qnn_forming.onnxruntime.limits import why_layout_matters
from quantdialect.passes.qnn_forming.onnxruntime.rewrites import double_pairs
from quantdialect.support.runtime_registry import ONNXRUNTIME


@contextmanager
def watching_session_choices(module: Operation, pass_name: str) -> Generator[None]:
    """Marks as inexact each node that the session would treat differently after the block."""
    if not (nodes := read_graph(module)):
        yield
        return
    for node in nodes:
        # A Transpose may be rebuilt, and the cast after it keeps its attributes.
        if node.kind == "Transpose" and (cause := why_layout_matters(node)):
            mark_inexact(node.users[0].ops[0], cause, ONNXRUNTIME)
    choices, merges = _choices(nodes), _merges(module)
    yield
    new_choices, new_merges = _choices(read_graph(module)), _merges(module)
    cause = f"{pass_name} has moved the casts around it, so name the runtime before that pass"
    for op in all_ops(module):
        is_cast, place = isinstance(op, QuantizeCastOp), op.location
        is_remerged = is_cast and merges.get(place) != new_merges.get(place)
        if is_remerged or choices.get(op) != new_choices.get(op):
            mark_inexact(op, cause, ONNXRUNTIME)


def _choices(nodes: list[GraphNode]) -> dict[Operation, object]:
    """Maps the last op of each node that may get a kernel to all that decides which."""
    choices: dict[Operation, object] = {}
    for node in nodes:
        if node.kind in LAYERS and node.inputs:
            layer = SessionLayer.of(node)
            kernel = (sides, layer.may_give_floats) if (sides := layer.sides())[0] else None
            choices[node.ops[0]] = kernel, layer.rounding_block()
        elif node.kind in KERNELS:
            sides = [*(source(before_padding(input)) for input in node.inputs), sink(node)]
            choices[node.ops[0]] = sides if all(sides) else None
    return choices


def _merges(module: Operation) -> dict[Attribute, Attribute]:
    """Maps a quantizer's location to the type that merging would give it in place of its own."""
    return {
        second.location: type
        for first, second, type in double_pairs(module)
        if first.result.type != second.result.type
    }

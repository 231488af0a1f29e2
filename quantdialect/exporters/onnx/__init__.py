"""Writes steps as an ONNX model in QDQ form, which gives our bits in ONNX Runtime."""

from quantdialect.analysis.walk import Unwritable, Walk
from quantdialect.exporters.onnx import casts, floats, kernels, movement, products
from quantdialect.exporters.onnx.nodes import NodeWriter, StepWriter
from quantdialect.exporters.steps import StepGraph

__all__ = ["write_model"]

_WRITERS: dict[str, StepWriter] = {
    **casts.WRITERS,
    **floats.WRITERS,
    **kernels.WRITERS,
    **movement.WRITERS,
    **products.WRITERS,
}


def write_model(graph: StepGraph, walk: Walk, approximate: bool) -> bytes:
    writer = NodeWriter(graph, approximate)
    for step in graph.steps:
        with walk.writing(step.op):
            if (write := _WRITERS.get(step.kind)) is None:
                raise Unwritable(f"the format has no '{step.kind}'")
            writer.write(step, write)
    with walk.writing(walk.function):
        return writer.model().SerializeToString()

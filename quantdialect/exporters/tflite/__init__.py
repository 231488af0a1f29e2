"""Writes steps as a .tflite model, which gives our bits in TFLite Micro, LiteRT or XNNPACK."""

from collections.abc import Iterable, Mapping

from xdsl.dialects.builtin import DictionaryAttr

from quantdialect.analysis.walk import Unwritable, Walk
from quantdialect.builder.shapes import DYNAMIC
from quantdialect.exporters.steps import StepGraph
from quantdialect.exporters.tflite import floats, kernels, movement, products, windows
from quantdialect.exporters.tflite.file import file_of
from quantdialect.exporters.tflite.fusion import Written, fused
from quantdialect.exporters.tflite.hybrid import with_hybrid_layers
from quantdialect.exporters.tflite.operators import OperatorsOfStep, OperatorWriter, plain
from quantdialect.exporters.tflite.tensors import format_of
from quantdialect.frontends.marks import aliases_of, shape_flags
from quantdialect.frontends.tflite.model import check_runs
from quantdialect.frontends.tflite.reader import FileTensor, Graph
from quantdialect.support.diagnostics import location_name

__all__ = ["with_hybrid_layers", "write_model"]

_WRITERS: dict[str, OperatorsOfStep] = {
    **floats.WRITERS,
    **kernels.WRITERS,
    **movement.WRITERS,
    **products.WRITERS,
    **windows.WRITERS,
}
_LEAST_NAMED = (
    *("RESHAPE", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "PAD", "PADV2"),
    *("QUANTIZE", "DEQUANTIZE", "CAST", "MAXIMUM", "MINIMUM"),
)


def write_model(graph: StepGraph, walk: Walk, runtime: str, approximate: bool) -> bytes:
    function = walk.function
    with walk.writing(function):
        if any(DYNAMIC in x.shape for x in graph.inputs.values()):
            flags = shape_flags(dict(zip(graph.inputs, function.function_type.inputs, strict=True)))
            raise Unwritable(f"its inputs have dynamic sizes; fix them with {flags}")
        writer = OperatorWriter(graph, function, runtime, approximate)
    for step in graph.steps:
        with walk.writing(step.op):
            if DYNAMIC in step.result.shape:
                raise Unwritable("its size is known only at run time")
            if (operators := _WRITERS.get(step.kind)) is None:
                raise Unwritable(f"the format has no '{step.kind}'")
            writer.write(step, operators)
    with walk.writing(function):
        writer.op = function
        inputs = {name: writer.placed(x).tensor for name, x in graph.inputs.items()}
        outputs = _outputs(writer)
    written = fused(_needed(writer, outputs.values()), outputs.values())
    for operator, op in written:
        with walk.writing(op):
            if cause := check_runs(operator, runtime):
                writer.op = op
                writer.inexact(cause)
    signature = _signature(inputs, function.arg_attrs), _signature(outputs, function.res_attrs)
    operators = [operator for operator, _ in written]
    contents = Graph([*inputs.values()], [*outputs.values()], operators, *signature)
    names = _names(written, [*inputs.items(), *outputs.items()])
    with walk.writing(function):
        return file_of(contents, names, "serving_default" if graph.name == "main" else graph.name)


def _outputs(writer: OperatorWriter) -> dict[str, FileTensor]:
    """Gives each result in its own type and layout, as a tensor that is nothing else."""
    outputs: dict[str, FileTensor] = {}
    for name, y in writer.graph.outputs.items():
        tensor = writer.read(y, plain(y), format_of(y, plain(y)))
        is_taken = tensor not in writer.made or tensor in outputs.values()
        outputs[name] = writer.separate(tensor) if is_taken else tensor
    return outputs


def _needed(writer: OperatorWriter, outputs: Iterable[FileTensor]) -> Written:
    """Lists the operators that the outputs need, in order."""
    wanted: set[FileTensor | None] = set(outputs)
    for tensor, (operator, _) in reversed(writer.made.items()):
        wanted.update(operator.inputs if tensor in wanted else ())
    return [entry for tensor, entry in writer.made.items() if tensor in wanted]


def _signature(
    ports: Mapping[str, FileTensor], attributes: Iterable[DictionaryAttr] | None
) -> dict[str, FileTensor]:
    """Keeps the names that the ports had in a signature, if they came from one."""
    keys = {name: alias for alias, name in aliases_of(attributes, [*ports]).items()}
    return {keys.get(name, name): tensor for name, tensor in ports.items()}


def _names(written: Written, ports: list[tuple[str, FileTensor]]) -> dict[FileTensor, str]:
    """Names the ports, and the result of each layer's main operator after the layer."""
    layers: dict[str, FileTensor] = {}
    for is_main in (False, True):
        for operator, op in written:
            if is_main != (operator.kind in _LEAST_NAMED) and (name := location_name(op.location)):
                layers[name] = operator.outputs[0]
    taken = dict(ports)
    names = {tensor: name for name, tensor in layers.items() if name not in taken}
    return names | {tensor: name for name, tensor in ports}

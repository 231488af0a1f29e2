"""STABLEHLO_COMPOSITE, which stands for the operators of its decomposition."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from quantdialect.frontends.tflite.node import Converter, Node
from quantdialect.frontends.tflite.reader import FileTensor, Graph, Operator

_COMPOSITE = "STABLEHLO_COMPOSITE"


def decomposed(graph: Graph) -> Graph:
    """
    The graph with each decomposition in its composite's place. What is left of a composite hands
    one tensor's codes to another, on the way in or out.
    """
    return replace(graph, operators=[*_expanded(graph.operators)])


def _expanded(operators: Sequence[Operator]) -> Iterator[Operator]:
    for operator in operators:
        body = operator.body
        if operator.kind != _COMPOSITE or operator.refusal:
            yield replace(operator, body=decomposed(body)) if body else operator
        elif body is None or not _fits(operator, body):
            yield replace(operator, refusal="has no decomposition with its inputs and results")
        elif any(
            tensor and tensor.is_variable for each in body.operators for tensor in each.inputs
        ):
            yield replace(operator, refusal="has a variable tensor in its decomposition")
        else:
            yield from _inlined(operator, body)


def _fits(composite: Operator, body: Graph) -> bool:
    sides = (composite.inputs, body.inputs), (composite.outputs, body.outputs)
    return bool(body.outputs) and all(
        [tensor and tensor.type for tensor in outer] == [tensor.type for tensor in inner]
        for outer, inner in sides
    )


def _inlined(composite: Operator, body: Graph) -> Iterator[Operator]:
    # Several composites may share a decomposition, so its layers are named after each.
    prefix = composite.outputs[0].name
    made = [*body.inputs, *(tensor for each in body.operators for tensor in each.outputs)]
    own = {
        tensor: replace(tensor, name=f"{prefix}/{tensor.name or tensor.number}") for tensor in made
    }
    for outer, inner in zip(filter(None, composite.inputs), body.inputs, strict=True):
        if outer.data is None:
            yield _handing_over(outer, own[inner])
        else:
            grid = {"scales": inner.scales, "zero_points": inner.zero_points, "axis": inner.axis}
            own[inner] = replace(outer, **grid) if inner.scales.size else outer
    for each in body.operators:
        inputs = [tensor and own.get(tensor, tensor) for tensor in each.inputs]
        outputs = [own[tensor] for tensor in each.outputs]
        yield from _expanded([replace(each, inputs=inputs, outputs=outputs, is_in_composite=True)])
    for inner, outer in zip(body.outputs, composite.outputs, strict=True):
        yield _handing_over(own.get(inner, inner), outer)


def _handing_over(source: FileTensor, target: FileTensor) -> Operator:
    return Operator(_COMPOSITE, [source], [target], {}, None)


def _hand_over(node: Node) -> SSAValue:
    return node.input(0)


CONVERTERS: dict[str, Converter] = {_COMPOSITE: _hand_over}

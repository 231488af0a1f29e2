"""LiteRT's hybrid layers, recognized in the steps that quantize their input and scale back."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache

from xdsl.dialects import func

from quantdialect.analysis.walk import Walk
from quantdialect.dialect import qnn
from quantdialect.dialect.base import is_set
from quantdialect.exporters.composites import matched
from quantdialect.exporters.reading import read_steps
from quantdialect.exporters.steps import Step, StepGraph, Wire
from quantdialect.exporters.tflite.file import file_of
from quantdialect.exporters.tflite.tensors import F32, I8, ElementFormat, new_tensor
from quantdialect.frontends.tflite import import_model
from quantdialect.frontends.tflite.reader import Graph, Operator
from quantdialect.support.runtime_registry import LITERT

_UNSEEN = ("reshape", "broadcast", "reinterpret")


def with_hybrid_layers(graph: StepGraph, composites: Collection[str]) -> StepGraph:
    """Makes each such layer one product of floats and codes, with the option `is_symmetric`."""
    steps = [_layer(step, tuple(composites)) or step for step in graph.steps]
    return StepGraph(graph.name, graph.inputs, graph.outputs, steps)


def _layer(step: Step, composites: tuple[str, ...]) -> Step | None:
    if (parts := _parts(step.result)) is None:
        return None
    product, x, formulas = parts
    is_symmetric = product.inputs[0].dtype == I8
    if formulas != _formulas_of_litert(is_symmetric, composites):
        return None
    options = {"is_symmetric": is_symmetric}
    return replace(product, inputs=(x, product.inputs[1]), result=step.result, options=options)


def _parts(y: Wire) -> tuple[Step, Wire, object] | None:
    """Finds the product, its input as floats, and the formulas of its codes and of their scale."""
    if (found := matched(("mul", ("cast", "sums"), ("mul", "a", "b")), y)) is None:
        return None
    product = _seen(found["sums"]).made_by(qnn.ConvOp.name, qnn.MatmulOp.name)
    scale, table = sorted((found["a"], found["b"]), key=lambda wire: wire.values is not None)
    if product is None or product.options or len(product.inputs) != 2 or table.values is None:
        return None
    (codes, w), is_conv = product.inputs, product.kind == qnn.ConvOp.name
    if (ranges := next(_ranges(scale), None)) is None or w.values is None:
        return None
    x, scales = ranges.inputs[0], w.grids.scale.astype(F32).ravel()
    is_flipped = isinstance(product.op, qnn.MatmulOp) and is_set(product.op.transpose_lhs)
    axes = tuple(range(1, x.rank)) if is_conv else (x.rank - 1 - is_flipped,)
    is_rescaled = scales.size in (1, y.shape[-1]) and (table.values == scales).all()
    if ranges.options["axes"] != axes or x.shape != codes.shape or not is_rescaled:
        return None
    known: dict[Wire, object] = {_seen(x): "x"}
    return product, x, (_formula(codes, known), _formula(scale, known))


def _seen(wire: Wire) -> Wire:
    while step := wire.made_by(*_UNSEEN):
        wire = step.inputs[0]
    return wire


def _ranges(wire: Wire) -> Iterator[Step]:
    """Lists the nearest steps before a wire that find a least or a greatest element."""
    wires = [wire]
    for step in filter(None, (each.step for each in wires)):
        if step.kind in ("least", "greatest"):
            yield step
        wires += [x for x in step.inputs if x not in wires]


def _formula(wire: Wire, known: dict[Wire, object]) -> object:
    """Describes how a wire is computed, whatever the shapes."""
    if (wire := _seen(wire)) not in known:
        step = wire.step
        inputs = [_formula(x, known) for x in step.inputs] if step else []
        known[wire] = hash((step.kind if step else repr(wire.number), wire.dtype, *inputs))
    return known[wire]


@cache
def _formulas_of_litert(is_symmetric: bool, composites: tuple[str, ...]) -> object:
    """Reads the formulas from a file with one such layer."""
    x, y = (new_tensor([2, 2], ElementFormat(F32)) for _ in range(2))
    w = new_tensor([2, 2], ElementFormat.of_codes(I8, [0.25, 0.5]), [[1, 2], [3, 4]])
    options = {"AsymmetricQuantizeInputs": not is_symmetric}
    layer = Operator("FULLY_CONNECTED", [x, w], [y], options, None)
    data = file_of(Graph([x], [y], [layer], {"x": x}, {"y": y}), {}, "serving_default")
    function = import_model(data, runtime=LITERT).body.block.first_op
    assert isinstance(function, func.FuncOp)
    (result,) = read_steps(Walk(function, ""), [False], composites).outputs.values()
    parts = _parts(result)
    assert parts is not None
    return parts[2]

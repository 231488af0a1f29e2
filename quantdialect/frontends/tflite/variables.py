"""Resource variables: the ops that name, read, write and initialize them."""

import math
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress

import numpy as np
from xdsl.dialects.builtin import i8
from xdsl.ir import SSAValue

from quantdialect.analysis.constants import NotConstant, value_of
from quantdialect.builder.broadcasting import broadcasting
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.frontends.tflite.node import ModelScope, Node, bare, retyped
from quantdialect.frontends.tflite.reader import STORED_AS, FileTensor, Graph, Operator, quoted
from quantdialect.frontends.tflite.state import Resource
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError, QuantWarning, printable, shorten
from quantdialect.support.elements import dtype_of
from quantdialect.support.runtime_registry import TFLITE_MICRO

_STARTED = "started"


def _resource(operator: Operator) -> Resource:
    return Resource(*(operator.options.get(name) or "" for name in ("Container", "SharedName")))


def _named(resource: Resource) -> str:
    return f"variable {shorten(repr(resource.name), 100)}"


def uses_of(graph: Graph, kind: str) -> Iterator[tuple[Resource, Operator]]:
    """Finds the graph's READ_VARIABLE or ASSIGN_VARIABLE ops, each with its variable."""
    handles: dict[FileTensor | None, Resource] = {}
    for operator in graph.operators:
        if operator.kind == "VAR_HANDLE":
            handles |= dict.fromkeys(operator.outputs, _resource(operator))
        elif operator.kind == kind and operator.inputs and operator.inputs[0] in handles:
            yield handles[operator.inputs[0]], operator


def warn_of_sharing(graph: Graph) -> None:
    """Warns if another signature writes what this one reads, since each is a program of its own."""
    read = dict(uses_of(graph, "READ_VARIABLE"))
    for key, other in graph.siblings:
        if shared := [each for each, _ in uses_of(other, "ASSIGN_VARIABLE") if each in read]:
            message = (
                f"signature {shorten(repr(key))} also writes {_named(shared[0])}, which this "
                "function will not see: each has a state of its own"
            )
            warnings.warn(QuantWarning(printable(message)), stacklevel=3)


@contextmanager
def explaining_batches(scope: ModelScope) -> Generator[None]:
    """Adds the likely cause to the error of a model with state that is given another batch."""
    try:
        yield
    except QuantError as error:
        if scope.batch.factor in (1, None) or not scope.variables.carried:
            raise
        advice = "the state keeps the file's batch, so run each stream by itself"
        raise QuantError(f"{error.message}; {advice}", error.where) from None


def _handle(node: Node) -> None:
    node.scope.variables.handles |= dict.fromkeys(node.operator.outputs, _resource(node.operator))


def _named_by(node: Node) -> Resource:
    if (resource := node.scope.variables.handles.get(node.tensor(0))) is None:
        raise ValueError(f"its handle, {quoted(node.tensor(0))}, must come from a VAR_HANDLE")
    return resource


def _assign(node: Node) -> None:
    variables, resource, value = node.scope.variables, _named_by(node), node.input(1)
    if resource in variables.carried:
        value = retyped(node.emit, value, element_of(variables.carried[resource][1].type))
    variables.write(resource, value)


def _read(node: Node) -> None:
    if len(node.operator.outputs) != 1:
        raise ValueError("it must have one output")
    variables, resource, output = node.scope.variables, _named_by(node), node.output
    if resource not in variables.latest:
        _take_from_last_call(node, resource)
    value = variables.latest[resource]
    shape = shape_of(value.type)
    is_regrouped = shape != output.shape and math.prod(shape) == math.prod(output.shape)
    if is_regrouped and output.shape and node.rules.fills_declared_shapes:
        value = reshape(node.emit, bare(node.emit, value), output.shape)
    node.scope.define(output, retyped(node.emit, value, node.type))
    if node.scope.batch.factor != 1:
        node.mixes_samples()


def _take_from_last_call(node: Node, resource: Resource) -> None:
    variables, emit = node.scope.variables, node.emit
    if (first := variables.initial.get(resource)) is None:
        variables.carry(resource, resource.name, _unwritten(node, resource), node.type)
        return
    codes = bare(emit, retyped(emit, first, node.type))
    with suppress(NotConstant):
        variables.carry(resource, resource.name, value_of(bare(emit, first)), node.type)
        return
    # Only lowering can compute this value, so the first call chooses it over the argument.
    zeros = np.zeros(shape_of(codes.type), dtype_of(element_of(codes.type)))
    variables.carry(resource, resource.name, zeros, node.type)
    if _STARTED not in variables.carried:
        variables.carry(_STARTED, _STARTED, np.zeros((), np.int8), i8)
        variables.write(_STARTED, emit.tensor_constant(np.ones((), np.int8), i8))
    started, held = variables.carried[_STARTED][1], bare(emit, variables.latest[resource])
    chosen = broadcasting(emit, _unless_started, codes, held, started)
    variables.write(resource, retyped(emit, chosen, node.type))


def _unless_started(emit: Emitter, first: SSAValue, held: SSAValue, started: SSAValue) -> SSAValue:
    return emit.select(emit.compare("eq", started, 0), first, held)


def _unwritten(node: Node, resource: Resource) -> Array:
    """TFLite Micro fills a variable's bytes with the zero point of what will be written there."""
    writer = node.scope.variables.writers.get(resource)
    if writer is None or len(writer.inputs) < 2 or (tensor := writer.inputs[1]) is None:
        raise ValueError(f"nothing in this graph writes {_named(resource)}")
    if node.rules.operators != TFLITE_MICRO:
        raise ValueError(f"LiteRT cannot read {_named(resource)} before anything has written it")
    dtype = np.dtype(STORED_AS[node.output.type])
    filler = np.full(dtype.itemsize, tensor.zero_points[:1].sum()).astype(np.int8).view(dtype)
    return np.broadcast_to(filler[0], node.output.shape)


def call_once(node: Node, convert: Callable[[Graph], None]) -> None:
    """Takes what a subgraph writes as initial values. `convert` emits its ops."""
    variables = node.scope.variables
    if (body := node.operator.body) is None or body.inputs or body.outputs:
        raise ValueError("it must name a subgraph without inputs and outputs")
    if any(isinstance(key, Resource) for key in variables.latest):
        raise ValueError("it must come before any variable is read or written")
    count = len(variables.carried)
    convert(body)
    if len(variables.carried) > count:
        raise ValueError("its subgraph reads a variable before it writes it")
    for resource in [key for key in variables.latest if isinstance(key, Resource)]:
        variables.initial[resource] = variables.latest.pop(resource)


ACTIONS: dict[str, Callable[[Node], None]] = {
    "VAR_HANDLE": _handle,
    "READ_VARIABLE": _read,
    "ASSIGN_VARIABLE": _assign,
}
"""Unlike converters, these define their own results, if they have any."""

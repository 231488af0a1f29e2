"""A whole model: checking it, and walking its graph."""

import math
import warnings
from collections.abc import Generator, Sequence
from contextlib import contextmanager

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    ModuleOp,
    NameLoc,
    NoneAttr,
    StringAttr,
    TensorType,
    UnknownLoc,
)
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape
from quantdialect.builder.rewriting import erase_dead_ops
from quantdialect.builder.shapes import DYNAMIC, Shape, format_shape, shape_of
from quantdialect.dialect.uniform import UniformType
from quantdialect.frontends.marks import Shapes, marks, named_input, with_shapes
from quantdialect.frontends.tflite import elementwise, layers, movement, windows
from quantdialect.frontends.tflite.node import Node, Scope, bare, element_type, quoted, retyped
from quantdialect.frontends.tflite.reader import Graph, Operator, Tensor, check_shape, read_graph
from quantdialect.params.runtime import Runtime
from quantdialect.support.diagnostics import QuantError, QuantWarning, shorten
from quantdialect.text.verifier import verify_module

_COMPUTING = layers.CONVERTERS | windows.CONVERTERS | elementwise.CONVERTERS
CONVERTERS = _COMPUTING | movement.CONVERTERS

_MAX_KINDS_LISTED = 20


def import_model(
    data: bytes, folder: str = "", *, runtime: str | None = None, shapes: Shapes | None = None
) -> ModuleOp:
    """The graph as `@main`. A .tflite file is whole, so `folder` is not read."""
    chosen = Runtime(runtime or Runtime.TFLITE_MICRO)
    if chosen not in (Runtime.TFLITE_MICRO, Runtime.LITERT):
        raise QuantError(f"{chosen} does not run TFLite models; choose tflite-micro or litert")
    graph = read_graph(data)
    _check_ops(graph)
    types = _input_types(graph.inputs, shapes)
    pairs = zip(graph.inputs, types.values(), strict=True)
    scope = Scope(chosen, any(tensor.shape != shape_of(type) for tensor, type in pairs))
    module = ModuleOp([_function(graph, types, scope)])
    erase_dead_ops(module)
    verify_module(module)
    if scope.borrowed:
        message = f"TFLite Micro has no {', '.join(scope.borrowed)}, so LiteRT's is used"
        warnings.warn(QuantWarning(message), stacklevel=2)
    return module


@contextmanager
def _errors_about(subject: str) -> Generator[None]:
    try:
        yield
    except (ValueError, VerifyException) as error:
        cause = f"it {error}" if str(error).startswith(("needs ", "has ")) else str(error)
        raise QuantError(f"{subject} cannot be imported: {shorten(cause)}") from None


def _example(operator: Operator, number: int) -> str:
    return quoted(operator.outputs[0]) if operator.outputs else f"operator {number}"


def _check_ops(graph: Graph) -> None:
    unsupported: dict[str, list[int]] = {}
    for number, operator in enumerate(graph.operators):
        if operator.kind not in CONVERTERS:
            unsupported.setdefault(operator.kind, []).append(number)
    listed = [
        f"{kind} ({len(numbers)}, such as {_example(graph.operators[numbers[0]], numbers[0])})"
        for kind, numbers in list(unsupported.items())[:_MAX_KINDS_LISTED]
    ]
    if len(unsupported) > len(listed):
        listed.append(f"and {len(unsupported) - len(listed)} more kinds")
    if listed:
        raise QuantError(f"the model has ops that are not supported: {', '.join(listed)}")


def _names(tensors: Sequence[Tensor], default: str) -> list[str]:
    """The file's own, unless they are missing or repeated."""
    names = [tensor.name for tensor in tensors]
    if all(names) and len({*names}) == len(names):
        return names
    return [f"{default}{number}" for number in range(len(tensors))]


def _input_types(inputs: Sequence[Tensor], shapes: Shapes | None) -> dict[str, Attribute]:
    """The first size, and those that the file marks, may be changed."""
    types: dict[str, Attribute] = {}
    names = _names(inputs, "input")
    given = {named_input(names, alias) for alias in shapes or {}}
    for name, tensor in zip(names, inputs, strict=True):
        is_open = {0, *tensor.dynamic_axes} if name in given else set[int]()
        shape = [DYNAMIC if axis in is_open else size for axis, size in enumerate(tensor.shape)]
        with _errors_about(f"input {quoted(tensor)}"):
            types[name] = TensorType(element_type(tensor), shape)
    types = with_shapes(types, shapes)
    for tensor, type in zip(inputs, types.values(), strict=True):
        with _errors_about(f"input {quoted(tensor)}"):
            check_shape(shape_of(type))
    return types


def _function(graph: Graph, types: dict[str, Attribute], scope: Scope) -> func.FuncOp:
    block = Block(arg_types=types.values())
    scope.values.update(zip(graph.inputs, block.args, strict=True))
    for number, operator in enumerate(graph.operators):
        with _errors_about(f"{operator.kind} ({_example(operator, number)})"):
            if not operator.outputs:
                raise ValueError("it has no output")
            location = NameLoc(StringAttr(operator.outputs[0].name), NoneAttr())
            emit = Emitter(InsertPoint.at_end(block), location)
            _convert(Node(operator, scope, emit, scope.runtime))
    emit = Emitter(InsertPoint.at_end(block), UnknownLoc())
    with _errors_about("the model's outputs"):
        if not graph.outputs:
            raise ValueError("there are none")
        end = emit.insert(func.ReturnOp(*(scope.value(emit, tensor) for tensor in graph.outputs)))
    return func.FuncOp(
        "main",
        (block.arg_types, end.operand_types),
        Region(block),
        arg_attrs=_marks(graph.inputs, "input") if graph.inputs else None,
        res_attrs=_marks(graph.outputs, "output"),
    )


def _marks(tensors: Sequence[Tensor], default: str) -> ArrayAttr[DictionaryAttr]:
    def is_bare_unsigned(tensor: Tensor) -> bool:
        return tensor.type == "UINT8" and not isinstance(element_type(tensor), UniformType)

    pairs = zip(_names(tensors, default), tensors, strict=True)
    return ArrayAttr(marks("tflite", name, is_bare_unsigned(tensor)) for name, tensor in pairs)


def _convert(node: Node) -> None:
    kind, outputs = node.operator.kind, node.operator.outputs
    if (
        kind in _COMPUTING
        and kind not in ("QUANTIZE", "DEQUANTIZE")
        and node.output.type == "UINT8"
    ):
        node.borrow_kernel("uint8")
    results = CONVERTERS[kind](node)
    results = [results] if isinstance(results, SSAValue) else results
    if len(results) != len(outputs):
        raise ValueError(f"it gives {len(results)} results, but the file lists {len(outputs)}")
    for tensor, result in zip(outputs, results, strict=True):
        check_shape(shape := shape_of(result.type))
        if shape != tensor.shape and _must_be_as_declared(node, tensor, shape):
            result = reshape(node.emit, bare(node.emit, result), tensor.shape)
        node.scope.values[tensor] = retyped(node.emit, result, element_type(tensor))


def _must_be_as_declared(node: Node, tensor: Tensor, shape: Shape) -> bool:
    """LiteRT infers every shape anew. TFLite Micro fills the file's, where there is one."""
    is_hint = tensor.dynamic_axes or not tensor.shape or node.scope.is_reshaped
    if is_hint or node.scope.runtime == Runtime.LITERT:
        return False
    if math.prod(shape) != math.prod(tensor.shape):
        shapes = format_shape(shape), format_shape(tensor.shape)
        raise ValueError(f"it gives the shape {shapes[0]}, but the file declares {shapes[1]}")
    return True

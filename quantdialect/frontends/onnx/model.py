"""A whole model: checking it, and walking its graph."""

import math
from collections.abc import Generator
from contextlib import contextmanager

import onnx
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    ModuleOp,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnitAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.rewriting import erase_dead_ops
from quantdialect.builder.shapes import is_unranked, merge_shapes, shape_of
from quantdialect.frontends.marks import UNSIGNED_MARK
from quantdialect.frontends.onnx import arithmetic, layout, quantization, windows
from quantdialect.frontends.onnx.node import Graph, Node, is_unsigned, read_tensor, tensor_type
from quantdialect.passes._retyping import cancel_storage_casts
from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.elements import Array
from quantdialect.text.verifier import verify_module

CONVERTERS = (
    quantization.CONVERTERS | arithmetic.CONVERTERS | windows.CONVERTERS | layout.CONVERTERS
)

_DEFAULT_DOMAINS = ("", "ai.onnx")
_OLDEST_OPSET = 7
_MAX_NAMES_LISTED = 20
_MAX_SHAPE_ELEMENTS = 64


def import_model(data: bytes, folder: str) -> ModuleOp:
    """The graph as `@main`. `folder` holds any external weights."""
    try:
        model = onnx.load_model_from_string(data)
    except Exception:
        raise QuantError("this is not an ONNX model, or it is truncated") from None
    if not model.HasField("graph"):
        raise QuantError("this is not an ONNX model: it has no graph")
    _check_ops(model.graph)
    opset = max((o.version for o in model.opset_import if o.domain in _DEFAULT_DOMAINS), default=0)
    if opset < _OLDEST_OPSET:
        raise QuantError(f"the model has opset {opset}; the oldest supported is {_OLDEST_OPSET}")
    with _errors_about("the model"):
        constants = {t.name: read_tensor(t, folder) for t in model.graph.initializer}
        graph = Graph(opset, folder, _inferred_types(model, constants), constants)
    module = ModuleOp([_function(model.graph, graph)])
    cancel_storage_casts(module)
    erase_dead_ops(module)
    verify_module(module)
    return module


@contextmanager
def _errors_about(subject: str) -> Generator[None]:
    try:
        yield
    except (ValueError, IndexError, TypeError, OverflowError, VerifyException) as error:
        raise QuantError(f"{subject} cannot be imported: {shorten(str(error))}") from None


def _name_of(node: onnx.NodeProto) -> str:
    return str(node.name or next(iter(node.output), ""))


def _check_ops(graph: onnx.GraphProto) -> None:
    unsupported: dict[str, list[str]] = {}
    for node in graph.node:
        op = node.op_type if node.domain in _DEFAULT_DOMAINS else f"{node.domain}.{node.op_type}"
        # ONNX Runtime's own copies of these two add 4 and 16 bits to older opsets.
        if node.domain == "com.microsoft" and node.op_type in quantization.CONVERTERS:
            continue
        if op in CONVERTERS and any(node.output[1:]):
            op += " with a second output"
        if op not in CONVERTERS:
            unsupported.setdefault(op, []).append(_name_of(node))
    lines = ["the model has ops that are not supported:"]
    for op, names in unsupported.items():
        listed = ", ".join(shorten(repr(name), 100) for name in names[:_MAX_NAMES_LISTED])
        more = len(names) - _MAX_NAMES_LISTED
        lines.append(f"  {op}: {listed}{f' and {more} more' if more > 0 else ''}")
    if unsupported:
        raise QuantError("\n".join(lines))


def _inferred_types(
    model: onnx.ModelProto, constants: dict[str, Array]
) -> dict[str, onnx.TypeProto]:
    """Empties the large weights of `model`, which inference would copy but does not read."""
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) > _MAX_SHAPE_ELEMENTS:
            tensor.ClearField("raw_data")
        else:
            tensor.CopyFrom(onnx.numpy_helper.from_array(constants[tensor.name], tensor.name))
    if any(node.domain == "com.microsoft" for node in model.graph.node):
        _adopt_microsoft_ops(model)
    try:
        inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise ValueError(str(error).strip().partition("\n")[0]) from None
    return {
        info.name: info.type for info in (*inferred.input, *inferred.value_info, *inferred.output)
    }


def _adopt_microsoft_ops(model: onnx.ModelProto) -> None:
    """Inference knows them as the standard ops of opset 21."""
    for node in model.graph.node:
        node.domain = ""
    for opset in model.opset_import:
        if opset.domain in _DEFAULT_DOMAINS:
            opset.version = max(opset.version, 21)


def _function(proto: onnx.GraphProto, graph: Graph) -> func.FuncOp:
    block = Block()
    inputs = [info for info in proto.input if info.name not in graph.constants]
    for info in inputs:
        with _errors_about(f"input {info.name!r}"):
            if is_unranked(type := tensor_type(info.type)):
                raise ValueError("it has no shape")
            graph.values[info.name] = block.insert_arg(type, len(block.args))
    for node in proto.node:
        with _errors_about(f"node {_name_of(node)!r} ({node.op_type})"):
            location = NameLoc(StringAttr(_name_of(node)), NoneAttr())
            _convert(Node(node, graph, Emitter(InsertPoint.at_end(block), location)))
    emit = Emitter(InsertPoint.at_end(block), UnknownLoc())
    with _errors_about("an output"):
        end = emit.insert(func.ReturnOp(*(graph.value(emit, info.name) for info in proto.output)))

        def attributes(info: onnx.ValueInfoProto) -> DictionaryAttr:
            marks: dict[str, Attribute] = {"onnx.name": StringAttr(str(info.name))}
            if is_unsigned(graph.data_type(info.name)):
                marks[UNSIGNED_MARK] = UnitAttr()
            return DictionaryAttr(marks)

        return func.FuncOp(
            "main",
            (block.arg_types, end.operand_types),
            Region(block),
            arg_attrs=ArrayAttr(map(attributes, inputs)) if inputs else None,
            res_attrs=ArrayAttr(map(attributes, proto.output)) if proto.output else None,
        )


def _convert(node: Node) -> None:
    graph, name = node.graph, node.proto.output[0]
    result = CONVERTERS[node.proto.op_type](node)
    if not isinstance(result, SSAValue):
        graph.constants[name] = result
        return
    if name in graph.types and not is_unranked(inferred := tensor_type(graph.types[name])):
        if (shape := merge_shapes(shape_of(result.type), shape_of(inferred))) is None:
            raise ValueError(f"it gives {result.type}, but the model declares {inferred}")
        result = node.emit.as_shape(result, shape)
    graph.values[name] = result

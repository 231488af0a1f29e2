"""A whole model: checking it, and making its graph a function."""

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import onnx
from google.protobuf.message import DecodeError
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, TensorType, UnitAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Region
from xdsl.rewriter import InsertPoint

from quantdialect.builder.editing import erase_dead_ops
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import DYNAMIC, element_of, is_unranked, shape_of
from quantdialect.frontends.errors import DependsOnSizes, errors_about, refuse_unsupported
from quantdialect.frontends.marks import (
    CALIBRATED_MARK,
    NeedsStaticShapes,
    Shapes,
    marks,
    with_shapes,
)
from quantdialect.frontends.onnx.contrib import QONNX_DOMAINS
from quantdialect.frontends.onnx.external import external_path, is_external, stored_tensors
from quantdialect.frontends.onnx.graph import FunctionKey, Scope
from quantdialect.frontends.onnx.ops import CONVERTERS, kind_of
from quantdialect.frontends.onnx.opsets import DEFAULT_DOMAINS, check_ir_version, default_opset
from quantdialect.frontends.onnx.order import name_of, needed_nodes, subgraphs
from quantdialect.frontends.onnx.provenance import mark_nodes
from quantdialect.frontends.onnx.schemas import defining_schema, is_built_in
from quantdialect.frontends.onnx.tensors import (
    Computed,
    Tensor,
    TensorSequence,
    is_unsigned,
    tensor_type,
)
from quantdialect.frontends.onnx.wire import parse_model
from quantdialect.rewriting.retyping import cancel_storage_casts
from quantdialect.rewriting.size_table import SizeTable
from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.text.verifier import verify_module


def import_model(
    data: bytes,
    path: str,
    *,
    runtime: str | None = None,
    shapes: Shapes | None = None,
) -> ModuleOp:
    """
    The graph as `@main`. `data` is the file at `path`, `runtime` is whose bits the integer
    ops give, and `shapes` fixes the sizes of inputs.
    """
    try:
        model, large = parse_model(data)
    except DecodeError:
        raise QuantError("this is not an ONNX model, or it is truncated") from None
    if not model.HasField("graph"):
        raise QuantError("this is not an ONNX model: it has no graph")
    with errors_about("the model"):
        check_ir_version(model)
        opset = default_opset(model.opset_import)
        functions = _functions(model, opset)
        _check_ops(model.graph, functions, opset)
        sizes = SizeTable(block := Block())
        scope = Scope(block, path, functions, opset, opset, runtime, sizes)
        module = ModuleOp([_function(model.graph, large, scope, shapes or {})])
    cancel_storage_casts(module)
    erase_dead_ops(module)
    verify_module(module)
    return module


def external_files(data: bytes, path: str) -> list[str]:
    """The other files that the model at `path` names for its weights. A damaged one names none."""
    try:
        model, _ = parse_model(data)
    except DecodeError:
        return []
    return sorted({external_path(t, path) for t in stored_tensors(model) if is_external(t)})


def inputs_with_defaults(data: bytes) -> list[str]:
    """
    Names the inputs that have an initializer. They are constants, unless `shapes` names them. A
    damaged model has none.
    """
    try:
        graph = parse_model(data)[0].graph
    except DecodeError:
        return []
    weights = _initializer_names(graph)
    return [info.name for info in graph.input if info.name in weights]


def _initializer_names(graph: onnx.GraphProto) -> set[str]:
    return {t.name for t in (*graph.initializer, *(s.values for s in graph.sparse_initializer))}


def _functions(model: onnx.ModelProto, opset: int) -> dict[FunctionKey, onnx.FunctionProto]:
    functions: dict[FunctionKey, onnx.FunctionProto] = {}
    for function in model.functions:
        name, domain = str(function.name), function.domain
        kind = name if domain in DEFAULT_DOMAINS else f"{domain}.{name}"
        if is_built_in(kind, opset):
            continue
        if functions.setdefault((kind, function.overload), function) != function:
            raise ValueError(f"two functions define {kind!r}")
    return functions


def _check_ops(
    graph: onnx.GraphProto, functions: Mapping[FunctionKey, onnx.FunctionProto], opset: int
) -> None:
    uncalled = dict(functions)
    pending = [needed_nodes(graph.node, (info.name for info in graph.output))]
    unsupported: list[tuple[str, str]] = []
    while pending:
        for node in pending.pop():
            kind = kind_of(node)
            pending += [list(inner.node) for inner in subgraphs(node)]
            if function := uncalled.pop((kind, node.overload), None):
                pending.append(needed_nodes(function.node, function.output))
            is_known = kind in CONVERTERS or kind == "If" or (kind, node.overload) in functions
            if not is_known and defining_schema(kind, opset) is None:
                unsupported.append((kind, repr(shorten(name_of(node), 100))))
    refuse_unsupported(unsupported)


def _function(
    graph: onnx.GraphProto, large: Mapping[str, Tensor], scope: Scope, shapes: Shapes
) -> func.FuncOp:
    weights, given = _initializer_names(graph), dict(large)
    infos = {str(info.name): info for info in graph.input if info.name not in weights}
    # An input with a default is an argument only on request, and comes after the others.
    infos |= {str(info.name): info for info in graph.input if info.name in shapes}
    types, block = _input_types(infos, shapes), scope.block
    data_types = {name: info.type.tensor_type.elem_type for name, info in infos.items()}
    unsigned = [name for name, data_type in data_types.items() if is_unsigned(data_type)]
    for name, type in types.items():
        if is_unranked(type):
            raise NeedsStaticShapes(f"input {name!r} has no shape", types, unsigned)
        argument = block.insert_arg(type, len(block.args))
        scope.sizes.argument_names.append(name)
        given[infos[name].name] = Computed(argument, data_types[name])
    try:
        outputs = _returned(graph, scope.run_graph(graph, given), scope)
    except DependsOnSizes as error:
        if not any(DYNAMIC in shape_of(type) for type in types.values()):
            raise
        raise NeedsStaticShapes(error.message, types, unsigned) from None
    input_marks = [marks("onnx", name, name in unsigned, type) for name, type in types.items()]
    output_marks = [
        marks("onnx", str(info.name), is_unsigned(output.data_type))
        for info, output in zip(graph.output, outputs, strict=True)
    ]
    function = func.FuncOp(
        "main",
        (block.arg_types, cast(func.ReturnOp, block.last_op).operand_types),
        Region(block),
        arg_attrs=ArrayAttr(input_marks) if input_marks else None,
        res_attrs=ArrayAttr(output_marks) if output_marks else None,
    )
    if any(node.domain in QONNX_DOMAINS for node in graph.node):
        # ONNX Runtime cannot run it, so as for a calibrated model there is no session to follow.
        function.attributes[CALIBRATED_MARK] = UnitAttr()
    return function


def _returned(
    graph: onnx.GraphProto, results: Sequence[Tensor | None], scope: Scope
) -> list[Tensor]:
    """Ends the function's block, and gives the outputs."""
    emit, outputs = Emitter(InsertPoint.at_end(scope.block), UnknownLoc()), list[Tensor]()
    for info, result in zip(graph.output, results, strict=True):
        if result is None or isinstance(result, TensorSequence):
            raise ValueError(f"its output {info.name!r} is not a tensor")
        outputs.append(result)
    mark_nodes(scope.converted, [output.value(emit) for output in outputs])
    emit.insert(func.ReturnOp(*[output.value(emit) for output in outputs]))
    with errors_about("the model"):
        scope.sizes.share()
    return outputs


def _input_types(infos: Mapping[str, onnx.ValueInfoProto], shapes: Shapes) -> dict[str, Attribute]:
    """
    Reads the inputs' types. A size that `shapes` gives to a named dimension holds for the inputs
    that it leaves out.
    """
    types: dict[str, Attribute] = {}
    for name, info in infos.items():
        with errors_about(f"input {name!r}"):
            types[name] = tensor_type(info.type)
    types = with_shapes(types, shapes)

    def labelled_sizes(name: str) -> Iterator[tuple[str, int]]:
        labels = [dim.dim_param for dim in infos[name].type.tensor_type.shape.dim]
        return zip(labels, shape_of(types[name]), strict=False)

    known = {label: size for name in shapes for label, size in labelled_sizes(name) if label}
    for name, type in types.items():
        if name not in shapes and not is_unranked(type):
            sizes = [known.get(label, size) for label, size in labelled_sizes(name)]
            types[name] = TensorType(element_of(type), sizes)
    return types

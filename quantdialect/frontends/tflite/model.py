"""A whole model: checking it, and walking its graph."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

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

from quantdialect.builder.editing import erase_dead_ops
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape
from quantdialect.builder.shapes import DYNAMIC, Shape, format_shape, shape_of
from quantdialect.builder.values import defining_op
from quantdialect.dialect import StorageCastOp
from quantdialect.dialect.binding import mark_exact_only, mark_inexact
from quantdialect.dialect.casts import storage_of
from quantdialect.frontends.errors import errors_about, refuse_unsupported
from quantdialect.frontends.marks import Shapes, marks, named_input, unaliased, with_shapes
from quantdialect.frontends.tflite import (
    arithmetic,
    composites,
    elementwise,
    gathers,
    layers,
    logic,
    lstm,
    movement,
    placement,
    reductions,
    sums,
    svdf,
    variables,
    windows,
)
from quantdialect.frontends.tflite.batch import REGROUPING, Batch
from quantdialect.frontends.tflite.constraints import check_constraints
from quantdialect.frontends.tflite.custom import CustomOps
from quantdialect.frontends.tflite.kernel_types import micro_lacks_move
from quantdialect.frontends.tflite.node import (
    ModelScope,
    Node,
    bare,
    element_type,
    retyped,
    rules_of,
)
from quantdialect.frontends.tflite.reader import (
    FileTensor,
    Graph,
    Operator,
    check_shape,
    quoted,
    read_graph,
)
from quantdialect.frontends.tflite.state import Variables
from quantdialect.semantics.runtimes import runtime_named
from quantdialect.support.diagnostics import QuantWarning
from quantdialect.support.runtime_registry import LITERT, TFLITE_MICRO
from quantdialect.text.verifier import verify_module

_COMPUTING = (
    layers.CONVERTERS
    | windows.CONVERTERS
    | elementwise.CONVERTERS
    | arithmetic.CONVERTERS
    | reductions.CONVERTERS
    | logic.CONVERTERS
)
_UNARY = {*elementwise.UNARY, *arithmetic.UNARY, *logic.UNARY}
CONVERTERS = (
    _COMPUTING
    | movement.CONVERTERS
    | gathers.CONVERTERS
    | placement.CONVERTERS
    | sums.CONVERTERS
    | composites.CONVERTERS
    | lstm.CONVERTERS
    | svdf.CONVERTERS
)
_WITH_EFFECTS = {*variables.ACTIONS, "CALL_ONCE", "CUSTOM"}

_RUNTIME_NAMES = {TFLITE_MICRO: "TFLite Micro", LITERT: "LiteRT"}
_MISSING_KERNELS = (
    "TFLite Micro has no {}, so LiteRT's is used",
    "neither TFLite Micro nor LiteRT has {}, so the nearest kernel is extended",
)


def import_model(
    data: bytes,
    *,
    runtime: str | None = None,
    shapes: Shapes | None = None,
    function: str | None = None,
) -> ModuleOp:
    """The default graph as `@main`, or the signature named `function`."""
    chosen = runtime or TFLITE_MICRO
    rules = rules_of(chosen)
    function = function and function.removeprefix("@")
    graph = composites.decomposed(read_graph(data, function or None))
    _check_ops(graph)
    inputs = _ports(graph.inputs, graph.signature_inputs, "input")
    types = _input_types(inputs, shapes)
    batch = Batch.of(zip(graph.inputs, map(shape_of, types), strict=True))
    writers = dict(variables.uses_of(graph, "ASSIGN_VARIABLE"))
    state = Variables(Block(arg_types=types), writers)
    scope = ModelScope(chosen, rules, batch, state, is_named=runtime is not None)
    customs = CustomOps(name := function or "main")
    module = ModuleOp([_function(name, graph, inputs, scope, customs), *customs.declarations])
    erase_dead_ops(module)
    verify_module(module)
    variables.warn_of_sharing(graph)
    if runtime is None:
        _warn_of_missing_kernels(scope.missing)
    return module


def check_runs(operator: Operator, runtime: str) -> str | None:
    """
    Says why a runtime would not run an operator with known bits, or gives None. Raises ValueError
    if no runtime takes it.
    """
    rules, inputs = rules_of(runtime), dict.fromkeys(filter(None, operator.inputs))
    given = [tensor for tensor in inputs if tensor.data is None]
    block = Block(arg_types=[TensorType(element_type(tensor), tensor.shape) for tensor in given])
    scope = ModelScope(runtime, rules, Batch.of([]), Variables(block, {}))
    scope.values.update(zip(given, block.args, strict=True))
    node = Node(operator, "", scope, Emitter(InsertPoint.at_end(block), UnknownLoc()), runtime)
    _convert(node)
    if micro_lacks_move(operator.kind, node.output.type):
        node.borrow_kernel(node.output.type.lower())
    if kernel := node.missing.get(rules.operators):
        return f"{_RUNTIME_NAMES[rules.operators]} has no {kernel}, and would not run the file"
    try:
        runtime_named(runtime).check_operator(operator)
    except ValueError as cause:
        return str(cause)
    return None


def _warn_of_missing_kernels(missing: Sequence[Mapping[str, str]]) -> None:
    missing = [kernels for kernels in missing if TFLITE_MICRO in kernels]
    for count, message in enumerate(_MISSING_KERNELS, 1):
        forms = [kernels[TFLITE_MICRO] for kernels in missing if len(kernels) == count]
        if forms:
            warnings.warn(
                QuantWarning(message.format(", ".join(dict.fromkeys(forms)))), stacklevel=3
            )


def _example(operator: Operator, number: int) -> str:
    is_named = operator.outputs and operator.outputs[0].name
    return quoted(operator.outputs[0]) if is_named else f"operator {number}"


def _check_ops(graph: Graph) -> None:
    refuse_unsupported(
        (operator.kind, _example(operator, number))
        for number, operator in _all_operators(graph)
        if operator.kind not in CONVERTERS and operator.kind not in _WITH_EFFECTS
    )


def _all_operators(graph: Graph) -> Iterator[tuple[int, Operator]]:
    for number, operator in enumerate(graph.operators):
        yield number, operator
        yield from _all_operators(operator.body) if operator.body else ()


class _Port(NamedTuple):
    tensor: FileTensor
    name: str
    aliases: list[str]
    """Its names in the signature."""

    def marks(self, input_type: Attribute | None = None) -> DictionaryAttr:
        """
        Builds the port's attributes. A quantized type has its sign too, but only the mark outlasts
        lowering.
        """
        stored = None if input_type is None else storage_of(input_type)
        return marks("tflite", self.name, self.tensor.type == "UINT8", stored, self.aliases)


def _ports(
    tensors: Sequence[FileTensor], signature: Mapping[str, FileTensor], default: str
) -> list[_Port]:
    """
    Names the inputs or the outputs. They keep their tensors' names, unless those are missing or
    also stand for another.
    """
    names = [tensor.name for tensor in tensors]
    is_clear = all(signature.get(tensor.name, tensor) is tensor for tensor in tensors)
    if not (all(names) and len({*names}) == len(names) and is_clear):
        while any(key.startswith(default) and key[len(default) :].isdigit() for key in signature):
            default += "_"
        names = [f"{default}{number}" for number in range(len(tensors))]
    aliases: dict[FileTensor, list[str]] = {}
    for key, tensor in signature.items():
        aliases.setdefault(tensor, []).append(key)
    ports: list[_Port] = []
    # A result that is listed several times has a name in the signature for each.
    remaining = Counter(tensors)
    for tensor, name in zip(tensors, names, strict=True):
        remaining[tensor] -= 1
        keys = aliases.get(tensor, [])
        count = 1 if remaining[tensor] else len(keys)
        ports.append(_Port(tensor, name, keys[:count]))
        del keys[:count]
    return ports


def _input_types(inputs: Sequence[_Port], shapes: Shapes | None) -> list[Attribute]:
    """
    Gives the inputs' types under `shapes`. The first size, and those that the file marks, may be
    changed.
    """
    types: dict[str, Attribute] = {}
    shapes = unaliased(shapes or {}, {key: port.name for port in inputs for key in port.aliases})
    given = {named_input([port.name for port in inputs], alias) for alias in shapes}
    for tensor, name, _ in inputs:
        is_open = {0, *tensor.dynamic_axes} if name in given else set[int]()
        shape = [DYNAMIC if axis in is_open else size for axis, size in enumerate(tensor.shape)]
        with errors_about(f"input {quoted(tensor)}"):
            types[name] = TensorType(element_type(tensor), shape)
    types = with_shapes(types, shapes)
    for port in inputs:
        with errors_about(f"input {quoted(port.tensor)}"):
            check_shape(shape_of(types[port.name]))
    return [*types.values()]


def _function(
    name: str, graph: Graph, inputs: Sequence[_Port], scope: ModelScope, customs: CustomOps
) -> func.FuncOp:
    block = scope.variables.block
    types = block.arg_types
    for tensor, argument in zip(graph.inputs, block.args, strict=True):
        with errors_about(f"input {quoted(tensor)}"):
            scope.define(tensor, argument)
    with variables.explaining_batches(scope):
        _convert_operators(scope, customs, graph)
    emit = Emitter(InsertPoint.at_end(block), UnknownLoc())
    with errors_about("the model's outputs"):
        if not graph.outputs:
            raise ValueError("there are none")
        end = emit.insert(func.ReturnOp(*(scope.value(emit, tensor) for tensor in graph.outputs)))
    outputs = _ports(graph.outputs, graph.signature_outputs, "output")
    function = func.FuncOp(
        name,
        (types, end.operand_types),
        Region(block),
        arg_attrs=ArrayAttr(map(_Port.marks, inputs, types)) if inputs else None,
        res_attrs=ArrayAttr(port.marks() for port in outputs),
    )
    scope.variables.finish(function)
    return function


def _convert_operators(scope: ModelScope, customs: CustomOps, graph: Graph) -> None:
    for number, operator in enumerate(graph.operators):
        with errors_about(layer := f"{operator.kind} ({_example(operator, number)})"):
            _check_operator(operator)
            name = operator.outputs[0].name if operator.outputs else None
            place = NameLoc(StringAttr(name or f"operator {number}"), NoneAttr())
            emit = Emitter(InsertPoint.at_end(scope.variables.block), place)
            node = Node(operator, layer, scope, emit, scope.runtime)
            if operator.kind == "CALL_ONCE":
                variables.call_once(node, partial(_convert_operators, scope, customs))
            elif operator.kind == "CUSTOM":
                customs.call(node, graph)
            else:
                variables.ACTIONS.get(operator.kind, _convert)(node)
        scope.batch.check()


def _check_operator(operator: Operator) -> None:
    if operator.refusal:
        raise ValueError(f"it {operator.refusal}, which is not supported")
    if not operator.outputs and operator.kind not in _WITH_EFFECTS:
        raise ValueError("it has no output")


def _convert(node: Node) -> None:
    kind, outputs = node.operator.kind, node.operator.outputs
    if (
        kind in _COMPUTING
        and kind not in ("QUANTIZE", "DEQUANTIZE")
        and any(t and t.type == "UINT8" for t in (node.output, *node.operator.inputs[:1]))
    ):
        node.borrow_kernel("uint8")
    if node.operator.is_in_composite:
        node.borrow_kernel("composite")
    check_constraints(node)
    results = CONVERTERS[kind](node)
    results = [results] if isinstance(results, SSAValue) else results
    if len(results) != len(outputs):
        raise ValueError(f"it gives {len(results)} results, but the file lists {len(outputs)}")
    node.scope.missing.append(node.missing)
    for tensor, result in zip(outputs, results, strict=True):
        _mark_missing_kernels(node, result)
        check_shape(shape := shape_of(result.type))
        if shape != tensor.shape and _must_be_as_declared(node, tensor, shape):
            result = reshape(node.emit, bare(node.emit, result), tensor.shape)
        node.scope.define(tensor, retyped(node.emit, result, element_type(tensor)))
    if node.scope.batch.factor != 1 and not _keeps_samples_apart(node):
        node.mixes_samples()


def _mark_missing_kernels(node: Node, result: SSAValue) -> None:
    while isinstance(op := defining_op(result), StorageCastOp):
        result = op.operands[0]
    # An operator that hands its input on has no bits of its own.
    if op is not None and op.location is node.emit.location:
        for runtime, kernel in node.missing.items():
            mark_inexact(op, f"{_RUNTIME_NAMES[runtime]} has no {kernel}", runtime)
        try:
            runtime_named(node.scope.runtime).check_operator(node.operator)
        except ValueError as cause:
            mark_inexact(op, str(cause), node.scope.runtime)
        if node.embedded:
            takers = [node.runtime] * node.rules.takes_literts_loops
            mark_exact_only(op, f"only LiteRT's {node.embedded} is reproduced", LITERT, *takers)


def _must_be_as_declared(node: Node, tensor: FileTensor, shape: Shape) -> bool:
    """
    Whether a result takes the file's shape. LiteRT infers every shape anew. TFLite Micro fills the
    file's, where there is one.
    """
    is_hint = tensor.dynamic_axes or not tensor.shape or node.scope.batch.factor != 1
    if is_hint or not node.scope.rules.fills_declared_shapes:
        return False
    if node.operator.kind in REGROUPING or node.operator.kind in _UNARY:
        fits = math.prod(shape) == math.prod(tensor.shape)
    else:
        ours, declared = ([size for size in each if size != 1] for each in (shape, tensor.shape))
        fits = ours == declared and len(shape) != len(tensor.shape)
    if not fits:
        shapes = format_shape(shape), format_shape(tensor.shape)
        raise ValueError(f"it gives the shape {shapes[0]}, but the file declares {shapes[1]}")
    return True


def _keeps_samples_apart(node: Node) -> bool:
    """
    Whether the shapes show that an op keeps samples apart. Converters note the rest with
    `works_along_first_axis`.
    """
    batch, operator = node.scope.batch, node.operator

    def shape(tensor: FileTensor) -> Shape:
        return (
            shape_of(node.scope.values[tensor].type)
            if tensor in node.scope.values
            else tensor.shape
        )

    batched = [
        tensor for tensor in operator.inputs if tensor and batch.leads(tensor, shape(tensor))
    ]
    if not batched or operator.kind == "SHAPE":
        return all(shape(y) == y.shape or batch.leads(y, shape(y)) for y in operator.outputs)
    if not all(batch.leads(tensor, shape(tensor)) for tensor in operator.outputs):
        return False
    rows = {tensor.shape[0] for tensor in (*batched, *operator.outputs)}
    return len(rows) == 1 or operator.kind in REGROUPING

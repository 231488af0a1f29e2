"""`import-tf-ops`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp, SymbolRefAttr, UnregisteredOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from quantdialect.builder.editing import erase_unused, replace, retype
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.values import constant_value, live_ops
from quantdialect.frontends.mlir import casts
from quantdialect.frontends.mlir.attributes import unknown_attribute
from quantdialect.frontends.mlir.importers import (
    Importer,
    ImportPattern,
    is_castable,
    most_shaped,
    warn_that_left,
)
from quantdialect.frontends.mlir.input_signs import mark_signed_inputs
from quantdialect.frontends.tensorflow import fake_quant as tf_fake_quant
from quantdialect.frontends.tensorflow import layers as tf_layers
from quantdialect.frontends.tensorflow import logic, picking, sizes
from quantdialect.frontends.tensorflow import tensors as tf_tensors
from quantdialect.frontends.tensorflow.unsigned import note_signs
from quantdialect.rewriting.folding import folded
from quantdialect.rewriting.retyping import referenced_names
from quantdialect.support.diagnostics import op_name


@dataclass(frozen=True)
class ImportTfOpsPass(ModulePass):
    """Turn a TensorFlow graph into linalg, and do all that import-quant-ops does."""

    name = "import-tf-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        import_tensorflow(op)


def import_tensorflow(
    module: ModuleOp, on_left: Callable[[Operation, str], None] = warn_that_left
) -> None:
    graphs = [f for f in live_ops(module, func.FuncOp) if any(map(_is_tensorflow, f.walk()))]
    callees = referenced_names(module.walk()) if graphs else set[str]()
    entries = [graph for graph in graphs if graph.sym_name.data not in callees]
    for graph in entries:
        _pass_variables_by_value(graph)
    if graphs:
        mark_signed_inputs(module)
    functions = {f.sym_name.data: f for f in module.ops if isinstance(f, func.FuncOp)}
    for op in live_ops(module, UnregisteredOp):
        if op_name(op) in ("tf.PartitionedCall", "tf.StatefulPartitionedCall"):
            _call_directly(op, functions)
    if graphs:
        note_signs(module)
    folding = {**tf_tensors.IMPORTERS, **logic.IMPORTERS, **picking.IMPORTERS, **sizes.IMPORTERS}
    importers = {
        **casts.IMPORTERS,
        **tf_fake_quant.importers(takes_any_range=True),
        **tf_layers.IMPORTERS,
        **{name: (n, _folding(importer)) for name, (n, importer) in folding.items()},
        "tf.StopGradient": casts.IMPORTERS["tf.Identity"],
        "tfl.pseudo_const": casts.IMPORTERS["tf.Const"],
    }
    ImportPattern(importers, on_left).apply(module)
    for graph in entries:
        _state_result_shapes(graph)
    for op in live_ops(module, Operation):
        # It only orders side effects, and the reads of variables were the last of those.
        if op_name(op) == "tf.NoOp" and not op.results:
            replace(op)


def _is_tensorflow(op: Operation) -> bool:
    return op_name(op).startswith("tf.")


def _call_directly(op: Operation, functions: Mapping[str, func.FuncOp]) -> None:
    """A partitioned call becomes a `func.call`, if casts of shapes make it fit its callee."""
    name = op.get_attr_or_prop("f")
    if not isinstance(name, SymbolRefAttr) or name.nested_references or unknown_attribute(op):
        return
    if (callee := functions.get(name.root_reference.data)) is None:
        return
    inputs, outputs = callee.function_type.inputs.data, callee.function_type.outputs.data
    for used, declared in [(op.operand_types, inputs), (op.result_types, outputs)]:
        if len(used) != len(declared) or not all(map(is_castable, used, declared)):
            return
    emit = Emitter.before(op)
    call = emit.insert(func.CallOp(name, [*map(emit.as_type, op.operands, inputs)], outputs))
    replace(op, *map(emit.as_type, call.results, op.result_types))


def _folding(importer: Importer) -> Importer:
    """Weights that are scaled or transposed before their fake-quant are still constants."""

    def fold(emit: Emitter, op: Operation) -> SSAValue | list[SSAValue] | None:
        result = importer(emit, op)
        is_constant = all(constant_value(operand) is not None for operand in op.operands)
        return folded(emit, result) if isinstance(result, SSAValue) and is_constant else result

    return fold


def _pass_variables_by_value(function: func.FuncOp) -> None:
    """A variable that is only read becomes an input."""
    for argument in function.args:
        reads = [use.operation for use in argument.uses]
        types = {type for read in reads for type in read.result_types}
        if {*map(op_name, reads)} == {"tf.ReadVariableOp"} and len(types) == 1:
            value = retype(argument, types.pop())
            for read in reads:
                replace(read, value)
    inputs = [argument.type for argument in function.args]
    function.function_type = FunctionType.from_lists(inputs, function.function_type.outputs.data)


def _state_result_shapes(function: func.FuncOp) -> None:
    """TensorFlow declares most results as `tensor<*xf32>`."""
    end = function.body.blocks[0].last_op
    if not isinstance(end, func.ReturnOp) or len(function.body.blocks) > 1:
        return
    declared = list(end.operands)
    end.operands = [most_shaped(Emitter.before(end), value) for value in declared]
    erase_unused(declared)
    inputs = function.function_type.inputs.data
    function.function_type = FunctionType.from_lists(inputs, end.operand_types)

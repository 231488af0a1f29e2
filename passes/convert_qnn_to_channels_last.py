"""`convert-qnn-to-channels-last`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from quantdialect.analysis.constants import constant_codes
from quantdialect.analysis.dataflow import data_of
from quantdialect.analysis.moves import Move, Movement
from quantdialect.builder.editing import erase_dead_ops
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import all_ops
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StorageCastOp, qnn
from quantdialect.dialect.binding import Binding
from quantdialect.dialect.onnx_nodes import NODE_MARK
from quantdialect.dialect.qnn.averages import TotalOp
from quantdialect.dialect.qnn.base import RescalingOp, WindowOp
from quantdialect.dialect.qnn.elementwise import ElementwiseOp
from quantdialect.dialect.qnn.functions import RowOp
from quantdialect.dialect.qnn.selections import ExtremumOp
from quantdialect.dialect.quantize import OperandGridOp
from quantdialect.passes.channels_last import qnn_ops, standard_ops
from quantdialect.passes.channels_last.orders import (
    Layouts,
    Permuted,
    inverse,
    is_ascending,
    transposed,
)
from quantdialect.passes.form_qnn_ops import FormQnnOpsPass
from quantdialect.passes.qnn_lowering.operands import arithmetic_of
from quantdialect.semantics.runtimes.runtime import Runtime
from quantdialect.support.diagnostics import blame

_Rule = Callable[[Emitter, Any, Layouts], Permuted | None]

_RULES: dict[type[Operation], _Rule] = {
    WindowOp: qnn_ops.window,
    qnn.MatmulOp: qnn_ops.dense_layer,
    qnn.AddOp: qnn_ops.add,
    qnn.WeightedSumOp: qnn_ops.weighted_sum,
    ElementwiseOp: qnn_ops.elementwise,
    qnn.LookupOp: qnn_ops.elementwise,
    qnn.ActivationOp: qnn_ops.elementwise,
    ExtremumOp: qnn_ops.elementwise,
    TotalOp: qnn_ops.along_axes,
    qnn.ReduceMaxOp: qnn_ops.along_axes,
    qnn.TakeOp: qnn_ops.take,
    RowOp: qnn_ops.along_axis,
    qnn.ResizeOp: qnn_ops.resize,
    StorageCastOp: qnn_ops.elementwise,
    QuantizeCastOp: standard_ops.quantize,
    DequantizeCastOp: standard_ops.dequantize,
    OperandGridOp: standard_ops.cast_by_operands,
    tensor.CastOp: qnn_ops.elementwise,
    tensor.ConcatOp: standard_ops.concat,
    tensor.PadOp: standard_ops.pad_or_slice,
    tensor.ExtractSliceOp: standard_ops.pad_or_slice,
    tensor.InsertSliceOp: standard_ops.pad_or_slice,
    tensor.ExpandShapeOp: standard_ops.expand,
    tensor.CollapseShapeOp: standard_ops.collapse,
}
"""An op takes the rule of the nearest of its classes."""


@dataclass(frozen=True)
class ConvertQnnToChannelsLastPass(ModulePass):
    """Make qnn convolutions and pools channels-last, and cancel the transposes between them."""

    name = "convert-qnn-to-channels-last"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if Binding.of(op).needs_forming:
            FormQnnOpsPass().apply(ctx, op)
        kept = qnn_ops.tied_by_sums(op) | _awaiting_onnxruntime(op)
        ops = [inner for inner in all_ops(op) if _gives_one_tensor(inner) and inner not in kept]
        layouts, before_windows = Layouts(), _values_before_windows(ops)
        # Each result is transposed back at once. Most of those die as their readers follow.
        for inner in ops:
            with blame(inner, "cannot be made channels-last"):
                emit = Emitter.before(inner)
                if result := _permuted(emit, inner, layouts, inner.results[0] in before_windows):
                    _replace(emit, inner.results[0], result, layouts)
        erase_dead_ops(op)


def _permuted(
    emit: Emitter, op: Operation, layouts: Layouts, is_before_window: bool
) -> Permuted | None:
    """Emits the op's result in another order, if that saves a transpose."""
    move = Move.of(op)
    # These two are built anew, which would lose a mark on whose bits they give.
    may_vanish = move and move.kind in (Movement.TRANSPOSE, Movement.RESHAPE)
    if may_vanish and any(name.startswith("numerics.") for name in op.attributes):
        return None
    if move and move.kind is Movement.TRANSPOSE:
        (source,) = move.sources
        # A term that turned into a constant would be rounded in another way.
        may_cancel = is_before_window and constant_codes(source) is None
        if may_cancel or source in layouts.permuted:
            return standard_ops.transpose(move, layouts)
        return None
    if loop := Structured.of(op):
        return standard_ops.structured(emit, loop, layouts)
    rule = _rule_for(op)
    return None if rule is None else rule(emit, op, layouts)


def _rule_for(op: Operation) -> _Rule | None:
    if op.name.startswith(("arith.", "math.")):
        return qnn_ops.elementwise
    return next((_RULES[kind] for kind in type(op).__mro__ if kind in _RULES), None)


def _replace(emit: Emitter, old: SSAValue, new: Permuted, layouts: Layouts) -> None:
    restored = transposed(emit, new.value, inverse(new.order))
    if not is_ascending(new.order):
        for use in list(old.uses):
            if isinstance(use.operation, tensor.DimOp):
                standard_ops.measure_permuted(use.operation, new)
    restored = emit.as_type(restored, old.type)
    old.replace_all_uses_with(restored)
    if not is_ascending(new.order):
        layouts.permuted[restored] = new


def _gives_one_tensor(op: Operation) -> bool:
    types = (*op.operand_types, *op.result_types)
    return len(op.results) == 1 and is_tensor(types[-1]) and not any(map(is_unranked, types))


def _values_before_windows(ops: list[Operation]) -> set[SSAValue]:
    """The tensors from which a layout can be carried to a window that needs another one."""
    found = set[SSAValue]()
    for op in reversed(ops):
        if isinstance(op, WindowOp):
            found.update([] if op.layout[0] + op.layout[-1] == "NC" else op.operands[:1])
        elif op.results[0] in found and (_rule_for(op) or Structured.of(op)):
            rank = len(shape_of(op.results[0].type))
            found.update(value for value in data_of(op) if len(shape_of(value.type)) == rank)
    return found


def _awaiting_onnxruntime(module: ModuleOp) -> set[Operation]:
    """The float nodes of an ONNX graph, while ONNX Runtime may still choose kernels by them."""
    ops = all_ops(module)
    arithmetics = (arithmetic_of(op) for op in ops if isinstance(op, RescalingOp))
    if not all(isinstance(a, Runtime) and a.onnx.rewrites_as_onnxruntime for a in arithmetics):
        return set()
    return {
        op
        for op in ops
        if NODE_MARK in op.attributes
        and any(is_float_type(element_of(type)) for type in (*op.operand_types, *op.result_types))
    }

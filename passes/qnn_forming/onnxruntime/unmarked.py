"""Quantized ONNX models that version 0.1 saved as MLIR, which do not say what their nodes were."""

from xdsl.dialects import arith, func, tensor
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.dataflow import operands_of, scalar_ops
from quantdialect.analysis.reductions import Product, reduction_of
from quantdialect.analysis.windows import sliding_axes
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import all_ops, defining_op
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp
from quantdialect.dialect.binding import Binding, mark_inexact
from quantdialect.dialect.onnx_nodes import NodeMark
from quantdialect.dialect.uniform import UniformType
from quantdialect.frontends.marks import CALIBRATED_MARK, comes_from_onnx
from quantdialect.passes.qnn_forming.onnxruntime.graph import (
    DEQUANTIZE,
    QUANTIZE,
    does_arithmetic,
)
from quantdialect.support.runtime_registry import ONNXRUNTIME

_CAUSE = (
    "its bits depend on the ONNX node that it was, which this MLIR does not say, "
    "so import the model again, or calibrate it with this runtime"
)


def restore_marks(module: Operation) -> None:
    """Marks the casts and the layers right between casts, and refuses other arithmetic there."""
    if not _is_unmarked_import(module):
        return
    ops, dequantized, layers = all_ops(module), set[SSAValue](), set[Operation]()
    before_a_quantizer = _before_a_quantizer(ops)
    for op in ops:
        if isinstance(op, QuantizeCastOp | DequantizeCastOp):
            _mark_cast(op)
            dequantized.update(op.results if isinstance(op, DequantizeCastOp) else ())
        elif op in layers or dequantized.isdisjoint(operands_of(op)):
            continue
        elif not does_arithmetic(op):
            dequantized.update(each for each in op.results if is_float_type(element_of(each.type)))
        elif isinstance(found := reduction_of(op), Product) and (layer := _marked_layer(found)):
            layers.update(layer)
        elif isinstance(found, Product) or op in before_a_quantizer:
            mark_inexact(op, _CAUSE, ONNXRUNTIME)
        elif _has_one_float_input(op):
            dequantized.update(op.results)


def _before_a_quantizer(ops: list[Operation]) -> set[Operation]:
    found: set[Operation] = set()
    for op in reversed(ops):
        if isinstance(op, QuantizeCastOp) or op in found:
            found.update(filter(None, map(defining_op, operands_of(op))))
    return found


def _has_one_float_input(op: Operation) -> bool:
    """Whether the op reads one float tensor, as the loop does that gives weights their signs."""
    if (loop := Structured.of(op)) is None or loop.reductions:
        return False
    return sum(is_float_type(element_of(input.type)) for input in loop.inputs) == 1


def _mark_cast(cast: QuantizeCastOp | DequantizeCastOp) -> None:
    if _may_be_merged(cast):
        mark_inexact(cast, _CAUSE, ONNXRUNTIME)
    else:
        facts = {"readers": len(_readers(cast.result)), "is_lone_pair": int(_is_lone_pair(cast))}
        NodeMark(QUANTIZE if isinstance(cast, QuantizeCastOp) else DEQUANTIZE, facts).store(cast)


def _is_unmarked_import(module: Operation) -> bool:
    """A calibrated model has no graph to follow. It has a mark, or weights with bounds."""
    ops = all_ops(module)
    types = [element_of(op.input.type) for op in ops if isinstance(op, DequantizeCastOp)]
    return (
        Binding.of(module).runtime is None
        and any(isinstance(op, func.FuncOp) and comes_from_onnx(op) for op in ops)
        and not any(NodeMark.of(op) or CALIBRATED_MARK in op.attributes for op in ops)
        and not any(isinstance(type, UniformType) and type.storage.is_narrowed for type in types)
    )


def _readers(value: SSAValue) -> list[Operation]:
    return [use.operation for use in value.uses if not isinstance(use.operation, tensor.DimOp)]


def _is_lone_pair(cast: QuantizeCastOp | DequantizeCastOp) -> bool:
    first = cast if isinstance(cast, QuantizeCastOp) else defining_op(cast.input)
    if not isinstance(first, QuantizeCastOp) or _storage_name(first.result) != "i8":
        return False
    quantizers = [op for op in _readers(first.input) if isinstance(op, QuantizeCastOp)]
    match quantizers, _readers(first.result):
        case [_], [DequantizeCastOp() as second]:
            return len(_readers(second.result)) == 1
        case _:
            return False


def _storage_name(value: SSAValue) -> str | None:
    type = element_of(value.type)
    return type.storage.name if isinstance(type, UniformType) else None


def _may_be_merged(cast: QuantizeCastOp | DequantizeCastOp) -> bool:
    """Two pairs in a row are merged only if the model states their zero points, even of 0."""
    before = defining_op(cast.input)
    if not isinstance(before, DequantizeCastOp) or before.input.type == cast.result.type:
        return False
    types = (element_of(value.type) for value in (before.input, cast.result))
    has_zero = any(isinstance(t, UniformType) and not t.zero_point_array.any() for t in types)
    return has_zero and isinstance(defining_op(before.input), QuantizeCastOp)


def _marked_layer(product: Product) -> list[Operation]:
    """The ops of a Conv, MatMul or Gemm that has only casts around it. Otherwise none."""
    loop, ops = product.loop, [product.loop.op]
    is_conv = bool(sliding_axes(loop, product.lhs))
    input, weights = (defining_op(loop.inputs[number]) for number in (product.lhs, product.rhs))
    if is_conv and isinstance(input, tensor.PadOp):
        input = defining_op(input.source)
    if len(users := _readers(loop.op.results[0])) == 1 and _adds_a_bias(users[0]):
        ops += users
    users = _readers(ops[-1].results[0])
    if not (
        isinstance(input, DequantizeCastOp)
        and isinstance(weights, DequantizeCastOp)
        # A ConvTranspose sums along the first axis of its weights.
        and not (is_conv and loop.loops_of(product.rhs)[0] in loop.reductions)
        and all(isinstance(user, QuantizeCastOp | func.ReturnOp) for user in users)
    ):
        return []
    is_transposed = not is_conv and loop.loops_of(product.rhs)[-1] in loop.reductions
    kind = "Conv" if is_conv else "Gemm" if len(ops) > 1 or is_transposed else "MatMul"
    NodeMark(kind, {"readers": len(users), "transB": int(is_transposed)}).store(ops[-1])
    return ops


def _adds_a_bias(op: Operation) -> bool:
    if (loop := Structured.of(op)) is None or loop.reductions or len(loop.inputs) != 2:
        return False
    bias = defining_op(loop.inputs[1])
    is_bias = isinstance(bias, DequantizeCastOp) and _storage_name(bias.input) == "i32"
    return is_bias and [type(step) for step in scalar_ops(op)] == [arith.AddfOp]

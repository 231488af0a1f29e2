"""`integer-io`."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from quantdialect.builder.editing import erase_dead_ops, retype
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, with_element
from quantdialect.builder.values import defining_op, live_ops
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StorageCastOp
from quantdialect.dialect.uniform import UniformQuantizedType
from quantdialect.rewriting.casts import codes_of
from quantdialect.rewriting.retyping import cancel_storage_casts, referenced_names
from quantdialect.support.diagnostics import warn

_MOVES = (
    tensor.CastOp,
    tensor.CollapseShapeOp,
    tensor.ExpandShapeOp,
    tensor.ExtractSliceOp,
    tensor.ReshapeOp,
    linalg.TransposeOp,
)


@dataclass(frozen=True)
class IntegerIoPass(ModulePass):
    """Take and return codes where a function quantizes an input or dequantizes a result."""

    name = "integer-io"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        called = referenced_names(op.body.walk())
        erase_dead_ops(op)
        for function in live_ops(op, func.FuncOp):
            end = function.get_return_op()
            if end is None or len(function.body.blocks) > 1 or function.sym_name.data in called:
                continue
            for number, result in enumerate(end.operands):
                if _is_float(result) and not _return_codes(end, number):
                    warn(function, f"keeps result {number} as floats: no dequantize makes it")
            for number, argument in enumerate(function.args):
                if _is_float(argument) and not _take_codes(function, argument):
                    warn(function, f"keeps input {number} as floats: it has no single quantize")
            inputs = [argument.type for argument in function.args]
            function.function_type = FunctionType.from_lists(inputs, end.operand_types)
        cancel_storage_casts(op)


def _is_float(value: SSAValue) -> bool:
    return is_float_type(element_of(value.type))


def _moved(move: Operation, quantized: SSAValue) -> SSAValue:
    """What `move` does to floats, done to a quantized value."""
    emit = Emitter.before(move)
    codes = codes_of(emit, quantized)
    if isinstance(move, linalg.TransposeOp):
        codes = emit.transpose(codes, move.permutation.get_values())
    else:
        type = with_element(move.results[0].type, element_of(codes.type))
        operands = [codes, *move.operands[1:]]
        codes = emit.value(
            move.create(operands=operands, result_types=[type], properties=dict(move.properties))
        )
    return emit.value(StorageCastOp(codes, with_element(codes.type, element_of(quantized.type))))


def _return_codes(end: func.ReturnOp, number: int) -> bool:
    moves: list[Operation] = []
    source = defining_op(end.operands[number])
    while isinstance(source, _MOVES):
        moves.append(source)
        source = defining_op(source.operands[0])
    if not isinstance(source, DequantizeCastOp):
        return False
    quantized = source.operands[0]
    if moves and not isinstance(element_of(quantized.type), UniformQuantizedType):
        return False
    for move in reversed(moves):
        quantized = _moved(move, quantized)
    end.operands[number] = quantized
    erase_dead_ops(end.parent_op() or end)
    return True


def _readers(value: SSAValue) -> Iterator[Operation]:
    """The ops that read `value` or its moved elements, each after the move that feeds it."""
    pending = [value]
    for moved in pending:
        for use in list(moved.uses):
            yield use.operation
            if isinstance(use.operation, _MOVES) and use.index == 0:
                pending.append(use.operation.results[0])


def _quantized_type(argument: SSAValue) -> Attribute | None:
    """The one type to which all that reads `argument` quantizes it."""
    readers = [op for op in _readers(argument) if not isinstance(op, tensor.DimOp)]
    casts = [op for op in readers if isinstance(op, QuantizeCastOp)]
    moves = [op for op in readers if isinstance(op, _MOVES)]
    if len(casts) + len(moves) < len(readers) or not casts:
        return None
    # Casts that differ in their rounding would give different codes.
    first, *settings = (
        {name: attr for name, attr in (op.properties | op.attributes).items() if "." not in name}
        for op in casts
    )
    if any(setting != first for setting in settings):
        return None
    element, *others = {element_of(cast.results[0].type) for cast in casts}
    return None if others or (moves and not isinstance(element, UniformQuantizedType)) else element


def _take_codes(function: func.FuncOp, argument: SSAValue) -> bool:
    if (element := _quantized_type(argument)) is None:
        return False
    readers = list(_readers(argument))
    argument = retype(argument, with_element(argument.type, element))
    quantized = {argument: argument}
    for op in readers:
        source = quantized[op.operands[0]]
        if isinstance(op, tensor.DimOp):
            op.operands[0] = codes_of(Emitter.before(op), source)
        elif isinstance(op, QuantizeCastOp):
            op.results[0].replace_all_uses_with(source)
        else:
            quantized[op.results[0]] = _moved(op, source)
    erase_dead_ops(function)
    return True

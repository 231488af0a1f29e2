"""`integer-io`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.moves import Move
from quantdialect.builder.editing import erase_dead_ops, interpose, replace, retype
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.values import defining_op, live_ops
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, UniformQuantizedType
from quantdialect.dialect.state import StateVariable, set_initial, state_of, without_state
from quantdialect.frontends.marks import CAST_MARK
from quantdialect.params import Rounding
from quantdialect.passes.qnn_forming.onnxruntime.choices import watching_session_choices
from quantdialect.passes.simplification.moves import dequantize_after, quantize_before
from quantdialect.passes.simplification.round_trips import gives_codes_back
from quantdialect.rewriting.casts import cast_pair, codes_of
from quantdialect.rewriting.offered_grids import ARGUMENTS, RESULTS, take_grids
from quantdialect.rewriting.retyping import cancel_storage_casts, referenced_names
from quantdialect.support.diagnostics import shorten, warn
from quantdialect.support.elements import wrap

_NEAREST_EVEN = StringAttr(Rounding.NEAREST_EVEN.value)


@dataclass(frozen=True)
class IntegerIoPass(ModulePass):
    """Take and return codes where a function quantizes an input or dequantizes a result."""

    name = "integer-io"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        called = referenced_names(op.body.walk())
        erase_dead_ops(op)
        with watching_session_choices(op, self.name):
            for function in live_ops(op, func.FuncOp):
                end, is_called = function.get_return_op(), function.sym_name.data in called
                if end is not None and len(function.body.blocks) == 1 and not is_called:
                    _use_codes(function, end)
            cancel_storage_casts(op)


def _use_codes(function: func.FuncOp, end: func.ReturnOp) -> None:
    state = state_of(function)
    _cast_to_offered_grids(function, end)
    _dequantize_last(function, end)
    results = without_state([*end.operands], state)
    for number, result in enumerate(results):
        if _is_float(result) and not isinstance(defining_op(result), DequantizeCastOp):
            warn(function, f"keeps result {number} as floats: no dequantize makes it")
    dcasts = (op if isinstance(op := defining_op(x), DequantizeCastOp) else None for x in results)
    function.res_attrs = _with_casts(function.res_attrs, [*dcasts], len(end.operands))
    end.operands = [*map(_before_dequantizing, results), *end.operands[len(results) :]]
    erase_dead_ops(function)
    _quantize_first(function)
    qcasts: list[QuantizeCastOp | None] = []
    for number, argument in enumerate(without_state(function.args, state)):
        qcasts.append(_take_codes(argument) if (is_float := _is_float(argument)) else None)
        if is_float and qcasts[-1] is None:
            warn(function, f"keeps input {number} as floats: it has no single quantize")
    function.arg_attrs = _with_casts(function.arg_attrs, qcasts, len(function.args))
    for place, variable in enumerate(state, -len(state)):
        if _is_float(function.args[place]) and not _keep_codes(function, end, place, variable):
            warn(
                function,
                f"keeps state {shorten(repr(variable.name), 100)} as floats: it does not start at "
                "0, or is not read and written through one per-tensor type",
            )
    inputs = [argument.type for argument in function.args]
    function.function_type = FunctionType.from_lists(inputs, end.operand_types)


def _cast_to_offered_grids(function: func.FuncOp, end: func.ReturnOp) -> None:
    """Rounds the floats that calibration left unrounded at the function's two ends."""
    start = Emitter(InsertPoint.at_start(function.body.block), function.location)
    for number, type in take_grids(function, ARGUMENTS).items():
        interpose(function.args[number], partial(cast_pair, start, quantized=type))
    for number, type in take_grids(function, RESULTS).items():
        end.operands[number] = cast_pair(Emitter.before(end), end.operands[number], type)


def _keep_codes(
    function: func.FuncOp, end: func.ReturnOp, place: int, variable: StateVariable
) -> bool:
    """Keeps the codes of a variable that is dequantized only for the next call to quantize it."""
    dcast, qcast = defining_op(end.operands[place]), _only_quantizer(function.args[place])
    if not isinstance(dcast, DequantizeCastOp) or qcast is None or variable.initial.any():
        return False
    codes, type = dcast.input, element_of(dcast.input.type)
    if not isinstance(type, UniformQuantizedType) or not gives_codes_back(dcast, qcast):
        return False
    end.operands[place % len(end.operands)] = codes
    _take_codes(function.args[place])
    zeros = wrap(np.full(shape_of(codes.type), type.zero_point), type.storage_type)
    set_initial(function, function.args[place], zeros)
    erase_dead_ops(function)
    return True


def _is_float(value: SSAValue) -> bool:
    return is_float_type(element_of(value.type))


def _before_dequantizing(value: SSAValue) -> SSAValue:
    return op.input if isinstance(op := defining_op(value), DequantizeCastOp) else value


def _dequantize_last(function: func.FuncOp, end: func.ReturnOp) -> None:
    """Sinks the `dcast`s below the moves that lead to a result."""
    wanted, ops = {*filter(_is_float, end.operands)}, list[Operation]()
    for op in reversed(function.body.ops):
        if not wanted.isdisjoint(op.results) and (move := Move.of(op)):
            wanted.update(move.sources)
            ops.append(op)
    for op in reversed(ops):
        # Its sources are read again, since the step before has replaced them.
        if (move := Move.of(op)) and (real := dequantize_after(move)):
            op.results[0].replace_all_uses_with(real)


def _quantize_first(function: func.FuncOp) -> None:
    """Hoists the `qcast`s above the moves that start from an argument."""
    moved, moves = set[SSAValue](filter(_is_float, function.args)), list[Move]()
    for op in function.body.ops:
        if (move := Move.of(op)) and not moved.isdisjoint(move.sources):
            moved.add(move.result)
            moves.append(move)
    for move in reversed(moves):
        if (qcast := _only_quantizer(move.result)) and (codes := quantize_before(move, qcast)):
            replace(qcast, codes)


def _take_codes(argument: SSAValue) -> QuantizeCastOp | None:
    """Takes the codes of an argument that is only quantized, and in one way. Gives that cast."""
    if (qcast := _only_quantizer(argument)) is None:
        return None
    type = qcast.result.type
    replace(qcast, argument)
    retype(argument, type)
    return qcast


def _with_casts(
    marks: ArrayAttr[DictionaryAttr] | None, casts: Sequence[Operation | None], count: int
) -> ArrayAttr[DictionaryAttr] | None:
    """Notes on `count` arguments or results how their dropped casts round, if not plainly."""
    noted = [*(marks or [DictionaryAttr({})] * count)]
    for number, cast in enumerate(casts):
        named = (cast.properties | cast.attributes).items() if cast else ()
        own = {
            k: v for k, v in named if "." not in k and k != "keeps_floats" and v != _NEAREST_EVEN
        }
        if own:
            noted[number] = DictionaryAttr({**noted[number].data, CAST_MARK: DictionaryAttr(own)})
    return ArrayAttr(noted) if any(each.data for each in noted) else marks


def _settings(op: QuantizeCastOp) -> tuple[Attribute, dict[str, Attribute]]:
    """What decides the cast's codes. A name with a dot is only a mark."""
    named = op.properties | op.attributes
    return op.result.type, {name: attr for name, attr in named.items() if "." not in name}


def _only_quantizer(value: SSAValue) -> QuantizeCastOp | None:
    """Merges the casts that read `value` into one, if they are alike and nothing else reads it."""
    users = [use.operation for use in value.uses]
    casts = [op for op in users if isinstance(op, QuantizeCastOp)]
    sizes = [op for op in users if isinstance(op, tensor.DimOp)]
    # Casts that differ in their rounding would give different codes.
    settings = list(map(_settings, casts))
    if not casts or len(casts + sizes) < len(users) or settings.count(settings[0]) < len(casts):
        return None
    owner = value.owner
    point = InsertPoint.at_start(owner) if isinstance(owner, Block) else InsertPoint.after(owner)
    merged = Emitter(point, casts[0].location).insert(casts[0].clone())
    for op in casts:
        replace(op, merged.result)
    for op in sizes:
        op.operands[0] = codes_of(Emitter.before(op), merged.result)
    return merged

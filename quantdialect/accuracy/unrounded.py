"""Takes the rounding out of a function, by carrying fractions of codes where it carried codes."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import FunctionType, UnregisteredOp, f64, i1
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect import dialect
from quantdialect.accuracy.carried import Widened
from quantdialect.accuracy.quantizers import QUANTIZERS
from quantdialect.analysis.dataflow import operands_of
from quantdialect.analysis.moves import Move
from quantdialect.builder.broadcasting import converted
from quantdialect.builder.editing import erase_dead_ops
from quantdialect.builder.emitter import Emitter, Indexed, Table
from quantdialect.builder.shapes import element_of, with_element
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import live_ops
from quantdialect.dialect.quantize import OperandGridOp
from quantdialect.dialect.uniform import UniformType
from quantdialect.passes.quant_lowering import casts
from quantdialect.passes.quant_lowering.ranks import ranked
from quantdialect.support.diagnostics import blame
from quantdialect.support.elements import is_integer

TapOp = UnregisteredOp.with_name("report.tap")
"""Stands for a quantizer and its inverse. Whoever runs the function decides what it does."""


def _same(_: Emitter, x: SSAValue) -> SSAValue:
    return x


_ON_FRACTIONS: dict[type[Operation], Callable[..., SSAValue]] = {
    arith.AddiOp: Emitter.add,
    arith.SubiOp: Emitter.sub,
    arith.MuliOp: Emitter.mul,
    arith.MaxSIOp: Emitter.max,
    arith.MaxUIOp: Emitter.max,
    arith.MinSIOp: Emitter.min,
    arith.MinUIOp: Emitter.min,
    arith.SelectOp: Emitter.select,
    arith.ExtSIOp: _same,
    arith.ExtUIOp: _same,
    arith.SIToFPOp: _same,
    arith.UIToFPOp: _same,
}


def tap_quantizers(
    module: Operation, entry: func.FuncOp, widened: Sequence[Widened], state_count: int
) -> dict[Operation, Operation]:
    """
    Puts a `TapOp` in the place of each quantizer. One whose codes are put to a use that needs whole
    numbers stays as well. `entry` then returns its results and its arguments, as real numbers,
    and then its state.
    """
    twins = _Twins(widened)
    for op in live_ops(module, Operation):
        parent = op.parent_op()
        if not isinstance(op, func.FuncOp) and parent and not Structured.of(parent):
            with blame(op, "cannot be measured"):
                twins.visit(op)
    inputs = [argument.type for argument in entry.args]
    for end in live_ops(entry, func.ReturnOp):
        emit = Emitter.before(end)
        count = len(end.operands) - state_count
        shown = (*end.operands[:count], *entry.args[: len(inputs) - state_count])
        end.operands = [*(twins.real(emit, value) for value in shown), *end.operands[count:]]
        entry.function_type = FunctionType.from_lists(inputs, end.operand_types)
    erase_dead_ops(module)
    return twins.taps


class _Twins:
    """Beside each tensor of codes, emits floats that are not rounded. What is not needed dies."""

    def __init__(self, widened: Sequence[Widened]):
        self.taps: dict[Operation, Operation] = {}
        self._reals: dict[SSAValue, SSAValue] = {}
        self._fractions: dict[SSAValue, SSAValue] = {}
        """The unrounded twin of bare codes: `real / scale + zero_point`, in f64."""
        self._unsigned: set[SSAValue] = set()
        self._types: dict[SSAValue, UniformType] = {}
        """The type, with one scale, of bare codes that have only been moved since they had it."""
        for codes, fractions, type in widened:
            self._note(codes, fractions, type.is_signed)
            self._types[codes] = type

    def real(self, emit: Emitter, value: SSAValue) -> SSAValue:
        """What `value` stands for, if it is quantized, or is codes that have a cast beside them."""
        if value in self._reals:
            return self._reals[value]
        if type := self._types.get(value):
            return _on_type(emit, self._fractions[value], type, _to_real, type.expressed_type)
        if _is_typed(value):
            return emit.value(dialect.DequantizeCastOp(value))
        if isinstance(value.owner, dialect.StorageCastOp):
            return self.real(emit, value.owner.input)
        for user in (use.operation for use in value.uses):
            if isinstance(user, dialect.StorageCastOp) and user.input is value:
                typed = dialect.StorageCastOp(value, user.result.type)
                return self.real(emit, emit.value(typed)) if _is_typed(typed.result) else value
        return value

    def visit(self, op: Operation) -> None:
        emit = Emitter.before(op)
        if isinstance(op, QUANTIZERS):
            tap = emit.insert(TapOp.create(operands=op.operands, result_types=[op.input.type]))
            self.taps[op], self._reals[op.result] = tap, tap.results[0]
        elif not any(v in self._reals or v in self._fractions for v in operands_of(op)):
            return
        match op:
            case dialect.QuantizeAndDequantizeOp():
                op.result.replace_all_uses_with(self._reals.pop(op.result))
            case dialect.QuantizeOp():
                self._note(
                    op.result, _on_operands(emit, op, self._reals[op.result]), op.storage.is_signed
                )
            case dialect.DequantizeOp() if op.input in self._fractions:
                real = _on_operands(emit, op, self._fractions[op.input])
                op.result.replace_all_uses_with(emit.as_type(real, op.result.type))
            case dialect.DequantizeCastOp():
                op.result.replace_all_uses_with(self._reals[op.input])
            case dialect.StorageCastOp():
                self._storage_cast(emit, op)
            case tensor.DimOp():
                op.operands[0] = self._fractions.get(op.source) or self._reals[op.source]
            case _ if Move.of(op) or Structured.of(op):
                self._twin(emit, op)
                self._pass_type_on(op)
            case _:
                pass

    def _note(self, codes: SSAValue, fractions: SSAValue, is_signed: bool) -> None:
        self._fractions[codes] = fractions
        if not is_signed:
            self._unsigned.add(codes)

    def _storage_cast(self, emit: Emitter, op: dialect.StorageCastOp) -> None:
        if _is_typed(op.input):
            type = casts.uniform_element(op.input)
            real = self._reals[op.result] = self._reals[op.input]
            self._note(op.result, _on_type(emit, real, type, _to_fraction, f64), type.is_signed)
            if not type.blocks():
                self._types[op.result] = type
        elif _is_typed(op.result) and op.input in self._fractions:
            type = casts.uniform_element(op.result)
            real = _on_type(emit, self._fractions[op.input], type, _to_real, type.expressed_type)
            self._reals[op.result] = emit.as_type(real, _with(op.result, type.expressed_type))

    def _twin(self, emit: Emitter, op: Operation) -> None:
        if len(op.results) != 1:
            return
        result, loop, move = op.results[0], Structured.of(op), Move.of(op)
        is_signed = self._unsigned.isdisjoint(operands_of(op))
        if _is_typed(result):
            if move and isinstance(type := element_of(result.type), UniformType):
                real = partial(self.real, emit)
                self._reals[result] = move.rebuild(emit, type.expressed_type, real)
        elif loop is None:
            assert move is not None
            fractions = partial(self._as, emit, is_signed=is_signed)
            self._note(result, move.rebuild(emit, f64, fractions), is_signed)
        elif (twin := self._loop(emit, loop, is_signed)) is None:
            return
        elif twin.type == result.type:
            result.replace_all_uses_with(twin)
        else:
            is_widened = all(element_of(v.type) != element_of(result.type) for v in self._codes(op))
            self._note(result, twin, is_signed or is_widened)

    def _pass_type_on(self, op: Operation) -> None:
        types = {self._types.get(codes) for codes in self._codes(op)}
        type = types.pop() if len(types) == 1 else None
        for result in filter(self._fractions.__contains__, op.results):
            if type and element_of(result.type) == type.storage_type:
                self._types[result] = type

    def _codes(self, op: Operation) -> list[SSAValue]:
        return [value for value in operands_of(op) if value in self._fractions]

    def _as(self, emit: Emitter, codes: SSAValue, is_signed: bool) -> SSAValue:
        return self._fractions.get(codes) or converted(emit, codes, f64, is_signed)

    def _loop(self, emit: Emitter, loop: Structured, is_signed: bool) -> SSAValue | None:
        """The loop with floats for the integers that follow from codes, if all its steps allow."""
        op, running = loop.op, loop.body.args[-1]
        inexact = set(self._codes(op))
        inexact.update(a for a, v in zip(loop.body.args, op.operands, strict=True) if v in inexact)
        if gives_codes := is_integer(running.type):
            inexact.add(running)
        steps = list(loop.body.ops)[:-1]
        for step in steps:
            if not inexact.isdisjoint(step.operands):
                is_read = isinstance(step, tensor.ExtractOp) and inexact.isdisjoint(step.indices)
                if not is_read and type(step) not in _ON_FRACTIONS:
                    return None
                inexact.update(r for r in step.results if is_integer(r.type))
        if gives_codes and loop.yielded[0] not in inexact:
            return None
        widths = {element_of(value.type) for value in self._codes(op)}

        def widened(emit: Emitter, x: SSAValue) -> SSAValue:
            is_data = is_integer(x.type) and x.type != i1
            return emit.convert(x, f64, is_signed or x.type not in widths) if is_data else x

        def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
            new: dict[SSAValue, SSAValue] = dict(zip(loop.body.args, scalars, strict=True))
            for step in steps:
                operands = [new.get(value, value) for value in step.operands]
                if inexact.isdisjoint(step.operands):
                    emit.insert(step.clone(new))
                    continue
                if isinstance(step, tensor.ExtractOp):
                    twin = emit.scalar(self._fractions[step.tensor], *operands[1:])
                else:
                    twin = _ON_FRACTIONS[type(step)](emit, *(widened(emit, x) for x in operands))
                (old,) = step.results
                new[old] = twin if old in inexact else emit.convert(twin, old.type)
            return new.get(loop.yielded[0], loop.yielded[0])

        operands = [self._fractions.get(value, value) for value in op.operands]
        if gives_codes:
            operands[-1] = self._as(emit, op.operands[-1], is_signed or running.type not in widths)
        *inputs, output = map(Indexed, operands, (map.results for map in loop.maps))
        return emit.loop(inputs, output, body, loop.loops)


def _is_typed(value: SSAValue) -> bool:
    return isinstance(element_of(value.type), UniformType)


def _with(value: SSAValue, element: Attribute) -> Attribute:
    return with_element(value.type, element)


def _to_fraction(emit: Emitter, x: SSAValue, scale: SSAValue, zero: SSAValue) -> SSAValue:
    return emit.add(emit.div(emit.convert(x, f64), scale), zero)


def _to_real(emit: Emitter, code: SSAValue, scale: SSAValue, zero: SSAValue) -> SSAValue:
    return emit.mul(emit.sub(code, zero), scale)


def _on_type(
    emit: Emitter,
    value: SSAValue,
    type: UniformType,
    formula: Callable[..., SSAValue],
    element: Attribute,
) -> SSAValue:
    def body(emit: Emitter, x: SSAValue, scale: SSAValue, zero: SSAValue, _: None) -> SSAValue:
        return emit.convert(formula(emit, x, scale, zero), element)

    step = casts.CastFormula(body, Table(type.scale_array, f64), Table(type.zero_point_array, f64))
    return casts.apply_steps(emit, value, type, element, step)


def _on_operands(emit: Emitter, op: OperandGridOp, value: SSAValue) -> SSAValue:
    is_forward = isinstance(op, dialect.QuantizeOp)
    formula, element = (_to_fraction, f64) if is_forward else (_to_real, op.expressed_type)

    def body(emit: Emitter, x: SSAValue, *parameters: SSAValue) -> SSAValue:
        scale, zero_point = (emit.convert(p, f64, op.storage.is_signed) for p in parameters)
        return emit.convert(formula(emit, x, scale, zero_point), element)

    parameters = [Indexed(ranked(emit, p), op.sorted_axes) for p in (op.scale, op.zero_point)]
    return emit.elementwise(ranked(emit, value), element, body, *parameters)

"""Any function of one 8-bit code, as the table that running it on every code gives."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.functions import activation_through
from quantdialect.analysis.mismatch import Mismatch
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_tensor
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StatisticsOp, StorageCastOp
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.types import container_type
from quantdialect.dialect.uniform import uniform_type
from quantdialect.params.functions import Activation, Function
from quantdialect.passes.qnn_forming.sums import FormingState, ScaledTensor, Unfusable
from quantdialect.passes.quant_lowering.folding import run_casts
from quantdialect.rewriting.casts import repeated
from quantdialect.support.arrays import Array
from quantdialect.support.elements import compact, wrap


class CodeFunction:
    """The float ops that make each element of a value from that of one dequantized tensor."""

    def __init__(self, value: SSAValue, forming: FormingState):
        self._forming = forming
        self._arguments: list[ScaledTensor] = []
        """Each reading of the one tensor."""
        self._steps: list[tuple[SSAValue, SSAValue | Operation | ScaledTensor | Array]] = []
        """In order, each value and what makes it: another value, a scalar op, codes or a number."""
        self._varies: dict[SSAValue, bool] = {}
        self._value = value
        self._trace(value)
        if not self._arguments:
            raise Mismatch
        self.argument = self._arguments[0]
        codes = self.argument.codes
        if isinstance(codes, SSAValue) and is_tensor(codes.type) != is_tensor(value.type):
            raise Mismatch

    def table(self, qcast: QuantizeCastOp | None) -> Array:
        """Runs the function on each code from the lowest on, and then `qcast` if there is one."""
        (lowest, highest), code = (
            self.argument.storage.full_range,
            container_type(self.argument.storage),
        )
        codes = wrap(np.arange(lowest, highest + 1), code)

        def body(emit: Emitter, code: SSAValue) -> SSAValue:
            scalars: dict[SSAValue, SSAValue] = {}
            for value, source in self._steps:
                scalars[value] = _emit_step(emit, value, source, scalars, code)
            result = scalars[self._value]
            if qcast is None:
                return result
            return emit.value(StorageCastOp(repeated(emit, qcast, [result])))

        result = element_of(self._value.type if qcast is None else storage_of(qcast.result.type))
        loop = partial(Emitter.elementwise, element=result, body=body)
        return np.broadcast_to(run_casts(loop, (codes, code)), codes.shape)

    def activation(self, step: float, functions: Iterable[Function]) -> Activation:
        """Finds which of `functions` this one equals on every code, to well within `step`."""
        term, (lowest, highest) = self.argument, self.argument.storage.full_range
        x = (np.arange(lowest, highest + 1) - term.zero_point.item()) * term.scale.item()
        constants = [source.item() for _, source in self._steps if isinstance(source, np.ndarray)]
        tolerance = min(step / 16, 1e-6)
        activation = activation_through(x, self.table(None), tolerance, constants, functions)
        if activation is None:
            raise Unfusable("it is no named activation, and a table would take more than 8 bits")
        return activation

    @property
    def ops(self) -> set[Operation]:
        """The ops on tensors that compute the function, if it is more than a rescaling."""
        values = [value for value, source in self._steps if not isinstance(source, ScaledTensor)]
        ops = {op for value in values if self._varies[value] and (op := defining_op(value))}
        is_linear = self._value in self._forming.sums
        return set() if is_linear else {op for op in ops if is_tensor(op.results[0].type)}

    def _trace(self, value: SSAValue) -> bool:
        """Notes how to compute the value, and says whether it depends on the argument."""
        if value not in self._varies:
            source, varies = self._source(value)
            self._steps.append((value, source))
            self._varies[value] = varies
        return self._varies[value]

    def _source(self, value: SSAValue) -> tuple[SSAValue | Operation | ScaledTensor | Array, bool]:
        if (constant := constant_value(value)) is not None:
            if (constant := compact(constant)).size != 1:
                raise Mismatch
            return constant, False
        linear, op = self._forming.sums.get(value), defining_op(value)
        term = linear.plain_term if linear and not linear.padding_for_max else None
        if linear and term and not linear.is_clamped and term.expressed == element_of(value.type):
            return term, self._accept(term)
        if isinstance(op, StatisticsOp):
            return op.input, self._trace(op.input)
        if isinstance(op, tensor.ExtractOp) and not op.indices and not self._trace(op.tensor):
            return op.tensor, False
        if op is not None and op.name.startswith(("arith.", "math.")) and len(op.results) == 1:
            return op, any([*map(self._trace, op.operands)])
        loop = Structured.of(op) if op is not None and len(op.results) == 1 else None
        if loop is None or loop.reductions or loop.body.args[-1].first_use:
            raise Mismatch
        inputs = zip(loop.body.args, loop.inputs, loop.maps, strict=False)
        # Broadcast ones first: a norm's statistic ends the search before it climbs the residuals.
        for argument, operand, map_ in sorted(inputs, key=lambda each: each[2] == loop.maps[-1]):
            if argument.first_use is None:
                continue
            self._varies[argument] = self._trace(operand)
            self._steps.append((argument, operand))
            if self._varies[argument] and map_ != loop.maps[-1]:
                raise Mismatch
        return loop.yielded[0], self._trace(loop.yielded[0])

    def _accept(self, term: ScaledTensor) -> bool:
        """Whether the term is the argument, and not a constant."""
        if term.scale.size * term.zero_point.size > 1:
            raise Mismatch
        if not isinstance(term.codes, SSAValue):
            if compact(term.codes).size != 1:
                raise Mismatch
            return False
        self._arguments.append(term)
        first = self._arguments[0]
        is_same = _before_cast(first.codes) is _before_cast(term.codes) and first.axes == term.axes
        if not is_same or first.storage.name != term.storage.name:
            raise Mismatch
        return True


def _before_cast(codes: SSAValue | Array) -> SSAValue | Array:
    """Looks through the `scast`, of which each `dcast` of one value has its own."""
    cast = defining_op(codes) if isinstance(codes, SSAValue) else None
    return cast.input if isinstance(cast, StorageCastOp) else codes


def _emit_step(
    emit: Emitter,
    value: SSAValue,
    source: SSAValue | Operation | ScaledTensor | Array,
    scalars: dict[SSAValue, SSAValue],
    code: SSAValue,
) -> SSAValue:
    match source:
        case SSAValue():
            return scalars[source]
        case Operation():
            return repeated(emit, source, [scalars[operand] for operand in source.operands])
        case ScaledTensor():
            if not isinstance(source.codes, SSAValue):
                code = emit.constant(source.codes.flat[0].item(), container_type(source.storage))
            type = uniform_type(
                source.storage, source.expressed, source.scale, source.zero_point, None
            )
            return emit.value(DequantizeCastOp(emit.value(StorageCastOp(code, type))))
        case _:
            return emit.constant(source.item(), element_of(value.type))

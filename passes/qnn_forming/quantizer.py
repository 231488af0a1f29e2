"""What a `qcast` makes of a float value, computed without floats."""

from collections.abc import Callable, Iterable

import numpy as np
from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import constant_codes
from quantdialect.analysis.mismatch import Mismatch, having_matched
from quantdialect.analysis.moves import Move
from quantdialect.analysis.reductions import Extremum, reduction_of
from quantdialect.analysis.softmax import softmax_of
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.reductions import Accumulator
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked, shape_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StatisticsOp
from quantdialect.dialect.binding import OWN, mark_arithmetic
from quantdialect.dialect.qnn import ActivationOp, LookupOp, PreluOp, ResizeOp, SoftmaxOp
from quantdialect.dialect.uniform import UniformType
from quantdialect.params.functions import COMMON_FUNCTIONS, Function
from quantdialect.passes.qnn_forming.elementwise import prelu_as_sum
from quantdialect.passes.qnn_forming.fixed_point import check_nearest
from quantdialect.passes.qnn_forming.functions import prelu_terms, resized
from quantdialect.passes.qnn_forming.reductions import integer_loop
from quantdialect.passes.qnn_forming.rescaling import Rescaler
from quantdialect.passes.qnn_forming.sums import AffineSum, FormingState, Unfusable
from quantdialect.passes.qnn_forming.tables import CodeFunction
from quantdialect.passes.qnn_forming.terms import arranged, grid_of, single_term, tensor_of, typed
from quantdialect.passes.quant_lowering.folding import codes_of_constant, evaluate_op
from quantdialect.rewriting.casts import codes_of
from quantdialect.semantics.runtimes import arithmetic_named
from quantdialect.support.elements import wrap

Way = Callable[[SSAValue], SSAValue]
"""Emits the codes of a float value, or raises a `Mismatch`."""


class CastFormer:
    """Emits the codes of one `qcast`, by the first of several ways that works."""

    def __init__(self, op: QuantizeCastOp, forming: FormingState):
        grid_of(op.result)
        quantized = element_of(op.result.type)
        assert isinstance(quantized, UniformType)
        self._op, self._forming, self._quantized = op, forming, quantized
        self._emit = Emitter.before(op)
        self._known: dict[SSAValue, SSAValue | Mismatch] = {}

    def codes(self, value: SSAValue) -> SSAValue:
        """Emits the codes of the cast's input, or of a value whose elements are moved into that."""
        if value not in self._known:
            try:
                codes = self._first_that_works(value)
                is_scalar = not is_tensor(value.type)
                shape = shape_of(value.type)
                self._known[value] = codes if is_scalar else self._emit.as_shape(codes, shape)
            except Mismatch as reason:
                self._known[value] = reason
        if isinstance(result := self._known[value], Mismatch):
            raise result
        return result

    def _first_that_works(self, value: SSAValue) -> SSAValue:
        if is_unranked(value.type):
            raise Mismatch
        falls_back = arithmetic_named(self._forming.runtime).falls_back_to_floats
        most_general = self._by_name if falls_back else self._as_weighted_sum
        reasons: dict[Way, Mismatch] = {}
        for way in dict.fromkeys([*self._ways(self._forming.sums.get(value)), most_general]):
            try:
                return way(value)
            except Mismatch as reason:
                reasons[way] = reason
        # Of those that came equally far, the most general speaks, and else the last.
        ranked = [reasons[most_general], *reversed(reasons.values())]
        raise max(ranked, key=lambda reason: len(reason.matched))

    def _ways(self, linear: AffineSum | None) -> list[Way]:
        if self._quantized.blocks():
            return [self._by_name]
        moves, runtime = [self._of_constant, self._further_up], self._forming.runtime
        if linear is not None and linear.plain_term is not None:
            return [self._by_name, *moves, self._by_table]
        if runtime is None:
            # A model's f32 weights differ from those of `qnn.resize` by several codes of 16 bits.
            functions = [self._as_resize] if self._quantized.storage.bits <= 8 else []
            functions += [self._as_activation, self._as_softmax]
            # A table is exact, where fixed point is within a code.
            return [*moves, self._by_table, self._by_name, *functions]
        kernels = [self._by_name, self._as_prelu, self._as_resize, self._as_activation]
        return [*moves, *kernels, self._by_table, self._as_softmax]

    def _rescaler(self, value: SSAValue) -> Rescaler:
        sizes = self._emit.sizes(value)
        return Rescaler(self._emit, self._forming, self._quantized, sizes, self._op)

    def _check_kernel_is_used(self, ops: Iterable[Operation]) -> None:
        if not self._forming.in_floats.isdisjoint(ops):
            raise Unfusable("the runtime computes it in floats")

    def _by_name(self, value: SSAValue) -> SSAValue:
        return self._rescaler(value).by_name(self._forming.sum(value))

    def _as_weighted_sum(self, value: SSAValue) -> SSAValue:
        return self._rescaler(value).weighted(self._forming.sum(value))

    def _of_constant(self, value: SSAValue) -> SSAValue:
        emit, element = self._emit, self._quantized.storage_type
        if isinstance(defining_op(value), tensor.EmptyOp):
            return emit.empty(emit.sizes(value), element)
        constant, source = constant_value(value), defining_op(value)
        # Such as a class token, which is joined with activations on another grid.
        given = constant_codes(source.input) if isinstance(source, DequantizeCastOp) else None
        if source is not None and given is not None:
            constant = evaluate_op(source, [given], self._op.rounding_mode())
        if constant is None:
            raise Mismatch
        codes = codes_of_constant(self._op, constant)
        if is_tensor(value.type):
            return emit.tensor_constant(codes, element)
        return emit.constant(codes.item(), element)

    def _further_up(self, value: SSAValue) -> SSAValue:
        """Quantizes before a move or a maximum, which it may since it keeps the order."""
        op, storage = defining_op(value), self._quantized.storage
        if isinstance(op, StatisticsOp):
            return self.codes(op.input)
        if op is None:
            raise Mismatch
        emit, element = Emitter(self._emit.point, op.location), self._quantized.storage_type
        if (move := Move.of(op)) and not move.needs_floats:
            return move.rebuild(emit, element, self.codes)
        if not isinstance(maximum := reduction_of(op), Extremum) or not maximum.is_maximum:
            raise Mismatch
        loop, number = maximum.loop, maximum.input
        accumulator = Accumulator.maximum(element, storage.is_signed)
        tensors = {number: self.codes(loop.inputs[number])}
        return integer_loop(emit, loop, tensors, accumulator, self.codes(loop.outputs[0]))

    def _by_table(self, value: SSAValue) -> SSAValue:
        emit, function = self._emit, CodeFunction(value, self._forming)
        term = function.argument
        with having_matched(function.ops):
            if term.storage.bits > 8:
                raise Unfusable("a table of more than 8 bits would be too large")
            table = function.table(self._op)
        codes = tensor_of(emit, term, emit.sizes(value))
        lowest, highest = term.storage.full_range
        if element_of(codes.type) == self._quantized.storage_type:
            identity = wrap(np.arange(lowest, highest + 1), element_of(codes.type))
            if np.array_equal(table, identity):
                return codes
        lookup = LookupOp(typed(emit, term, codes), table, self._quantized)
        mark_arithmetic(lookup, self._forming.runtime or OWN)
        return codes_of(emit, emit.value(lookup))

    def _as_activation(self, value: SSAValue) -> SSAValue:
        check_nearest(self._op)
        emit, function = self._emit, CodeFunction(value, self._forming)
        with having_matched(function.ops):
            self._check_kernel_is_used(function.ops)
            if function.argument.storage.bits > 16:
                raise Unfusable("an activation takes at most 16 bits")
            # The other kernels keep their width, and leave any other function to an exact table.
            is_alike = function.argument.storage.bits == self._quantized.storage.bits >= 8
            known = arithmetic_named(self._forming.runtime).functions
            step = self._quantized.scale_array.min()
            name, slope = function.activation(step, known if is_alike else COMMON_FUNCTIONS)
            sizes, rescaler = emit.sizes(value), self._rescaler(value)
            codes = tensor_of(emit, function.argument, sizes)
            alpha = slope if name == Function.LEAKY_RELU else None
            if alpha is not None:
                # In fixed point its two pieces have ties, which an activation's knots lose.
                linear, slopes = AffineSum.of(function.argument.on(codes)), np.array(alpha)
                if rescaler.is_exact(linear.times(slopes).plus(linear.times(1 - slopes))):
                    pieces = prelu_as_sum(emit, linear, AffineSum.of_constant(slopes), sizes)
                    return rescaler.weighted(pieces)
            x = typed(emit, function.argument, codes)
            return rescaler.build(
                lambda options: ActivationOp(
                    x, self._quantized, function=name, alpha=alpha, **options
                )
            )

    def _as_prelu(self, value: SSAValue) -> SSAValue:
        check_nearest(self._op)
        emit, (input, slope) = self._emit, prelu_terms(value, self._forming)
        x, alpha = typed(emit, input, tensor_of(emit, input, emit.sizes(value))), typed(emit, slope)
        return self._rescaler(value).build(
            lambda options: PreluOp(x, alpha, self._quantized, **options)
        )

    def _as_resize(self, value: SSAValue) -> SSAValue:
        input, sizes, coordinates = resized(linear := self._forming.sum(value))
        x, rescaler = typed(self._emit, input), self._rescaler(value)
        rounding = rescaler.rounding(linear)
        return rescaler.build(
            lambda o: ResizeOp(x, self._quantized, sizes=sizes, coordinates=coordinates, **o),
            {"runtime": self._forming.runtime, "clamp": (linear.low, linear.high), **rounding},
        )

    def _as_softmax(self, value: SSAValue) -> SSAValue:
        emit, (input, axes, ops) = self._emit, softmax_of(value)
        with having_matched(ops):
            check_nearest(self._op)
            self._check_kernel_is_used(ops)
            term = single_term(emit, self._forming.sum(input), sizes := emit.sizes(input))
            codes, first = tensor_of(emit, term, sizes), axes[0]
            if shape_of(codes.type) != shape_of(value.type):
                raise Unfusable("its softmax changes which sizes are dynamic")
            if len(axes) > 1 and (axes[-1] - first >= len(axes) or term.scale.size > 1):
                raise Unfusable("its softmax is over several axes that cannot be merged")
            # Neighbouring axes are merged into the one that the op takes.
            groups = [[axis] for axis in range(len(sizes)) if axis not in axes]
            groups.insert(first, list(axes))
            x = typed(emit, arranged(emit, term.on(codes), sizes, groups))
            shares = self._rescaler(value).build(
                lambda options: SoftmaxOp(x, self._quantized, axis=first, **options)
            )
        return emit.expand(shares, [[sizes[axis] for axis in group] for group in groups])

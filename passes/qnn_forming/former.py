"""The walk over a module, and why an op stays in floats."""

from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.dataflow import operands_of
from quantdialect.analysis.mismatch import Mismatch
from quantdialect.analysis.moves import Move, Movement
from quantdialect.builder.editing import erase_dead_ops
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import constant_value, defining_op, live_ops
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StatisticsOp, StorageCastOp
from quantdialect.dialect.base import is_set
from quantdialect.dialect.casts import storage_of
from quantdialect.passes.qnn_forming.elementwise import fuse_arithmetic, fuse_elementwise
from quantdialect.passes.qnn_forming.movement import fuse_join, fuse_pad, fuse_reshape
from quantdialect.passes.qnn_forming.real_sums import fold_biases, real_sums, share_sums
from quantdialect.passes.qnn_forming.reductions import fuse_reduction
from quantdialect.passes.qnn_forming.selections import form_selections
from quantdialect.passes.qnn_forming.stablehlo import quantizer_for
from quantdialect.passes.qnn_forming.sums import AffineSum, FormingState, Unfusable
from quantdialect.passes.qnn_forming.terms import from_dcast
from quantdialect.rewriting.retyping import cancel_storage_casts
from quantdialect.rewriting.sizes import measure_further_up
from quantdialect.support.diagnostics import blame, op_name, warn


class QnnFormer:
    """Emits an integer twin beside each float op. Whichever of the two is not needed then dies."""

    def __init__(self, forming: FormingState):
        self._forming, self._sums = forming, forming.sums
        self._after_a_dcast: set[SSAValue] = set()
        self.reasons: dict[Operation, str] = {}

    def form(self, module: ModuleOp) -> None:
        for op in live_ops(module, Operation):
            with blame(op, "cannot be fused"):
                self._visit(op)
        erase_dead_ops(module)
        for check, total in self._forming.length_checks.items():
            if (loop := defining_op(total)) is None or loop.parent is None:
                check.detach()
                check.erase()
        # Before the casts cancel, since they tell the types of bare codes.
        form_selections(module)
        cancel_storage_casts(module)
        erase_dead_ops(module)

    def form_real_sums(self, module: ModuleOp, products: set[Operation]) -> None:
        """Gives integer sums to `products`, which `form` has left since no `qcast` took them."""
        if not products:
            return
        forming = self._forming
        again = FormingState(
            forming.runtime,
            forming.double_rounding,
            in_floats=forming.in_floats,
            real_results=products,
        )
        (former := QnnFormer(again)).form(module)
        self.reasons.update({op: former.reasons[op] for op in products & former.reasons.keys()})
        share_sums(forming.products, again.products)
        fold_biases(module)

    def _visit(self, op: Operation) -> None:
        if isinstance(op, tensor.DimOp) and op.source in self._after_a_dcast:
            op.result.replace_all_uses_with(measure_further_up(op) or op.result)
        if len(op.results) != 1:
            return
        result = op.results[0]
        if not is_float_type(element_of(result.type)) and not isinstance(op, QuantizeCastOp):
            return
        inputs = [
            operand
            for operand in operands_of(op)
            if operand in self._after_a_dcast and not _is_captured_by_a_loop(operand, op)
        ]
        is_downstream = bool(inputs) or isinstance(op, DequantizeCastOp)
        if isinstance(op, tensor.EmptyOp) or not (is_downstream or is_tensor(result.type)):
            return
        try:
            if not isinstance(op, QuantizeCastOp):
                if is_downstream:
                    self._after_a_dcast.add(result)
                linear = self._fused(emit := Emitter.before(op), op)
                if op in self._forming.real_results:
                    floats = real_sums(emit, linear, result, self._forming.runtime)
                    result.replace_all_uses_with(floats)
                else:
                    self._sums[result] = linear
            elif is_downstream:
                if is_set(op.keeps_floats):
                    raise Unfusable("the model asks for floats before it")
                emit, codes = Emitter.before(op), quantizer_for(op, self._forming).codes(op.input)
                codes = emit.as_type(codes, storage_of(result.type))
                result.replace_all_uses_with(emit.value(StorageCastOp(codes, result.type)))
        except Mismatch as reason:
            if reason.matched and (last := defining_op(op.operands[0])) is not None:
                # What a matcher made of several ops says more than that one of them is a float op.
                for matched in reason.matched:
                    self.reasons.pop(matched, None)
                self.reasons[last] = str(reason)
            elif is_downstream and all(input in self._sums for input in inputs):
                # An op behind another failure has nothing to add.
                self.reasons[op] = str(reason)

    def _fused(self, emit: Emitter, op: Operation) -> AffineSum:
        forming = self._forming
        if op in forming.in_floats:
            raise Unfusable("the runtime computes it in floats")
        if (constant := constant_value(op.results[0])) is not None and constant.size:
            return AffineSum.of_constant(constant)
        if isinstance(op, DequantizeCastOp):
            return from_dcast(emit, op, forming)
        if isinstance(op, StatisticsOp):
            return forming.sum(op.input)
        match Move.of(op):
            case Move(kind=Movement.PAD) as move:
                return fuse_pad(emit, move, forming.sum(move.sources[0]))
            case Move(kind=Movement.CONCAT | Movement.INSERT) as move:
                return fuse_join(emit, move, forming)
            case Move(kind=Movement.RESHAPE | Movement.SLICE | Movement.GATHER) as move:
                return fuse_reshape(emit, move, forming)
            case _:
                pass
        if (loop := Structured.of(op)) is not None:
            fuse = fuse_reduction if loop.reductions else fuse_elementwise
            return fuse(emit, loop, forming)
        if op.name.startswith("arith.") and op.operands and not is_unranked(op.results[0].type):
            return fuse_arithmetic(emit, op, forming.sum, emit.sizes(op.operands[-1]), forming)
        raise Unfusable("it has no integer form")

    def explain(self, module: ModuleOp) -> None:
        for op in module.walk():
            reason = self.reasons.get(op)
            if reason is None and op.results and op.results[0] in self._sums:
                result = op.results[0]
                is_last = result in self._after_a_dcast and not isinstance(op, DequantizeCastOp)
                if is_last and all(not use.operation.results for use in result.uses):
                    reason = "its result is not quantized"
            if reason is not None:
                warn(op, f"is not fused: {reason}")


def _is_captured_by_a_loop(operand: SSAValue, user: Operation) -> bool:
    """Whether `user` is a scalar op that reads the operand from outside its loop."""
    loop = user.parent_op()
    if loop is None or not op_name(loop).startswith("linalg."):
        return False
    return not loop.is_ancestor(operand.owner)

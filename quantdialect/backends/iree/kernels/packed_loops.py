"""Finds the loops that `quant.dequantize_packed` became, and gives them kernels."""

import math
from collections.abc import Set
from typing import Any

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp, UnknownLoc, i8, i32
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.dataflow import Dataflow, data_of
from quantdialect.backends.iree.kernels.code_values import CodeValues
from quantdialect.backends.iree.kernels.dispatches import Dispatcher
from quantdialect.backends.iree.kernels.unpacking import unpacking_kernel
from quantdialect.builder.editing import replace, retype
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_static, is_tensor, shape_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.params.packing import WORD_BITS
from quantdialect.semantics.packed import map_groups, map_words

_FEWEST_CODES = 1 << 10
"""Fewer do not pay for a dispatch of their own."""


def use_unpacking_kernels(module: ModuleOp, features: Set[str]) -> None:
    """This must come before `use_carriers`, which hides arithmetic in bf16."""
    if not features >= {"avx2", "f16c", "fma"}:
        return
    dispatcher = Dispatcher(module)
    for function in list(module.ops):
        for block in function.body.blocks if isinstance(function, func.FuncOp) else ():
            loops = [(op, values) for op in block.ops if (values := _values_in(op))]
            # IREE computes whatever depends on no argument once, when the module loads.
            varying = Dataflow(block).varying if loops else set[SSAValue]()
            for op, values in loops:
                if op.results[0] in varying:
                    _replace(op, values, features, dispatcher)


def _values_in(op: Operation) -> CodeValues | None:
    """What the loop makes of each code, if it is one that `map_words` or `map_groups` writes."""
    if not isinstance(op, linalg.GenericOp) or len(op.results) != 1:
        return None
    *ops, _ = op.body.block.ops
    cut = next((step for step in ops if isinstance(step, arith.TruncIOp)), None)
    shift = cut and defining_op(cut.input)
    if not cut or cut.result.type != i8 or not isinstance(shift, arith.ShRSIOp | arith.ShRUIOp):
        return None
    below, (words, *others) = constant_value(shift.rhs), data_of(op) or [cut.input]
    if below is None or others or not is_tensor(words.type) or element_of(words.type) != i32:
        return None
    bits, is_signed = WORD_BITS - below.item(), isinstance(shift, arith.ShRSIOp)
    values = CodeValues(cut.result, bits, is_signed, ops[ops.index(cut) + 1 :])
    if bits not in (2, 4, 8) or not values.is_plain or not is_static(words.type):
        return None
    count = math.prod(shape_of(words.type)) * WORD_BITS // bits
    if count < _FEWEST_CODES or count != math.prod(shape_of(op.results[0].type)):
        return None
    scratch = Block(arg_types=[words.type])
    emit = Emitter(InsertPoint.at_end(scratch), UnknownLoc())
    build = map_words if op.inputs else map_groups
    expected = build(emit, scratch.args[0], bits, is_signed, values.element, values.as_written)
    twin: Any = expected.owner
    twins: dict[Any, Any] = {scratch: op.parent, scratch.args[0]: words}
    twins[twin.operands[-1]] = op.operands[-1]
    is_same = expected.type == op.results[0].type and twin.is_structurally_equivalent(op, twins)
    return values if is_same else None


def _replace(op: Operation, values: CodeValues, features: Set[str], dispatcher: Dispatcher) -> None:
    kernel = unpacking_kernel(values, features)
    if kernel is None:
        return
    count = math.prod(shape_of(op.results[0].type))
    code = kernel.code(data_of(op)[0], count)
    dispatcher.call(Emitter.before(op), kernel.kind, code)
    result = code.outputs[0].value
    assert result is not None
    # A dispatch sees only bytes, so its result may have any type of that size.
    replace(op, retype(result, op.results[0].type))

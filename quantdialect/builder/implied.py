"""The bodies that `linalg`'s named ops imply, where xDSL's differ from MLIR's."""

from collections.abc import Callable

from xdsl.dialects.builtin import AnyFloat, IntegerType, i1
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.abstract_ops import ConvOperation
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.builder.scalars import ScalarEmitter

_Body = Callable[..., SSAValue]
"""Takes an emitter, whether integers are signed, the inputs and the running result."""


def _add(emit: ScalarEmitter, a: SSAValue, b: SSAValue) -> SSAValue:
    return emit.bit_or(a, b) if a.type == i1 else emit.add(a, b)


def _copy(emit: ScalarEmitter, is_signed: bool, x: SSAValue, old: SSAValue) -> SSAValue:
    return emit.convert(x, old.type, is_signed)


def _sum(emit: ScalarEmitter, is_signed: bool, a: SSAValue, b: SSAValue, _: SSAValue) -> SSAValue:
    return _add(emit, a, b)


def _maximum(
    emit: ScalarEmitter, is_signed: bool, x: SSAValue, window: SSAValue, best: SSAValue
) -> SSAValue:
    return emit.max(best, emit.convert(x, best.type, is_signed))


def _products(
    emit: ScalarEmitter, is_signed: bool, a: SSAValue, b: SSAValue, total: SSAValue
) -> SSAValue:
    a, b = (emit.convert(x, total.type, is_signed) for x in (a, b))
    return _add(emit, total, emit.mul(a, b))


def _centred_products(emit: ScalarEmitter, is_signed: bool, *arguments: SSAValue) -> SSAValue:
    total = arguments[-1]
    a, b, a_zero, b_zero = (emit.convert(x, total.type, is_signed) for x in arguments[:-1])
    return _products(emit, is_signed, emit.sub(a, a_zero), emit.sub(b, b_zero), total)


# The kind of op, how many arguments its body has, and the body.
_BODIES: list[tuple[type[Operation], int, _Body]] = [
    (linalg.CopyOp, 2, _copy),
    (linalg.FillOp, 2, _copy),
    (linalg.AddOp, 3, _sum),
    (linalg.PoolingNchwMaxOp, 3, _maximum),
    (linalg.MatmulOp, 3, _products),
    (ConvOperation, 3, _products),
    (linalg.QuantizedMatmulOp, 5, _centred_products),
]


def corrected_body(op: Operation) -> Block | None:
    """
    A new block that computes what MLIR means by a named op, or None if the op's own does.

    xDSL does not convert the inputs to the type of the result, ignores `cast_unsigned`, adds
    booleans modulo 2, and pools the input with the window, whose values mean nothing.
    """
    if isinstance(op, linalg.GenericOp):
        return None
    own = op.regions[0].first_block if len(op.regions) == 1 else None
    if own is None or not all(isinstance(t, AnyFloat | IntegerType) for t in own.arg_types):
        return None
    bodies = (
        body for kind, count, body in _BODIES if isinstance(op, kind) and count == len(own.args)
    )
    if (body := next(bodies, None)) is None:
        return None
    if body is not _maximum and len(set(own.arg_types)) == 1 and own.args[0].type != i1:
        return None
    block = Block(arg_types=own.arg_types)
    emit = ScalarEmitter(InsertPoint.at_end(block), op.location).inside(block)
    is_signed = "cast_unsigned" not in str(op.get_attr_or_prop("cast"))
    emit.insert(linalg.YieldOp(body(emit, is_signed, *block.args)))
    return None if block.is_structurally_equivalent(own) else block

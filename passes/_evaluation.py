"""Running lowered IR at compile time."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from xdsl.dialects import func
from xdsl.ir import Block, Operation, Region, SSAValue

from quantdialect.backends.numpy.interpreter import Interpreter
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.rewriting import constant_value, defining_op, erase_unused
from quantdialect.builder.shapes import element_of, is_unranked, shape_of
from quantdialect.support.elements import Array

_STANDARD_DIALECTS = ("arith.", "math.", "tensor.", "linalg.")
_MAX_OPS = 32
_MAX_ELEMENTS = 2**24


def evaluate(body: Region, arguments: Sequence[Array]) -> list[Array]:
    return Interpreter().call(body, arguments)


def computed_constant(value: SSAValue) -> Array | None:
    """The elements of a constant, or of what a few standard ops compute from constants."""
    if (values := constant_value(value)) is not None:
        return values
    block, copies = Block(), dict[SSAValue, SSAValue]()
    if (ops := _ops_behind(value)) is None:
        return None
    block.add_ops(op.clone(copies) for op in ops)
    block.add_op(func.ReturnOp(copies[value]))
    return evaluate(Region(block), [])[0]


def folded(emit: Emitter, value: SSAValue) -> SSAValue:
    """A new tensor as a constant, if `computed_constant` can give it."""
    if constant_value(value) is not None or (values := computed_constant(value)) is None:
        return value
    constant = emit.tensor_constant(values, element_of(value.type))
    erase_unused([value])
    return constant


def _ops_behind(value: SSAValue) -> list[Operation] | None:
    """The ops that `value` needs, each after those that it needs itself."""
    ops: list[Operation] = []
    seen: set[Operation] = set()

    def visit(value: SSAValue) -> bool:
        op = defining_op(value)
        if op is None or not op.name.startswith(_STANDARD_DIALECTS) or len(seen) > _MAX_OPS:
            return False
        if op in seen:
            return True
        seen.add(op)
        is_small = is_unranked(value.type) or math.prod(shape_of(value.type)) <= _MAX_ELEMENTS
        used = [operand for inner in op.walk() for operand in inner.operands]
        outer = [operand for operand in used if not op.is_ancestor(operand.owner)]
        if not is_small or not all(map(visit, outer)):
            return False
        ops.append(op)
        return True

    return ops if visit(value) else None


def observed(
    functions: Mapping[str, func.FuncOp],
    body: Region,
    observers: Mapping[Operation, Callable[..., Sequence[Array] | None]],
) -> Callable[[Sequence[Array]], list[Array]]:
    """`body` as a function of arrays, where each op in `observers` runs as that function."""
    return partial(Interpreter(functions, observers=observers).call, body)

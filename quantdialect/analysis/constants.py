"""Running lowered IR at compile time."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from xdsl.dialects import func, tensor
from xdsl.ir import Block, Operation, Region, SSAValue

from quantdialect.analysis.dataflow import FLOAT_CONVERSIONS, operand_behind, operands_of
from quantdialect.analysis.moves import RESHAPES
from quantdialect.builder.shapes import element_of, is_unranked, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect import StorageCastOp
from quantdialect.dialect.types import StoredType
from quantdialect.interpreter.engine import Interpreter
from quantdialect.support.elements import Array, as_signed, as_unsigned, without_repeats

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


def constant_codes(value: SSAValue) -> Array | None:
    """The elements of a constant, or its codes if it has a quantized type."""
    for _ in range(2):
        if isinstance(cast := defining_op(value), StorageCastOp):
            value = cast.input
    return constant_value(value)


def read_codes(value: SSAValue) -> Array | None:
    """The codes of a constant, signed or not as its type says. None if it is not a constant."""
    codes, element = constant_codes(value), element_of(value.type)
    if codes is None or not isinstance(element, StoredType) or element.storage.float_format:
        return codes
    return as_signed(codes) if element.is_signed else as_unsigned(codes, element.storage.bits)


def uniform_value(value: SSAValue) -> Array | None:
    """The one number that a scalar or a tensor is known to hold, also from inside a loop's body."""
    if (values := constant_value(value)) is not None:
        values = without_repeats(values)
        is_uniform = values.size and (values == values.flat[0]).all()
        return values[(0,) * values.ndim + (...,)] if is_uniform else None
    if (operand := operand_behind(value)) is not None:
        return uniform_value(operand)
    match op := value.owner:
        case tensor.ExtractOp() | tensor.SplatOp():
            return uniform_value(op.operands[0])
        case Operation() if isinstance(op, RESHAPES + FLOAT_CONVERSIONS):
            return uniform_value(op.operands[0])
        case Operation() if (loop := Structured.of(op)) and not loop.reductions:
            return uniform_value(loop.yielded[op.results.index(value)])
        case _:
            return None


def computed(value: SSAValue, given: Mapping[SSAValue, Array] | None = None) -> Array:
    """The elements of a value that follows from constants and from the `given` values alone."""
    given = given or {}
    if (values := constant_value(value)) is not None:
        return values
    block = Block(arg_types=[known.type for known in given])
    copies: dict[SSAValue, SSAValue] = dict(zip(given, block.args, strict=True))
    pending = [value]
    while pending:
        if (op := defining_op(pending[-1])) is None or pending[-1] in copies:
            pending.pop()
        elif missing := [v for v in operands_of(op) if v not in copies and defining_op(v)]:
            pending += missing
        else:
            block.add_op(op.clone(copies))
    block.add_op(func.ReturnOp(copies[value]))
    return evaluate(Region(block), list(given.values()))[0]

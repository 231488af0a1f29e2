"""Values that are known at compile time, and running IR to get them."""

import math
from collections.abc import Callable, Mapping, Sequence

from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import LocationAttr, TensorType, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.dataflow import operand_behind, operands_of
from quantdialect.analysis.moves import RESHAPES
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_unranked, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect import StorageCastOp
from quantdialect.dialect.types import StoredType
from quantdialect.interpreter.engine import Interpreter
from quantdialect.params.floats import round_to
from quantdialect.support.arrays import Array
from quantdialect.support.elements import as_signed, as_unsigned, dtype_of, without_repeats

MAX_FOLDED_GROWTH = 2**16
"""An op is left for run time if its results have this many more elements than its inputs."""

_STANDARD_DIALECTS = ("arith.", "math.", "tensor.", "linalg.")
_QUICK_OPS = 32
_QUICK_ELEMENTS = 2**24


def constant_codes(value: SSAValue) -> Array | None:
    """Gives the elements of a constant, or its codes if it has a quantized type."""
    for _ in range(2):
        if isinstance(cast := defining_op(value), StorageCastOp):
            value = cast.input
    return constant_value(value)


def read_codes(value: SSAValue) -> Array | None:
    """Reads the codes of a constant, signed or not as its type says. None if it is no constant."""
    codes, element = constant_codes(value), element_of(value.type)
    if codes is None or not isinstance(element, StoredType) or element.storage.float_format:
        return codes
    return as_signed(codes) if element.is_signed else as_unsigned(codes, element.storage.bits)


def splat_of(value: SSAValue) -> Array | None:
    """Finds the one number that a scalar or a tensor is known to hold, also in a loop's body."""
    if (values := constant_value(value)) is not None:
        # By their bits, since 0 and -0 are equal.
        bits = without_repeats(values).view(f"u{values.itemsize}")
        if not bits.size or bits.flat[0] != bits.flat[-1] or (bits != bits.flat[0]).any():
            return None
        return values[(0,) * values.ndim + (...,)]
    if (operand := operand_behind(value)) is not None:
        return None if _is_running(value) else splat_of(operand)
    match op := value.owner:
        case arith.ExtFOp() | arith.TruncFOp():
            number = splat_of(op.input)
            return None if number is None else round_to(number, dtype_of(element_of(value.type)))
        case tensor.ExtractOp() | tensor.SplatOp():
            return splat_of(op.operands[0])
        case Operation() if isinstance(op, RESHAPES):
            return splat_of(op.operands[0])
        case Operation() if (loop := Structured.of(op)) and not loop.reductions:
            number = op.results.index(value)
            is_whole = None not in loop.loops_of(len(loop.inputs) + number)
            return splat_of(loop.yielded[number]) if is_whole else None
        case _:
            return None


def _is_running(argument: SSAValue) -> bool:
    """Whether a loop's argument is a reduction's result so far, and so changes on the way."""
    loop = (op := argument.owner.parent_op()) and Structured.of(op)
    return bool(loop and loop.reductions and argument in loop.body.args[len(loop.inputs) :])


def computed_constant(value: SSAValue) -> Array | None:
    """Computes a value that is constant, or that a few small standard ops make from constants."""
    if (values := constant_value(value)) is not None:
        return values
    ops = _ops_behind(value, {}, _is_quick)
    return None if ops is None else _run_copies(ops, value, {})


def value_of(value: SSAValue, given: Mapping[SSAValue, Array] | None = None) -> Array:
    """
    Computes the elements of a value that follows from constants and the `given` values, however
    long that takes. Raises `NotConstant` if it needs anything else.
    """
    if (values := constant_value(value)) is not None:
        return values
    if (ops := _ops_behind(value, given or {}, _is_lowered)) is None:
        raise NotConstant("it needs a value that is only known at run time")
    return _run_copies(ops, value, given or {})


class NotConstant(ValueError):
    pass


def run(
    build: Callable[..., SSAValue],
    *arguments: tuple[Array, Attribute],
    lower: Callable[[func.FuncOp], None] | None = None,
    location: LocationAttr | None = None,
) -> Array:
    """
    Runs what `build(emit, *tensors)` emits, on arrays that are each given with an element type.
    `lower` first turns any other ops into standard ones.
    """
    block = Block(arg_types=[TensorType(element, array.shape) for array, element in arguments])
    emit = Emitter(InsertPoint.at_end(block), location or UnknownLoc())
    emit.insert(func.ReturnOp(build(emit, *block.args)))
    function = func.FuncOp("folded", ([], []), Region(block))
    if lower is not None:
        lower(function)
    return Interpreter().call(function.body, [array for array, _ in arguments])[0]


def _is_quick(op: Operation, count: int) -> bool:
    shapes = [shape_of(type) for type in op.result_types if not is_unranked(type)]
    is_small = count <= _QUICK_OPS and all(math.prod(s) <= _QUICK_ELEMENTS for s in shapes)
    return is_small and op.name.startswith(_STANDARD_DIALECTS)


def _is_lowered(op: Operation, count: int) -> bool:
    return not op.name.startswith(("quant.", "qnn."))


def _ops_behind(
    value: SSAValue, given: Mapping[SSAValue, Array], may_run: Callable[[Operation, int], bool]
) -> list[Operation] | None:
    """Lists the ops that `value` needs, in order. `may_run` gets each, with the count so far."""
    ops: dict[Operation, None] = {}
    seen: set[Operation] = set()
    pending = [value]
    while pending:
        if pending[-1] in given or (op := pending[-1].owner) in ops:
            pending.pop()
        elif isinstance(op, Block) or (op not in seen and not may_run(op, len(seen))):
            return None
        elif op in seen:
            ops[op] = None
        else:
            seen.add(op)
            pending += operands_of(op)
    return list(ops)


def _run_copies(
    ops: Sequence[Operation], value: SSAValue, given: Mapping[SSAValue, Array]
) -> Array:
    block = Block(arg_types=[known.type for known in given])
    copies: dict[SSAValue, SSAValue] = dict(zip(given, block.args, strict=True))
    block.add_ops(op.clone(copies) for op in ops)
    block.add_op(func.ReturnOp(copies[value]))
    return Interpreter().call(Region(block), list(given.values()))[0]

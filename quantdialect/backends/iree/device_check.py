"""
Trying a device's arithmetic before trusting it.

Vulkan lets a driver approximate a division, flush subnormals and ignore NaN. Many do. Integers are
tried too, since a compiler or a driver that lacks a width makes it up from another.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IntegerType, ModuleOp, TensorType, UnknownLoc, f16, f32, f64, i8
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.backends.iree.carriers import carrier_of, is_arithmetic
from quantdialect.backends.iree.elementary import is_approximated
from quantdialect.builder.emitter import Emitter, Indexed, whole
from quantdialect.builder.scalars import is_division, is_float_type
from quantdialect.builder.shapes import element_of
from quantdialect.builder.structured import Structured
from quantdialect.interpreter.engine import Interpreter
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import op_error
from quantdialect.support.elements import bit_width, dtype_of

_SAMPLES = 1024
_SIDE = 32
_UNITS_OF_A_FUNCTION = 8
_SHIFTS = ("shli", "shrsi", "shrui")

Run = Callable[[ModuleOp, Sequence[Array]], list[Array]]


class _Trial(NamedTuple):
    op: Operation
    """The one to blame."""
    elements: Sequence[Attribute]
    arguments: Sequence[Array]
    emit: Callable[..., SSAValue]
    """Takes an emitter and a tensor for each argument."""


def check_arithmetic(module: ModuleOp, run: Run) -> None:
    """Refuses the first op of `module` that `run` gets wrong on hard cases."""
    if not (trials := list(_trials(module))):
        return
    function = _function(trials)
    arguments = [argument for trial in trials for argument in trial.arguments]
    expected = Interpreter().call(function.body, arguments)
    results = run(ModuleOp([function]), arguments)
    for trial, actual, wanted in zip(trials, results, expected, strict=True):
        is_wrong = (actual != wanted) & ~(np.isnan(actual) & np.isnan(wanted))
        if is_approximated(trial.op):
            with np.errstate(all="ignore"):
                allowed = _UNITS_OF_A_FUNCTION * np.spacing(np.abs(wanted))
                is_wrong &= ~(np.abs(actual - wanted) <= allowed)
        if is_wrong.any():
            place = int(np.argmax(is_wrong))
            raise op_error(
                trial.op,
                f"cannot run, since this device's is not exact in {trial.elements[0]}: "
                f"it gives {actual.flat[place]!s} for {wanted.flat[place]!s}",
            )


def _trials(module: ModuleOp) -> Iterator[_Trial]:
    """Yields a trial for each kind of op on each type, and each kind of sum of products."""
    seen: set[object] = set()
    for op in module.walk():
        if loop := Structured.of(op):
            widenings = [e for e in loop.body.ops if isinstance(e, arith.ExtSIOp | arith.ExtUIOp)]
            for widening in widenings if loop.reductions else ():
                types = _machine_types(widening)
                if types and (key := ("sum", widening.name, types)) not in seen:
                    seen.add(key)
                    factors = [codes.reshape(_SIDE, _SIDE) for codes in _hard_cases(types[0])]
                    emit = partial(_products, type(widening), types[1])
                    yield _Trial(op, [types[0]] * 2, factors, emit)
        types = _machine_types(op) if is_arithmetic(op) else None
        if types and (key := (op.name, types, op.properties.get("predicate"))) not in seen:
            seen.add(key)
            yield _Trial(op, types[:-1], _operands(op, types), partial(_applied, op, types[-1]))


def _machine_types(op: Operation) -> tuple[Attribute, ...] | None:
    """Finds the types in which an op's operands and result are computed, if it needs a trial."""
    elements = [element_of(type) for type in (*op.operand_types, *op.result_types)]
    is_number = all(is_float_type(e) or isinstance(e, IntegerType) for e in elements)
    if not is_number or len(op.results) != 1 or isinstance(op, arith.BitcastOp):
        return None
    types = tuple(
        (e if e in (f16, f64) else f32) if is_float_type(e) else carrier_of(e) for e in elements
    )
    is_void = len({*types}) < len({*elements})
    return None if is_void or bit_width(types[0]) == 1 else types


def _function(trials: Sequence[_Trial]) -> func.FuncOp:
    block = Block()
    emit, results = Emitter(InsertPoint.at_end(block), UnknownLoc()), list[SSAValue]()
    for trial in trials:
        types = map(TensorType, trial.elements, (each.shape for each in trial.arguments))
        results.append(trial.emit(emit, *(block.insert_arg(t, len(block.args)) for t in types)))
    end = emit.insert(func.ReturnOp(*results))
    return func.FuncOp("main", (block.arg_types, end.operand_types), Region(block))


def _applied(op: Operation, result: Attribute, emit: Emitter, *operands: SSAValue) -> SSAValue:
    stored = i8 if bit_width(result) == 1 else result
    properties = {key: value for key, value in op.properties.items() if key == "predicate"}

    def body(emit: Emitter, x: SSAValue, *others: SSAValue) -> SSAValue:
        if isinstance(op, arith.AddfOp | arith.SubfOp):
            # A sum follows a product, since a driver may fuse the two.
            x = emit.mul(x, *others)
        copy = op.create(operands=[x, *others], result_types=[result], properties=properties)
        return emit.convert(emit.value(copy), stored, is_signed=False)

    return emit.map([_SAMPLES], stored, body, *map(whole, operands))


def _products(
    widening: type[Operation], wide: Attribute, emit: Emitter, a: SSAValue, b: SSAValue
) -> SSAValue:
    def body(emit: Emitter, x: SSAValue, y: SSAValue, total: SSAValue) -> SSAValue:
        return emit.add(total, emit.mul(*(emit.cast(widening, each, wide) for each in (x, y))))

    zeros = Indexed(emit.filled([_SIDE, _SIDE], 0, wide), [0, 1])
    return emit.loop([Indexed(a, [0, 2]), Indexed(b, [2, 1])], zeros, body, 3)


def _operands(op: Operation, types: Sequence[Attribute]) -> list[Array]:
    """Hard cases, but none for which the result is undefined."""
    *elements, result = types
    operands = [_hard_cases(element)[number % 2] for number, element in enumerate(elements)]
    name, first, last = op.name.partition(".")[2], operands[0], operands[-1]
    if is_division(op):
        last[(last == 0) | (last == -1)] = 3
    elif name in _SHIFTS:
        last &= bit_width(result) - 1
    elif name in ("fptosi", "fptoui"):
        fits = np.abs(first.astype(np.float64)) < 2.0 ** (bit_width(result) - 1)
        first[~fits | ((first < 0) & (name == "fptoui"))] = 1.5
    return operands


def _hard_cases(element: Attribute) -> list[Array]:
    """Every pair of some special values, and then ordinary ones."""
    dtype, random = dtype_of(element), np.random.default_rng(0)
    if is_float_type(element):
        limits = np.finfo(dtype)
        ends = [limits.smallest_subnormal * 3, limits.tiny, limits.max, np.inf, -np.inf, np.nan]
        special = [0, 1, -1, 0.5, 2.5, -3.5, 0.5 - limits.epsneg / 2, -95, *ends]
        cases = random.normal(0, 4, (2, _SAMPLES)).astype(dtype)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        special = [0, 1, -1, 2, -3, 127, -128, high // 2 + 1, low + 1, low, high]
        cases = random.integers(low, high, (2, _SAMPLES), dtype, endpoint=True)
        cases >>= random.integers(0, bit_width(element), cases.shape, dtype)
    values: Array = np.array(special, dtype)
    cases[:, : len(special) ** 2] = np.reshape(np.meshgrid(values, values), (2, -1))
    return list(cases)

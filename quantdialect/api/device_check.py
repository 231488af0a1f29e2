"""
Trying a device's float arithmetic before trusting it.

Vulkan lets a driver approximate a division, flush subnormals and ignore NaN. Many do.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.dialects import arith, func, math
from xdsl.dialects.builtin import ModuleOp, TensorType, UnknownLoc, f16, f32, f64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.backends.numpy.interpreter import Interpreter
from quantdialect.builder.emitter import Emitter, whole
from quantdialect.builder.shapes import element_of
from quantdialect.support.diagnostics import op_error
from quantdialect.support.elements import Array, dtype_of

_BINARY = (
    arith.AddfOp,
    arith.SubfOp,
    arith.MulfOp,
    arith.DivfOp,
    arith.MaximumfOp,
    arith.MinimumfOp,
    arith.MaxnumfOp,
    arith.MinnumfOp,
)
_UNARY = (math.RoundEvenOp, math.RoundOp, math.FloorOp, math.CeilOp, math.SqrtOp)
_SAMPLES = 1024

Run = Callable[[ModuleOp, Sequence[Array]], list[Array]]


def check_arithmetic(module: ModuleOp, run: Run) -> None:
    """Refuses the first op of `module` that `run` gets wrong on hard cases."""
    users: dict[Attribute, dict[type[Operation], Operation]] = {}
    for op in module.walk():
        if isinstance(op, (*_BINARY, *_UNARY)):
            element = element_of(op.results[0].type)
            # Narrower floats are computed in f32.
            users.setdefault(element if element in (f16, f64) else f32, {}).setdefault(type(op), op)
    for element, ops in users.items():
        trial, arguments = _trial(element, [*ops]), _hard_cases(element)
        expected = Interpreter().call(trial.body, arguments)
        results = run(ModuleOp([trial]), arguments)
        for op, actual, wanted in zip(ops.values(), results, expected, strict=True):
            is_wrong = (actual != wanted) & ~(np.isnan(actual) & np.isnan(wanted))
            if is_wrong.any():
                place = int(np.argmax(is_wrong))
                raise op_error(
                    op,
                    f"cannot run, since this device's is not exact in {element}: "
                    f"it gives {actual[place]!s} for {wanted[place]!s}",
                )


def _trial(element: Attribute, kinds: Sequence[type[Operation]]) -> func.FuncOp:
    def step(kind: type[Operation], emit: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
        if kind in _UNARY:
            return emit.apply(kind, x)
        # A sum follows a product, since a driver may fuse the two.
        return emit.apply(kind, emit.mul(x, y) if kind in (arith.AddfOp, arith.SubfOp) else x, y)

    block = Block(arg_types=[TensorType(element, [_SAMPLES])] * 2)
    emit = Emitter(InsertPoint.at_end(block), UnknownLoc())
    inputs = [*map(whole, block.args)]
    results = [emit.map([_SAMPLES], element, partial(step, kind), *inputs) for kind in kinds]
    end = emit.insert(func.ReturnOp(*results))
    return func.FuncOp("main", (block.arg_types, end.operand_types), Region(block))


def _hard_cases(element: Attribute) -> list[Array]:
    """Every pair of some special values, and then ordinary ones."""
    limits = np.finfo(dtype := dtype_of(element))
    extremes = [limits.smallest_subnormal * 3, limits.tiny, limits.max, np.inf, -np.inf, np.nan]
    special = [0, 1, -1, 0.5, 2.5, -3.5, 0.5 - limits.epsneg / 2, *extremes]
    pairs = np.reshape(np.meshgrid(special, special), (2, -1))
    ordinary = np.random.default_rng(0).normal(0, 4, (2, _SAMPLES - pairs.shape[1]))
    return list(np.concatenate([pairs, ordinary], axis=1).astype(dtype))

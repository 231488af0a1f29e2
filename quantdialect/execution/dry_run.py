"""Compiled code trusts that dynamic sizes agree, so each new set of shapes gets a dry run."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import numpy as np
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import ModuleOp

from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import Shape, element_of, shape_of
from quantdialect.interpreter.engine import Interpreter, UnsupportedOpError
from quantdialect.support.elements import dtype_of

_MAX_KEPT_ELEMENTS = 256

ShapeCheck = Callable[[tuple[Shape, ...]], None]
"""Raises a QuantError if the function cannot run on arguments of these shapes."""


def without_weights(module: ModuleOp) -> ModuleOp:
    """Drops the weights from `module`, in place. A dry run takes their values to be unknown."""
    for op in [op for op in module.walk() if isinstance(op, arith.ConstantOp)]:
        if np.prod(shape := shape_of(op.result.type)) > _MAX_KEPT_ELEMENTS:
            replace(op, Emitter.before(op).filled(shape, 0, element_of(op.result.type)))
            # An erased op lives on until the next garbage collection.
            op.properties.clear()
    return module


def shape_check(module: ModuleOp) -> ShapeCheck | None:
    """Makes the check of sizes for the first function of a lowered module."""
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
    entry = next(iter(functions.values()))
    # A dry run computes no values, so a loop that waits for one would not end.
    if any(isinstance(op, scf.WhileOp) or op.successors for op in module.walk()):
        return None
    interpreter = Interpreter(functions, shapes_only=True)

    @lru_cache(maxsize=256)
    def check(shapes: tuple[Shape, ...]) -> None:
        blanks = [np.zeros((), dtype_of(element_of(type))) for type in entry.function_type.inputs]
        with suppress(UnsupportedOpError):
            interpreter.call(entry.body, list(map(np.broadcast_to, blanks, shapes)))

    return check

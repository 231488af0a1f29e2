"""The table of a function of one code, by the runtime's own kernel if it has one."""

from dataclasses import replace

import numpy as np
from xdsl.ir import Block, SSAValue

from quantdialect.analysis.constants import run
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of
from quantdialect.dialect import QuantizeCastOp
from quantdialect.dialect.binding import mark_inexact
from quantdialect.dialect.qnn.base import UNCLAMPED
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.dialect.types import container_type
from quantdialect.dialect.uniform import uniform_type
from quantdialect.passes.qnn_forming.sums import Unfusable
from quantdialect.passes.qnn_forming.tables import CodeFunction
from quantdialect.passes.qnn_lowering.operands import any_codes, each
from quantdialect.semantics.codes import Target
from quantdialect.semantics.runtimes import arithmetic_named
from quantdialect.support.arrays import Array
from quantdialect.support.elements import wrap


def table_of(function: CodeFunction, qcast: QuantizeCastOp, runtime: str | None) -> Array:
    """Computes the result's code for each of the argument's codes, from the lowest on."""
    if runtime is not None and function.argument.storage.bits <= 16:
        try:
            if (table := _table_of_kernel(function, qcast, runtime)) is not None:
                return table
        except ValueError as cause:
            mark_inexact(qcast, str(cause), runtime)
            raise Unfusable(str(cause)) from None
    if function.argument.storage.bits > 8:
        raise Unfusable("a table of more than 8 bits would be too large")
    return function.table(qcast)


def _table_of_kernel(function: CodeFunction, qcast: QuantizeCastOp, runtime: str) -> Array | None:
    term, container = function.argument, container_type(function.argument.storage)
    lowest, highest = term.storage.full_range
    codes = wrap(np.arange(lowest, highest + 1), container)
    type = uniform_type(term.storage, term.expressed, term.scale, term.zero_point, None)
    x = any_codes(Block(arg_types=[container]).args[0], type)
    to = Target(*grids_of(element_of(qcast.result.type)), UNCLAMPED)
    formula = arithmetic_named(runtime).function_kernel(x, lambda: function.table(None), to)
    if formula is None:
        return None

    def build(emit: Emitter, every_code: SSAValue) -> SSAValue:
        return each(emit, formula, replace(x, value=every_code))

    return np.broadcast_to(run(build, (codes, container), location=qcast.location), codes.shape)

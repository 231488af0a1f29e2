"""Embedding tables, which may be most of a language model's weights."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.dataflow import Dataflow
from quantdialect.analysis.rearrangements import Gather, Rearranged, rearranged_by
from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import constant_value
from quantdialect.passes.calibration.weights import Weights, in_blocks
from quantdialect.support.arrays import Array

_SHORTEST_ROW = 16
"""A shorter one saves too little beside its scale and its zero point."""
_NOISE_OF_A_COLUMN = 1e-3
"""The share of its power that the median column may lose, which is 30 dB."""


class Embedding(NamedTuple):
    gather: Operation
    table: SSAValue
    weights: Weights


def embeddings_of(flow: Dataflow) -> Iterator[Embedding]:
    """Finds the constant matrices whose rows an input chooses, with 8-bit codes for each row."""
    for op in list(flow.ops()):
        with suppress(Unwritable):
            match rearranged_by(op):
                case Rearranged(table, [Gather(axis=0, batch_axes=0)]):
                    values = constant_value(table) if element_of(table.type) == f32 else None
                    if values is not None and (weights := _by_rows(values)):
                        yield Embedding(op, table, weights)
                case _:
                    pass


def _by_rows(values: Array) -> Weights | None:
    """Makes each row one block, since lowering keeps blocks packed if 4 divides their size."""
    if values.ndim != 2 or len(values) < 2 or not np.isfinite(values).all():
        return None
    if (length := cast(int, values.shape[1])) < _SHORTEST_ROW or length % 4:
        return None
    weights = in_blocks(values, 8, f32, 1, length)
    noise, power = (np.einsum("ij,ij->j", x, x) for x in (weights.restored - values, values))
    return weights if np.mean(noise <= _NOISE_OF_A_COLUMN * power) >= 0.5 else None

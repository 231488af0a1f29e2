"""Embedding tables, which may be most of a language model's weights."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import AnyFloat, TensorType, f32
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from quantdialect.analysis.constants import value_of
from quantdialect.analysis.dataflow import Dataflow, scalar_ops
from quantdialect.analysis.moves import Move, Movement
from quantdialect.analysis.rearrangements import Gather, Rearranged, rearranged_by
from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter, Indexed
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.values import constant_value
from quantdialect.dialect import StatisticsOp
from quantdialect.dialect.base import ARITHMETIC_TYPES
from quantdialect.passes.calibration.kept import kept_ops
from quantdialect.passes.calibration.layers import Layer, layers_of
from quantdialect.passes.calibration.means import last_layers
from quantdialect.passes.calibration.outliers import SMALLEST_MARK
from quantdialect.passes.calibration.scheme import Scheme
from quantdialect.passes.calibration.weights import Weights, block_length, in_blocks, per_channel
from quantdialect.support.arrays import Array

_SHORTEST_ROW = 16
"""A shorter one saves too little beside its scale and its zero point."""
_TOLERATED_NOISE = 1e-3
"""The share of its power that the median row or column may lose, which is 30 dB."""
_TRIED_ROWS = 256
_SMALL_SHARE = 1 / 8
"""A table under this share of the largest, such as one of positions, saves little by 4 bits."""


class Embedding(NamedTuple):
    gather: Operation
    table: SSAValue
    """The constant, or its `quant.stats`."""
    least_bits: int

    @property
    def constant(self) -> SSAValue:
        return unmarked(self.table)

    def set_table(self, value: SSAValue) -> None:
        self.table.replace_uses_with_if(value, lambda use: self.gather.is_ancestor(use.operation))

    def weights(self, bits: int, scheme: Scheme) -> Weights:
        values, expressed = value_of(self.constant), cast(AnyFloat, element_of(self.table.type))
        values = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        if not scheme.has_float_sums:
            # Such a runtime gathers codes that all have one grid.
            return per_channel(values, bits, expressed, None, np.zeros(1))
        length, wanted = values.shape[1], scheme.weight_block(bits, False)
        block = block_length(length, wanted) if wanted else None
        return in_blocks(values, bits, expressed, 1, block or length)


def embeddings_of(flow: Dataflow, scheme: Scheme) -> list[Embedding]:
    """Finds the constant matrices whose rows are chosen at run time, and that codes can hold."""
    found, embeddings = list(_gathered_tables(flow)), list[Embedding]()
    largest = max((values.size for _, _, values in found), default=0)
    tied = {unmarked(head.weights.value) for head in narrow_heads(flow, scheme)}
    for gather, table, values in found:
        bits = _least_bits(values, scheme)
        is_worth_it = values.size >= _SMALL_SHARE * largest and unmarked(table) not in tied
        if bits == 8 and scheme.has_float_sums and is_worth_it:
            bits = 4
        if bits:
            embeddings.append(Embedding(gather, table, bits))
    return embeddings


def narrow_heads(flow: Dataflow, scheme: Scheme) -> list[Layer]:
    """
    Finds the last layers that give a score to each row of a table, if the scheme has under 8 bits
    for them. They get 8, since the loud channels of their inputs blow up the errors of fewer.
    """
    if scheme.weight_bits >= 8:
        return []
    counts, layers = {len(values) for _, _, values in _gathered_tables(flow)}, layers_of(flow)
    last = last_layers(flow, layers)
    return [
        layer
        for layer in layers
        if layer.loop.op in last
        and any(shape_of(layer.weights.value.type)[axis] in counts for axis in layer.channel_axes)
    ]


def is_table(weights: SSAValue) -> bool:
    """Whether these weights are gathered from, and not multiplied by."""
    return any(isinstance(use.operation, tensor.ExtractOp) for use in weights.uses)


def unmarked(value: SSAValue) -> SSAValue:
    """The value before its `quant.stats`, if it has one."""
    return op.input if isinstance(op := value.owner, StatisticsOp) else value


def _gathered_tables(flow: Dataflow) -> Iterator[tuple[Operation, SSAValue, Array]]:
    for op in list(flow.block.ops):
        move = Move.of(op)
        if not move or move.kind is not Movement.GATHER or move.result in flow.constant:
            continue
        with suppress(Unwritable):
            match rearranged_by(op):
                case Rearranged(table, [Gather(axis=0, batch_axes=0)]):
                    is_float = element_of(table.type) in ARITHMETIC_TYPES
                    values = constant_value(unmarked(table)) if is_float else None
                    if values is not None and _is_learned(values):
                        yield op, table, values
                case _:
                    pass


def _is_learned(values: Array) -> bool:
    """Whole numbers are ids, masks or one-hot rows, which must stay exact."""
    if values.ndim != 2 or len(values) < 2 or values.shape[1] < _SHORTEST_ROW:
        return False
    if not np.isfinite(values).all() or _has_mask(values):
        return False
    return any((row != np.rint(row)).any() for row in values)


def _has_mask(values: Array) -> bool:
    """Whether its huge values are all alike, as in biases for attention with a causal mask."""
    huge = np.abs(values[(values <= -SMALLEST_MARK) | (values >= SMALLEST_MARK)])
    return bool(huge.size and huge.min() >= huge.max() / 2)


def _least_bits(values: Array, scheme: Scheme) -> int | None:
    """The fewest of 8 and 16 bits with which loud columns and rows leave room for the others."""
    rows = values[:: len(values) // _TRIED_ROWS + 1].astype(np.float64)
    if not scheme.has_float_sums:
        # The one grid must hold the loudest row too.
        loudest = np.maximum(values.max(1), -values.min(1)).argmax()
        tried = per_channel(np.vstack([rows, values[loudest]]), 8, f32, None, np.zeros(1))
        return 8 if _is_clear(rows, tried.restored[:-1]) else None
    for bits in (8, 16):
        if _is_clear(rows, in_blocks(rows, bits, f32, 1, rows.shape[1]).restored):
            return bits
    return None


def _is_clear(rows: Array, restored: Array) -> bool:
    noise, power = np.square(restored - rows), np.square(rows)
    clear: list[Array] = [noise.sum(axis) <= _TOLERATED_NOISE * power.sum(axis) for axis in (0, 1)]
    return all(each.mean() >= 0.5 for each in clear)


def tie_unkept_weights(block: Block, scheme: Scheme) -> dict[Operation, str]:
    """
    Makes each layer whose weights are a copy of a table, or its transpose, read that table. Gives
    the ops that are kept in floats, which it leaves as they are.
    """
    kept = kept_ops(flow := Dataflow(block), scheme.keep_float)
    embeddings = [each for each in embeddings_of(flow, scheme) if each.gather not in kept]
    if embeddings and scheme.has_float_sums:
        _tie([layer for layer in layers_of(flow) if layer.loop.op not in kept], embeddings)
    return kept


def _tie(layers: Sequence[Layer], embeddings: Sequence[Embedding]) -> None:
    for layer in layers:
        weights, order = layer.weights.value, (1, 0) if layer.channel_axes == [1] else (0, 1)
        shape = shape_of(weights.type)
        if len(shape) != 2 or len(layer.channel_axes) != 1 or unmarked(weights) is not weights:
            continue
        type = TensorType(element_of(weights.type), [shape[axis] for axis in order])
        for table in (each.constant for each in embeddings if each.table.type == type):
            is_literal = not cast(Operation, table.owner).operands
            if (
                is_literal
                and table is not weights
                and np.array_equal(value_of(table), value_of(weights).transpose(order))
            ):
                _read_table(layer, table, order)
                break


def _read_table(layer: Layer, table: SSAValue, order: Sequence[int]) -> None:
    loop, emit = layer.loop, Emitter.before(layer.loop.op)
    factors = [Indexed(x, map.results) for x, map in zip(loop.inputs, loop.maps, strict=False)]
    indices = factors[layer.weights.number].indices
    (constant := cast(Operation, table.owner)).detach()
    Rewriter.insert_op(constant, InsertPoint.at_start(cast(Block, loop.op.parent)))
    factors[layer.weights.number] = Indexed(table, [indices[axis] for axis in order])
    output = Indexed(loop.outputs[0], loop.maps[-1].results)

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        copies: dict[SSAValue, SSAValue] = dict(zip(loop.body.args, scalars, strict=True))
        for step in scalar_ops(loop.op):
            emit.insert(step.clone(copies))
        return copies[loop.yielded[0]]

    total = emit.loop(factors, output, body, loop.loops)
    total.name_hint = loop.op.results[0].name_hint
    replace(loop.op, total)

"""SVDF: filters over the features, and then over each filter's last results in time."""

from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import mapped
from quantdialect.builder.matmul import matmul
from quantdialect.builder.movement import concatenate, reshape, sliced
from quantdialect.builder.windows import add_bias
from quantdialect.dialect import UniformQuantizedType
from quantdialect.dialect.qnn import MatmulOp, RequantizeOp
from quantdialect.frontends.tflite import recurrent
from quantdialect.frontends.tflite.node import Converter, Node, bare, retyped
from quantdialect.frontends.tflite.recurrent import grid_of, operand, regridded
from quantdialect.support.runtime_registry import TFLITE_MICRO

_FEATURE_WEIGHTS, _TIME_WEIGHTS, _BIAS, _STATE = 1, 2, 3, 4
_BIAS_SCALE_SLACK = 1e-5


class _Sizes(NamedTuple):
    """Each of `units` results sums `rank` filters, and each filter remembers `memory` values."""

    batch: int
    features: int
    units: int
    rank: int
    memory: int

    @property
    def filters(self) -> int:
        return self.units * self.rank


def _svdf(node: Node) -> SSAValue:
    rows, rank = node.input(0, rank=2), node.option("Rank")
    node.input(_TIME_WEIGHTS, rank=2)
    (batch, features), (filters, memory) = node.shape(0), node.shape(_TIME_WEIGHTS)
    if rank < 1 or filters % rank:
        raise ValueError(f"its rank must divide its {filters} filters, and {rank} does not")
    sizes = _Sizes(batch, features, filters // rank, rank, memory)
    if 0 in sizes:
        raise ValueError("its input and its weights cannot be empty")
    if (type := node.tensor(0).type) not in ("FLOAT32", "INT8"):
        raise ValueError(f"it takes FLOAT32 or INT8, not {type}")
    if not node.has(_BIAS):
        node.borrow_kernel("absent bias in")
    return (_in_floats if type == "FLOAT32" else _in_integers)(node, sizes, rows)


def _in_floats(node: Node, sizes: _Sizes, rows: SSAValue) -> SSAValue:
    emit, type = node.emit, "INT8" if node.tensor(_FEATURE_WEIGHTS).type == "INT8" else "FLOAT32"
    if type == "INT8":
        node.embeds_litert("hybrid")
    weights, taps = _weights(node, sizes, type, [type])
    newest = recurrent.real_product(node, rows, weights, _FEATURE_WEIGHTS)
    remembered = _remembered(node, sizes, newest, "FLOAT32")
    sums = matmul(emit, remembered, recurrent.as_floats(node, taps), transpose_rhs=True)
    bias = operand(node, _BIAS, "bias", [sizes.units], ["FLOAT32"]) if node.has(_BIAS) else None
    sums = add_bias(emit, reshape(emit, sums, [sizes.batch, sizes.units]), bias, 1, f32)
    return recurrent.activated(node, sums, recurrent.activation_of(node))


def _in_integers(node: Node, sizes: _Sizes, rows: SSAValue) -> SSAValue:
    """Neither kernel applies the activation: a converter puts a ReLU into the zero point."""
    emit, stored = node.emit, node.tensor(_TIME_WEIGHTS).type
    weights, taps = _weights(node, sizes, "INT8", ["INT8", "INT16"])
    grid = grid_of(node.tensor(_STATE))
    _note_missing_kernels(node, grid)
    if stored == "INT16" and node.rules.operators != TFLITE_MICRO:
        grid = regridded(grid, zero_point=0)

    features = recurrent.part(node, "features")
    newest = _product(features, rows, weights, None, regridded(grid, zero_point=0))
    if grid.zero_point:
        # The kernel adds it after it has clamped, so the sum may wrap.
        newest = mapped(emit, newest, lambda emit, code: emit.add(code, grid.zero_point))
    remembered, bias = retyped(emit, _remembered(node, sizes, newest, stored), grid), None
    if node.has(_BIAS):
        bias = operand(node, _BIAS, "bias", [sizes.units], ["INT32"], [sizes.units, 1, 1])
    codes = _product(node, remembered, taps, bias, grid_of(node.output))
    return reshape(emit, codes, [sizes.batch, sizes.units])


def _product(
    node: Node, rows: SSAValue, weights: SSAValue, bias: SSAValue | None, to: UniformQuantizedType
) -> SSAValue:
    sums = node.checked(MatmulOp(rows, weights, bias, transpose_rhs=True))
    op = RequantizeOp(sums, to, kernel="matmul", runtime=node.runtime, part_of="svdf")
    return bare(node.emit, node.checked(op))


def _weights(node: Node, sizes: _Sizes, feature_type: str, time_types: list[str]) -> list[SSAValue]:
    """The feature weights, and the time weights with one row for each unit."""
    filters, by_unit = sizes.filters, [sizes.units, 1, sizes.rank * sizes.memory]
    return [
        operand(
            node, _FEATURE_WEIGHTS, "feature weights", [filters, sizes.features], [feature_type]
        ),
        operand(node, _TIME_WEIGHTS, "time weights", [filters, sizes.memory], time_types, by_unit),
    ]


def _remembered(node: Node, sizes: _Sizes, newest: SSAValue, type: str) -> SSAValue:
    """Drops each filter's oldest value for its newest. Gives the state, in a row for each unit."""
    emit, shape = node.emit, [sizes.batch, sizes.filters]
    before = recurrent.state(node, _STATE, "state", [*shape, sizes.memory], type)
    kept = sliced(emit, before, {2: range(1, sizes.memory)})
    after = concatenate(emit, [kept, reshape(emit, newest, [*shape, 1])], 2)
    recurrent.keep(node, _STATE, after)
    return reshape(emit, after, [sizes.batch, sizes.units, 1, sizes.rank * sizes.memory])


def _note_missing_kernels(node: Node, state: UniformQuantizedType) -> None:
    if node.tensor(_TIME_WEIGHTS).type == "INT8":
        node.not_in_litert("int8 state in")
    if (activation := recurrent.activation_of(node)) != "RELU":
        node.not_in_litert(f"activation {activation} in an int8")
    if not node.has(_BIAS):
        return
    scale = float(np.append(node.tensor(_BIAS).scales, 0)[0])
    if abs(scale - state.scale * grid_of(node.tensor(_TIME_WEIGHTS)).scale) >= _BIAS_SCALE_SLACK:
        node.borrow_kernel("other bias scale in")


CONVERTERS: dict[str, Converter] = {"SVDF": _svdf}

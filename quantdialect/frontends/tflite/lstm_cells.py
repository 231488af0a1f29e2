"""One step of an LSTM: in floats, or from `qnn` ops."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f32, i16
from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import broadcasting, mapped
from quantdialect.builder.emitter import Body, Emitter
from quantdialect.builder.reductions import mean
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.dialect import UniformQuantizedType
from quantdialect.dialect.qnn import ActivationOp, AddOp, MatmulOp, MulOp, RequantizeOp, SubOp
from quantdialect.dialect.qnn.base import UNCLAMPED, Rescaling
from quantdialect.dialect.qnn.elementwise import BinaryOp
from quantdialect.frontends.tflite import recurrent
from quantdialect.frontends.tflite.node import Node, bare, one_grid, retyped
from quantdialect.frontends.tflite.recurrent import grid_of, regridded
from quantdialect.params import Storage
from quantdialect.params.functions import Function
from quantdialect.semantics.runtimes.litert_lstm import lstm_layer_norm
from quantdialect.semantics.runtimes.tflite_activations import power_of_two
from quantdialect.semantics.runtimes.tflite_fixed_point import single
from quantdialect.support.runtime_registry import TFLITE_MICRO

OUTPUT_STATE, CELL_STATE = 18, 19
"""The inputs that are variables."""

_HIDDEN = 4
"""The intermediate tensor with the grid before the projection. Those of the gates come first."""

_BEFORE_GATE = UniformQuantizedType(Storage.signed(16), f32, 2.0**-12)
_GATE = UniformQuantizedType(Storage.signed(16), f32, 2.0**-15)
_VARIANCE_FLOOR = 1e-8


class Matrix(NamedTuple):
    value: SSAValue
    number: int
    """Which of the operator's inputs it is."""


class Gate(NamedTuple):
    number: int
    weights: Matrix
    recurrent_weights: Matrix
    bias: SSAValue
    peephole: SSAValue | None
    norm: SSAValue | None
    """The weights of a layer norm, which then comes before the bias."""

    @property
    def is_diagonal(self) -> bool:
        return len(shape_of(self.recurrent_weights.value.type)) == 1


class Projection(NamedTuple):
    weights: Matrix
    bias: SSAValue | None


class Weights(NamedTuple):
    gates: Mapping[str, Gate]
    projection: Projection | None


def cell_exponent(node: Node) -> int:
    """The kernels take the scale of the cell state for the nearest power of two in its tanh."""
    return round(math.log2(grid_of(node.tensor(CELL_STATE)).scale))


@dataclass(frozen=True)
class _Cell(ABC):
    node: Node
    weights: Weights

    def step(self, x: SSAValue, output: SSAValue, cell: SSAValue) -> tuple[SSAValue, SSAValue]:
        """Gives the next output and cell state. All are floats or bare codes, a row a sample."""
        gates = self.weights.gates

        def gate(name: str, cell: SSAValue) -> SSAValue:
            return self.part(f"{name}_gate").gate(gates[name], x, output, cell, name == "cell")

        forget = gate("forget", cell)
        is_coupled = "input" not in gates
        admit = self.part("input_gate").complement(forget) if is_coupled else gate("input", cell)
        cell = self.part("cell").next_cell(cell, forget, admit, gate("cell", cell))
        return self.part("output").next_output(cell, gate("output", cell)), cell

    def part(self, name: str) -> Self:
        return replace(self, node=recurrent.part(self.node, name))

    @abstractmethod
    def gate(
        self, gate: Gate, x: SSAValue, output: SSAValue, cell: SSAValue, is_tanh: bool
    ) -> SSAValue:
        """Emits the logistic or tanh of the weighted input, output and cell state, and the bias."""

    @abstractmethod
    def complement(self, gate: SSAValue) -> SSAValue:
        """Emits `1 - gate`."""

    @abstractmethod
    def next_cell(
        self, cell: SSAValue, forget: SSAValue, admit: SSAValue, new: SSAValue
    ) -> SSAValue:
        """Emits `forget * cell + admit * new`, clipped."""

    @abstractmethod
    def next_output(self, cell: SSAValue, gate: SSAValue) -> SSAValue:
        """Emits `gate * tanh(cell)`, or its clipped projection."""


class RealCell(_Cell):
    """The layer's activation stands in for both tanh functions."""

    def gate(
        self, gate: Gate, x: SSAValue, output: SSAValue, cell: SSAValue, is_tanh: bool
    ) -> SSAValue:
        terms = [recurrent.real_product(self.node, x, *gate.weights)]
        if gate.is_diagonal:
            terms.append(self._each(Emitter.mul, output, gate.recurrent_weights.value))
        else:
            terms.append(recurrent.real_product(self.node, output, *gate.recurrent_weights))
        if gate.peephole is not None:
            peephole = recurrent.as_floats(self.node, gate.peephole)
            terms.append(self._each(Emitter.mul, cell, peephole))
        if gate.norm is not None:
            terms = [self._each(Emitter.mul, self._normalized(self._sum(*terms)), gate.norm)]
        activation = recurrent.activation_of(self.node) if is_tanh else "LOGISTIC"
        return recurrent.activated(self.node, self._sum(gate.bias, *terms), activation)

    def complement(self, gate: SSAValue) -> SSAValue:
        return mapped(self.node.emit, gate, lambda emit, x: emit.sub(emit.constant(1, f32), x))

    def next_cell(
        self, cell: SSAValue, forget: SSAValue, admit: SSAValue, new: SSAValue
    ) -> SSAValue:
        kept, added = self._each(Emitter.mul, forget, cell), self._each(Emitter.mul, admit, new)
        return self._clipped(self._sum(kept, added), "CellClip")

    def next_output(self, cell: SSAValue, gate: SSAValue) -> SSAValue:
        squashed = recurrent.activated(self.node, cell, recurrent.activation_of(self.node))
        hidden = self._each(Emitter.mul, gate, squashed)
        if (projection := self.weights.projection) is None:
            return hidden
        total = recurrent.real_product(self.node, hidden, *projection.weights)
        total = total if projection.bias is None else self._sum(total, projection.bias)
        return self._clipped(total, "ProjClip")

    def _each(self, body: Body, *values: SSAValue) -> SSAValue:
        return broadcasting(self.node.emit, body, *values)

    def _sum(self, *terms: SSAValue) -> SSAValue:
        def total(emit: Emitter, *scalars: SSAValue) -> SSAValue:
            return reduce(emit.add, scalars)

        return self._each(total, *terms)

    def _clipped(self, value: SSAValue, option: str) -> SSAValue:
        clip = self.node.option(option)
        return self.node.clamped(value, (-clip, clip)) if clip > 0 else value

    def _normalized(self, rows: SSAValue) -> SSAValue:
        def scaled(emit: Emitter, x: SSAValue, variance: SSAValue) -> SSAValue:
            return emit.div(x, emit.apply(math_ops.SqrtOp, emit.add(variance, _VARIANCE_FLOOR)))

        centered = self._each(Emitter.sub, rows, mean(self.node.emit, rows, [1], keeps_axes=True))
        squares = self._each(Emitter.mul, centered, centered)
        return self._each(scaled, centered, mean(self.node.emit, squares, [1], keeps_axes=True))


class IntegerCell(_Cell):
    """The gates and the cell state have 16 bits. LiteRT takes any activation for a tanh."""

    def gate(
        self, gate: Gate, x: SSAValue, output: SSAValue, cell: SSAValue, is_tanh: bool
    ) -> SSAValue:
        node, emit, grid, bias = self.node, self.node.emit, _BEFORE_GATE, gate.bias
        if gate.norm is not None:
            grid, bias = regridded(grid, self._intermediate(gate.number).scale), None
        # TFLite Micro clamps each term. LiteRT clamps only the sum so far.
        term = grid if self._is_micro else UniformQuantizedType(Storage.signed(32), f32, grid.scale)
        x, output = self._typed(x, 0), self._typed(output, OUTPUT_STATE)
        total = self.part("from_input")._product(x, gate.weights, bias, grid)
        recurring = self.part("from_output")._product(output, gate.recurrent_weights, None, term)
        total = self.part("sum")._binary(AddOp, total, recurring, grid)
        if gate.peephole is not None:
            seen = self.part("from_cell")._binary(MulOp, self._exact(cell), gate.peephole, term)
            total = self.part("sum_with_cell")._binary(AddOp, total, seen, grid)
        if gate.norm is not None:
            weights, scale = bare(emit, gate.norm), one_grid(element_of(gate.norm.type)).scale
            codes = lstm_layer_norm(emit, bare(emit, total), weights, scale, gate.bias)
            total = retyped(node.emit, codes, _BEFORE_GATE)
        return self._activation(total, Function.TANH if is_tanh else Function.LOGISTIC)

    def complement(self, gate: SSAValue) -> SSAValue:
        emit = self.node.emit
        one = retyped(emit, emit.tensor_constant(np.array([_GATE.storage.max]), i16), _GATE)
        return self._binary(SubOp, one, gate, _GATE)

    def next_cell(
        self, cell: SSAValue, forget: SSAValue, admit: SSAValue, new: SSAValue
    ) -> SSAValue:
        grid = stated = regridded(grid_of(self.node.tensor(CELL_STATE)), zero_point=0)
        if not self._is_micro and power_of_two(grid.scale) is not None:
            grid = regridded(grid, 2.0 ** cell_exponent(self.node))
        kept = self.part("kept")._binary(MulOp, forget, retyped(self.node.emit, cell, grid), grid)
        added = self.part("added")._binary(MulOp, admit, new, grid)
        clamp = self._clamp("CellClip", stated.scale, grid)
        return bare(self.node.emit, self._binary(AddOp, kept, added, grid, clamp))

    def next_output(self, cell: SSAValue, gate: SSAValue) -> SSAValue:
        node, projection = self.node, self.weights.projection
        squashed = self.part("tanh")._activation(self._exact(cell), Function.TANH)
        grid = state = grid_of(node.tensor(OUTPUT_STATE))
        if projection is not None or (not self._is_micro and node.operator.intermediates):
            grid = self._intermediate(_HIDDEN)
            grid = UniformQuantizedType(state.storage, f32, grid.scale, grid.zero_point)
        if projection is None:
            return bare(node.emit, self._binary(MulOp, gate, squashed, grid))
        # Here the kernel takes the zero point with the other sign.
        grid = regridded(grid, zero_point=-grid.zero_point)
        hidden = self.part("hidden")._binary(MulOp, gate, squashed, grid)
        clamp = self._clamp("ProjClip", grid_of(node.output).scale, state)
        return bare(node.emit, self._product(hidden, *projection, state, clamp))

    @property
    def _is_micro(self) -> bool:
        return self.node.rules.operators == TFLITE_MICRO

    def _rounding(self, clamp: tuple[float, float] = UNCLAMPED) -> Rescaling:
        return {"runtime": self.node.runtime, "part_of": "lstm", "clamp": clamp}

    def _typed(self, codes: SSAValue, number: int) -> SSAValue:
        return retyped(self.node.emit, codes, grid_of(self.node.tensor(number)))

    def _exact(self, cell: SSAValue) -> SSAValue:
        """The cell state, with a scale that is a power of two."""
        grid = regridded(_GATE, 2.0 ** cell_exponent(self.node))
        return retyped(self.node.emit, cell, grid)

    def _intermediate(self, number: int) -> UniformQuantizedType:
        if number >= len(tensors := self.node.operator.intermediates):
            raise ValueError(f"it needs the scale of intermediate tensor {number}, which it lacks")
        return grid_of(tensors[number])

    def _clamp(self, option: str, scale: float, grid: UniformQuantizedType) -> tuple[float, float]:
        """The real bounds of a clip. The kernels cut it to whole steps, around the code 0."""
        if not (clip := self.node.option(option)) > 0:
            return UNCLAMPED
        with np.errstate(over="ignore"):
            steps = clip / scale if self._is_micro else float(single(clip) / single(scale))
        if not (code := int(min(steps, grid.storage.max))) and not self._is_micro:
            return UNCLAMPED
        return (-code - grid.zero_point) * grid.scale, (code - grid.zero_point) * grid.scale

    def _product(
        self,
        rows: SSAValue,
        weights: Matrix,
        bias: SSAValue | None,
        to: UniformQuantizedType,
        clamp: tuple[float, float] = UNCLAMPED,
    ) -> SSAValue:
        bits = 64 if self.node.tensor(0).type == "INT16" else 32
        sums = self.node.checked(MatmulOp(rows, weights.value, bias, transpose_rhs=True, bits=bits))
        return self.node.checked(RequantizeOp(sums, to, kernel="matmul", **self._rounding(clamp)))

    def _binary(
        self,
        kind: type[BinaryOp],
        a: SSAValue,
        b: SSAValue,
        to: UniformQuantizedType,
        clamp: tuple[float, float] = UNCLAMPED,
    ) -> SSAValue:
        return self.node.checked(kind(a, b, to, **self._rounding(clamp)))

    def _activation(self, x: SSAValue, function: Function) -> SSAValue:
        return self.node.checked(ActivationOp(x, _GATE, function=function, **self._rounding()))

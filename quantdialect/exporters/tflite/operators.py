"""The operators of a .tflite graph, and how each wire is placed in it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import Operation

from quantdialect.analysis.walk import Unwritable
from quantdialect.exporters.steps import Step, StepGraph, Wire
from quantdialect.exporters.tflite.tensors import (
    I8,
    I32,
    U8,
    ElementFormat,
    format_of,
    new_tensor,
)
from quantdialect.frontends.tflite.reader import FileTensor, Operator
from quantdialect.semantics.runtimes import runtime_named
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import location_name, warn
from quantdialect.support.runtime_registry import TFLITE_MICRO

_DEQUANTIZING = ("DEQUANTIZE", "CAST", "SUB", "MUL")

Order = tuple[int, ...]


class Placed(NamedTuple):
    """The tensor of a wire. Unsigned codes may be held as signed ones, and the other way round."""

    tensor: FileTensor
    order: Order
    """The wire's axis at each of the tensor's. Transposes are put off for as long as possible."""


OperatorsOfStep = Callable[["OperatorWriter", Step], Placed]


def plain(wire: Wire) -> Order:
    return tuple(range(wire.rank))


def arranged(numbers: Sequence[int], order: Sequence[int]) -> list[int]:
    return [numbers[axis] for axis in order]


class OperatorWriter:
    def __init__(self, graph: StepGraph, op: Operation, runtime: str, approximate: bool):
        self.graph, self.runtime, self._approximate = graph, runtime_named(runtime), approximate
        self.op = op
        """The op that is being written."""
        self.made: dict[FileTensor, tuple[Operator, Operation]] = {}
        """The operator that writes each tensor, and the op that it is a part of."""
        self._placed = {
            x: Placed(new_tensor(x.shape, format_of(x, plain(x))), plain(x))
            for x in graph.inputs.values()
        }
        self._known: dict[object, FileTensor] = {}
        self._warned: set[object] = set()

    @property
    def is_micro(self) -> bool:
        return self.runtime.name == TFLITE_MICRO

    def write(self, step: Step, operators: OperatorsOfStep) -> None:
        self.op = step.op
        self._placed[step.result] = operators(self, step)

    def inexact(self, cause: str) -> None:
        """Refuses the layer that is being written, or warns of it if that was asked for."""
        if not self._approximate:
            raise Unwritable(f"{cause}; --approximate (approximate=True) accepts it")
        if (layer := location_name(self.op.location) or self.op) not in self._warned:
            self._warned.add(layer)
            warn(self.op, f"is only approximated in TFLite: {cause}")

    def add(
        self,
        kind: str,
        inputs: Sequence[FileTensor | None],
        shape: Sequence[int] | None = None,
        format: ElementFormat | None = None,
        **options: Any,
    ) -> FileTensor:
        """Adds an operator, unless there is an equal one. The result is like its first input."""
        assert inputs[0] is not None
        shape = inputs[0].shape if shape is None else tuple(shape)
        format = format or ElementFormat.of(inputs[0])
        if (key := (kind, *inputs, shape, format, repr(options))) not in self._known:
            self._known[key] = result = new_tensor(shape, format)
            self.made[result] = Operator(kind, inputs, [result], options, None), self.op
        return self._known[key]

    def constant(self, values: ArrayLike, format: ElementFormat | None = None) -> FileTensor:
        """Makes a constant, by default of int32."""
        array, format = np.asarray(values), format or ElementFormat(I32)
        if (key := (array.shape, format, array.astype(format.dtype).tobytes())) not in self._known:
            self._known[key] = new_tensor(array.shape, format, array)
        return self._known[key]

    def placed(self, wire: Wire) -> Placed:
        return self._placed.get(wire) or Placed(self.read(wire), plain(wire))

    def order(self, wire: Wire) -> Order:
        return self._placed[wire].order if wire in self._placed else plain(wire)

    def common_order(self, wires: Sequence[Wire], rank: int) -> Order:
        """Chooses the order of axes in which tensors are combined: that of the largest."""
        held = [x for x in wires if x.values is None and x.rank == rank]

        def claim(x: Wire) -> tuple[int, bool]:
            return rank - x.shape.count(1), self.order(x) != plain(x)

        return self.order(max(held, key=claim)) if held else tuple(range(rank))

    def takes_unsigned(self, *wires: Wire) -> bool:
        """Whether an operator on these wires is the uint8 one."""
        return not self.is_micro and all(wire.dtype == U8 for wire in wires)

    def format(self, wire: Wire, order: Order, is_unsigned: bool | None = None) -> ElementFormat:
        """Describes a wire's elements. Codes get that sign, or else the one they are held with."""
        format = format_of(wire, order)
        if is_unsigned is None and wire in self._placed:
            return format.with_type(ElementFormat.of(self._placed[wire].tensor).dtype)
        if wire.quantized is None or wire.dtype.itemsize > 2:
            return format
        is_unsigned = self.takes_unsigned(wire) if is_unsigned is None else is_unsigned
        return format.with_type(
            np.dtype(np.int16) if wire.dtype.itemsize > 1 else U8 if is_unsigned else I8
        )

    def read(
        self, wire: Wire, order: Order | None = None, format: ElementFormat | None = None
    ) -> FileTensor:
        """
        Gives a wire with its axes in some order, after axes of size 1 if that has more. The codes
        are moved if `format` has the other sign, but never rescaled.
        """
        order = plain(wire) if order is None else order
        format, extra = format or self.format(wire, order), len(order) - wire.rank
        if wire.values is not None:
            values: Array = wire.values[(None,) * extra].transpose(order)
            if format.dtype != wire.dtype:
                values = values.astype(I32) + np.iinfo(format.dtype).min - np.iinfo(wire.dtype).min
            return self.constant(values, format)
        tensor, held = self._placed[wire]
        # TFLite Micro moves only signed codes.
        tensor = tensor if format.dtype == U8 else self.with_sign(tensor, format)
        places = [held.index(axis - extra) for axis in order if axis >= extra]
        shape = arranged((1,) * extra + wire.shape, order)
        return self.reshaped(self.with_sign(self.transposed(tensor, places), format), shape, format)

    def with_sign(self, x: FileTensor, like: ElementFormat) -> FileTensor:
        if (own := ElementFormat.of(x)).dtype == like.dtype:
            return x
        source = self._input_of("QUANTIZE", x)
        if source and ElementFormat.of(source) == own.with_type(like.dtype):
            return source
        if source and source.type == "FLOAT32":
            return self.add("QUANTIZE", [source], format=own.with_type(like.dtype))
        if len(own.scales) != 1:
            x = self.reshaped(x, x.shape, own := ElementFormat.of_codes(own.dtype, 1))
        return self.add("QUANTIZE", [x], format=own.with_type(like.dtype))

    def reshaped(
        self, x: FileTensor, shape: Sequence[int], format: ElementFormat | None = None
    ) -> FileTensor:
        """Gives the same bytes another shape, or another scale."""
        format = format or ElementFormat.of(x)
        if x.data is not None:
            return self.constant(x.data.reshape(shape), format)
        for source in (x, x := self._input_of("RESHAPE", x) or x):
            if (source.shape, ElementFormat.of(source)) == (tuple(shape), format):
                return source
        return self.copied(x, shape, format)

    def copied(self, x: FileTensor, shape: Sequence[int], format: ElementFormat) -> FileTensor:
        if shape:
            return self.add("RESHAPE", [x, self.constant(shape)], shape, format)
        return self.add("RESHAPE", [x], shape, format, NewShape=np.zeros(0, I32))

    def separate(self, x: FileTensor) -> FileTensor:
        """Copies a tensor to one that nothing else is."""
        self._known.clear()
        return self.copied(x, x.shape, ElementFormat.of(x))

    def transposed(self, x: FileTensor, places: Sequence[int]) -> FileTensor:
        """Transposes, or does nothing if only axes of size 1 would move."""
        long = [axis for axis in places if x.shape[axis] != 1]
        if long == sorted(long):
            return x
        if self._is_weights(x):
            return self._transposed_weights(x, places)
        if x.type == "BOOL" and self.is_micro:
            moved = self.transposed(self.add("CAST", [x], format=ElementFormat(I8)), places)
            return self.add("CAST", [moved], format=ElementFormat.of(x))
        if x.scales.size > 1:
            x = self.reshaped(x, x.shape, ElementFormat(ElementFormat.of(x).dtype))
        if len(places) > 4:
            # The kernels take few axes, so those that stay together become one.
            ranks = enumerate(map(sorted(long).index, long))
            runs = [[long[n] for n, _ in run] for _, run in groupby(ranks, lambda p: p[1] - p[0])]
            x = self.reshaped(x, [math.prod(arranged(x.shape, run)) for run in sorted(runs)])
            places = [*map(sorted(runs).index, runs)]
        return self.add("TRANSPOSE", [x, self.constant(places)], arranged(x.shape, places))

    def _is_weights(self, x: FileTensor | None) -> bool:
        """Whether it is a constant, or the real values of one."""
        if x in self.made and (operator := self.made[x][0]).kind in _DEQUANTIZING:
            return all(map(self._is_weights, operator.inputs))
        return x is not None and x.data is not None

    def _transposed_weights(self, x: FileTensor, places: Sequence[int]) -> FileTensor:
        """Transposes the stored codes, so that nothing is left to move at run time."""
        format = ElementFormat.of(x)
        if x.data is not None:
            axis = places.index(x.axis) if x.scales.size > 1 else 0
            codes = self.constant(x.data.transpose(places), format._replace(axis=axis))
            return self.packed(codes) if x.type == "INT4" else codes
        operator = self.made[x][0]
        inputs = [self._transposed_weights(each, places) for each in operator.inputs if each]
        return self.add(operator.kind, inputs, arranged(x.shape, places), format)

    def _input_of(self, kind: str, x: FileTensor) -> FileTensor | None:
        operator = self.made[x][0] if x in self.made else None
        return operator.inputs[0] if operator and operator.kind == kind else None

    def packed(self, weights: FileTensor) -> FileTensor:
        """Stores constant int8 codes in four bits each."""
        return self._known.setdefault(("INT4", weights), replace(weights, type="INT4"))

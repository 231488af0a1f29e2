"""The wire behind each value of a function, and moves of wires."""

from collections.abc import Collection, Sequence

import numpy as np
from xdsl.dialects import tensor
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.analysis import rearrangements as moves
from quantdialect.analysis.constants import splat_of, value_of
from quantdialect.analysis.walk import Unwritable, Walk, stored
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.types import StoredType
from quantdialect.exporters.composites import composed
from quantdialect.exporters.scalars import alike, read_scalar_op, with_sign
from quantdialect.exporters.steps import INDEX, Length, StepBuilder, Wire, constant
from quantdialect.support.elements import bit_width, dtype_of


def wire_of_type(type: Attribute, is_signed: bool = True) -> Wire:
    """Makes a wire for a type. `is_signed` is for bare integers."""
    element, dtype = element_of(type), dtype_of(element_of(storage_of(type)))
    quantized = element if isinstance(element, StoredType) else None
    if dtype.kind == "i" and not (quantized.is_signed if quantized else is_signed):
        dtype = np.dtype(f"u{dtype.itemsize}")
    return Wire(dtype, shape_of(type), quantized)


def bits_of(value: SSAValue) -> int:
    return bit_width(element_of(storage_of(value.type)))


class Wiring(StepBuilder):
    """Builds steps from the values of a function."""

    def __init__(self, walk: Walk, composites: Collection[str]):
        super().__init__(walk.function)
        self.walk, self.composites = walk, composites
        self.wires: dict[SSAValue, Wire] = {}

    def wire(self, value: SSAValue) -> Wire:
        """Finds a value's wire. Bare integers keep the sign and the grid that they came with."""
        if value not in self.wires:
            self.wires[value] = self._new_wire(value)
        return self.wires[value]

    def define(self, value: SSAValue, wire: Wire) -> None:
        """Gives a value its wire, and the wire those dynamic sizes that the function states."""
        self.wires[value] = wire
        for axis in range(wire.rank):
            extent = moves.extent_of(value, axis)
            if isinstance(extent, SSAValue) and extent in self.wires:
                self._sizes.setdefault((wire, axis), self.wires[extent])

    def _new_wire(self, value: SSAValue) -> Wire:
        like = wire_of_type(value.type)
        if (values := self.walk.constant(value)) is not None:
            return Wire(values.dtype, values.shape, like.quantized, values)
        if isinstance(value.owner, tensor.EmptyOp):
            return self.broadcast(constant(0, like.dtype), self.lengths_of(value))
        if stored(value) is value:
            raise Unwritable("it reads a value that has no form in the format")
        x = self.wire(stored(value))
        if like.quantized is None:
            return x
        x = with_sign(self, x, like.quantized.is_signed, bits_of(value))
        return self.reinterpret(x, like.dtype, like.quantized)

    def length(self, extent: moves.Extent) -> Length:
        if isinstance(extent, int):
            return extent
        if isinstance(extent, moves.SizeOf):
            return self.product([self.size(self.wire(extent.value), axis) for axis in extent.axes])
        wire = self.cast(self.wire(extent), INDEX)
        return wire if wire.values is None else int(wire.values)

    def lengths(self, extents: Sequence[moves.Extent]) -> tuple[Length, ...]:
        return tuple(map(self.length, extents))

    def lengths_of(self, value: SSAValue) -> tuple[Length, ...]:
        return self.lengths([moves.extent_of(value, n) for n in range(len(shape_of(value.type)))])

    def scalar_op(self, op: Operation, operands: Sequence[Wire]) -> Wire:
        numbers = [x.values for x in operands if x.values is not None and not x.rank]
        if len(numbers) == len(operands) and all(x.dtype.kind in "iub" for x in numbers):
            # Formulas compute their shifts, which the formats only have by a constant.
            pairs = zip(op.operands, numbers, strict=True)
            given = {value: x.astype(dtype_of(element_of(value.type))) for value, x in pairs}
            return constant(value_of(op.results[0], given))
        return composed(self, read_scalar_op(self, op, operands), self.composites)

    def rearranged(self, source: SSAValue, steps: Sequence[moves.Rearrangement]) -> Wire:
        x = self.wire(source)
        for step in steps:
            x = self._moved(x, step, bits_of(source))
        return x

    def _moved(self, x: Wire, step: moves.Rearrangement, bits: int) -> Wire:
        shape = moves.shape_after(step, x.shape)
        match step:
            case moves.Reshape():
                return self.reshape(x, self.lengths(step.sizes))
            case moves.Transpose():
                return self.transpose(x, step.order)
            case moves.Broadcast():
                return self.broadcast(x, self.lengths(step.sizes))
            case moves.Slice():
                starts, sizes = self.lengths(step.starts), self.lengths(step.sizes)
                return self.slice(x, starts, sizes, step.strides)
            case moves.Pad():
                number = splat_of(step.filler)
                filler = self.wire(step.filler) if number is None else constant(number)
                amounts = {"before": self.lengths(step.before), "after": self.lengths(step.after)}
                return self.move("pad", alike(self, [x, filler], bits), shape, **amounts)
            case moves.Concat():
                parts = alike(self, [x, *map(self.wire, step.others)], bits)
                return self.move("concat", parts, shape, axis=step.axis)
            case moves.Gather(indices=indices):
                if isinstance(indices, SSAValue):
                    places = with_sign(self, self.wire(indices), True, bits_of(indices))
                else:
                    places = constant(indices, np.dtype(np.int32))
                options = {"axis": step.axis, "batch": step.batch_axes}
                return self.move("gather", [x, places], shape, **options)

"""TOSA's ops on whole tensors, written as calls."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    LocationAttr,
    TensorType,
    UnknownLoc,
    i16,
    i32,
)
from xdsl.ir import Attribute, Block, SSAValue

from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.values import defining_op
from quantdialect.dialect.tosa import TOSA_OPS, TosaShapeType, TosaTransposeOp
from quantdialect.support.arrays import Array
from quantdialect.text.dense import dense_from_array

# The limits of TOSA's level 8K.
MAX_RANK = 6
MAX_WINDOW = 8192
_MAX_PARTS = 64

_MAX_PADDED_RANK = MAX_RANK // 2
"""MLIR 22 holds a pad's two amounts for each axis to the limit on the rank."""


class PaddedTensor(NamedTuple):
    source: SSAValue
    amounts: Array
    """Before and after each axis."""
    filler: int


def sizes_of(value: SSAValue) -> list[int]:
    return list(shape_of(value.type))


class TosaEmitter:
    """Appends ops to a block. It emits no op twice, and rearranges constants itself."""

    def __init__(self, block: Block):
        self.block = block
        self.location: LocationAttr = UnknownLoc()
        self._emitted: dict[Hashable, SSAValue] = {}
        self._constants: dict[SSAValue, Array] = {}
        self.paddings: dict[SSAValue, PaddedTensor] = {}

    def _typed(
        self, name: str, operands: Sequence[SSAValue], type: Attribute, **properties: Attribute
    ) -> SSAValue:
        key = (name, *operands, type, *properties.items())
        if (result := self._emitted.get(key)) is None:
            kind = TOSA_OPS[f"tosa.{name}"]
            op = kind.create(operands=operands, result_types=[type], properties=properties)
            op.location = self.location
            self.block.add_op(op)
            result = self._emitted[key] = op.results[0]
        return result

    def op(
        self,
        name: str,
        operands: Sequence[SSAValue],
        shape: Sequence[int] | None = None,
        element: Attribute | None = None,
        **properties: Attribute,
    ) -> SSAValue:
        """The result's shape and element type default to those of the first operand."""
        first = operands[0].type
        type = TensorType(element or element_of(first), shape_of(first) if shape is None else shape)
        return self._typed(name, operands, type, **properties)

    def elementwise(
        self,
        name: str,
        operands: Sequence[SSAValue],
        element: Attribute,
        *parameters: SSAValue,
        **properties: Attribute,
    ) -> SSAValue:
        """The operands broadcast as NumPy's do, and `parameters` follow them as they are."""
        shape = np.broadcast_shapes(*map(sizes_of, operands))
        operands = [self.with_rank(operand, len(shape)) for operand in operands]
        return self.op(name, [*operands, *parameters], shape, element, **properties)

    def constant(self, values: ArrayLike, element: Attribute) -> SSAValue:
        attr = dense_from_array(values := np.asarray(values), element)
        result = self._typed("const", [], attr.type, values=attr)
        self._constants[result] = values
        return result

    def values(self, value: SSAValue) -> Array | None:
        """The elements of a constant."""
        return self._constants.get(value)

    def _shape(self, sizes: Sequence[int]) -> SSAValue:
        values = dense_from_array(np.array(sizes, np.int64), IndexType())
        return self._typed("const_shape", [], TosaShapeType(len(sizes)), values=values)

    def cast(self, x: SSAValue, element: Attribute) -> SSAValue:
        return x if element_of(x.type) == element else self.op("cast", [x], None, element)

    def reshape(self, x: SSAValue, shape: Sequence[int]) -> SSAValue:
        if (before := defining_op(x)) and before.name == "tosa.reshape":
            x = before.operands[0]
        if sizes_of(x) == list(shape):
            return x
        if (values := self.values(x)) is not None:
            return self.constant(values.reshape(shape), element_of(x.type))
        return self.op("reshape", [x, self._shape(shape)], shape)

    def with_rank(self, x: SSAValue, rank: int) -> SSAValue:
        return self.reshape(x, [1] * (rank - len(sizes := sizes_of(x))) + sizes)

    def transpose(self, x: SSAValue, order: Sequence[int]) -> SSAValue:
        sizes = sizes_of(x)
        shape = [sizes[axis] for axis in order]
        if (long := [axis for axis in order if sizes[axis] > 1]) == sorted(long):
            return self.reshape(x, shape)
        if (values := self.values(x)) is not None:
            return self.constant(values.transpose(order), element_of(x.type))
        if isinstance(before := defining_op(x), TosaTransposeOp):
            first = before.perms.get_values()
            return self.transpose(before.input, [first[axis] for axis in order])
        return self.op("transpose", [x], shape, perms=DenseArrayBase.from_list(i32, order))

    def broadcast(self, x: SSAValue, shape: Sequence[int]) -> SSAValue:
        sizes = sizes_of(x := self.with_rank(x, len(shape)))
        if sizes == list(shape):
            return x
        if (values := self.values(x)) is not None:
            return self.constant(np.broadcast_to(values, shape), element_of(x.type))
        counts = [new // old for new, old in zip(shape, sizes, strict=True)]
        if len(shape) <= MAX_RANK:
            return self.op("tile", [x, self._shape(counts)], shape)
        for axis, count in enumerate(counts):
            before, after = math.prod(shape[:axis]), math.prod(sizes[axis:])
            x = self.broadcast(self.reshape(x, [before, 1, after]), [before, count, after])
        return self.reshape(x, shape)

    def slice(self, x: SSAValue, starts: Sequence[int], shape: Sequence[int]) -> SSAValue:
        if sizes_of(x) == list(shape):
            return x
        if (values := self.values(x)) is not None:
            part = tuple(slice(a, a + size) for a, size in zip(starts, shape, strict=True))
            return self.constant(values[part], element_of(x.type))
        return self.op("slice", [x, self._shape(starts), self._shape(shape)], shape)

    def pad(
        self, x: SSAValue, before: Sequence[int], after: Sequence[int], filler: int
    ) -> SSAValue:
        """A negative amount crops."""
        amounts = np.array([before, after], np.int64).T
        shape, added = np.add(sizes_of(x), amounts.sum(1)), np.maximum(amounts, 0)
        if added.any():
            padded = PaddedTensor(x, added, filler)
            self.paddings[x := self._padded(*padded)] = padded
        return self.slice(x, (added - amounts)[:, 0].tolist(), shape.tolist())

    def _padded(self, x: SSAValue, amounts: Array, filler: int) -> SSAValue:
        sizes = sizes_of(x)
        shape = np.add(sizes, amounts.sum(1)).tolist()
        if len(sizes) <= _MAX_PADDED_RANK:
            operands = self._shape(amounts.ravel().tolist()), self.number(filler, x)
            return self.op("pad", [x, *operands], shape)
        for axis in np.flatnonzero(amounts.any(1)).tolist():
            rows = [math.prod(shape[:axis]), sizes[axis], math.prod(sizes[axis + 1 :])]
            x = self._padded(self.reshape(x, rows), np.outer([0, 1, 0], amounts[axis]), filler)
        return self.reshape(x, shape)

    def number(self, number: int, like: SSAValue) -> SSAValue:
        """A zero point or a padding value, which TOSA takes as a vector of one element."""
        return self.constant([number], element_of(like.type))

    def concat(self, parts: Sequence[SSAValue], axis: int) -> SSAValue:
        if len(parts) > _MAX_PARTS:
            runs = [parts[start : start + _MAX_PARTS] for start in range(0, len(parts), _MAX_PARTS)]
            return self.concat([self.concat(run, axis) for run in runs], axis)
        if len(parts) == 1:
            return parts[0]
        if element_of(parts[0].type) == i16:
            # Alone among the moves, this one needs an extension for 16 bits.
            return self.cast(self.concat([self.cast(part, i32) for part in parts], axis), i16)
        shape = sizes_of(parts[0])
        shape[axis] = sum(sizes_of(part)[axis] for part in parts)
        return self.op("concat", parts, shape, axis=IntegerAttr(axis, i32))

    def take(self, x: SSAValue, axis: int, indices: ArrayLike) -> SSAValue:
        """The elements at a constant vector of indices along an axis."""
        indices = np.asarray(indices, np.int64)
        if (values := self.values(x)) is not None:
            return self.constant(values.take(indices, axis), element_of(x.type))
        steps, starts, shape = {*np.diff(indices).tolist()}, [0] * len(sizes_of(x)), sizes_of(x)
        if steps and steps not in ({1}, {-1}):
            return self.gather(x, self.constant(indices, i32), axis)
        starts[axis], shape[axis] = int(indices.min()), len(indices)
        x = self.slice(x, starts, shape)
        return self.op("reverse", [x], axis=IntegerAttr(axis, i32)) if -1 in steps else x

    def gather(self, x: SSAValue, indices: SSAValue, axis: int) -> SSAValue:
        """NumPy's `take`."""
        sizes, inserted = sizes_of(x), sizes_of(indices)
        rows, count, width = map(math.prod, (sizes[:axis], inserted, sizes[axis + 1 :]))
        indices = self.broadcast(self.reshape(indices, [1, count]), [rows, count])
        x = self.reshape(x, [rows, sizes[axis], width])
        gathered = self.op("gather", [x, indices], [rows, count, width])
        return self.reshape(gathered, [*sizes[:axis], *inserted, *sizes[axis + 1 :]])

    def reduce(self, name: str, x: SSAValue, axes: Iterable[int]) -> SSAValue:
        """The axes stay, with size 1."""
        for axis in axes:
            if (shape := sizes_of(x))[axis] > 1:
                shape[axis] = 1
                x = self.op(name, [x], shape, axis=IntegerAttr(axis, i32))
        return x

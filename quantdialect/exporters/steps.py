"""A model as steps on whole tensors, in the terms that formats share."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation

from quantdialect.builder.shapes import DYNAMIC, Shape, broadcast_shape
from quantdialect.dialect import UniformQuantizedType
from quantdialect.dialect.qnn.types import Grids, grids_of
from quantdialect.dialect.types import StoredType
from quantdialect.support.arrays import Array, DType
from quantdialect.support.elements import compact, without_repeats

BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)

_KEEP_SIZES = {
    *("sum", "product", "greatest", "least", "mean", "softmax", "layer_norm"),
    *("reinterpret", "quant.qcast", "quant.dcast"),
}
"""Besides the elementwise steps, those whose results have their input's dynamic sizes."""
_ON_INDICES: dict[str, Callable[..., Array]] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "select": np.where},
    **{"equal": np.equal, "less": np.less, "less_equal": np.less_equal},
    **{"min": np.minimum, "max": np.maximum, "and": np.bitwise_and, "or": np.bitwise_or},
}
"""The steps that are folded for constant integers. Small runtimes have no kernels for 64 bits."""


@dataclass(eq=False)
class Wire:
    """A tensor: a constant, the result of a step, or else an input. A scalar has rank 0."""

    dtype: DType
    """Codes are in the narrowest machine integer, signed or not as their type says."""
    shape: Shape
    quantized: StoredType | None = None
    """The type of its codes. One with a single scale is carried through moves."""
    values: Array | None = None
    step: "Step | None" = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def grids(self) -> Grids:
        assert self.quantized is not None
        return grids_of(TensorType(self.quantized, self.shape))

    @property
    def number(self) -> float | None:
        """The one number that a constant repeats."""
        if self.values is None or not (values := without_repeats(self.values)).size:
            return None
        first = values.flat[0]
        return first.item() if values.flat[-1] == first and (values == first).all() else None

    def made_by(self, *kinds: str) -> "Step | None":
        return self.step if self.step and self.step.kind in kinds else None


Length = int | Wire
"""A size or an offset. A wire is an int64 scalar, and occurs only with dynamic shapes."""


@dataclass(eq=False)
class Step:
    """One operator. docs/export.md lists the kinds."""

    kind: str
    inputs: tuple[Wire, ...]
    result: Wire
    op: Operation
    """The op that it is, or is a part of. It has the layer's name."""
    options: dict[str, Any]

    def reads(self) -> Iterator[Wire]:
        """Lists its inputs, and the lengths among its options that are wires."""
        yield from self.inputs
        for option in self.options.values():
            if isinstance(option, tuple):
                yield from (each for each in cast(Any, option) if isinstance(each, Wire))


@dataclass
class StepGraph:
    name: str
    inputs: dict[str, Wire]
    outputs: dict[str, Wire]
    steps: list[Step]
    """Those that the outputs need, each after its inputs."""
    readers: dict[Wire, list[Step]] = field(init=False)

    def __post_init__(self) -> None:
        self.readers = {wire: [] for wire in self.outputs.values()}
        needed: list[Step] = []
        for step in reversed(self.steps):
            if step.result in self.readers:
                needed.append(step)
                for wire in dict.fromkeys(step.reads()):
                    self.readers.setdefault(wire, []).append(step)
        self.steps = needed[::-1]


def constant(values: ArrayLike, dtype: DType | None = None) -> Wire:
    array = np.asarray(values, dtype)
    return Wire(array.dtype, array.shape, values=array)


def static(lengths: Sequence[Length]) -> Shape:
    return tuple(length if isinstance(length, int) else DYNAMIC for length in lengths)


class StepBuilder:
    """Adds steps. Moves of constants are folded, and moves in a row are merged."""

    def __init__(self, op: Operation):
        self.op = op
        """The op that is being read."""
        self.steps: list[Step] = []
        self._sizes: dict[tuple[Wire, int], Wire] = {}
        self._elementwise: set[Wire] = set()

    def add(self, kind: str, inputs: Sequence[Wire], result: Wire, **options: Any) -> Wire:
        result.step = Step(kind, tuple(inputs), result, self.op, options)
        self.steps.append(result.step)
        return result

    def move(self, kind: str, inputs: Sequence[Wire], shape: Sequence[int], **options: Any) -> Wire:
        """Adds a step whose result has elements of its first input."""
        return self.add(kind, inputs, _moved(inputs[0], shape), **options)

    def each(self, kind: str, *operands: Wire | float, dtype: DType | None = None) -> Wire:
        """Adds an elementwise step. Numbers, and by default the result, are like the last wire."""
        like = [operand for operand in operands if isinstance(operand, Wire)][-1].dtype
        wires = [each if isinstance(each, Wire) else constant(each, like) for each in operands]
        shape = broadcast_shape(*(wire.shape for wire in wires))
        known = [w.values for w in wires if w.values is not None and w.dtype.kind in "iub"]
        is_logic = kind in ("and", "or", "select")
        if kind in _ON_INDICES and len(known) == len(wires) and (is_logic or like != BOOL):
            values = _ON_INDICES[kind](*map(compact, known))
            return constant(np.broadcast_to(values, shape))
        self._elementwise.add(result := Wire(dtype or like, shape))
        return self.add(kind, wires, result)

    def cast(self, x: Wire, dtype: DType) -> Wire:
        """Converts as C does."""
        if x.values is not None:
            with np.errstate(all="ignore"):
                return constant(np.broadcast_to(without_repeats(x.values).astype(dtype), x.shape))
        return x if x.dtype == dtype else self.each("cast", x, dtype=dtype)

    def reinterpret(self, x: Wire, dtype: DType, quantized: StoredType | None = None) -> Wire:
        """Gives the same bits another sign or another quantized type."""
        if x.values is not None:
            return Wire(dtype, x.shape, quantized, x.values.view(dtype))
        if step := x.made_by("reinterpret"):
            x = step.inputs[0]
        if (x.dtype, x.quantized) == (dtype, quantized):
            return x
        return self.add("reinterpret", [x], Wire(dtype, x.shape, quantized))

    def size(self, x: Wire, axis: int) -> Length:
        """Takes a dynamic size from as far up as possible, so that equal ones are one wire."""
        if x.shape[axis] != DYNAMIC:
            return x.shape[axis]
        while (x, axis) not in self._sizes:
            step = x.step
            stated = step.options["sizes"][axis] if step and "sizes" in step.options else None
            if isinstance(stated, Wire):
                return stated
            if source := self._same_size(x, axis):
                x, axis = source
            else:
                self._sizes[x, axis] = self.add("size", [x], Wire(INDEX, ()), axis=axis)
        return self._sizes[x, axis]

    def _same_size(self, x: Wire, axis: int) -> tuple[Wire, int] | None:
        """Finds an axis of a step's input that has the size of a dynamic axis of its result."""
        if (step := x.step) is None:
            return None
        if step.kind == "transpose":
            return step.inputs[0], step.options["order"][axis]
        if step.kind not in _KEEP_SIZES and x not in self._elementwise:
            return None
        places = ((each, axis + each.rank - x.rank) for each in step.inputs)
        return next(((w, n) for w, n in places if n >= 0 and w.shape[n] == DYNAMIC), None)

    def sizes(self, x: Wire) -> list[Length]:
        return [self.size(x, axis) for axis in range(x.rank)]

    def product(self, lengths: Sequence[Length]) -> Length:
        total: Length = math.prod(length for length in lengths if isinstance(length, int))
        for length in lengths:
            if isinstance(length, Wire):
                total = length if total == 1 else self.each("mul", total, length)
        return total

    def reshape(self, x: Wire, sizes: Sequence[Length]) -> Wire:
        """Reshapes. If just one size is dynamic, the step has -1 for it."""
        shape = static(sizes)
        if step := x.made_by("reshape"):
            x = step.inputs[0]
        is_implied = shape.count(DYNAMIC) < 2 and 0 not in shape
        if x.shape == shape and (is_implied or self.sizes(x) == list(sizes)):
            return x
        if x.values is not None and DYNAMIC not in shape:
            return replace(_moved(x, shape), values=x.values.reshape(shape))
        if is_implied:
            sizes = [-1 if size == DYNAMIC else size for size in shape]
        return self.move("reshape", [x], shape, sizes=tuple(sizes))

    def with_unit_axes(self, x: Wire, shape: Sequence[int]) -> Wire:
        """Reshapes to a shape that differs only by axes of size 1."""
        sizes = iter(size for size in self.sizes(x) if size != 1)
        return self.reshape(x, [1 if size == 1 else next(sizes) for size in shape])

    def transpose(self, x: Wire, order: Sequence[int]) -> Wire:
        if step := x.made_by("transpose"):
            x, order = step.inputs[0], [step.options["order"][axis] for axis in order]
        shape = [x.shape[axis] for axis in order]
        if x.values is not None:
            return replace(_moved(x, shape), values=x.values.transpose(order))
        if (long := [axis for axis in order if x.shape[axis] != 1]) == sorted(long):
            return self.with_unit_axes(x, shape)
        return self.move("transpose", [x], shape, order=tuple(order))

    def broadcast(self, x: Wire, sizes: Sequence[Length]) -> Wire:
        """Repeats as NumPy does."""
        shape = static(sizes)
        if x.values is not None and DYNAMIC not in shape:
            return replace(_moved(x, shape), values=np.broadcast_to(x.values, shape))
        x = self.with_unit_axes(x, (1,) * (len(shape) - x.rank) + x.shape)
        return x if x.shape == shape else self.move("broadcast", [x], shape, sizes=tuple(sizes))

    def slice(
        self, x: Wire, starts: Sequence[Length], sizes: Sequence[Length], strides: Sequence[int]
    ) -> Wire:
        options = {"starts": tuple(starts), "sizes": tuple(sizes), "strides": tuple(strides)}
        is_whole = x.shape == tuple(sizes) and not any(start != 0 for start in starts)
        return x if is_whole else self.move("slice", [x], static(sizes), **options)


def _moved(x: Wire, shape: Sequence[int]) -> Wire:
    is_kept = isinstance(x.quantized, UniformQuantizedType)
    return Wire(x.dtype, tuple(shape), x.quantized if is_kept else None)

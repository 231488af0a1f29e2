"""`linalg` loops as steps: elementwise bodies, reductions, products and gathers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.rearrangements import Reshape, aligned, loop_extent, result_loops
from quantdialect.analysis.reductions import picks_greater
from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.reductions import value_range
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import constant_value
from quantdialect.exporters.scalars import KINDS, alike, is_scalar_op, with_sign
from quantdialect.exporters.steps import INDEX, Length, Wire, constant, static
from quantdialect.exporters.values import Wiring, bits_of
from quantdialect.exporters.windows import windowed
from quantdialect.support.diagnostics import op_name
from quantdialect.support.elements import compact

_REDUCTIONS = {"add": "sum", "mul": "product", "max": "greatest", "min": "least"}
_OF_BOOLEANS = {"or": "max", "and": "min"}


class LoopReader:
    """Reads the scalars of a body as tensors with an axis for each of some loops."""

    def __init__(self, wiring: Wiring, loop: Structured):
        self._wiring, self._loop = wiring, loop
        self._wires: dict[tuple[SSAValue, tuple[int, ...]], Wire] = {}

    def results(self) -> list[Wire]:
        loop, order = self._loop, result_loops(self._loop)
        if len({*loop.maps[len(loop.inputs) :]}) > 1:
            raise Unwritable("its results have different layouts")
        if not loop.reductions:
            return [self._whole(scalar, order) for scalar in loop.yielded]
        if len(loop.outputs) > 1:
            raise Unwritable("it reduces to several results at once")
        return [self._reduced(order)]

    def _sizes(self, order: Sequence[int]) -> tuple[Length, ...]:
        return self._wiring.lengths([loop_extent(self._loop, each) for each in order])

    def _whole(self, scalar: SSAValue, order: Sequence[int]) -> Wire:
        return self._wiring.broadcast(self._spread(scalar, tuple(order)), self._sizes(order))

    def _spread(self, scalar: SSAValue, order: tuple[int, ...]) -> Wire:
        """Gives a scalar's values in a shape that broadcasts to the loops of `order`."""
        if (scalar, order) not in self._wires:
            self._wires[scalar, order] = self._read(scalar, order)
        return self._wires[scalar, order]

    def _read(self, scalar: SSAValue, order: tuple[int, ...]) -> Wire:
        build, body, op = self._wiring, self._loop.body, scalar.owner
        if scalar in body.args:
            return self._operand(body.args.index(scalar), order)
        if (number := constant_value(scalar)) is not None:
            return constant(number)
        if not isinstance(op, Operation) or op.parent is not body:
            return build.wire(scalar)
        if isinstance(op, linalg.IndexOp):
            (size,) = self._sizes([loop := op.dim.value.data])
            if isinstance(size, int):
                places = constant(np.arange(size), INDEX)
            else:
                places = build.add("range", [size], Wire(INDEX, static([size])))
            return build.reshape(places, [size, *[1] * (len(order) - 1 - order.index(loop))])
        if isinstance(op, tensor.ExtractOp):
            indices = [self._spread(index, order) for index in op.indices]
            return extracted(build, build.wire(op.tensor), indices)
        if isinstance(op, tensor.DimOp):
            return size_of(build, op)
        if not is_scalar_op(op):
            raise Unwritable(f"the format has no '{op_name(op)}'")
        return build.scalar_op(op, [self._spread(operand, order) for operand in op.operands])

    def _operand(self, number: int, order: tuple[int, ...]) -> Wire:
        build, loop = self._wiring, self._loop
        used = loop.maps[number].used_dims()
        order = order[min(map(order.index, used), default=len(order)) :]
        steps = aligned(loop, number, order)
        units = steps.pop() if steps and isinstance(steps[-1], Reshape) else None
        x = build.rearranged((*loop.inputs, *loop.outputs)[number], steps)
        if isinstance(units, Reshape):
            x = build.with_unit_axes(x, [1 if size == 1 else 0 for size in units.sizes])
        if x.values is None or not x.values.size:
            return x
        values = compact(x.values)
        while values.shape[:1] == (1,):
            values = values[0, ...]
        return replace(x, shape=values.shape, values=values)

    def _loops_behind(self, scalar: SSAValue) -> set[int]:
        body, op = self._loop.body, scalar.owner
        if scalar in body.args:
            return self._loop.maps[body.args.index(scalar)].used_dims()
        if isinstance(op, linalg.IndexOp):
            return {op.dim.value.data}
        operands = op.operands if isinstance(op, Operation) and op.parent is body else ()
        return set[int]().union(*map(self._loops_behind, operands))

    def _reduced(self, order: list[int]) -> Wire:
        build, loop = self._wiring, self._loop
        kind, term, is_signed = self._accumulation()
        bits = bits_of(term)
        total = windowed(build, loop, _REDUCTIONS[kind], term, is_signed)
        if total is None and kind == "add":
            total = self._product(term, order)
        if total is None:
            # In the order of an operand's axes, which then needs no transposition.
            first = [each for each in loop.loops_of(0) if each is not None]
            every = first if sorted(first) == [*range(loop.loops)] else [*order, *loop.reductions]
            x = self._whole(term, every)
            x = x if is_signed is None else with_sign(build, x, is_signed, bits)
            axes = tuple(sorted(map(every.index, loop.reductions)))
            shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
            result = Wire(x.dtype, shape, x.quantized if kind in ("max", "min") else None)
            total = build.add(_REDUCTIONS[kind], [x], result, axes=axes)
            kept = [each for each in every if each in order]
            total = build.with_unit_axes(total, [loop.sizes[each] for each in kept])
            total = build.transpose(total, [*map(kept.index, order)])

        start = build.wire(loop.outputs[0])
        if fill := start.made_by("broadcast"):
            start = fill.inputs[0]
        total, start = alike(build, [total, start], bits)
        lowest, highest = value_range(term.type, total.dtype.kind == "i")
        if start.number == {"add": 0, "mul": 1, "max": lowest, "min": highest}[kind]:
            return total
        if start.values is not None:
            start = constant(compact(start.values))
        return build.each(kind, total, start)

    def _accumulation(self) -> tuple[str, SSAValue, bool | None]:
        """Reads how a term joins the result so far, and whether that reads integers as signed."""
        loop = self._loop
        combine, running = loop.yielded[0].owner, loop.body.args[-1]
        if isinstance(combine, Operation):
            terms = [term for term in combine.operands[-2:] if term is not running]
            name, is_greater = op_name(combine), picks_greater(combine)
            kind = KINDS.get(name) if is_greater is None else "max" if is_greater else "min"
            if bits_of(running) == 1:
                kind = _OF_BOOLEANS.get(kind or "")
            is_plain = loop.accumulation() is not None or is_greater is not None
            if kind in _REDUCTIONS and is_plain and len(terms) == 1:
                return kind, terms[0], {"si": True, "ui": False}.get(name[-2:])
        raise Unwritable("it is no sum, product, maximum or minimum")

    def _product(self, term: SSAValue, order: list[int]) -> Wire | None:
        """Reads a sum of products as a matrix product, with batches."""
        build, multiply, summed = self._wiring, term.owner, self._loop.reductions
        if not isinstance(multiply, Operation) or KINDS.get(op_name(multiply)) != "mul":
            return None
        left, right = map(self._loops_behind, multiply.operands)
        if left == right or not left & right >= {*summed}:
            return None
        batch = [each for each in order if each in left & right]
        columns = [each for each in order if each in right - left]
        rows = [each for each in order if each not in right]

        def factor(scalar: SSAValue, *groups: list[int]) -> Wire:
            x = self._whole(scalar, [each for group in groups for each in group])
            sizes = iter(build.sizes(x))
            return build.reshape(x, [build.product([next(sizes) for _ in g]) for g in groups])

        outer = [[each] for each in batch]
        # Without a batch, the rows may keep their axes.
        own = [[each] for each in rows] if rows and not batch else [rows]
        a = factor(multiply.operands[0], *outer, *own, summed)
        a, b = alike(
            build, [a, factor(multiply.operands[1], *outer, summed, columns)], bits_of(term)
        )
        total = build.add("matmul", [a, b], Wire(a.dtype, (*a.shape[:-1], b.shape[-1])))
        made = [*batch, *rows, *columns]
        if len(columns) != 1 or len(own) != len(rows):
            total = build.reshape(total, self._sizes(made))
        return build.transpose(total, [*map(made.index, order)])


def size_of(build: Wiring, op: tensor.DimOp) -> Wire:
    if (axis := build.walk.constant(op.index)) is None:
        raise Unwritable("it asks for the size of an axis that is chosen at run time")
    size = build.lengths_of(op.source)[int(axis)]
    return size if isinstance(size, Wire) else constant(size, INDEX)


def extracted(build: Wiring, source: Wire, indices: Sequence[Wire]) -> Wire:
    """Gathers elements by one index for each axis. The indices broadcast."""
    sizes = build.sizes(source)
    if not indices or all(size == 1 for size in sizes):
        return build.reshape(source, [])
    place = indices[0]
    for size, index in zip(sizes[1:], indices[1:], strict=True):
        place = build.each("add", build.each("mul", place, size), index)
    flat = build.reshape(source, [build.product(sizes)])
    return build.move("gather", [flat, place], place.shape, axis=0, batch=0)

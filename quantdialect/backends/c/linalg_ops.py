"""A `linalg` op as an expression for each element of its results."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.dialects import cf, scf, tensor
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue

from quantdialect.backends.c import integers, tensors
from quantdialect.backends.c.checks import (
    TRUE,
    Requirement,
    divisor_is_not_zero,
    everywhere,
    index_is_inside,
)
from quantdialect.backends.c.expressions import (
    INT32,
    TRUTH,
    Counter,
    Expr,
    Literal,
    Reduction,
    Variable,
    counter,
    limits,
    literal,
    shared,
)
from quantdialect.backends.c.fusion import Tensors
from quantdialect.backends.c.indices import from_affine, index_of
from quantdialect.backends.c.scalars import held_as, scalar_op
from quantdialect.backends.c.tensors import LazyTensor
from quantdialect.builder.scalars import is_division
from quantdialect.builder.shapes import element_of, format_shape
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.builder.values import constant_value
from quantdialect.interpreter.iteration import loop_sizes


class BodyReader:
    """Reads the scalar ops inside a loop."""

    def __init__(self, outer: Tensors, indices: Sequence[Expr] = ()):
        self.requirements: dict[Operation, Requirement] = {}
        self._outer = outer
        self._indices = indices
        self._scalars: dict[SSAValue, Expr] = {}
        self._is_reached: Expr = TRUE

    def results(self, block: Block, arguments: Sequence[Expr]) -> list[Expr]:
        self._scalars.update(zip(block.args, arguments, strict=True))
        *ops, end = block.ops
        for op in ops:
            self._scalars.update(zip(op.results, self._op(op), strict=True))
        return [self.scalar(operand) for operand in end.operands]

    def scalar(self, value: SSAValue) -> Expr:
        return self._scalars[value] if value in self._scalars else self._outer.scalar(value)

    def _op(self, op: Operation) -> list[Expr]:
        match op:
            case linalg.IndexOp():
                return [self._indices[op.dim.value.data]]
            case tensor.ExtractOp():
                source = self._outer.often(op.tensor)
                place = [self.scalar(index) for index in op.indices]
                self._require(op, *index_is_inside(place, source.shape))
                return [source.at_nearest(place)]
            case tensor.DimOp():
                return [size_along(self._outer.shape(op.source), self.scalar(op.index))]
            case cf.AssertOp():
                self._require(op, self.scalar(op.arg), op.msg.data)
                return []
            case scf.IfOp():
                return self._if(op)
            case _ if op.name == "arith.constant":
                return [constant_of(op.results[0]).at([])]
            case _:
                operands = [self.scalar(operand) for operand in op.operands]
                if is_division(op):
                    self._require(op, *divisor_is_not_zero(operands[1]))
                return [scalar_op(op, operands)]

    def _if(self, op: scf.IfOp) -> list[Expr]:
        """Computes both sides, since no expression can trap. Only one side's requirements count."""
        condition, is_reached = self.scalar(op.cond), self._is_reached
        sides: list[list[Expr]] = []
        for side, symbol in zip(op.regions, ("!=", "=="), strict=True):
            is_taken = integers.compare(symbol, condition, literal(0))
            self._is_reached = integers.both(is_reached, is_taken)
            sides.append(self.results(side.block, []) if side.blocks else [])
        self._is_reached = is_reached
        return [integers.select(condition, *pair) for pair in zip(*sides, strict=True)]

    def _require(self, op: Operation, holds: Expr, complaint: str) -> None:
        holds = integers.select(self._is_reached, holds, TRUE)
        self.requirements[op] = Requirement(holds, complaint)


def size_along(shape: Sequence[int], axis: Expr) -> Expr:
    if not isinstance(axis, Literal):
        raise ValueError("it takes the size of an axis that depends on data")
    if not 0 <= axis.low < len(shape):
        raise ValueError(f"a tensor of shape {format_shape(shape)} has no axis {axis.low}")
    return literal(shape[axis.low])


def constant_of(value: SSAValue) -> LazyTensor:
    if (values := constant_value(value)) is None:
        raise ValueError("its data is missing, or of a type without arithmetic")
    return tensors.constant(values, element_of(value.type))


def structured_results(op: Structured, outer: Tensors) -> list[LazyTensor]:
    operands = (*op.inputs, *op.outputs)
    loops = [counter(size) for size in loop_sizes(op.maps, list(map(outer.shape, operands)))]
    steps = math.prod(loop.extent for loop in loops)
    sources = [
        outer.often(value) if steps > math.prod(outer.shape(value)) else outer.once(value)
        for value in op.inputs
    ]
    initial = [outer.once(value) for value in op.outputs]
    if not steps:
        return initial
    elements = [
        source.at([from_affine(index, loops) for index in indexing.results])
        for source, indexing in zip((*sources, *initial), op.maps, strict=True)
    ]
    body = BodyReader(outer, [index_of(loop) for loop in loops])
    reduced = tuple(loops[loop] for loop in op.reductions if loops[loop].extent > 1)
    values = (
        _reductions(op, body, reduced, elements) if reduced else body.results(op.body, elements)
    )
    for holds, complaint in body.requirements.values():
        outer.check(everywhere(holds, loops), complaint)
    results: list[LazyTensor] = []
    for value, start, indexing in zip(values, initial, op.maps[len(sources) :], strict=True):
        axes = [plain_loop(index) for index in indexing.results]
        kept = tuple(loops[loop] for loop in axes if loop is not None)
        if len(set(kept)) != len(axes) or not value.free <= set(kept):
            raise ValueError("it indexes an output by an expression")
        result = LazyTensor(kept, start.element, value)
        is_view = value in elements[: len(sources)]
        if is_view:
            results.append(replace(result, layers=sources[elements.index(value)].layers))
        else:
            results.append(outer.computed(result, [*sources, *initial]))
    return results


def _reductions(
    op: Structured, body: BodyReader, loops: tuple[Counter, ...], elements: Sequence[Expr]
) -> list[Expr]:
    inputs, starts = elements[: len(op.inputs)], elements[len(op.inputs) :]
    held = [held_as(argument.type) for argument in op.body.args[len(inputs) :]]
    running = [Variable("", (), dtype, *bounds) for dtype, bounds in held]
    steps = body.results(op.body, [*inputs, *running])
    accumulation = op.accumulation()
    if accumulation and accumulation[0].name == "arith.addi":
        # A sum that provably cannot wrap is printed as plain C, and in 32 bits if it fits them.
        term, count = body.scalar(accumulation[1]), math.prod(loop.extent for loop in loops)
        low, high = (
            min(term.low, 0) * count + starts[0].low,
            max(term.high, 0) * count + starts[0].high,
        )
        dtype, bounds = held[0]
        if integers.lies_within((low, high), bounds) and low < high:
            dtype = INT32 if integers.lies_within((low, high), limits(INT32)) else dtype
            running = [Variable("", (), dtype, low, high)]
            steps = body.results(op.body, [*inputs, *running])
    step_of, start_of = (
        dict(zip(running, steps, strict=True)),
        dict(zip(running, starts, strict=True)),
    )
    for inner, (holds, complaint) in body.requirements.items():
        if holds.free.intersection(running):
            # It can be checked only beside the running results that it is about.
            so_far = Variable("", (), TRUTH, 0, 1)
            start_of[so_far], step_of[so_far] = TRUE, integers.both(so_far, holds)
            holds = _last_value(so_far, loops, start_of, step_of)
            body.requirements[inner] = Requirement(holds, complaint)
    return [_last_value(variable, loops, start_of, step_of) for variable in running]


def _last_value(
    wanted: Variable,
    loops: tuple[Counter, ...],
    start_of: Mapping[Variable, Expr],
    step_of: Mapping[Variable, Expr],
) -> Expr:
    needed = [wanted]
    for variable in needed:
        needed += [
            each for each in step_of if each in step_of[variable].free and each not in needed
        ]
    operands = (*(start_of[each] for each in needed), *(step_of[each] for each in needed))
    return shared(
        Reduction("", operands, wanted.dtype, wanted.low, wanted.high, loops, tuple(needed))
    )

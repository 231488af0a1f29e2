"""A `linalg` op on NumPy: its scalar body, applied to cache-sized pieces of its operands."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from operator import is_

import numpy as np
from xdsl.dialects import arith, cf
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.builder.values import defining_op
from quantdialect.interpreter.body import BodyStep, Evaluator, Values, needed_for
from quantdialect.interpreter.contraction import ContractionOperand, contract
from quantdialect.interpreter.functions import SignedZeroExtremum
from quantdialect.interpreter.iteration import loop_indices, loop_sizes, piece_of, pieces, spread
from quantdialect.interpreter.scalar_ops import ArrayFunction, associative_kernel
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import op_error, printable
from quantdialect.support.elements import dtype_of


def check_assertion(op: cf.AssertOp, holds: Array) -> None:
    if not holds.all():
        raise op_error(op, f"failed: {printable(op.msg.data)}")


class Loop:
    def __init__(self, op: Structured, kernel_of: Callable[[Operation], ArrayFunction]):
        self.op = op
        if any(plain_loop(index) is None for map in self._output_maps for index in map.results):
            raise ValueError("it indexes an output by an expression")
        body = list(op.body.ops)[:-1]
        self.indices = [inner for inner in body if isinstance(inner, linalg.IndexOp)]
        self.assertions = [inner for inner in body if isinstance(inner, cf.AssertOp)]
        kernels = {
            inner: kernel_of(inner)
            for inner in body
            if not isinstance(inner, linalg.IndexOp | cf.AssertOp)
        }
        self.steps = [
            BodyStep(inner.results[0], kernel, tuple(inner.operands))
            for inner, kernel in kernels.items()
        ]
        conditions = needed_for([assertion.arg for assertion in self.assertions], self.steps)
        if conditions.intersection(self._running):
            raise ValueError("it asserts something of its own output")
        read = {*op.yielded, *(operand for step in self.steps for operand in step.operands)}
        inside = {*op.body.args, *(result for inner in body for result in inner.results)}
        self._captured = list(read - inside)
        self._kept: tuple[list[Array], Evaluator] | None = None

    def sizes(self, outer: Mapping[SSAValue, Array]) -> list[int]:
        operands = (*self.op.inputs, *self.op.outputs)
        return loop_sizes(self.op.maps, [outer[operand].shape for operand in operands])

    def run(self, outer: Values) -> list[Array]:
        op, sizes = self.op, self.sizes(outer)
        initial = [outer[output] for output in op.outputs]
        if 0 in sizes:
            return initial
        leaves: Values = {i.result: loop_indices(sizes, i.dim.value.data) for i in self.indices}
        for argument, operand, map in zip(op.body.args, op.inputs, op.maps, strict=False):
            leaves[argument] = spread(outer[operand], map, sizes)
        for assertion in self.assertions:
            evaluate = Evaluator(self.steps, outer, leaves, [assertion.arg])
            for piece in pieces(sizes):
                check_assertion(assertion, *evaluate(_pieces_of(leaves, piece)))
        if not op.reductions:
            return self._map(outer, leaves, initial, sizes)

        results = [np.array(values) for values in initial]
        views = [spread(r, map, sizes) for r, map in zip(results, self._output_maps, strict=True)]
        accumulation = op.accumulation()
        combine = accumulation and associative_kernel(accumulation[0])
        if accumulation is None or combine is None:
            self._run_in_order(outer, leaves, views, sizes)
        elif combine is not np.add or not self._contract(outer, leaves, views[0], sizes):
            self._reduce(outer, leaves, views[0], sizes, combine, accumulation[1])
        return results

    @property
    def _output_maps(self) -> Sequence[AffineMap]:
        return self.op.maps[len(self.op.inputs) :]

    @property
    def _running(self) -> Sequence[SSAValue]:
        return self.op.body.args[len(self.op.inputs) :]

    def _map(
        self, outer: Values, leaves: Values, initial: list[Array], sizes: list[int]
    ) -> list[Array]:
        maps = self._output_maps
        for running, values, map in zip(self._running, initial, maps, strict=True):
            if running.first_use is not None:
                leaves[running] = spread(values, map, sizes)
        # Where no input varies, neither does the result: a splat is never expanded.
        varied = np.broadcast_shapes([1] * len(sizes), *(leaf.shape for leaf in leaves.values()))
        last = [size - 1 for size in varied]
        results = [
            np.empty([index + 1 for index in map.eval(last, [])], dtype_of(running.type))
            for running, map in zip(self._running, maps, strict=True)
        ]
        views = [spread(result, map, varied) for result, map in zip(results, maps, strict=True)]
        evaluate = self._evaluator(outer, leaves)
        for piece in pieces(varied):
            targets = [piece_of(view, piece) for view in views]
            computed = evaluate(_pieces_of(leaves, piece), targets[0])
            for target, values in zip(targets, computed, strict=True):
                if values is not target:
                    target[...] = values
        return [
            result if result.shape == values.shape else np.broadcast_to(result, values.shape)
            for result, values in zip(results, initial, strict=True)
        ]

    def _evaluator(self, outer: Values, leaves: Values) -> Evaluator:
        """Plans the body once, since on a small tensor that takes longer than running it."""
        captured, kept = [outer[value] for value in self._captured], self._kept
        if kept is None or not all(map(is_, captured, kept[0])):
            kept = captured, Evaluator(self.steps, outer, leaves, self.op.yielded)
            # Any other array must not outlive its last use.
            if all(isinstance(value.owner, arith.ConstantOp) for value in self._captured):
                self._kept = kept
        return kept[1].fresh()

    def _reduce(
        self,
        outer: Values,
        leaves: Values,
        view: Array,
        sizes: list[int],
        combine: np.ufunc | SignedZeroExtremum,
        term: SSAValue,
    ) -> None:
        evaluate, axes = Evaluator(self.steps, outer, leaves, [term]), tuple(self.op.reductions)
        space = np.broadcast_to(np.False_, sizes)
        for piece in pieces(sizes):
            (terms,) = evaluate(_pieces_of(leaves, piece))
            terms = np.broadcast_to(terms, space[piece].shape)
            reduced = combine.reduce(terms, axes, view.dtype, keepdims=True)
            target = piece_of(view, piece)
            target[...] = combine(target, reduced)

    def _contract(self, outer: Values, leaves: Values, view: Array, sizes: list[int]) -> bool:
        """Runs a sum of products of one input with another as a matrix product, if it is one."""
        accumulation = self.op.accumulation()
        multiply = accumulation and defining_op(accumulation[1])
        if multiply is None or multiply.name not in ("arith.mulf", "arith.muli"):
            return False
        factors = [
            ContractionOperand(value, self.steps, outer, leaves) for value in multiply.operands
        ]
        return contract(factors, view, sizes, self.op.reductions)

    def _run_in_order(
        self, outer: Values, leaves: Values, views: list[Array], sizes: list[int]
    ) -> None:
        """Runs any reduction one step at a time, each over all the parallel loops at once."""
        leaves |= zip(self._running, views, strict=True)
        evaluate, reductions = (
            Evaluator(self.steps, outer, leaves, self.op.yielded),
            self.op.reductions,
        )
        cuts = [
            [slice(i, i + 1) for i in range(size)] if loop in reductions else [slice(None)]
            for loop, size in enumerate(sizes)
        ]
        for piece in product(*cuts):
            updated = [np.array(values) for values in evaluate(_pieces_of(leaves, piece))]
            for view, values in zip(views, updated, strict=True):
                view[...] = values


def _pieces_of(leaves: Values, piece: Sequence[slice]) -> list[Array]:
    return [piece_of(values, piece) for values in leaves.values()]

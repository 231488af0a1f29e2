"""A sum of products as a matrix product, which BLAS does far quicker than any loop of ours."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from quantdialect.interpreter.body import BodyStep, Evaluator, Values, needed_for
from quantdialect.interpreter.iteration import piece_of
from quantdialect.support.arrays import Array, DType
from quantdialect.support.elements import is_float

_SLICE_ELEMENTS = 1 << 18
"""A larger factor is computed a slice at a time, so that unpacked weights never exist whole."""


class ContractionOperand:
    """One operand of the body's product, with an axis for each loop."""

    def __init__(self, value: SSAValue, steps: Sequence[BodyStep], outer: Values, leaves: Values):
        needed = needed_for([value], steps)
        self.leaves = {leaf: array for leaf, array in leaves.items() if leaf in needed}
        self.shape = np.broadcast_shapes(*(array.shape for array in self.leaves.values()))
        self._evaluate = Evaluator(steps, outer, self.leaves, [value])

    def part(self, piece: Sequence[slice]) -> Array:
        return self._evaluate(piece_of(array, piece) for array in self.leaves.values())[0]


def contract(
    factors: Sequence[ContractionOperand],
    total: Array,
    sizes: Sequence[int],
    reductions: Sequence[int],
) -> bool:
    """Adds the sums of products to `total`, unless they are not those of a matrix product."""
    small, large = sorted(factors, key=lambda factor: math.prod(factor.shape))
    if not small.leaves or not large.leaves:
        return False
    if any(max(small.shape[loop], large.shape[loop]) != sizes[loop] for loop in reductions):
        return False
    terms = math.prod(sizes[loop] for loop in reductions)
    whole = converted = small.part([slice(None)] * len(sizes))
    bound = 0 if is_float(total.dtype) else _magnitude(whole) * terms
    for piece in _slices(large.shape, small.shape, reductions):
        part, target = large.part(piece), piece_of(total, piece)
        dtype = total.dtype if is_float(total.dtype) else _exact_type(bound * _magnitude(part))
        if converted.dtype != dtype:
            converted = whole.astype(dtype)
        operands = [piece_of(converted, piece), part.astype(dtype, copy=False)]
        sums = _sums(*(operands if factors[0] is small else operands[::-1]), reductions=reductions)
        target[...] = target + (sums if is_float(total.dtype) else sums.astype(np.int64))
    return True


def _slices(
    large: Sequence[int], small: Sequence[int], reductions: Sequence[int]
) -> list[list[slice]]:
    everything = [slice(None)] * len(large)
    parallel = [loop for loop, size in enumerate(large) if size > 1 and loop not in reductions]
    if not parallel:
        return [everything]
    loop = max(parallel, key=lambda loop: large[loop])
    # Each slice goes over the small factor again, so it should not be the smaller of the two.
    room = max(_SLICE_ELEMENTS, math.prod(small))
    step = max(large[loop] * room // math.prod(large), 1)
    cuts = [slice(start, start + step) for start in range(0, large[loop], step)]
    return [[*everything[:loop], cut, *everything[loop + 1 :]] for cut in cuts]


def _sums(a: Array, b: Array, reductions: Sequence[int]) -> Array:
    a_loops, b_loops = ([i for i, size in enumerate(x.shape) if size != 1] for x in (a, b))
    kept = sorted({*a_loops, *b_loops} - {*reductions})
    sums = np.einsum(np.squeeze(a), a_loops, np.squeeze(b), b_loops, kept, optimize=True)
    sizes = np.broadcast_shapes(a.shape, b.shape)
    return sums.reshape([size if loop in kept else 1 for loop, size in enumerate(sizes)])


def _exact_type(bound: int) -> DType:
    """BLAS has no integers, but floats are exact while the sums stay small."""
    return np.dtype("f4" if bound <= 2**24 else "f8" if bound <= 2**53 else "i8")


def _magnitude(values: Array) -> int:
    return max(int(values.max()), -int(values.min()))

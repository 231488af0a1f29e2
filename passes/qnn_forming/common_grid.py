"""Several sums as codes of one grid, on which they can be compared or joined."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import f64
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, Size
from quantdialect.dialect import UniformQuantizedType
from quantdialect.params import Storage
from quantdialect.params.floats import lowest_bit
from quantdialect.passes.qnn_forming.fixed_point import unit_of
from quantdialect.passes.qnn_forming.rescaling import Rescaler
from quantdialect.passes.qnn_forming.sums import AffineSum, FormingState, ScaledTensor, Unfusable
from quantdialect.passes.qnn_forming.terms import holds, tensor_of

# Sums whose grids differ meet on one that is as fine as an f32.
_COMMON_GRID_STEPS = 2**23


def on_one_grid(
    emit: Emitter,
    forming: FormingState,
    linears: Sequence[AffineSum],
    sizes: Sequence[Sequence[Size]],
) -> tuple[ScaledTensor, list[SSAValue]]:
    """Brings sums of the given sizes to one grid. Gives a term on that, and the codes of each."""
    terms = [term for linear in linears for term in linear.terms]
    if not terms:
        raise Unfusable("it has only float constants as operands")
    grid = terms[0]
    pieces = [_on_grid_of(grid, linear) for linear in linears]
    if grid.scale.size == grid.zero_point.size == 1 and None not in pieces:
        kept = [piece for piece in pieces if piece is not None]
        low, high = min(piece.low for piece in kept), max(piece.high for piece in kept)
        is_plain, is_rounded = all(t.is_plain for t in terms), any(t.is_rounded for t in terms)
        grid = replace(grid, low=low, high=high, is_plain=is_plain, is_rounded=is_rounded)
        return grid, [tensor_of(emit, *pair) for pair in zip(kept, sizes, strict=True)]

    step = float(np.max([*map(_reach, linears)])) / _COMMON_GRID_STEPS
    # In fixed point, a grid that holds every value keeps the ties.
    unit = 0 if forming.runtime or forming.double_rounding else min(map(_unit, linears))
    if is_exact := step <= unit < math.inf:
        step = unit
    is_too_coarse = any(term.is_rounded and np.abs(term.scale).max() > step for term in terms)
    if is_too_coarse or not 1e-300 < step < math.inf:
        raise Unfusable("its operands have no common grid")
    storage, limit = Storage.signed(32), _COMMON_GRID_STEPS + 1
    type, shape = UniformQuantizedType(storage, f64, step), [1] * grid.rank
    zero_point, scale = np.zeros(shape, np.int64), np.full(shape, step)
    common = ScaledTensor(
        grid.codes, grid.axes, storage, grid.expressed, -limit, limit, zero_point, scale
    )

    def codes(linear: AffineSum, sizes: Sequence[Size]) -> SSAValue:
        varying, offset = linear.without_constant_terms()
        if varying:
            exact = tuple(replace(term, is_rounded=False) for term in linear.terms)
            return Rescaler(emit, forming, type, sizes).weighted(replace(linear, terms=exact))
        steps = np.rint(np.clip(offset, linear.low, linear.high) / step).astype(np.int32)
        return tensor_of(emit, common.on(steps), sizes)

    return replace(common, is_rounded=not is_exact), list(map(codes, linears, sizes))


def _on_grid_of(grid: ScaledTensor, linear: AffineSum) -> ScaledTensor | None:
    if linear.is_clamped or linear.offset.any() or not (grid.scale > 0).all():
        return None
    if (
        not linear.terms
        and grid.zero_point.size == 1
        and holds(grid, zero := grid.zero_point.item())
    ):
        return replace(grid.on(grid.zero_point), low=zero, high=zero)
    return linear.terms[0] if len(linear.terms) == 1 and grid.has_grid_of(linear.terms[0]) else None


def _unit(linear: AffineSum) -> float:
    """Finds a power of two that every value of a sum is a multiple of, or else gives 0."""
    if (unit := unit_of(linear)) is None:
        return 0
    return float(lowest_bit(unit, np.array(linear.low), np.array(linear.high)).min())


def _reach(linear: AffineSum) -> float:
    """Computes the largest magnitude that a sum can have."""
    reach = sum(term.magnitude * float(np.abs(term.scale).max()) for term in linear.terms)
    reach += float(np.abs(linear.offset.astype(np.float64)).max())
    return float(np.abs(np.clip([-reach, reach], linear.low, linear.high)).max())

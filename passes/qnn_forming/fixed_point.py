"""Sums on grids of powers of two, which floats compute exactly, and so with real ties."""

from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import f32, f64

from quantdialect.dialect import QuantizeCastOp
from quantdialect.dialect.casts import kernel_of
from quantdialect.dialect.qnn.base import Rescaling
from quantdialect.dialect.qnn.types import SumStorage
from quantdialect.params.floats import F32, all_normal, are_powers_of_two, lowest_bit
from quantdialect.params.rounding import Kernel
from quantdialect.passes.qnn_forming.sums import AffineSum, Unfusable
from quantdialect.passes.quant_lowering.casts import uniform_element
from quantdialect.semantics.codes import Target
from quantdialect.support.arrays import Array
from quantdialect.text.dense import dense_to_array

_F32_STEPS = 2**24


def check_nearest(cast: QuantizeCastOp) -> None:
    if not (mode := cast.rounding_mode()).is_nearest:
        raise Unfusable(f"it rounds {mode}, and fixed point rounds to nearest")


def undivided(linear: AffineSum, count: Array | int) -> AffineSum:
    """The sums that an average has divided by `count`. A reciprocal in f32 leaves its error."""
    if np.all(count == 1):
        return linear
    (term,), _ = linear.without_constant_terms()
    scale = term.scale * count
    short = scale.astype(F32).astype(np.float64)
    scale = np.where(np.abs(short - scale) <= scale * 2.0**-50, short, scale)
    return replace(linear, terms=(replace(term, scale=scale),))


def unit_of(linear: AffineSum) -> Array | None:
    """The power of two that the unclamped sum is a multiple of, if floats can count in it."""
    if any(term.is_rounded or term.expressed not in (f32, f64) for term in linear.terms):
        return None
    terms, offset = linear.without_constant_terms()
    tables = [offset, *(term.scale for term in terms)]
    if not all(np.isfinite(table).all() for table in tables):
        return None
    unit = lowest_bit(*tables)
    return unit if all_normal(unit[np.isfinite(unit)], F32) else None


def exact_rounding(
    cast: QuantizeCastOp, linear: AffineSum, to: Target, count: Array | int = 1
) -> Rescaling | None:
    """
    The options with which an op rounds `linear / count` just as the cast does. They are empty if
    nothing is left to round. None if the floats lose bits on the way, and so have no exact ties.
    """
    if not _divides_exactly(cast) or (unit := unit_of(linear)) is None:
        return None
    terms, offset = linear.without_constant_terms()
    reach = np.abs(offset) + sum(np.abs(term.scale) * term.magnitude for term in terms)
    span = (max(-to.storage.min, to.storage.max) + np.abs(to.zero_point)) * to.scale * count
    mode, kernel = cast.rounding_mode(), kernel_of(cast)
    # Floats that lose bits in this sum would pass a directed mode's threshold.
    addend = 0 if mode.is_nearest else _added_first(kernel, to) * to.scale * count
    is_exact = np.minimum(reach + addend, span) <= unit * _F32_STEPS
    for term in [] if np.any(addend) else terms:
        # Integer sums are exact at any length, if nothing finer is added to them.
        is_exact = is_exact | ((np.abs(term.scale) == unit) & isinstance(term.storage, SumStorage))
    if not (is_exact & (reach + span < np.minimum(unit, to.scale) * 2.0**60)).all():
        return None
    if np.all(count == 1) and (lowest_bit(unit, *map(np.array, to.clamp)) >= to.scale).all():
        return {}
    adds_first = kernel == Kernel.QONNX and bool(to.zero_point.any())
    return {"rounding": mode, "add_before_rounding": adds_first}


def _added_first(kernel: Kernel | None, to: Target) -> Array | int:
    """How many codes a cast adds in floats before it rounds."""
    if kernel == Kernel.TF_FAKE_QUANT:
        return np.abs(to.zero_point - to.storage.min)
    return np.abs(to.zero_point) if kernel == Kernel.QONNX else 0


def _divides_exactly(cast: QuantizeCastOp) -> bool:
    type = uniform_element(cast.result)
    inverses = None if cast.inverse_scale is None else dense_to_array(cast.inverse_scale)
    return (
        are_powers_of_two(type.scale_array)
        and {type.expressed_type, cast.precision or f32} <= {f32, f64}
        and kernel_of(cast) != Kernel.RECIPROCAL_IN_EIGHTS
        and (inverses is None or bool((inverses.ravel() * type.scale_array.ravel() == 1).all()))
    )

"""Resize. Places are worked out in f32, as ONNX Runtime does, since that decides the ties."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import f32, f64, i8
from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import broadcasting, converted
from quantdialect.builder.emitter import Emitter, Table
from quantdialect.builder.movement import static_size
from quantdialect.builder.reductions import promoted
from quantdialect.builder.resizing import Tap, resample, resize_linear, resize_nearest
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.values import defining_op
from quantdialect.dialect.binding import mark_exact_only
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of
from quantdialect.support.limits import MAX_ELEMENTS
from quantdialect.support.runtime_registry import ONNXRUNTIME


class _Axis(NamedTuple):
    before: int
    after: int
    scale: np.float32


def _half_pixel(x: Array, axis: _Axis) -> Array:
    return (x + 0.5) / axis.scale - 0.5


def _symmetric(x: Array, axis: _Axis) -> Array:
    offset = axis.before / 2 * (1 - axis.after / (axis.scale * axis.before))
    return (offset + (x.astype(np.float64) + 0.5) / axis.scale - 0.5).astype(np.float32)


def _with_exact_ties(places: Array) -> Array:
    """ONNX Runtime takes a place that is this near to a half for one."""
    halves = np.floor(places) + 0.5
    return np.where(np.abs(places - halves) <= 1e-6, halves, places)


_PLACES: dict[str, Callable[[Array, _Axis], Array]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _symmetric,
    "pytorch_half_pixel": lambda x, axis: _half_pixel(x, axis) * (axis.after > 1),
    "align_corners": lambda x, axis: x * (axis.before - 1) / max(axis.after - 1, 1),
    "asymmetric": lambda x, axis: x / axis.scale,
    "tf_half_pixel_for_nn": lambda x, axis: (x + 0.5) / axis.scale,
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda place: np.ceil(_with_exact_ties(place) - 0.5),
    "round_prefer_ceil": lambda place: np.floor(_with_exact_ties(place) + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _resized_axes(node: Node) -> dict[int, _Axis]:
    axes = node.axes(node.attribute("axes", list(range(node.rank))))
    if node.has(3) and 0 not in node.shape(3):
        if node.has(2) and 0 not in node.shape(2):
            raise ValueError("it has both scales and sizes")
        sizes: list[int] = node.known(3, "sizes").ravel().tolist()
        resized = _to_sizes(node, axes, sizes)
    else:
        resized = _by_scales(node, axes)
    if not all(0 < axis.scale < np.inf and axis.after <= MAX_ELEMENTS for axis in resized.values()):
        raise ValueError("its scales or sizes are not positive, or are too large")
    # Whatever the scales, ONNX Runtime copies the input if no size changes, and with
    # antialiasing, each axis whose size does not.
    changed = {number: axis for number, axis in resized.items() if axis.after != axis.before}
    if not changed or node.attribute("antialias", 0):
        return changed
    return {number: axis for number, axis in resized.items() if axis.scale != 1}


def _by_scales(node: Node, axes: list[int]) -> dict[int, _Axis]:
    is_input = node.opset >= 9
    given = (
        node.known(2 if node.opset > 10 else 1, "scales") if is_input else node.attributes["scales"]
    )
    scales = np.array(given, np.float32).ravel()
    if len(scales) != len(axes) or not np.isfinite(scales).all():
        raise ValueError(f"it needs a finite scale for each of {len(axes)} axes")
    return {
        axis: _Axis(size := static_size(node.shape()[axis]), int(size * scale), scale)
        for axis, scale in zip(axes, scales, strict=True)
        if scale != 1
    }


def _to_sizes(node: Node, axes: list[int], sizes: list[int]) -> dict[int, _Axis]:
    before = [static_size(node.shape()[axis]) for axis in axes]
    if len(sizes) != len(axes) or 0 in before:
        raise ValueError(f"it cannot resize {before} to {sizes}")
    scales = np.array(sizes, np.float32) / np.array(before, np.float32)
    policies = ("stretch", "not_larger", "not_smaller")
    if (policy := node.choice("keep_aspect_ratio_policy", "stretch", policies)) != "stretch":
        scales[:] = scales.min() if policy == "not_larger" else scales.max()
        sizes = [int(size * scales[0] + 0.5) for size in before]
    return dict(zip(axes, map(_Axis, before, sizes, scales), strict=True))


def _resize(node: Node) -> SSAValue:
    emit, axes, mode = node.emit, _resized_axes(node), node.attribute("mode", "nearest")
    default = "half_pixel" if node.opset > 10 else "asymmetric"
    place_of = _PLACES[node.choice("coordinate_transformation_mode", default, _PLACES)]
    places = {
        n: place_of(np.arange(axis.after, dtype=np.float32), axis) for n, axis in axes.items()
    }
    if mode == "nearest":
        rounding = _ROUNDINGS[node.choice("nearest_mode", "round_prefer_floor", _ROUNDINGS)]
        for number, axis in axes.items():
            older = np.floor if axis.scale > 1 else np.ceil
            places[number] = (rounding if node.opset > 10 else older)(places[number])
        return resize_nearest(emit, node.input(0), places)

    element = node.element()
    real = promoted(element)
    if mode == "linear" and not node.attribute("antialias", 0):
        if places and not is_float_type(element):
            return _linear_integers(node, places)
        value = resize_linear(emit, converted(emit, node.input(0), real), places)
    elif mode in ("linear", "cubic") and is_float_type(element):
        value = converted(emit, node.input(0), real)
        for number, axis in axes.items():
            value = resample(emit, value, {number: _taps(node, axis, places[number])})
    else:
        raise ValueError(f"mode {mode!r} is not supported for {element}")
    return converted(emit, value, element)


def _linear_integers(node: Node, places: Mapping[int, Array]) -> SSAValue:
    """The sum is truncated, so it is formed just as in ONNX Runtime, down to the last bit."""
    emit, rank, element = node.emit, node.rank, node.element()
    is_channels_last = rank == 4 and 1 in places and 3 not in places
    spatial = (1, 2) if is_channels_last else range(2 if rank > 3 else 0, rank)
    # There, bytes have weights with 10 bits after the point, and an exact sum.
    is_fixed_point = is_channels_last and element == i8
    real = f64 if is_fixed_point else f32
    taps: dict[int, list[Tap]] = {}
    for axis in sorted({*spatial, *places}):
        last = static_size(node.shape()[axis]) - 1
        at = np.clip(places.get(axis, np.arange(last + 1, dtype=np.float32)), 0, last)
        at = np.floor(at * 1024) / 1024 if is_fixed_point else at
        low, high = np.floor(at), np.minimum(np.floor(at) + 1, last)
        weights = (np.where(low == high, 0.5, distance) for distance in (high - at, at - low))
        along_axis = [-1 if other == axis else 1 for other in range(rank)]
        shaped = (weight.astype(dtype_of(real)).reshape(along_axis) for weight in weights)
        taps[axis] = list(map(Tap, (low, high), shaped))

    def term(corner: Sequence[Tap]) -> SSAValue:
        def body(emit: Emitter, x: SSAValue, *weights: SSAValue) -> SSAValue:
            return emit.mul(reduce(emit.mul, weights), emit.convert(x, real, node.is_signed))

        indices = {axis: tap.indices for axis, tap in zip(taps, corner, strict=True)}
        tables = (Table(tap.weights, real) for tap in reversed(corner))
        return emit.elementwise(resize_nearest(emit, node.input(0), indices), real, body, *tables)

    terms = map(term, product(*taps.values()))
    total = reduce(partial(broadcasting, emit, Emitter.add), terms)
    result = converted(emit, total, element, node.is_signed)
    if op := defining_op(result):
        mark_exact_only(op, "its integers are resized as in ONNX Runtime alone", ONNXRUNTIME)
    return result


def _taps(node: Node, axis: _Axis, places: Array) -> list[Tap]:
    """A triangle or a cubic around each place, widened against aliasing if the axis shrinks."""
    is_cubic = node.attribute("mode", "") == "cubic"
    narrowing = min(float(axis.scale), 1) if node.attribute("antialias", 0) else 1
    reach = math.ceil((2 if is_cubic else 1) / narrowing)
    indices = np.floor(places) + np.arange(1 - reach, reach + 1)[:, None]
    distance = np.abs(indices - places) * narrowing
    weights = np.maximum(1 - distance, 0)
    if is_cubic:
        a = node.attribute("cubic_coeff_a", -0.75)
        near, far = (
            np.polyval([a + 2, -a - 3, 0, 1], distance),
            a * np.polyval([1, -5, 8, -4], distance),
        )
        weights = np.select([distance <= 1, distance < 2], [near, far], 0)
    if node.attribute("exclude_outside", 0):
        weights *= (indices >= 0) & (indices < axis.before)
    return list(map(Tap, indices, weights / weights.sum(axis=0)))


CONVERTERS: dict[str, Converter] = {"Resize": _resize, "Upsample": _resize}

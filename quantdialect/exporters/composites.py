"""Float layers that formats have as one operator, recognized in the steps that spell them out."""

import math
from collections.abc import Callable, Collection

from quantdialect.exporters.steps import StepBuilder, Wire

Pattern = str | float | tuple["Pattern", ...]
"""A name for any wire, a constant, or a step's kind and the patterns of its inputs."""
Found = dict[str, Wire]

_COMMUTATIVE = ("add", "mul", "equal")
_CONSTANT_ERROR = 1e-6


def matched(pattern: Pattern, wire: Wire, found: Found | None = None) -> Found | None:
    """Finds the wire behind each name of the pattern. A name that occurs twice is one wire."""
    found = found or {}
    if isinstance(pattern, str):
        return found | {pattern: wire} if found.get(pattern, wire) is wire else None
    if not isinstance(pattern, tuple):
        number = wire.number
        is_near = number is not None and math.isclose(number, pattern, rel_tol=_CONSTANT_ERROR)
        return found if is_near else None
    kind, *parts = pattern
    if (step := wire.step) is None or step.kind != kind or len(step.inputs) != len(parts):
        return None
    for inputs in (step.inputs, step.inputs[::-1])[: 1 + (kind in _COMMUTATIVE)]:
        so_far: Found | None = found
        for part, input in zip(parts, inputs, strict=True):
            so_far = None if so_far is None else matched(part, input, so_far)
        if so_far is not None:
            return so_far
    return None


def composed(build: StepBuilder, wire: Wire, kinds: Collection[str]) -> Wire:
    """Gives the layer that `wire` completes, if it is of one of these kinds, or else `wire`."""
    if wire.dtype.kind != "f":
        return wire
    for kind, pattern, make in _COMPOSITES:
        if kind in kinds and (found := matched(pattern, wire)):
            layer = make(build, **found)
            if layer is not None and layer.shape == wire.shape:
                return layer
    return wire


def _mean(build: StepBuilder, total: Wire, count: Wire) -> Wire | None:
    reshape = total.made_by("reshape")
    if (step := (reshape.inputs[0] if reshape else total).made_by("sum")) is None:
        return None
    (x,), axes = step.inputs, step.options["axes"]
    sizes = [size for axis, size in enumerate(x.shape) if axis in axes]
    if min(sizes, default=0) < 1 or count.number != math.prod(sizes):
        return None
    mean = build.add("mean", [x], Wire(x.dtype, step.result.shape), axes=axes)
    return build.reshape(mean, build.sizes(total))


def _average_pool(build: StepBuilder, total: Wire, count: Wire) -> Wire | None:
    step = total.made_by("sum_pool")
    if step is None or count.number != math.prod(axis.size for axis in step.options["window"]):
        return None
    return build.add("average_pool", step.inputs, Wire(total.dtype, total.shape), **step.options)


def _layer_norm(build: StepBuilder, centered: Wire, variance: Wire, epsilon: Wire) -> Wire | None:
    found = matched(("sub", "x", "mean"), centered)
    found = found and matched(("mean", "x"), found["mean"], found)
    square = ("mean", ("mul", "centered", "centered"))
    if not found or epsilon.number is None or not matched(square, variance, {"centered": centered}):
        return None
    x, means = found["x"], (found["mean"].step, variance.step)
    axes = {step.options["axes"] for step in means if step}
    if axes != {tuple(range(first := min(axes)[0], x.rank))}:
        return None
    return build.add("layer_norm", [x], Wire(x.dtype, x.shape), axis=first, epsilon=epsilon.number)


def _with_parameter(build: StepBuilder, parameter: Wire, norm: Wire) -> Wire | None:
    """Gives a layer norm its scale, or after that its bias."""
    step = norm.step
    assert step is not None
    shape = norm.shape[step.options["axis"] :]
    if parameter.values is None or parameter.rank > len(shape):
        return None
    inputs = [*step.inputs, build.broadcast(parameter, shape)]
    return build.add("layer_norm", inputs, Wire(norm.dtype, norm.shape), **step.options)


def _parameter(inputs: int) -> Callable[..., Wire | None]:
    def make(build: StepBuilder, a: Wire, b: Wire) -> Wire | None:
        norm, parameter = (b, a) if a.values is not None else (a, b)
        step = norm.made_by("layer_norm")
        is_next = step is not None and len(step.inputs) == inputs
        return _with_parameter(build, parameter, norm) if is_next else None

    return make


def _function(kind: str) -> Callable[..., Wire]:
    def make(build: StepBuilder, x: Wire) -> Wire:
        return build.each(kind, x)

    return make


_DEVIATION: Pattern = ("sqrt", ("add", "variance", "epsilon"))
_ERROR_FUNCTIONS: list[Pattern] = [
    ("add", ("erf", ("mul", "x", math.sqrt(0.5))), 1),
    ("add", ("erf", ("div", "x", math.sqrt(2))), 1),
]
_GELUS: list[Pattern] = [
    pattern
    for step in _ERROR_FUNCTIONS
    for pattern in (
        ("mul", ("mul", "x", 0.5), step),
        ("mul", ("mul", "x", step), 0.5),
        ("mul", ("mul", step, 0.5), "x"),
    )
]
_COMPOSITES: list[tuple[str, Pattern, Callable[..., Wire | None]]] = [
    ("mean", ("div", "total", "count"), _mean),
    ("average_pool", ("div", "total", "count"), _average_pool),
    ("layer_norm", ("div", "centered", _DEVIATION), _layer_norm),
    ("layer_norm", ("mul", "centered", ("div", 1, _DEVIATION)), _layer_norm),
    ("layer_norm", ("mul", "a", "b"), _parameter(inputs=1)),
    ("layer_norm", ("add", "a", "b"), _parameter(inputs=2)),
    ("logistic", ("div", 1, ("add", ("exp", ("neg", "x")), 1)), _function("logistic")),
    ("relu", ("max", "x", 0), _function("relu")),
    *(("gelu", pattern, _function("gelu")) for pattern in _GELUS),
]

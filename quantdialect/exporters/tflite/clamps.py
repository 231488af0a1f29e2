"""The end of a layer on codes: its fused activation, and what no activation can say."""

from collections.abc import Callable

import numpy as np

from quantdialect.dialect.qnn.base import UNCLAMPED
from quantdialect.exporters.steps import Wire
from quantdialect.exporters.tflite.operators import OperatorWriter
from quantdialect.exporters.tflite.tensors import ElementFormat, lowest
from quantdialect.frontends.tflite.node import CLAMPS
from quantdialect.frontends.tflite.reader import FileTensor
from quantdialect.frontends.tflite.schema import generated
from quantdialect.semantics.runtimes.tflite_fixed_point import away, single
from quantdialect.support.runtime_registry import XNNPACK

Clamp = tuple[float, float]


def is_delegated(writer: OperatorWriter, format: ElementFormat) -> bool:
    """Whether XNNPACK would run an operator that it has, with such a result."""
    return writer.runtime.name == XNNPACK and format.dtype.itemsize == 1


def with_activation(
    writer: OperatorWriter,
    y: Wire,
    clamp: Clamp,
    layer: Callable[[int], FileTensor],
    has_delegate: bool = True,
    fuses: bool = True,
) -> FileTensor:
    """Adds a layer, which takes the number of a fused activation, and clamps its result."""
    name = next((name for name, bounds in CLAMPS.items() if bounds == clamp), "NONE")
    name = "RELU" if name == "NONE" and clamp[0] == 0 else name
    name = name if fuses else "NONE"
    result = layer(getattr(generated.ActivationFunctionType, name))
    return clamped(writer, result, y, clamp, CLAMPS[name], has_delegate)


def clamped(
    writer: OperatorWriter,
    x: FileTensor,
    y: Wire,
    clamp: Clamp = UNCLAMPED,
    done: Clamp = UNCLAMPED,
    has_delegate: bool = False,
) -> FileTensor:
    """Keeps codes within real bounds and within the type of `y`. They are within `done`."""
    format = ElementFormat.of(x)
    limits, storage = np.iinfo(format.dtype), y.grids.storage
    shift = lowest(format.dtype) - lowest(y.dtype)

    def codes(bounds: Clamp) -> list[float]:
        zero_point = format.zero_points[0]
        with np.errstate(over="ignore", invalid="ignore"):
            steps = single(bounds) / single(format.scales[0])
            if has_delegate and is_delegated(writer, format):
                ends = np.rint(steps + single(zero_point - shift)) + shift
            else:
                ends = away(steps) + zero_point
        return np.clip(ends.astype(float), limits.min, limits.max).tolist()

    wanted = np.clip(codes(clamp), storage.min + shift, storage.max + shift)
    for kind, bound, reached in zip(("MAXIMUM", "MINIMUM"), wanted, codes(done), strict=True):
        if bound != reached:
            x = writer.add(
                kind, [x, writer.constant([int(bound)] if x.shape else int(bound), format)]
            )
    return x

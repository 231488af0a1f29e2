"""Operators that broadcast or reduce, within the ranks that all kernels take."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.exporters.steps import Wire
from quantdialect.exporters.tflite.operators import OperatorWriter, Order, Placed, arranged
from quantdialect.exporters.tflite.tensors import ElementFormat
from quantdialect.frontends.tflite.reader import FileTensor

_MOST_AXES = 4
_MOST_REDUCED_AXES = 2


def combined(
    writer: OperatorWriter,
    kind: str,
    inputs: Sequence[FileTensor],
    format: ElementFormat,
    **options: Any,
) -> FileTensor:
    """Adds an elementwise operator, whose inputs have one rank."""
    shape = np.broadcast_shapes(*(x.shape for x in inputs))
    if len(shape) <= _MOST_AXES:
        return writer.add(kind, inputs, shape, format, **options)
    long = [axis for axis, size in enumerate(shape) if size != 1]
    runs = [[*run] for _, run in groupby(long, lambda axis: [x.shape[axis] == 1 for x in inputs])]
    if len(runs) > _MOST_AXES:
        raise Unwritable(f"it broadcasts along more than the {_MOST_AXES} axes of the kernels")
    merged = [
        writer.reshaped(x, [math.prod(arranged(x.shape, run)) for run in runs]) for x in inputs
    ]
    return writer.reshaped(combined(writer, kind, merged, format, **options), shape)


def reduced(
    writer: OperatorWriter,
    kind: str,
    x: Wire,
    axes: Sequence[int],
    keeps_axes: bool,
    formats: tuple[ElementFormat, ElementFormat],
) -> Placed:
    """Adds a reduction. `formats` are those of its input and its result."""
    order = writer.order(x)
    kept = [axis for axis in order if axis not in axes]
    if axes and x.rank <= _MOST_AXES and len(axes) <= _MOST_REDUCED_AXES:
        tensor, places = writer.read(x, order, formats[0]), sorted(map(order.index, axes))
    else:
        rows = math.prod(arranged(x.shape, kept)), math.prod(arranged(x.shape, axes))
        tensor = writer.read(x, (*kept, *(axis for axis in order if axis in axes)), formats[0])
        tensor, places = writer.reshaped(tensor, rows), [1]
    sizes = [
        1 if n in places else size
        for n, size in enumerate(tensor.shape)
        if keeps_axes or n not in places
    ]
    result = writer.add(
        kind, [tensor, writer.constant(places)], sizes, formats[1], KeepDims=keeps_axes
    )
    if keeps_axes:
        return Placed(
            writer.reshaped(result, [1 if n in axes else x.shape[n] for n in order]), order
        )
    return Placed(
        writer.reshaped(result, arranged(x.shape, kept)), tuple(map(sorted(kept).index, kept))
    )


def with_last(writer: OperatorWriter, x: Wire, axis: int) -> Order:
    """Gives the order in which a wire is held, but with that axis last."""
    axis %= x.rank
    return (*(other for other in writer.order(x) if other != axis), axis)


def along_rows(
    writer: OperatorWriter, kind: str, x: FileTensor, format: ElementFormat, **options: Any
) -> FileTensor:
    """Adds an operator that combines the elements along the last axis."""
    fits = len(x.shape) <= _MOST_AXES
    rows = x if fits else writer.reshaped(x, [math.prod(x.shape[:-1]), x.shape[-1]])
    return writer.reshaped(writer.add(kind, [rows], None, format, **options), x.shape)

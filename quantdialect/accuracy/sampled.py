"""Samples of a model's inputs, and the entry of a model that is about to be run on them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from xdsl.dialects.builtin import AnyFloat, ModuleOp

from quantdialect.builder.shapes import element_of
from quantdialect.execution.entry import Entry
from quantdialect.execution.options import Options
from quantdialect.execution.reading import Path
from quantdialect.execution.signature import bind
from quantdialect.frontends.marks import NeedsStaticShapes, Shapes
from quantdialect.passes.calibration.samples import blame_sample, narrowed
from quantdialect.support.elements import Array

Sample = Sequence[Any] | Mapping[str, Any]
"""The arguments of one call, in order or by name."""


def peeked(samples: Iterable[Sample]) -> tuple[Sample | None, Iterator[Sample]]:
    """The first sample, and all of them."""
    rest = iter(samples)
    first = list(islice(rest, 1))
    return first[0] if first else None, chain(first, rest)


def entry_for(
    source: ModuleOp | Path, function: str | None, shapes: Shapes | None, sample: Sample | None
) -> Entry:
    """A graph that computes with its inputs' sizes takes them from `sample`."""
    try:
        return Entry(source, Options(function, shapes))
    except NeedsStaticShapes as error:
        if sample is None:
            raise
        with blame_sample(0):
            arguments = _in_order(list(error.inputs), sample)
        sizes = dict(zip(error.inputs, map(np.shape, arguments), strict=False))
        return Entry(source, Options(function, {**sizes, **(shapes or {})}))


def checked_samples(entry: Entry, samples: Iterable[Sample]) -> Iterator[list[Array]]:
    for number, sample in enumerate(samples):
        with blame_sample(number):
            arguments = entry.checked_arguments(as_arguments(entry, sample))
        yield arguments


def as_arguments(entry: Entry, sample: Sample) -> list[Any]:
    """In order, with float64, which is what NumPy makes by default, as the inputs' own floats."""
    arguments = _in_order(entry.input_names, sample, entry.input_aliases)
    for number, type in enumerate(entry.function.function_type.inputs.data[: len(arguments)]):
        is_double = getattr(arguments[number], "dtype", np.dtype(bool)).str[1:] == "f8"
        if is_double and isinstance(element := element_of(type), AnyFloat):
            arguments[number] = narrowed(np.asarray(arguments[number]), element, number)
    return arguments


def _in_order(
    names: Sequence[str], sample: Sample, aliases: Mapping[str, str] | None = None
) -> list[Any]:
    return bind(names, (), sample, aliases) if isinstance(sample, Mapping) else list(sample)

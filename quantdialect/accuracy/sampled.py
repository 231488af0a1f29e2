"""Samples of a model's inputs, and the entry of a model that is about to be run on them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
from xdsl.dialects.builtin import AnyFloat, ModuleOp

from quantdialect.builder.shapes import element_of
from quantdialect.execution.dry_run import shape_check
from quantdialect.execution.entry import Entry
from quantdialect.execution.options import Options
from quantdialect.execution.reading import Path
from quantdialect.execution.signature import bind
from quantdialect.frontends.formats import model_format
from quantdialect.frontends.marks import NeedsStaticShapes
from quantdialect.passes.calibration.samples import blame_sample, narrowed
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError

Sample = Sequence[Any] | Mapping[str, Any]
"""The arguments of one call, in order or by name."""


def peeked(samples: Iterable[Sample]) -> tuple[Sample | None, Iterator[Sample]]:
    """The first sample, and all of them."""
    rest = iter(samples)
    first = list(islice(rest, 1))
    return first[0] if first else None, chain(first, rest)


def sizes_in(sample: Sample, input_names: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """The shape that each input has in the first sample."""
    with blame_sample(0):
        arguments = _in_order(input_names, sample)
    return dict(zip(input_names, map(np.shape, arguments), strict=False))


def entry_for(source: ModuleOp | Path, options: Options, first: Sample | None) -> Entry:
    """Opens a model. One that cannot keep its dynamic sizes takes those of the first sample."""

    def with_fixed_sizes(sample: Sample, names: Sequence[str]) -> Entry:
        shapes = {**sizes_in(sample, names), **(options.shapes or {})}
        return Entry(source, replace(options, shapes=shapes))

    try:
        entry = Entry(source, options)
    except NeedsStaticShapes as error:
        if first is None:
            raise
        return with_fixed_sizes(first, list(error.inputs))
    if first is not None and needs_fixed_sizes(source, entry, first):
        # If those are no help either, running the sample tells what is wrong with it.
        with suppress(QuantError):
            return with_fixed_sizes(first, entry.input_names)
    return entry


def needs_fixed_sizes(source: ModuleOp | Path, entry: Entry, sample: Sample | None) -> bool:
    """Whether a model file's dynamic form refuses a sample, as when a size of 1 is broadcast."""
    is_model = not isinstance(source, ModuleOp) and model_format(os.fspath(source)) is not None
    if sample is None or not is_model or entry.state or entry.signature.is_static:
        return False
    (arguments,) = checked_samples(entry, [sample])
    try:
        if check := shape_check(entry.module):
            check(tuple(argument.shape for argument in arguments))
    except QuantError:
        return True
    return False


def checked_samples(entry: Entry, samples: Iterable[Sample]) -> Iterator[list[Array]]:
    for number, sample in enumerate(samples):
        with blame_sample(number):
            arguments = entry.checked_arguments(as_arguments(entry, sample))
        yield arguments


def as_arguments(entry: Entry, sample: Sample) -> list[Any]:
    """Puts a sample in order, and rounds float64, NumPy's default, to each input's own floats."""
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

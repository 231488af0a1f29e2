"""The entry of a model that is about to be run on samples."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from quantdialect.api.entry import Entry
from quantdialect.api.loading import Path
from quantdialect.frontends.marks import NeedsStaticShapes, Shapes

Sample = Sequence[Any]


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
        return Entry(source, function, shapes=shapes)
    except NeedsStaticShapes as error:
        if sample is None:
            raise
        sizes = dict(zip(error.inputs, map(np.shape, sample), strict=False))
        return Entry(source, function, shapes={**sizes, **(shapes or {})})

"""Binding, writing and comparing NumPy's files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Attribute

from quantdialect.builder.shapes import is_unranked, merge_shapes, shape_of
from quantdialect.execution.signature import bind
from quantdialect.frontends.marks import unaliased
from quantdialect.support.array_files import (
    SampleFiles,
    StoredArray,
    StoredSamples,
    files_by_sample,
    open_arrays,
)
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.files import is_standard_output, replacing_all


def bind_arrays(
    names: Sequence[str],
    specs: Sequence[str],
    default_key: str,
    aliases: Mapping[str, str] | None = None,
) -> list[StoredArray]:
    """The arrays of `specs` in the order of `names`. A whole .npz binds by name where it can."""
    positional: list[StoredArray] = []
    named: dict[str, StoredArray] = {}
    aliases = aliases or {}
    for spec in specs:
        if not (by_name := _by_name(names, aliases, spec)):
            positional += _in_order(names, aliases, len(positional), spec, default_key)
        for name, array in by_name.items():
            if named.setdefault(name, array) is not array:
                raise QuantError(f"'{name}' is in both '{named[name].path}' and '{array.path}'")
    return bind(names, positional, named)


def bind_samples(
    names: Sequence[str], specs: Sequence[str], aliases: Mapping[str, str]
) -> Iterable[Sequence[Array]]:
    """The arguments of each call: from the files of folders, or along the arrays' first axis."""
    if not has_folder(specs):
        return StoredSamples(bind_arrays(names, specs, "inputs", aliases))
    samples: list[list[StoredArray]] = []
    for files in files_by_sample(specs):
        try:
            samples.append(bind_arrays(names, files, "inputs", aliases))
        except QuantError as error:
            raise QuantError(f"the sample '{files[0]}' does not fit: {error.message}") from None
    return SampleFiles(samples)


def has_folder(specs: Sequence[str]) -> bool:
    return any(map(os.path.isdir, specs))


def first_files(specs: Sequence[str]) -> Sequence[str]:
    """Puts the first sample's file in the place of each folder."""
    return files_by_sample(specs)[0] if has_folder(specs) else specs


def _by_name(names: Sequence[str], aliases: Mapping[str, str], spec: str) -> dict[str, StoredArray]:
    """Nothing, unless the file has an array for every name or a name for every array."""
    whole = [array for array in open_arrays(spec, "") if array.path == spec]
    arrays = unaliased({array.name: array for array in whole if array.name is not None}, aliases)
    matches = {name: arrays[name] for name in names if name in arrays}
    return matches if len(matches) in (len(names), len(arrays)) else {}


def _in_order(
    names: Sequence[str], aliases: Mapping[str, str], first: int, spec: str, default_key: str
) -> list[StoredArray]:
    arrays = open_arrays(spec, default_key)
    for array, name in zip(arrays, names[first:], strict=False):
        meant = array.name and aliases.get(array.name, array.name)
        if len(arrays) > 1 and meant != name and meant in names:
            listed = shorten(", ".join([*aliases, *names]))
            raise QuantError(
                f"only some keys of '{spec}' are among the names {listed}, "
                f"and in order, '{array.name}' would be taken as '{name}'"
            )
    return arrays


def notice_samples(types: Sequence[Attribute], inputs: Sequence[Array]) -> None:
    """Refuses inputs that would fit `types` if their first axis counted samples."""
    for number, (array, type) in enumerate(zip(inputs, types, strict=False)):
        if array.ndim and not is_unranked(type) and merge_shapes(shape_of(type), array.shape[1:]):
            raise QuantError(
                f"input {number} has shape {list(array.shape)}, but the function needs {type}; "
                "if the first axis counts samples, add --samples"
            )


def write_arrays(paths: Sequence[str], arrays: Sequence[Array]) -> None:
    """A file for each array, or one .npz for all. Standard output takes whichever is needed."""
    is_piped = len(arrays) != 1 and is_standard_output(paths[0])
    is_bundle = len(paths) == 1 and (_is_archive(paths[0]) or is_piped)
    if len(paths) != len(arrays) and not is_bundle:
        raise QuantError(f"there are {len(arrays)} results: give an --output for each, or one .npz")
    with replacing_all(paths) as files:
        for number, (path, file) in enumerate(zip(paths, files, strict=True)):
            held = arrays if is_bundle else [arrays[number]]
            if not (is_bundle or _is_archive(path)):
                np.save(file, held[0], allow_pickle=False)
            elif len(held) == 1:
                np.savez(file, outputs=held[0])
            else:
                np.savez(file, *held)


def _is_archive(path: str) -> bool:
    return path.lower().endswith(".npz")


class Comparison(NamedTuple):
    is_equal: bool
    summary: str


def compare(actual: Array, expected: Array, bits: int, tolerance: float) -> Comparison:
    """Integers of `bits` bits match in either signedness, and NaN matches NaN."""
    if actual.shape != expected.shape:
        return Comparison(False, f"has shape {list(actual.shape)}, expected {list(expected.shape)}")
    kinds = actual.dtype.kind, expected.dtype.kind
    if kinds[1] not in "fiub" or (kinds[0] == "f") != (kinds[1] == "f"):
        return Comparison(False, f"has dtype {actual.dtype}, expected {expected.dtype}")
    actual, expected = actual.ravel(), expected.ravel()
    if set(kinds) == {"i", "u"} and actual.itemsize == expected.itemsize:
        spare = actual.itemsize * 8 - bits
        actual = (actual << spare).view(expected.dtype.newbyteorder("=")) >> spare
    places = np.flatnonzero((actual != expected) & ((actual == actual) | (expected == expected)))
    if not places.size:
        return Comparison(True, f"0 of {actual.size} values differ")
    with np.errstate(all="ignore"):
        gaps = np.abs(actual[places].astype(np.longdouble) - expected[places])
    worst = int(np.argmax(gaps))
    place = places[worst]
    summary = (
        f"{places.size} of {actual.size} values differ, by at most {float(gaps[worst]):.6g} "
        f"({actual[place]!s} at flat index {place}, expected {expected[place]!s})"
    )
    if tolerance:
        summary += f"; {np.count_nonzero(~(gaps <= tolerance))} by more than {tolerance:g}"
    return Comparison(bool(tolerance and gaps[worst] <= tolerance), summary)

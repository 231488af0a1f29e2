"""Reading, writing and comparing NumPy's files."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.elements import Array
from quantdialect.support.files import file_errors, replacing


def read_arrays(spec: str, default_key: str) -> list[Array]:
    """`x.npy`, `data.npz:key`, or `data.npz`: its `default_key`, or else every array."""
    path, key = spec, None
    if not os.path.exists(spec) and ".npz:" in spec:
        path, _, key = spec.rpartition(".npz:")
        path += ".npz"
    with file_errors("read", path), open(path, "rb") as file:
        if not file.peek(6).startswith((b"\x93NUMPY", b"PK")):
            raise QuantError(f"cannot read '{path}': it is not a .npy or .npz file")
        try:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return [np.asarray(loaded)]
            names: list[str] = loaded.files
            if key is not None and key not in names:
                raise ValueError(f"it has no array '{key}', only {', '.join(names)}")
            key = default_key if key is None else key
            return [np.asarray(loaded[name]) for name in ([key] if key in names else names)]
        except Exception as error:
            # Damage surfaces from NumPy, zipfile, zlib or the tokenizer.
            cause = (
                "it holds Python objects" if "pickle" in str(error) else shorten(str(error), 200)
            )
            raise QuantError(f"cannot read '{path}': {cause}") from None


def write_arrays(paths: Sequence[str], arrays: Sequence[Array]) -> None:
    """A file for each array, or one .npz for all."""
    is_bundle = len(paths) == 1 and paths[0].endswith(".npz")
    if len(paths) != len(arrays) and not is_bundle:
        raise QuantError(f"there are {len(arrays)} results: give an --output for each, or one .npz")
    for path, held in zip(paths, [arrays] if is_bundle else [[a] for a in arrays], strict=True):
        with replacing(path) as file:
            if not path.endswith(".npz"):
                np.save(file, held[0], allow_pickle=False)
            elif len(held) == 1:
                np.savez(file, outputs=held[0])
            else:
                np.savez(file, *held)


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

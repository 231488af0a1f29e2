"""Reading NumPy's files, whole or one sample at a time."""

import lzma
import math
import os
import re
import tokenize
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from quantdialect.support.arrays import Array, DType
from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.files import file_errors
from quantdialect.support.placeholders import PLACEHOLDER_BYTES, refuse_placeholder

# Damage surfaces from NumPy, from the parser of its headers, or from a decompressor.
_DAMAGE = (
    ValueError,
    TypeError,
    OverflowError,
    EOFError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: DType


@dataclass(frozen=True)
class StoredArray:
    """An array in a .npy file, or a member of a .npz file. Nothing is unpickled."""

    path: str
    member: str | None = None

    @property
    def name(self) -> str | None:
        return self.member and self.member.removesuffix(".npy")

    @property
    def shape(self) -> tuple[int, ...]:
        with self._opened() as file:
            return _header(file).shape

    def read(self) -> Array:
        with self._opened() as file:
            return _elements(file, _header(file))

    def rows(self) -> Iterator[Array]:
        """The array at each index of its first axis. In C order, only one is held at a time."""
        with self._opened() as file:
            header = _header(file)
            whole = _elements(file, header) if header.is_fortran else None
            row = header._replace(shape=header.shape[1:])
            for number in range(header.shape[0]):
                yield _elements(file, row) if whole is None else whole[number, ...]

    @contextmanager
    def _opened(self) -> Generator[IO[bytes]]:
        with _reading(self.path) as file:
            if self.member is None:
                yield file
                return
            with zipfile.ZipFile(file) as archive, archive.open(self.member) as member:
                yield member


def open_arrays(spec: str, default_key: str) -> list[StoredArray]:
    """Opens `x.npy`, `data.npz:key`, or `data.npz`: its `default_key`, or else every array."""
    path, key = spec, None
    if not os.path.exists(spec) and ".npz:" in spec:
        path, _, key = spec.rpartition(".npz:")
        path += ".npz"
    with _reading(path) as file:
        start = file.read(PLACEHOLDER_BYTES)
        refuse_placeholder(start, path)
        if start.startswith(npy.MAGIC_PREFIX):
            return [StoredArray(path)]
        if not start.startswith(b"PK"):
            raise ValueError("it is not a .npy or .npz file")
        with zipfile.ZipFile(file) as archive:
            arrays = [StoredArray(path, member) for member in archive.namelist()]
        chosen = [array for array in arrays if array.name == (default_key if key is None else key)]
        if key is not None and not chosen:
            names = ", ".join(str(array.name) for array in arrays)
            raise ValueError(f"it has no array '{key}', only {names}")
        return chosen or arrays


def files_by_sample(folders: Sequence[str]) -> list[list[str]]:
    """Lists each sample's file in each folder. Files of one name, less its suffix, are a sample."""
    listings: list[dict[str, str]] = []
    for folder in folders:
        if not os.path.isdir(folder):
            raise QuantError(f"'{folder}' is no folder; if one input is, all must be")
        with file_errors("read", folder):
            names = [n for n in os.listdir(folder) if n.lower().endswith((".npy", ".npz"))]
        names = [name for name in names if not name.startswith(".")]
        listings.append({name[:-4]: os.path.join(folder, name) for name in names})
        if not names or len(listings[-1]) < len(names):
            raise QuantError(f"'{folder}' needs one .npy or one .npz file for each sample")
        if odd := listings[0].keys() ^ listings[-1].keys():
            raise QuantError(
                f"only one of '{folders[0]}' and '{folder}' has the sample '{min(odd)}'"
            )
    return [[files[name] for files in listings] for name in sorted(listings[0], key=_by_numbers)]


def _by_numbers(name: str) -> tuple[list[str], str]:
    """Puts `x2` before `x10`."""
    return [part.zfill(255) if part.isdigit() else part for part in re.split(r"(\d+)", name)], name


class SampleFiles:
    """One list of arguments for each list of arrays, whose shapes may differ."""

    def __init__(self, samples: Sequence[Sequence[StoredArray]]):
        self._samples = samples

    def __iter__(self) -> Iterator[Sequence[Array]]:
        return ([array.read() for array in sample] for sample in self._samples)


class StoredSamples:
    """One list of arguments for each index of the arrays' first axis, read anew in each pass."""

    def __init__(self, arrays: Sequence[StoredArray]):
        counts = {shape[0] if (shape := array.shape) else 0 for array in arrays}
        if len(counts) != 1 or 0 in counts:
            raise QuantError("--samples needs inputs with first axes of one length, which is not 0")
        self._arrays, self._count = arrays, counts.pop()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Sequence[Array]]:
        return zip(*(array.rows() for array in self._arrays), strict=True)


@contextmanager
def _reading(path: str) -> Generator[IO[bytes]]:
    with file_errors("read", path), open(path, "rb") as file:
        try:
            yield file
        except _DAMAGE as error:
            raise QuantError(f"cannot read '{path}': {shorten(str(error), 200)}") from None


def _header(file: IO[bytes]) -> _Header:
    major, _ = npy.read_magic(file)
    read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    header = _Header(*read(file))
    if header.dtype.hasobject:
        raise ValueError("it holds Python objects")
    if min(header.shape, default=0) < 0:
        raise ValueError(f"it has the shape {list(header.shape)}")
    return header


def _elements(file: IO[bytes], header: _Header) -> Array:
    data, size = bytearray(), math.prod(header.shape) * header.dtype.itemsize
    # In pieces, so that a header cannot claim more memory than the file fills.
    while len(data) < size:
        if not (piece := file.read(min(size - len(data), 1 << 22))):
            raise ValueError("it ends before its last element")
        data += piece
    order = "F" if header.is_fortran else "C"
    return np.frombuffer(data, header.dtype).reshape(header.shape, order=order)

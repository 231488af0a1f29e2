"""Compiled modules, kept in the user's cache folder. A cache that cannot be used is only slow."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from quantdialect.support.diagnostics import QuantError
from quantdialect.support.files import replacing

_DEFAULT_MEGABYTES = 1024
_SUFFIX = ".quant-cache"
"""Other stores name their files by a digest too, and may share the folder."""

_LIBRARIES = (
    *("xdsl", "numpy", "ml_dtypes"),
    *("iree-base-compiler", "onnx", "onnx-ir", "ai-edge-litert"),
)
_DIGEST_BYTES = 32


def key_of(parts: Iterable[bytes]) -> str:
    """A name for what this version of the product makes of `parts`."""
    digest = hashlib.sha256(_product())
    for part in parts:
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return digest.hexdigest()


@cache
def _product() -> bytes:
    """The source, since an editable install changes while its version stays."""
    digest = hashlib.sha256()
    for folder, inner_folders, names in os.walk(Path(__file__).parent.parent, followlinks=True):
        inner_folders.sort()
        for name in sorted(names):
            if name.endswith(".py"):
                digest.update(Path(folder, name).read_bytes())
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            digest.update(f"{library} {metadata.version(library)}".encode())
    return digest.digest()


@dataclass(frozen=True)
class Cache:
    folder: Path
    max_bytes: int

    @staticmethod
    def of_user() -> "Cache | None":
        """Opens the cache that the environment names. None if it is switched off."""
        if os.environ.get("QUANTDIALECT_CACHE", "").lower() in ("0", "off", "no", "false"):
            return None
        megabytes = os.environ.get("QUANTDIALECT_CACHE_MB") or str(_DEFAULT_MEGABYTES)
        if not re.fullmatch(r"[0-9]{1,15}", megabytes):
            raise QuantError(f"QUANTDIALECT_CACHE_MB must be a whole number, not '{megabytes}'")
        base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folder = os.environ.get("QUANTDIALECT_CACHE_DIR") or os.path.join(base, "quantdialect")
        return Cache(Path(folder), int(megabytes) << 20)

    def path_of(self, key: str) -> Path:
        return self.folder / f"{key}{_SUFFIX}"

    def get(self, key: str) -> bytes | None:
        path = self.path_of(key)
        try:
            with path.open("rb", buffering=0) as file:
                checksum, data = file.read(_DIGEST_BYTES), file.readall()
        except OSError:
            return None
        if checksum != _checksum(key, data):
            return None
        with suppress(OSError):
            os.utime(path)
        return data

    def put(self, key: str, data: bytes) -> None:
        """Others see the entry whole or not at all."""
        if len(data) + _DIGEST_BYTES > self.max_bytes:
            return
        with suppress(OSError, QuantError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(str(self.path_of(key))) as file:
                file.writelines([_checksum(key, data), data])
            self._evict()

    def _evict(self) -> None:
        """The entries that were used longest ago go first."""
        entries: list[tuple[int, int, Path]] = []
        for path in self.folder.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self.max_bytes:
                path.unlink(missing_ok=True)


def _checksum(key: str, data: bytes) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(data)
    return digest.digest()

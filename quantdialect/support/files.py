"""Writing files so that a failure loses nothing."""

import os
import shutil
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import IO

from quantdialect.support.diagnostics import QuantError


@contextmanager
def file_errors(action: str, path: str) -> Generator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise QuantError(f"cannot {action} '{path}': {error.strerror or error}") from None


@contextmanager
def replacing(path: str) -> Generator[IO[bytes]]:
    """A file that takes the place of `path` once all of it has been written."""
    with file_errors("write", path):
        if os.path.exists(path) and not os.path.isfile(path):
            # A device or a pipe.
            with open(path, "wb") as file:
                yield file
            return
        if os.path.basename(path) in ("", ".", ".."):
            # `realpath` would take `m.onnx/` for the file `m.onnx`.
            raise QuantError(f"cannot write '{path}': it is not the name of a file")
        target = os.path.realpath(path)
        draft = os.path.join(os.path.dirname(target), f".quant-{os.urandom(8).hex()}.tmp")
        try:
            with open(draft, "xb") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                yield file
            os.replace(draft, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)

"""Writing files so that a failure or a signal loses nothing, and leaves nothing behind."""

import errno
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from quantdialect.support.diagnostics import QuantError

STANDARD_OUTPUT = "-"

_DESCRIPTOR = re.compile(r"/dev/std(?P<name>out|err)|/(?:dev|proc/self)/fd/(?P<number>[0-9]{1,9})")
_ENDING_SIGNALS = [
    each
    for each in signal.Signals
    if each.name[3:] in ("INT", "TERM", "HUP", "QUIT", "ALRM", "USR1", "USR2", "XCPU")
]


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
    with replacing_all([path]) as (file,):
        yield file


@contextmanager
def replacing_all(paths: Sequence[str]) -> Generator[list[IO[bytes]]]:
    """A file for each path. None takes its place until all have been written."""
    with file_errors("write", "' or '".join(paths)), ExitStack() as stack:
        drafts = [_Draft(path, stack) for path in paths]
        yield [draft.file for draft in drafts]
        for draft in drafts:
            draft.send()
        with _signals_deferred(), ExitStack() as names:
            moves = [(draft.named(names), draft.target) for draft in drafts if draft.target]
            for name, target in moves:
                os.replace(name, target)


def is_standard_output(path: str) -> bool:
    return _descriptor(path) == 1


class _Draft:
    """What is to be written to a path. It has no name yet, so even SIGKILL leaves nothing."""

    def __init__(self, path: str, stack: ExitStack):
        self.target = ""
        """The regular file to replace, unless the path is a stream."""
        with file_errors("write", path):
            self._stream = _open_stream(path, stack)
            if self._stream is None:
                self.target = _replaceable(path)
            folder = os.path.dirname(self.target) or tempfile.gettempdir()
            self.file = stack.enter_context(_nameless_file(folder))

    def send(self) -> None:
        self.file.seek(0)
        if self._stream is not None:
            shutil.copyfileobj(self.file, self._stream)
            self._stream.flush()

    def named(self, stack: ExitStack) -> str:
        """A name beside the target, which lasts until `stack` ends."""
        name = os.path.join(os.path.dirname(self.target), f".quant-{os.urandom(8).hex()}.tmp")
        stack.callback(_remove, name)
        try:
            # Python follows the link only if it is given a folder, which an absolute path ignores.
            os.link(f"/proc/self/fd/{self.file.fileno()}", name, src_dir_fd=self.file.fileno())
        except (OSError, NotImplementedError):
            with open(name, "xb") as copy:
                shutil.copyfileobj(self.file, copy)
        with suppress(FileNotFoundError):
            shutil.copymode(self.target, name)
        return name


def _descriptor(path: str) -> int | None:
    """The open file that a path such as /dev/stdout stands for."""
    if path == STANDARD_OUTPUT:
        return 1
    if match := _DESCRIPTOR.fullmatch(os.path.abspath(path)):
        return int(match["number"] or {"out": 1, "err": 2}[match["name"]])
    return None


def _open_stream(path: str, stack: ExitStack) -> IO[bytes] | None:
    """Opens a path that is written in place, as a pipe is, so that `>> log` keeps the log."""
    if (descriptor := _descriptor(path)) == 1:
        sys.stdout.flush()
        return sys.stdout.buffer
    if descriptor is not None:
        return stack.enter_context(open(descriptor, "wb", closefd=False))
    is_device_or_pipe = os.path.exists(path) and not os.path.isfile(path)
    return stack.enter_context(open(path, "wb")) if is_device_or_pipe else None


def _replaceable(path: str) -> str:
    if os.path.basename(path) in ("", ".", ".."):
        # `realpath` would take `m.onnx/` for the file `m.onnx`.
        raise QuantError(f"cannot write '{path}': it is not the name of a file")
    target = os.path.realpath(path)
    if os.path.exists(target) and _is_read_only(target):
        # Renaming over it would succeed.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    return target


def _is_read_only(path: str) -> bool:
    # `access` lets root write to any file.
    return not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222)


def _nameless_file(folder: str) -> IO[bytes]:
    """Opens a file without a name. Only Linux can name one later; elsewhere it is copied."""
    if sys.platform == "linux":
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    return tempfile.TemporaryFile(dir=folder)


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


@contextmanager
def _signals_deferred() -> Generator[None]:
    """Holds back the signals that end a process until the block is over, in the main thread."""
    received: list[int] = []
    with ExitStack() as stack:
        stack.callback(lambda: [signal.raise_signal(number) for number in received])
        if threading.current_thread() is threading.main_thread():
            for number in _ENDING_SIGNALS:
                if (handler := signal.getsignal(number)) is not None:
                    stack.callback(signal.signal, number, handler)
                    signal.signal(number, lambda number, _: received.append(number))
        yield

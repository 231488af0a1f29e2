"""IREE's compiler, in a process of its own, so that its crashes are not ours."""

import os
import re
import subprocess
from collections.abc import Sequence
from types import ModuleType
from typing import IO

from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.extras import import_extra


def import_iree(name: str) -> ModuleType:
    return import_extra(f"iree.{name}", "iree", "the IREE engine")


def iree_compile(arguments: Sequence[str], stdin: str = "", subject: str = "this function") -> str:
    """What `iree-compile` prints."""
    return _output(arguments, subject, data=stdin.encode()).decode(errors="replace")


def compile_file(flags: Sequence[str], source: IO[str]) -> bytes:
    """The module that it makes of an open file."""
    # Given a path, it maps the file, where it would read "-" into memory.
    path = "/dev/stdin" if os.name == "posix" else "-"
    return _output([path, *flags], "this function", file=source)


def _output(
    arguments: Sequence[str], subject: str, data: bytes | None = None, file: IO[str] | None = None
) -> bytes:
    command = [import_iree("compiler.tools.binaries").find_tool("iree-compile"), *arguments]
    done = subprocess.run(command, input=data, stdin=file, capture_output=True, check=False)
    if done.returncode:
        cause = _cause(done.stderr.decode(errors="replace"))
        raise QuantError(f"IREE cannot compile {subject}: {shorten(cause, 300)}")
    return done.stdout


def _cause(log: str) -> str:
    found = re.search(r"(?:error|ERROR): (.*)|^((?:iree-compile: |Unknown CPU).*)", log, re.M)
    return found[1] or found[2] if found else "the compiler crashed"

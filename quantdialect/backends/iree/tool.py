"""IREE's compiler, in a process of its own, so that its crashes are not ours."""

import re
import subprocess
from collections.abc import Sequence
from types import ModuleType

from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.extras import import_extra


def import_iree(name: str) -> ModuleType:
    return import_extra(f"iree.{name}", "iree", "the IREE engine")


def iree_compile(arguments: Sequence[str], stdin: str = "", subject: str = "this function") -> str:
    """What `iree-compile` prints."""
    command = [import_iree("compiler.tools.binaries").find_tool("iree-compile"), *arguments]
    done = subprocess.run(
        command, input=stdin, capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    if done.returncode:
        raise QuantError(f"IREE cannot compile {subject}: {shorten(_cause(done.stderr), 300)}")
    return done.stdout


def _cause(log: str) -> str:
    found = re.search(r"(?:error|ERROR): (.*)|^((?:iree-compile: |Unknown CPU).*)", log, re.M)
    return found[1] or found[2] if found else "the compiler crashed"

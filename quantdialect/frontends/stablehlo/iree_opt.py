"""MLIR's own parser and passes, as IREE ships them. A crash there cannot take us with it."""

import re
import subprocess
from typing import NamedTuple

from quantdialect.support.extras import import_extra

_ERROR = re.compile(r"^<stdin>:(\d+):(\d+): error: (.*)", re.M)


class Failure(NamedTuple):
    line: int
    column: int
    message: str


class Outcome(NamedTuple):
    text: str
    """In generic form."""
    failures: list[Failure]


def run_iree_opt(text: str, purpose: str, *flags: str) -> Outcome:
    tool = import_extra("iree.compiler.tools.binaries", "iree", purpose).find_tool("iree-opt")
    common = "--allow-unregistered-dialect", "--mlir-print-op-generic", "--mlir-disable-threading"
    done = subprocess.run(
        [tool, *common, "--mlir-print-op-on-diagnostic=false", *flags],
        input=text.encode(errors="surrogateescape"),
        capture_output=True,
        check=False,
    )
    errors = _ERROR.findall(done.stderr.decode(errors="replace"))
    failures = [Failure(int(line), int(column), message) for line, column, message in errors]
    if done.returncode and not failures:
        failures = [Failure(1, 1, f"IREE's iree-opt stopped with status {done.returncode}")]
    return Outcome(done.stdout.decode(errors="surrogateescape"), failures)

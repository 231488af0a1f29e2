"""Telling xDSL's complaints about bad input from faults of this package."""

import struct
from traceback import walk_tb

from xdsl.utils.exceptions import (
    DiagnosticException,
    InvalidIRException,
    PyRDLError,
    UnregisteredConstructException,
)

# xDSL's parsers and verifiers meet the unexpected with whatever exception comes first.
XDSL_FAILURES = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    DiagnosticException,
    InvalidIRException,
    LookupError,
    NotImplementedError,
    PyRDLError,
    StopIteration,
    TypeError,
    UnregisteredConstructException,
    ValueError,
    struct.error,
)


def is_our_fault(error: BaseException) -> bool:
    """Whether this package raised something other than a `ValueError` or a diagnostic."""
    if isinstance(error, ValueError | DiagnosticException):
        return False
    *_, (frame, _) = walk_tb(error.__traceback__)
    return frame.f_globals["__name__"].startswith("quantdialect.")

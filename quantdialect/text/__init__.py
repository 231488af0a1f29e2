"""
Reading, verifying and printing MLIR.

This is the only package that touches xDSL's internals. It subclasses them and never patches them,
so other users of xDSL in the process see no change.
"""

from quantdialect.support.diagnostics import QuantError, QuantWarning
from quantdialect.text.writer import print_module

__all__ = ["QuantError", "QuantWarning", "print_module"]

"""The error for a feature whose optional dependency is not installed."""

from importlib import import_module
from types import ModuleType

from quantdialect.support.diagnostics import QuantError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise QuantError(
            f"{purpose} needs the [{extra}] extra; install quantdialect[{extra}]"
        ) from None

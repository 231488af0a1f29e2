"""An earlier home of these names, kept for the programs that import them from here."""

from quantdialect.api.loading import load, make_context, parse

__all__ = ["load", "make_context", "parse"]

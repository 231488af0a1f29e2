"""An earlier home of these names, kept for the programs that import them from here."""

from quantdialect.api.program import Program

__all__ = ["Program"]

"""An earlier home of these names, kept for the programs that import them from here."""

from quantdialect.api.report import QuantizationCost, report

__all__ = ["QuantizationCost", "report"]

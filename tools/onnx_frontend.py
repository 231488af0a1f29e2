"""An earlier home of these names, kept for the programs that import them from here."""

from quantdialect.frontends.onnx import import_model

__all__ = ["import_model"]

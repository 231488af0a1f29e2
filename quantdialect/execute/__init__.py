"""Runs the standard dialects on NumPy or IREE. Nothing here is about quantization."""

__all__: list[str] = []

"""Runs the standard dialects on NumPy. Nothing here is about quantization."""

__all__: list[str] = []

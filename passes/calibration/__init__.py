"""Choosing where a float function is quantized, and with what types."""

__all__: list[str] = []

"""Compiles and runs lowered IR with IREE."""

__all__: list[str] = []

"""Readers of other formats. Each is optional, and none is imported until a file needs it."""

__all__: list[str] = []

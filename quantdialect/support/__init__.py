"""Diagnostics, element types, limits, files and optional extras. It imports nothing of ours."""

__all__: list[str] = []

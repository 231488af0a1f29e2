"""MLIR as other tools print it."""

__all__: list[str] = []

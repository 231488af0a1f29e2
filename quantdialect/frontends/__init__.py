"""Readers of MLIR text, of other producers' ops, and of the model files that `formats` lists."""

__all__: list[str] = []

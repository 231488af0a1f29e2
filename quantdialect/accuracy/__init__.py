"""Rewriting a quantized function so that each quantizer's cost can be measured alone."""

__all__: list[str] = []

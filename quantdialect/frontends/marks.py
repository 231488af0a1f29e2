"""What a frontend notes on a function's arguments and results, beyond their types."""

UNSIGNED_MARK = "onnx.unsigned"
"""Says how to read a signless integer."""

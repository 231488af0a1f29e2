"""TensorFlow's ops, as its MLIR dialects spell them."""

__all__: list[str] = []

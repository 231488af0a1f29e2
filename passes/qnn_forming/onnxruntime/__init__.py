"""The rewrites of ONNX Runtime's default session, replayed before forming."""

__all__: list[str] = []

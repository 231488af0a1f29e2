"""`quant-opt`, `quant-run`, the ONNX frontend and the xDSL plug-in."""

__all__: list[str] = []

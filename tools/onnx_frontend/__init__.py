"""ONNX models as `quant`, `linalg` and `tensor` ops."""

from quantdialect.tools.onnx_frontend.model import import_model

__all__ = ["import_model"]

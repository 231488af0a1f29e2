"""ONNX models as `quant`, `linalg` and `tensor` ops."""

from quantdialect.frontends.onnx.model import import_model

__all__ = ["import_model"]

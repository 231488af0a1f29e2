"""ONNX models as `quant`, `linalg` and `tensor` ops."""

from quantdialect.frontends.onnx.model import external_files, import_model, inputs_with_defaults

__all__ = ["external_files", "import_model", "inputs_with_defaults"]

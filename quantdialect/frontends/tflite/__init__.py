"""TFLite models as `qnn` ops on quantized types, or as `linalg` where they use floats."""

from quantdialect.frontends.tflite.model import import_model

__all__ = ["import_model"]

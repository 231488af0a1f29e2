"""ONNX Runtime's own domain of ops."""

from collections.abc import Mapping

from quantdialect.frontends.onnx.node import Converter


def microsoft_ops(converters: Mapping[str, Converter]) -> dict[str, Converter]:
    """The converters by their full names."""
    return {f"com.microsoft.{op}": converter for op, converter in converters.items()}

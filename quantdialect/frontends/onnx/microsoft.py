"""ONNX Runtime's own domain of ops, for which the `onnx` package has no schemas."""

from collections.abc import Mapping
from typing import Any, cast

from quantdialect.frontends.onnx.node import Converter, Node

# Any other attribute is an integer.
_KINDS = {"alpha": float, "auto_pad": str}
_LISTS = ("kernel_shape", "strides", "dilations", "pads")


def microsoft_ops(converters: Mapping[str, Converter]) -> dict[str, Converter]:
    """The converters by their full names, each behind a check of the node's attributes."""
    return {f"com.microsoft.{op}": _checked(converter) for op, converter in converters.items()}


def _checked(converter: Converter) -> Converter:
    def convert(node: Node):
        for name, value in node.attributes.items():
            kind, is_list = _KINDS.get(name, int), isinstance(value, list)
            items = cast(list[Any], value if is_list else [value])
            if is_list != (name in _LISTS) or not all(isinstance(item, kind) for item in items):
                expected = "a list of integers" if name in _LISTS else f"one {kind.__name__}"
                raise ValueError(f"its attribute {name!r} must be {expected}")
        return converter(node)

    return convert

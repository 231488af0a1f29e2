"""The QOperator form gives each tensor of codes a scale and a zero point, as inputs."""

import numpy as np
from onnx import TensorProto
from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of
from quantdialect.dialect import StorageCastOp
from quantdialect.dialect.types import StoredType
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.frontends.onnx.integers import check_codes
from quantdialect.frontends.onnx.node import Node
from quantdialect.frontends.onnx.quantization import storage_of_data_type
from quantdialect.frontends.onnx.tensors import Computed
from quantdialect.support.runtime_registry import ONNXRUNTIME


def runtime_of(node: Node) -> str:
    return node.runtime or ONNXRUNTIME


def optional_grid(node: Node, like: int, scale: int, axis: int | None = None) -> UniformType | None:
    """
    The type of codes like input `like`, by the inputs `scale` and `scale + 1`, which are single
    numbers or vectors along `axis`. None if no type can hold them.
    """
    check_codes(node, like, scale + 1)
    if not is_float_type(node.element(scale)):
        raise ValueError(f"its input {scale} is a scale, so it cannot be {node.element(scale)}")
    scales = node.constant(scale)
    zero_points = node.constant(scale + 1) if node.has(scale + 1) else np.array(0)
    if scales is None or zero_points is None or not ((scales > 0) & np.isfinite(scales)).all():
        return None
    scales, zero_points = np.broadcast_arrays(scales.squeeze(), zero_points.squeeze())
    if scales.ndim and (axis is None or node.shape(scale)[1:] or node.shape(scale + 1)[1:]):
        return None
    storage = storage_of_data_type(node.data_type(like))
    return uniform_type(storage, f32, scales, zero_points, axis if scales.ndim else None)


def known_grid(node: Node, like: int, scale: int) -> UniformType:
    if (grid := optional_grid(node, like, scale)) is None:
        raise ValueError(
            f"its inputs {scale} and {scale + 1} must be constants: one positive scale that is "
            "finite, and one zero point"
        )
    return grid


def typed(node: Node, number: int, grid: UniformType) -> SSAValue:
    cast = StorageCastOp(node.input(number), grid)
    cast.verify_()
    return node.emit.value(cast)


def codes_from(node: Node, op: Operation) -> Computed:
    """Adds a `qnn` op, and gives its result as bare codes."""
    op.verify_()
    quantized = node.emit.value(op)
    element = element_of(quantized.type)
    is_signed = isinstance(element, StoredType) and element.is_signed
    data_type = TensorProto.INT8 if is_signed else TensorProto.UINT8
    return Computed(node.emit.value(StorageCastOp(quantized)), data_type)

"""Weights that are 4-bit types in the IR, but bytes to the runtime that reads their model."""

from xdsl.dialects.builtin import ModuleOp

from quantdialect.analysis.constants import read_codes
from quantdialect.builder.editing import erase_unused
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import live_ops
from quantdialect.dialect import DequantizeCastOp, StorageCastOp
from quantdialect.dialect.onnx_nodes import NodeMark
from quantdialect.dialect.uniform import UniformType, with_storage
from quantdialect.params import Storage


def widen_clipped_weights(module: ModuleOp) -> None:
    """Gives them their 8 bits again, by which a runtime chooses its kernels."""
    for op in live_ops(module, DequantizeCastOp):
        mark, type = NodeMark.of(op), element_of(op.input.type)
        if mark is None or not mark.facts.get("is_clipped") or not isinstance(type, UniformType):
            continue
        if (codes := read_codes(narrow := op.input)) is not None:
            emit, wide = Emitter.before(op), with_storage(type, Storage.integer(8, type.is_signed))
            op.operands = [
                emit.value(StorageCastOp(emit.tensor_constant(codes, wide.storage_type), wide))
            ]
            erase_unused([narrow])

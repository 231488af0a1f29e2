"""A quantized module as a file that holds each number once."""

import io
import os
from typing import BinaryIO, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import all_ops
from quantdialect.dialect.uniform import UniformType
from quantdialect.execution.reading import Path
from quantdialect.frontends.mlir.packed_codes import pack_constants
from quantdialect.support.files import replacing
from quantdialect.support.limits import room_to_recurse
from quantdialect.text.writer import write_module

__all__: list[str] = []

_MOST_SCALES_INLINE = 16


def write_compactly(module: ModuleOp, file: BinaryIO) -> None:
    """Writes MLIR text with 4-bit codes packed, and with an alias for each long type."""
    with room_to_recurse():
        pack_constants(module := module.clone())
    aliases: dict[Attribute, str] = {}
    for op in all_ops(module):
        for type in map(element_of, op.result_types):
            if isinstance(type, UniformType) and type.held_scales.size > _MOST_SCALES_INLINE:
                aliases.setdefault(type, f"q{len(aliases)}")
    text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
    # The locations carry the layers' names to the report.
    write_module(module, text, debuginfo=True, aliases=aliases)
    text.detach()


def save_compactly(module: ModuleOp, path: Path) -> None:
    with replacing(os.fspath(path)) as file:
        write_compactly(module, cast(BinaryIO, file))

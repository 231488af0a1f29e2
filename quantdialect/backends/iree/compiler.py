"""Compiling with IREE in two stages, with its kernels made strict between them."""

import tempfile
from collections.abc import Iterator
from typing import IO, Any, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, DenseResourceAttr, ModuleOp, i1

from quantdialect.backends.iree.strict import make_strict
from quantdialect.backends.iree.target import IreeTarget
from quantdialect.backends.iree.tool import compile_file, iree_compile
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, is_static
from quantdialect.builder.values import defined_values
from quantdialect.support.diagnostics import op_name
from quantdialect.support.files import file_errors
from quantdialect.text.compact import Splat
from quantdialect.text.writer import print_module

_STAGE = "executable-targets"
_MAX_INLINE_BYTES = 1 << 14
_PIECE_BYTES = 1 << 20
_ALIGNMENT = (64).to_bytes(4, "little").hex()


class CompilerInput:
    """A module as text, with its large constants beside it. Only the last stage reads those."""

    def __init__(self, module: ModuleOp):
        """Takes the constants out of `module`."""
        self._names: dict[bytes, str] = {}
        for op in module.walk():
            if isinstance(op, arith.ConstantOp) and (data := _large_data(op)):
                name = self._names.setdefault(data, f"constant{len(self._names)}")
                type = cast(Any, op.result.type)
                op.properties["value"] = DenseResourceAttr.from_params(name, type)
        types = [value.type for op in module.walk() for value in defined_values(op)]
        self._has_dynamic_sizes = not all(map(is_static, types))
        self._has_floats = any(is_float_type(element_of(type)) for type in types)
        self._has_loops = any(op_name(op).startswith("linalg.") for op in module.walk())
        self._text = print_module(module)

    def parts(self) -> Iterator[bytes]:
        """Yields the text and the constants, from which the cache makes its key."""
        yield self._text.encode()
        yield from self._names

    def compile(self, target: IreeTarget) -> bytes:
        """The contents of a .vmfb file. This lets go of the constants, so it works only once."""
        flags = target.flags_for(self._has_dynamic_sizes, self._has_floats)
        stage = [f"--compile-to={_STAGE}", "--mlir-print-debuginfo=false"]
        # Verifying after each pass takes a third of the time. It catches IREE's slips in
        # generating loops, so it stays on if there are any to generate.
        stage.append(f"--verify={str(self._has_loops).lower()}")
        kernels = make_strict(iree_compile(["-", *flags, *stage], self._text), target)
        # A file without a name is gone however this process ends.
        with (
            file_errors("write in", tempfile.gettempdir()),
            tempfile.TemporaryFile("w+", encoding="utf-8") as source,
        ):
            source.write(kernels)
            self._write_constants(source)
            source.seek(0)
            return compile_file([*flags, f"--compile-from={_STAGE}", "--verify=false"], source)

    def _write_constants(self, file: IO[str]) -> None:
        file.write("\n{-# dialect_resources: { builtin: {")
        while self._names:
            data, name = self._names.popitem()
            file.write(f'\n{name}: "0x{_ALIGNMENT}')
            for start in range(0, len(data), _PIECE_BYTES):
                file.write(data[start : start + _PIECE_BYTES].hex())
            file.write('",' if self._names else '"')
        file.write("} } #-}\n")


def _large_data(op: arith.ConstantOp) -> bytes | None:
    # MLIR's versions disagree on whether i1 is bit-packed.
    if not isinstance(op.value, DenseIntOrFPElementsAttr) or element_of(op.result.type) == i1:
        return None
    if isinstance(op.value.data, Splat):
        return None
    data, size = op.value.data.data, op.value.get_element_type().compile_time_size
    # IREE fills a splat where it is used, and stores nothing.
    is_splat = data.startswith(memoryview(data)[size:])
    return data if len(data) > _MAX_INLINE_BYTES and not is_splat else None

"""Compiling with IREE in two stages, with its kernels made strict between them."""

import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    ModuleOp,
    StringAttr,
    i1,
)

from quantdialect.backends.iree.strict import make_strict
from quantdialect.backends.iree.target import Target
from quantdialect.backends.iree.tool import import_iree, iree_compile
from quantdialect.builder.shapes import element_of
from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.files import file_errors
from quantdialect.text.writer import print_module

_MAX_BYTES_AS_TEXT = 1024
_PLACE = "quantdialect.constant"
_STAGE = "executable-targets"


class CompilerInput:
    """A module as text, with its large constants beside it as bytes."""

    def __init__(self, module: ModuleOp):
        """Takes the constants out of `module`."""
        self._constants: dict[str, bytes] = {}
        for op in module.walk():
            if isinstance(op, arith.ConstantOp) and (data := _large_data(op)):
                name = f"constant{len(self._constants)}"
                self._constants[name] = data
                op.attributes[_PLACE] = StringAttr(name)
                op.properties["value"] = DenseResourceAttr.from_params(
                    name, cast(Any, op.result.type)
                )
        self._text = print_module(module)

    def parts(self) -> Iterator[bytes]:
        """All that it holds."""
        yield self._text.encode()
        yield from self._constants.values()

    def compile(self, target: Target) -> bytes:
        """The contents of a .vmfb file."""
        with file_errors("write in", tempfile.gettempdir()), tempfile.TemporaryDirectory() as name:
            source, kernels, result = (Path(name, stem) for stem in ("source", "kernels", "result"))
            self._write(source)
            stage = [f"--compile-to={_STAGE}", "--emit-mlir-bytecode"]
            iree_compile([str(source), *target.flags, *stage, "-o", str(kernels)])
            with _context() as ir:
                module = ir.Module.parseFile(str(kernels)).operation
                make_strict(module, target)
                _save(module, source)
            iree_compile(
                [str(source), *target.flags, f"--compile-from={_STAGE}", "-o", str(result)]
            )
            return result.read_bytes()

    def _write(self, path: Path) -> None:
        def fill(op: Any) -> Any:
            if _PLACE in op.attributes:
                data = np.frombuffer(self._constants[op.attributes[_PLACE].value], np.uint8)
                op.attributes["value"] = ir.DenseElementsAttr.get(data, type=op.result.type)
                del op.attributes[_PLACE]
            return ir.WalkResult.ADVANCE

        with _context() as ir:
            try:
                module = ir.Module.parse(self._text).operation
            except ir.MLIRError as error:
                cause = shorten(error.error_diagnostics[0].message, 300)
                raise QuantError(f"IREE cannot compile this function: {cause}") from None
            module.walk(fill)
            _save(module, path)


def _large_data(op: arith.ConstantOp) -> bytes | None:
    # MLIR's versions disagree on whether i1 is bit-packed.
    if not isinstance(op.value, DenseIntOrFPElementsAttr) or element_of(op.result.type) == i1:
        return None
    data, size = op.value.data.data, op.value.get_element_type().compile_time_size
    # IREE fills a splat where it is used, and stores nothing.
    is_splat = memoryview(data)[size:] == memoryview(data)[:-size]
    return data if len(data) > _MAX_BYTES_AS_TEXT and not is_splat else None


@contextmanager
def _context() -> Generator[Any]:
    """IREE's `ir` module, with a fresh context."""
    ir = import_iree("compiler.ir")
    with ir.Context() as context:
        context.enable_multithreading(False)
        yield ir


def _save(module: Any, path: Path) -> None:
    with path.open("wb") as file:
        module.write_bytecode(file)

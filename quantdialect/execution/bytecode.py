"""A lowered function as a .vmfb file, which also says how `Program` is to call it."""

import io
import json
import zipfile
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from quantdialect.backends.iree.engine import IreeFunction, IreeModule
from quantdialect.backends.iree.target import IreeTarget, find_target
from quantdialect.builder.shapes import Shape
from quantdialect.execution.reading import make_context, parse_source
from quantdialect.execution.signature import Signature
from quantdialect.execution.size_checks import size_steps, sizes_fit
from quantdialect.support.arrays import Array
from quantdialect.support.cache import Cache, key_of
from quantdialect.support.diagnostics import QuantError, Source
from quantdialect.support.limits import room_to_recurse
from quantdialect.support.placeholders import read_file
from quantdialect.text.writer import print_module

if TYPE_CHECKING:
    from quantdialect.execution.dry_run import ShapeCheck
    from quantdialect.execution.entry import Entry

_PIECE_BYTES = 1 << 20


class Compiled(NamedTuple):
    signature: Signature
    run: Callable[[Sequence[Array]], list[Array]]
    check_shapes: Callable[[tuple[Shape, ...]], None] | None
    """Raises a QuantError for dynamic sizes that `run` must not be given."""
    run_one: Callable[[Any], Array | None] | None = None
    """A whole call of a small function of one array, or None if the argument needs a look."""


def compile_bytecode(entry: "Entry", *, triple: str | None = None, cpu: str | None = None) -> bytes:
    """Compiles a lowered entry for the host, or for an LLVM target triple and processor."""
    return bytecode_for(entry, find_target("cpu", triple, cpu), Cache.of_user())


def bytecode_for(entry: "Entry", target: IreeTarget, cache: Cache | None = None) -> bytes:
    # Imported here, so that loading a compiled module does not pay for the compiler.
    from quantdialect.backends.iree.compiler import CompilerInput
    from quantdialect.backends.iree.input import iree_module
    from quantdialect.execution.dry_run import without_weights

    signature = entry.signature
    described: dict[str, Any] = {"signature": signature.to_json(), "needs": target.requirements}
    with room_to_recurse():
        if not signature.is_static:
            described["outline"] = print_module(without_weights(entry.module.clone()))
            if len((body := entry.function.body).blocks) == 1:
                described["size_steps"] = size_steps(body.block)
        source = CompilerInput(
            iree_module([*entry.functions.values()], target, json.dumps(described))
        )
    if cache is None:
        return source.compile(target)
    key = key_of([target.identity, *source.parts()])
    if (bytecode := cache.get(key)) is None:
        cache.put(key, bytecode := source.compile(target))
    return bytecode


def read_bytecode(path: str) -> bytes:
    """A .vmfb is a ZIP archive with a CRC-32 for each part, which IREE itself does not check."""
    bytecode = read_file(path)
    try:
        with zipfile.ZipFile(io.BytesIO(bytecode)) as archive:
            for member in archive.infolist():
                with archive.open(member) as part:
                    while part.read(_PIECE_BYTES):
                        pass
    # A damaged header fails in whichever way its field leads to: as a password, a codec, a seek.
    except Exception:
        raise QuantError(
            "cannot load this module: it is damaged, or is no .vmfb; copy or compile it again"
        ) from None
    return bytecode


def load_bytecode(
    bytecode: bytes, device: str = "cpu", threads: int | None = None, sketch: ModuleOp | None = None
) -> Compiled:
    """Loads a module. With a `sketch` of its source, errors have positions in the user's text."""
    module = IreeModule(bytecode)
    if module.description is None:
        raise QuantError("this module was not written by quant-compile; try iree-run-module")
    described = json.loads(module.description)
    offered = find_target(device).requirements
    if missing := [need for need in described["needs"] if need not in offered]:
        raise QuantError(f"this module is for another processor: it needs {', '.join(missing)}")
    signature = Signature.from_json(described["signature"])
    dtypes = signature.argument_dtypes, signature.result_dtypes
    function = IreeFunction(module, *dtypes, device, threads)
    if module.small_entry and signature.is_static:
        run_one = function.call_one if signature.is_one_plain_array_to_another else None
        return Compiled(signature, function.call_small, None, run_one)
    if signature.is_static:
        return Compiled(signature, function, None)

    @lru_cache(maxsize=1)
    def dry_run() -> "ShapeCheck | None":
        from quantdialect.execution.dry_run import shape_check

        outline = Source("<compiled>", described["outline"])
        return shape_check(sketch or parse_source(make_context(True), outline))

    @lru_cache(maxsize=256)
    def check_shapes(shapes: tuple[Shape, ...]) -> None:
        """A dry run takes longer than a real one, so it is only for what formulas do not pass."""
        steps = described.get("size_steps")
        if (steps is None or not sizes_fit(steps, shapes)) and (check := dry_run()):
            check(shapes)

    return Compiled(signature, function, check_shapes)

"""A function, lowered and compiled once, to be called on NumPy arrays."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from quantdialect.api.arguments import from_engine
from quantdialect.api.entry import Entry
from quantdialect.api.loading import Path
from quantdialect.backends.iree.engine import IreeFunction
from quantdialect.backends.numpy.interpreter import Interpreter, UnsupportedOpError
from quantdialect.builder.shapes import DYNAMIC, element_of, is_unranked, shape_of
from quantdialect.frontends.marks import Shapes
from quantdialect.support.diagnostics import QuantError
from quantdialect.support.elements import Array, dtype_of
from quantdialect.support.limits import room_to_recurse

__all__ = ["Program"]

ENGINES = ("numpy", "iree")


class Program:
    def __init__(
        self,
        source: ModuleOp | Path,
        function: str | None = None,
        *,
        engine: Literal["numpy", "iree"] = "numpy",
        fuse: bool = False,
        device: Literal["cpu", "cuda", "vulkan"] = "cpu",
        threads: int | None = None,
        runtime: str | None = None,
        rounding: str | None = None,
        shapes: Shapes | None = None,
    ):
        """
        `source` is a module, which is left as it is, or the path of an MLIR or ONNX file.
        `function` defaults to `main`, or to the only public one. `fuse` runs `fuse-quant-ops`.
        `device` and `threads` are for the IREE engine, which by default uses every core.
        """
        if engine not in ENGINES:
            raise QuantError(f"unknown engine '{engine}'; the engines are {' and '.join(ENGINES)}")
        if engine != "iree" and device != "cpu":
            raise QuantError(f"only the iree engine runs on a {device} device")
        if threads is not None and threads < 1:
            raise QuantError(f"the number of threads must be at least 1, not {threads}")
        self._run: Callable[[Sequence[Array]], list[Array]]
        with room_to_recurse():
            self._entry = entry = Entry(source, function, runtime=runtime, shapes=shapes)
            entry.lower(fuse, rounding)
            if engine == "numpy":
                self._run = partial(Interpreter(entry.functions).call, entry.function.body)
            else:
                compiled = IreeFunction(entry.function, entry.functions, device, threads)
                self._run = _with_shape_check(entry, compiled)

    @property
    def argument_types(self) -> tuple[Attribute, ...]:
        """After lowering, where a quantized argument is its codes."""
        return self._entry.function.function_type.inputs.data

    @property
    def result_types(self) -> tuple[Attribute, ...]:
        return self._entry.function.function_type.outputs.data

    def __call__(self, *arguments: Any) -> Any:
        """The result as an array, or a tuple of them if there is not exactly one."""
        results = self.run(arguments)
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, arguments: Sequence[Any]) -> list[Array]:
        """The results, always as a list."""
        arrays = self._entry.checked_arguments(arguments)
        results = zip(self._run(arrays), self.result_types, self._entry.unsigned, strict=True)
        return [
            _owned(from_engine(array, element_of(type), is_unsigned), arrays)
            for array, type, is_unsigned in results
        ]


def _owned(result: Array, arguments: Sequence[Array]) -> Array:
    """An engine may return a constant, a broadcast or an argument itself."""
    is_shared = any(np.may_share_memory(result, argument) for argument in arguments)
    return np.array(result) if is_shared or not result.flags.writeable else result


def _with_shape_check(
    entry: Entry, compiled: IreeFunction
) -> Callable[[Sequence[Array]], list[Array]]:
    """Compiled code trusts that dynamic sizes agree, so each new set of shapes gets a dry run."""
    types = entry.function.function_type.inputs.data
    is_static = not any(is_unranked(type) or DYNAMIC in shape_of(type) for type in types)
    # A dry run computes no values, so a loop that waits for one would not end.
    if is_static or any(isinstance(op, scf.WhileOp) or op.successors for op in entry.module.walk()):
        return compiled
    interpreter = Interpreter(entry.functions, shapes_only=True)

    @lru_cache(maxsize=256)
    def check(*shapes: tuple[int, ...]) -> None:
        blanks = [np.zeros((), dtype_of(element_of(type))) for type in types]
        with suppress(UnsupportedOpError):
            interpreter.call(entry.function.body, list(map(np.broadcast_to, blanks, shapes)))

    def run(arrays: Sequence[Array]) -> list[Array]:
        check(*(array.shape for array in arrays))
        return compiled(arrays)

    return run

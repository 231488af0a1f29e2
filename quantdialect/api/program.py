"""A function, lowered and compiled once, to be called on NumPy arrays."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from quantdialect.execution.bytecode import Compiled, read_bytecode
from quantdialect.execution.engines import ENGINES, Engine, lowered
from quantdialect.execution.options import Options
from quantdialect.execution.reading import Path
from quantdialect.execution.signature import Signature, bind
from quantdialect.execution.specializations import Specializations
from quantdialect.execution.stream import Stream
from quantdialect.frontends.formats import model_format
from quantdialect.frontends.marks import Shapes, unaliased
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError

__all__ = ["Program"]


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
        approximate: bool = False,
        rounding: str | None = None,
        shapes: Shapes | None = None,
        cache: bool = True,
        externals: Mapping[str, Callable[..., Any]] | None = None,
    ):
        """
        Reads and compiles a function. `source` is a module, which is left as it is, or the path of
        MLIR, a model or a .vmfb. `function` defaults to `main`, or to the only public one. `fuse`
        runs `fuse-quant-ops`, and `runtime` does so with that runtime's bits. A layer that cannot
        have them is an error, or with `approximate` a warning. `rounding` is the mode of the ops
        that name none. `shapes` fixes the sizes of named inputs. `device`, `threads` and `cache`
        are for the IREE engine, which by default uses every core, or one for a small model.
        `externals` has a callable for each function that is only declared, and for each TFLite
        custom op, on the NumPy engine.
        """
        path = "" if isinstance(source, ModuleOp) else os.fspath(source)
        if is_bytecode(path) and engine in ENGINES:
            engine = "iree"
        runner = Engine(engine, device, threads, cache, dict(externals or {}))
        options = Options(function, shapes, runtime, approximate, rounding, fuse)
        self._versions: Specializations | None = None
        self._latest: Compiled | None
        if format := model_format(path):
            versions = Specializations(path, format, runner, options)
            self._signature, self._latest = versions.signature, versions.only
            self._versions = None if versions.only else versions
        elif is_bytecode(path):
            self._latest = _saved(path, runner, options)
            self._signature = self._latest.signature
        else:
            self._latest = runner.compiled(lowered(source, options))
            self._signature = self._latest.signature
        self._stream = Stream(self._signature.initial_state)
        only = None if self._versions else self._latest
        self._run_one = only.run_one if only else None

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(self._signature.input_names)

    @property
    def input_aliases(self) -> Mapping[str, str]:
        """Maps the names in a TFLite signature, which calls also take, to `input_names`."""
        return self._signature.input_aliases

    @property
    def argument_types(self) -> tuple[Attribute, ...]:
        """The arguments' types after lowering, where a quantized one is its codes."""
        return self._signature.type.inputs.data

    @property
    def result_names(self) -> tuple[str, ...]:
        """Empty if the producer gave none."""
        return tuple(self._with_results().result_names)

    @property
    def result_aliases(self) -> Mapping[str, str]:
        """Maps the names in a TFLite signature to `result_names`."""
        return self._with_results().result_aliases

    @property
    def result_types(self) -> tuple[Attribute, ...]:
        """The results' types. A model that needs fixed sizes gives those of the latest call."""
        return self._with_results().type.outputs.data

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """The result as an array, or a tuple of them if there is not exactly one."""
        if named:
            named = unaliased(named, self.input_aliases)
            for name in self.input_names[: len(arguments)]:
                if name in named:
                    raise QuantError(f"input '{name}' is given both by position and by name")
        elif self._run_one and len(arguments) == 1:
            result = self._run_one(arguments[0])
            if result is not None:
                return result
        results = self.run(bind(self.input_names, arguments, named) if named else arguments)
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, arguments: Sequence[Any] | Mapping[str, Any]) -> list[Array]:
        """The results, always as a list."""
        if isinstance(arguments, Mapping):
            arguments = bind(self.input_names, (), arguments, self.input_aliases)
        arrays = self._signature.to_engine(arguments)
        version = self._latest
        if self._versions:
            self._latest = version = self._versions.for_shapes(_shapes_of(arrays))
        assert version is not None
        if version.check_shapes:
            version.check_shapes(_shapes_of([*arrays, *self._stream.values]))
        return version.signature.from_engine(self._stream.call(version.run, arrays), arrays)

    def reset(self) -> None:
        """Puts the model's state, if it has any, back to its initial values."""
        self._stream.reset()

    def _with_results(self) -> Signature:
        if not self._versions or not (cause := self._versions.needs_fixed_sizes):
            return self._signature
        if self._latest is None:
            raise QuantError(f"the results are not known before a call: {cause}")
        return self._latest.signature


def is_bytecode(path: str) -> bool:
    return path.lower().endswith(".vmfb")


def _shapes_of(arrays: Sequence[Array]) -> tuple[tuple[int, ...], ...]:
    return tuple(array.shape for array in arrays)


def _saved(path: str, engine: Engine, options: Options) -> Compiled:
    if options.runtime or options.rounding or options.shapes:
        raise QuantError("a .vmfb is compiled already, so it takes no runtime, rounding or shape")
    compiled = engine.loaded(read_bytecode(path))
    name = compiled.signature.name
    if (options.function or name).removeprefix("@") not in (name, "main"):
        raise QuantError(f"there is no function @{options.function}; this module has only @{name}")
    return compiled

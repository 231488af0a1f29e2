"""From a source to a function that is ready to run on one of the engines."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from quantdialect.backends.iree.engine import open_device
from quantdialect.backends.iree.target import IreeTarget, check_device, find_target
from quantdialect.execution.bytecode import Compiled, bytecode_for, load_bytecode
from quantdialect.execution.options import Options
from quantdialect.execution.reading import Path
from quantdialect.support.arrays import Array
from quantdialect.support.cache import Cache
from quantdialect.support.diagnostics import QuantError
from quantdialect.support.limits import room_to_recurse

if TYPE_CHECKING:
    from quantdialect.execution.entry import Entry
    from quantdialect.execution.externals import Externals

ENGINES = ("numpy", "iree")
_MAX_THREADS = 1024


def lowered(source: ModuleOp | Path, options: Options) -> "Entry":
    # Imported here, so that a function from the cache does not pay for the passes.
    from quantdialect.execution.entry import Entry

    with room_to_recurse():
        entry = Entry(source, options)
        entry.lower()
    return entry


@dataclass(frozen=True)
class Engine:
    """The engine that runs a lowered function, with its device, threads and cache."""

    name: str
    device: str
    threads: int | None
    use_cache: bool
    externals: "Externals" = field(default_factory=dict[str, Any])

    def __post_init__(self) -> None:
        if self.name not in ENGINES:
            known = " and ".join(ENGINES)
            raise QuantError(f"unknown engine '{self.name}'; the engines are {known}")
        if self.name != "iree" and self.device != "cpu":
            raise QuantError(f"only the iree engine runs on a {self.device} device")
        if self.threads is not None and not 1 <= self.threads <= _MAX_THREADS:
            limits = f"at least 1 and at most {_MAX_THREADS}"
            raise QuantError(f"the number of threads must be {limits}, not {self.threads}")
        check_device(self.device)

    @property
    def target(self) -> IreeTarget:
        # Without the device, compiling would be time lost.
        open_device(self.device, self.threads)
        return find_target(self.device)

    @property
    def cache(self) -> Cache | None:
        return Cache.of_user() if self.use_cache and self.name == "iree" else None

    def prefers_fixed_sizes(self, entry: "Entry") -> bool:
        """Whether IREE's own code does much of it, which is far faster for fixed sizes."""
        if self.name != "iree" or entry.signature.is_static:
            return False
        from quantdialect.backends.iree.kernels.planner import gets_kernels
        from quantdialect.backends.iree.kernels.processors import processor_with

        return not (processor_with(self.target.features) and gets_kernels(entry.function))

    def compiled(self, entry: "Entry") -> Compiled:
        if self.name == "iree":
            return self.loaded(self.bytecode(entry, self.cache), entry)
        from quantdialect.execution.externals import external_calls
        from quantdialect.interpreter.engine import Interpreter

        calls = external_calls(entry.module, entry.declarations, self.externals)
        # This engine checks sizes as it goes.
        run = partial(Interpreter(entry.functions, observers=calls).call, entry.function.body)
        return Compiled(entry.signature, run, None)

    def bytecode(self, entry: "Entry", cache: Cache | None) -> bytes:
        bytecode = bytecode_for(entry, self.target, cache)
        if self.device != "cpu":
            from quantdialect.backends.iree.device_check import check_arithmetic

            check_arithmetic(entry.module, self._run_unchecked)
        return bytecode

    def _run_unchecked(self, module: ModuleOp, arguments: Sequence[Array]) -> list[Array]:
        from quantdialect.execution.entry import Entry

        bytecode = bytecode_for(Entry(module), self.target, self.cache)
        return self.loaded(bytecode).run(arguments)

    def loaded(self, bytecode: bytes, entry: "Entry | None" = None) -> Compiled:
        """Loads bytecode. `entry` loses its weights, since loading makes one more copy of them."""
        if entry is None:
            return load_bytecode(bytecode, self.device, self.threads)
        from quantdialect.execution.dry_run import without_weights

        return load_bytecode(bytecode, self.device, self.threads, without_weights(entry.module))

"""Whose arithmetic a `qnn` op means: one module for each runtime."""

from functools import cache

from quantdialect.params.rounding import Kernel
from quantdialect.semantics.runtimes.arithmetic import Arithmetic
from quantdialect.semantics.runtimes.own import OwnArithmetic
from quantdialect.semantics.runtimes.runtime import Runtime
from quantdialect.semantics.runtimes.stablehlo import Stablehlo
from quantdialect.support.diagnostics import QuantError
from quantdialect.support.runtime_registry import runtime_entry

__all__: list[str] = []


@cache
def runtime_named(name: str) -> Runtime:
    """Loads a runtime, which is built in or a plug-in's. Raises ValueError for an unknown name."""
    entry = runtime_entry(name)
    failure = f"cannot load the runtime '{name}' from {entry.value}"
    try:
        kind = entry.load()
    # A plug-in's module may fail in any way, and that is no fault of the user's model.
    except Exception as error:
        raise QuantError(f"{failure}: {type(error).__name__}: {error}") from error
    if not (isinstance(kind, type) and issubclass(kind, Runtime)):
        raise QuantError(f"{failure}: it is no subclass of quantdialect.runtimes.Runtime")
    if getattr(kind, "name", None) != name:
        raise QuantError(f"{failure}: its class must set name = {name!r}")
    return kind()


def arithmetic_named(name: str | None) -> Arithmetic:
    """Gives the arithmetic that an op's `runtime` stands for. None is our own."""
    if name is None:
        return OwnArithmetic()
    return Stablehlo() if name == Kernel.STABLEHLO else runtime_named(name)

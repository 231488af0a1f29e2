"""What the IR says about whose bits it gives, beyond the `runtime` of each `qnn` op."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from quantdialect.support.diagnostics import blame
from quantdialect.support.runtime_registry import checked_runtime

OWN = "own"
"""Stands for our own arithmetic among the names of runtimes."""

_RUNTIME, _APPROXIMATE, _FIXED_BY = "numerics.runtime", "numerics.approximate", "numerics.fixed_by"
_INEXACT = "numerics.inexact"
_OTHERS = "others"
"""In that mark, stands for every runtime that it does not list."""


@dataclass(frozen=True)
class Binding:
    """The attributes of a module that tie it to a runtime."""

    runtime: str | None = None
    approximate: bool = False
    """Whether the layers that cannot have the runtime's bits are accepted."""
    fixed_by: frozenset[str] = frozenset()
    """The runtimes that it has been formed for."""

    @staticmethod
    def of(module: Operation) -> "Binding":
        runtime = module.attributes.get(_RUNTIME)
        fixed_by = module.attributes.get(_FIXED_BY, ArrayAttr[StringAttr]([]))
        with blame(module, f"has a bad '{_RUNTIME}' or '{_FIXED_BY}'"):
            if not (
                isinstance(runtime, StringAttr | None) and isa(fixed_by, ArrayAttr[StringAttr])
            ):
                raise ValueError("they are a string and a list of strings")
            return Binding(
                None if runtime is None else checked_runtime(runtime.data),
                _APPROXIMATE in module.attributes,
                frozenset(name.data for name in fixed_by),
            )

    @property
    def needs_forming(self) -> bool:
        """Whether lowering the module as it is would miss its runtime's bits."""
        return self.runtime is not None and self.runtime not in self.fixed_by

    def store(self, module: Operation) -> None:
        names = [StringAttr(str(name)) for name in sorted(self.fixed_by)]
        attributes: dict[str, Attribute | None] = {
            _RUNTIME: None if self.runtime is None else StringAttr(self.runtime),
            _APPROXIMATE: UnitAttr() if self.approximate else None,
            _FIXED_BY: ArrayAttr(names) if names else None,
        }
        for name, value in attributes.items():
            if value is None:
                module.attributes.pop(name, None)
            else:
                module.attributes[name] = value


def mark_arithmetic(op: Operation, name: str) -> None:
    """Notes whose bits a table or a loop gives, since it has no `runtime` to say so."""
    op.attributes[_FIXED_BY] = StringAttr(str(name))


def marked_arithmetic(op: Operation) -> str | None:
    mark = op.attributes.get(_FIXED_BY)
    return mark.data if isinstance(mark, StringAttr) else None


def mark_inexact(op: Operation, cause: str, *runtimes: str) -> None:
    """
    Notes that `op` does not give the bits of `runtimes`, so that naming one of them is refused.
    `cause` is a clause, such as "it has no uint8 CONV_2D".
    """
    causes = {runtime: StringAttr(cause) for runtime in runtimes}
    op.attributes[_INEXACT] = DictionaryAttr(causes | _causes(op))


def mark_exact_only(op: Operation, cause: str, *runtimes: str) -> None:
    """Notes that `op` gives the bits of `runtimes` alone, whichever others are added later."""
    causes = {**dict.fromkeys(runtimes, UnitAttr()), _OTHERS: StringAttr(cause)}
    op.attributes[_INEXACT] = DictionaryAttr(causes | _causes(op))


def inexact_cause(op: Operation, runtime: str, *models: str) -> str | None:
    """
    Says why `op` does not give the bits of `runtime`, if it is marked. What is marked for one of
    `models`, the runtimes that it takes after, holds for it too.
    """
    causes = _causes(op)
    names = (runtime,) if runtime in causes else (*models, _OTHERS)
    found = (causes.get(name) for name in names)
    return next((cause.data for cause in found if isinstance(cause, StringAttr)), None)


def _causes(op: Operation) -> dict[str, Attribute]:
    mark = op.attributes.get(_INEXACT)
    return dict(mark.data) if isinstance(mark, DictionaryAttr) else {}

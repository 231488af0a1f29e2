"""Which ops, types and attributes may be read without their dialect."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.context import Context
from xdsl.ir import Attribute, Operation, TypeAttribute

_Found = TypeVar("_Found")


@dataclass
class SelectiveContext(Context):
    """A context that overrides `allow_unregistered` for some dialects."""

    opaque_dialects: frozenset[str] = frozenset()
    """Anything in these is read as unregistered."""

    closed_dialects: frozenset[str] = frozenset()
    """An unknown name in these is a mistake."""

    def get_optional_op(
        self, name: str, *, dialect_stack: Sequence[str] = ()
    ) -> type[Operation] | None:
        find = super().get_optional_op
        return self._look_up(name, lambda: find(name, dialect_stack=dialect_stack))

    def get_optional_type(self, name: str) -> type[TypeAttribute] | None:
        find = super().get_optional_type
        return self._look_up(name, lambda: find(name))

    def get_optional_attr(self, name: str) -> type[Attribute] | None:
        find = super().get_optional_attr
        return self._look_up(name, lambda: find(name))

    def _look_up(self, name: str, find: Callable[[], _Found]) -> _Found:
        dialect, _, _ = name.partition(".")
        before = self.allow_unregistered
        self.allow_unregistered = dialect in self.opaque_dialects or (
            before and dialect not in self.closed_dialects
        )
        try:
            return find()
        finally:
            self.allow_unregistered = before

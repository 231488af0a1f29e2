"""Errors and warnings that know where they come from."""

import copy
import re
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    LocationAttr,
    NameLoc,
    UnregisteredOp,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import DiagnosticException

_EXCERPT_WIDTH = 160
_MESSAGE_WIDTH = 600


@dataclass(frozen=True)
class Source:
    """The text of a file, or of the part of it that starts at `first_line`."""

    name: str
    text: str
    first_line: int = 1


@dataclass(frozen=True)
class Position:
    source: Source
    offset: int

    @property
    def line(self) -> int:
        return self.source.first_line + self.source.text.count("\n", 0, self.offset)

    @property
    def column(self) -> int:
        return self.offset - self.source.text.rfind("\n", 0, self.offset)

    def excerpt(self) -> str:
        """The part of the line around this position, with a caret under it."""
        text = self.source.text
        line_start = self.offset - self.column + 1
        start = max(line_start, self.offset - _EXCERPT_WIDTH // 2)
        shown, *_ = text[start : start + _EXCERPT_WIDTH + 1].split("\n", 1)
        before = "..." if start > line_start else ""
        after = "..." if len(shown) > _EXCERPT_WIDTH else ""
        caret = " " * (len(before) + self.offset - start) + "^"
        return f"{before}{printable(shown[:_EXCERPT_WIDTH])}{after}\n{caret}"

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


class Diagnostic(Exception):
    severity: str

    def __init__(self, message: str, where: Operation | LocationAttr | Position | None = None):
        super().__init__(message)
        self.message = message
        self.where = where.location if isinstance(where, Operation) else where

    @property
    def position(self) -> Position | None:
        """The place in the text that was read, if there was one."""
        if isinstance(self.where, Position):
            return self.where
        return getattr(self.where, "read_at", None)

    def render(self, default_place: str) -> str:
        """Spells `place: severity: message`, and the source line if it is known."""
        headline = f"{self._place() or default_place}: {self.severity}: {self.message}"
        lines = [printable(line) for line in headline.split("\n")]
        return "\n".join([*lines, self.position.excerpt()] if self.position else lines)

    def _place(self) -> str | None:
        if isinstance(self.where, Position | None):
            return self.where and str(self.where)
        return describe_location(self.where)

    def __str__(self) -> str:
        place = self._place()
        return f"{place}: {self.message}" if place else self.message


class QuantError(Diagnostic, DiagnosticException):
    """Input that cannot be read, transformed or run."""

    severity = "error"
    others: Sequence["QuantError"] = ()
    """Further errors that were found together with this one."""


class QuantWarning(Diagnostic, UserWarning):
    """Input that is legal but probably not what its author wanted."""

    severity = "warning"
    made: ClassVar[int] = 0
    """How many there have been, whatever the filters did with them."""

    def __init__(self, message: str, where: Operation | LocationAttr | Position | None = None):
        super().__init__(message, where)
        QuantWarning.made += 1


def op_name(op: Operation) -> str:
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name


def op_error(op: Operation, message: str) -> QuantError:
    return QuantError(_about(op, message), op)


def warn(op: Operation, message: str) -> None:
    warnings.warn(QuantWarning(_about(op, message), op), stacklevel=2)


def _about(op: Operation, message: str) -> str:
    name = location_name(op.location)
    return (
        f"'{op_name(op)}' {f'({printable(shorten(name, 100))}) ' if name else ''}{shorten(message)}"
    )


@contextmanager
def blame(op: Operation, what_failed: str) -> Generator[None]:
    """Turns a complaint about numbers or types into an error at `op`."""
    try:
        yield
    except QuantError:
        raise
    except (ValueError, DiagnosticException) as error:
        raise op_error(op, f"{what_failed}: {error}") from None


def with_position(location: LocationAttr, position: Position) -> LocationAttr:
    """An equal location that also remembers where it was read, as will the ops that inherit it."""
    marked = copy.copy(location)
    object.__setattr__(marked, "read_at", position)
    return marked


def describe_location(location: LocationAttr) -> str | None:
    """Spells a location as `file:line:col`, if that is known."""
    if position := getattr(location, "read_at", None):
        return str(position)
    for part in _parts(location):
        if isinstance(part, FileLineColLoc):
            return f"{part.filename.data}:{part.line.data}:{part.column.data}"
    return None


def location_name(location: LocationAttr) -> str | None:
    """The name that a producer gave to an op. TensorFlow puts the op's kind first, as `Kind:`."""
    names = [part.desc.data for part in _parts(location) if isinstance(part, NameLoc)]
    return next((name for name in names if not name.endswith(":")), names[0] if names else None)


def _parts(location: Attribute) -> Iterator[Attribute]:
    yield location
    match location:
        case NameLoc():
            yield from _parts(location.location)
        case CallSiteLoc():
            yield from _parts(location.callee)
        case FusedLoc():
            for part in cast(ArrayAttr[Attribute], location.locations):
                yield from _parts(part)
        case _:
            pass


def shorten(message: str, width: int = _MESSAGE_WIDTH) -> str:
    """Cuts long lists of scales, and then the message itself, to a readable size."""
    message = re.sub(r"(\{[^{}]{40})[^{}]{20,}+\}", r"\1...}", message)
    if len(message) <= width:
        return message
    return f"{message[: width * 2 // 3]} ... {message[-width // 3 :]}"


def printable(text: str) -> str:
    """Replaces the characters that a terminal would act on, and keeps the length."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)

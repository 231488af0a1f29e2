"""Custom syntax that only MLIR's own parser knows. It prints the generic form for us to read."""

import re
from itertools import accumulate, takewhile
from operator import eq

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FileLineColLoc, ModuleOp, StringAttr

from quantdialect.frontends.mlir.op_repairs import repair
from quantdialect.frontends.stablehlo.iree_opt import run_iree_opt
from quantdialect.support.diagnostics import Position, QuantError, Source, shorten, with_position
from quantdialect.support.limits import MAX_ALIAS_GROWTH, room_to_recurse
from quantdialect.text.reader import read_module

_PURPOSE = "reading this syntax"
_STRING_OR_COMMENT = r'"(?:[^"\\\n]++|\\.)*+"|//.*+'
_LOCATION_START = re.compile(rf"{_STRING_OR_COMMENT}|(?P<start>(?<![\w.$%@#!])loc\s*+\()")
_PARENTHESIS = re.compile(rf"{_STRING_OR_COMMENT}|[()]")
_ALIAS = re.compile(r"^[ \t]*+([#!][\w$.-]++)\s*+=(.*+)", re.MULTILINE)
_ALIAS_USE = re.compile(r"[#!][\w$.-]++")
_PRINTED_POSITION = re.compile(r'loc\("<stdin>":(\d+):(\d+)\)$')
_VALUE_NAME = re.compile(r"%([A-Za-z_][\w$.-]*)")
_MHLO = re.compile(rf"{_STRING_OR_COMMENT}|(?P<op>(?<![\w.$%@#!])mhlo\.(?=\w++\s*+[^\s=,}}]))")
_OWN_OP = re.compile(
    rf"{_STRING_OR_COMMENT}|(?<![\w.$%@#!])(?P<name>(?:quant|qnn)\.\w++)(?P<operands>[^{{:=]*+)"
    r"(?P<attributes>\{[^{}]*+\}\s*+)?:(?P<types>(?:(?!//|\bloc\().)*+)"
)
# IREE has dialects of these names, with other ops.
_DISGUISES = {'"quant.': '"qu_nt.', '"check.': '"ch_ck.'}


def read_custom_syntax(ctx: Context, source: Source) -> ModuleOp:
    """Has MLIR's parser read the text. Every op and error keeps its position in `source`."""
    _check_alias_growth(source)
    text = _for_iree(source.text)
    lines = _Lines(source, text)

    # MLIR tells where an op is in the file only if the op has no location of its own.
    flags = "--mlir-print-local-scope", "--mlir-elide-elementsattrs-if-larger=0"
    placed = _generic_form(_without_locations(text), lines, *flags)
    found = map(_PRINTED_POSITION.search, _op_ends(placed))
    positions = [lines.position(*(map(int, at.groups()) if at else (1, 1))) for at in found]

    generic = _generic_form(text, lines)
    for name, disguise in _DISGUISES.items():
        generic = generic.replace(disguise, name)
    try:
        module = read_module(ctx, Source(source.name, generic), repair)
    except QuantError as error:
        finished = generic[: generic.rfind("\n", 0, error.position.offset if error.position else 0)]
        place = positions[min(len(_op_ends(finished)), len(positions) - 1)]
        raise QuantError(error.message, place) from None
    with room_to_recurse():
        _restore_positions(module, positions, lines)
    return module


def _for_iree(text: str) -> str:
    """The same ops on the same lines, with those that IREE lacks in a form that it takes."""
    if "mhlo." in text:
        text = _MHLO.sub(lambda match: "stablehlo." if match["op"] else match[0], text)
    text = _OWN_OP.sub(lambda match: _as_generic(match) if match["name"] else match[0], text)
    for name, disguise in _DISGUISES.items():
        text = text.replace(name, disguise)
    return text


def _as_generic(op: re.Match[str]) -> str:
    """The types of our ops are written `(A, B) -> C`, `A to B`, or `A` for both."""
    types = op["types"]
    if "->" not in types:
        operand, _, result = types.partition(" to ")
        types = f"({operand}) -> {result or operand}"
    return f'"{op["name"]}"({op["operands"]}){op["attributes"] or ""}:{types}'


class _Lines:
    """Maps MLIR's lines and columns in `rewritten`, which count bytes, to positions in a source."""

    def __init__(self, source: Source, rewritten: str):
        self.source = source
        self._rewritten = rewritten.split("\n")
        self._lines = source.text.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]

    def position(self, line: int, column: int) -> Position:
        number = min(max(line, 1), len(self._lines)) - 1
        text, seen, before = self._lines[number], self._rewritten[number], max(column - 1, 0)
        if not seen.isascii():
            before = len(seen.encode(errors="replace")[:before].decode(errors="ignore"))
        if not text.startswith(seen[:before]):
            # Past our last change the line is the user's again. Before that, we point at the op.
            rest, unchanged = seen[before:], sum(takewhile(bool, map(eq, text, seen)))
            before = len(text) - len(rest) if text.endswith(rest) else unchanged
        return Position(self.source, self._starts[number] + min(before, len(text)))


def _generic_form(text: str, lines: _Lines, *flags: str) -> str:
    generic, failures = run_iree_opt(text, _PURPOSE, "--mlir-print-debuginfo", *flags)
    if failures:
        line, column, message = failures[0]
        raise QuantError(shorten(message), lines.position(line, column))
    return generic


def _op_ends(generic: str) -> list[str]:
    """The last line of each op, which ends in its location. Inner ops come first."""
    return [line for line in generic.split("\n") if line.endswith(")") and line[0] not in "#!"]


def _restore_positions(module: ModuleOp, positions: list[Position], lines: _Lines) -> None:
    source = lines.source
    name = StringAttr(source.name.encode(errors="replace").decode())
    for op, position in zip(module.walk(region_first=True), positions, strict=True):
        location = op.location
        if isinstance(location, FileLineColLoc) and location.filename.data == "<stdin>":
            line = type(location.line)(max(location.line.data, 1) + source.first_line - 1)
            location = FileLineColLoc(name, line, location.column)
        op.location = with_position(location, position)
        # Inputs are known by their names, which MLIR does not keep.
        for argument in op.args if isinstance(op, func.FuncOp) and op.body.blocks else ():
            if (
                isinstance(at := argument.location, FileLineColLoc)
                and at.filename.data == "<stdin>"
            ):
                start = lines.position(at.line.data, at.column.data).offset
                written = _VALUE_NAME.match(source.text, start)
                argument.name_hint = written and written[1]
                argument.location = op.location


def _without_locations(text: str) -> str:
    """Turns each `loc(...)` of an op or an argument into blanks, so that nothing moves."""
    parts: list[str] = []
    done = resume = 0
    while match := _LOCATION_START.search(text, resume):
        resume = match.end()
        defines_alias = text[max(match.start() - 8, 0) : match.start()].rstrip().endswith("=")
        if not match["start"] or defines_alias:
            continue
        depth = 1
        while depth and (token := _PARENTHESIS.search(text, resume)):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            resume = token.end()
        parts += [text[done : match.start()], re.sub(r".+", _blanks, text[match.start() : resume])]
        done = resume
    return "".join([*parts, text[done:]])


def _blanks(match: re.Match[str]) -> str:
    return " " * len(match[0].encode(errors="replace"))


def _check_alias_growth(source: Source) -> None:
    """Refuses aliases that double again and again, since MLIR writes them out."""
    lengths: dict[str, int] = {}
    for alias in _ALIAS.finditer(source.text):
        name, definition = alias.groups()
        used = _ALIAS_USE.findall(definition)
        lengths[name] = len(definition) + sum(lengths.get(other, 0) for other in used)
        if lengths[name] > len(source.text) + MAX_ALIAS_GROWTH:
            message = f"alias {name} expands to over 1 MB more than the whole file"
            raise QuantError(message, Position(source, alias.start(1)))

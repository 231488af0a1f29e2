"""`--verify-diagnostics`: matching diagnostics with `expected-error {{...}}` comments."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from quantdialect.support.diagnostics import Diagnostic, Position, QuantError, Source

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|note|remark)(?P<regex>-re)? *"
    r"(?:@(?P<where>[+-]\d{1,9}|above|below|unknown))? *\{\{(?P<text>.*)\}\}"
)


class _Expectation(NamedTuple):
    severity: str
    line: int | None
    text: str
    pattern: re.Pattern[str]
    position: Position


def mismatches(source: Source, diagnostics: Sequence[Diagnostic]) -> list[QuantError]:
    """An error for each diagnostic that was not expected, and each that did not come."""
    on_line: dict[tuple[str, int | None], list[_Expectation]] = {}
    for expectation in _expectations(source):
        on_line.setdefault((expectation.severity, expectation.line), []).append(expectation)
    errors: list[QuantError] = []
    for diagnostic in diagnostics:
        line = diagnostic.position.line if diagnostic.position else None
        candidates = on_line.get((diagnostic.severity, line), [])
        if met := next((e for e in candidates if e.pattern.search(diagnostic.message)), None):
            candidates.remove(met)
        else:
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            errors.append(QuantError(message, diagnostic.where))
    return errors + [
        QuantError(f'expected {missed.severity} "{missed.text}" was not produced', missed.position)
        for candidates in on_line.values()
        for missed in candidates
    ]


def _expectations(source: Source) -> Iterator[_Expectation]:
    found: dict[int, tuple[re.Match[str], Position]] = {}
    offset = 0
    for line, text in enumerate(source.text.split("\n"), source.first_line):
        if "expected-" in text and (match := _EXPECTATION.search(text)):
            found[line] = match, Position(source, offset + match.start())
        offset += len(text) + 1
    for line, (match, position) in found.items():
        where = match["where"] or "0"
        if step := {"above": -1, "below": 1}.get(where):
            while line in found:
                line += step
            where = "0"
        target = None if where == "unknown" else line + int(where)
        yield _Expectation(
            match["severity"], target, match["text"], _pattern(match, position), position
        )


def _pattern(match: re.Match[str], position: Position) -> re.Pattern[str]:
    """Plain text, in which the `-re` form may have regular expressions between double braces."""
    parts = re.split(r"\{\{(.*?)\}\}", match["text"]) if match["regex"] else [match["text"]]
    try:
        return re.compile(
            "".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(parts))
        )
    except re.error as error:
        raise QuantError(
            f"this expectation has a bad regular expression: {error}", position
        ) from None

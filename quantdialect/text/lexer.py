"""MLIR's tokens from one regular expression, in time linear in the text."""

import re

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import (
    KIND_BY_PUNCTUATION_SPELLING,
    MLIRLexer,
    MLIRToken,
    MLIRTokenKind,
    StringLiteral,
)

BLANK = r"(?:\s++|//[^\n]*+)*+"
_BARE = r"[a-zA-Z_][\w$.]*+"
_SUFFIX = r"(?:\d++|[a-zA-Z$._-][\w$.-]*+)"
STRING = r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"'
_PATTERNS = {
    "BARE_IDENT": _BARE,
    "punctuation": r"\{-\#|\#-\}|->|\.\.\.|[-:,()\[\]{}<>=+*?|/]",
    "PERCENT_IDENT": f"%{_SUFFIX}",
    "FLOAT_LIT": r"\d++\.\d*+(?:[eE][+-]?\d++)?+",
    "INTEGER_LIT": r"0x[0-9a-fA-F]++|\d++",
    "STRING_LIT": STRING,
    "EXCLAMATION_IDENT": f"!{_SUFFIX}",
    "HASH_IDENT": rf"\#{_SUFFIX}",
    "CARET_IDENT": rf"\^{_SUFFIX}",
    "AT_IDENT": f"@(?:{_BARE}|{STRING})",
    "EOF": r"\Z",
    "invalid": r"[\s\S]",
}
_TOKEN = re.compile(
    BLANK + "(?:" + "|".join(f"(?P<{name}>{text})" for name, text in _PATTERNS.items()) + ")",
    re.ASCII,
)
_KINDS = dict(MLIRTokenKind.__members__)


class Lexer(MLIRLexer):
    def lex(self) -> MLIRToken:
        match = _TOKEN.match(self.input.content, self.pos)
        assert match is not None
        group = match.lastgroup or ""
        start, self.pos = match.span(group)
        if group == "STRING_LIT":
            return self._string(StringLiteral(start, self.pos, self.input))
        span = Span(start, self.pos, self.input)
        if group == "punctuation":
            return Token(KIND_BY_PUNCTUATION_SPELLING[match[group]], span)
        if group == "invalid":
            raise ParseError(span, _complaint(span.text))
        return Token(_KINDS[group], span)

    def _string(self, literal: StringLiteral) -> MLIRToken:
        text = literal.text
        if text.isascii() and "\\" not in text:
            return Token(MLIRTokenKind.STRING_LIT, literal)
        try:
            literal.bytes_contents.decode()
        except UnicodeEncodeError:
            raise ParseError(literal, "this string is not UTF-8; save the file as UTF-8") from None
        except UnicodeDecodeError:
            return Token(MLIRTokenKind.BYTES_LIT, literal)
        return Token(MLIRTokenKind.STRING_LIT, literal)


def _complaint(character: str) -> str:
    if character == '"':
        return "this string has no closing quote on its line, or has a bad escape"
    if "\udc80" <= character <= "\udcff":
        return "this is not UTF-8 text; save the file as UTF-8"
    return f"unexpected character {character!r} (U+{ord(character):04X})"

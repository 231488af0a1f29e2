"""Direct access to a parser's text, for syntax that is too long to read token by token."""

# pyright: reportPrivateUsage=false
from xdsl.parser import AttrParser


def text_of(parser: AttrParser) -> str:
    return parser.lexer.input.content


def next_word(parser: AttrParser) -> str:
    return parser._current_token.text


def skip_to(parser: AttrParser, offset: int) -> None:
    parser._resume_from(offset)

"""How large an input may be. docs/tools.md states these figures."""

import sys
from collections.abc import Generator
from contextlib import contextmanager

MAX_NESTING = 256
"""Regions, types, attributes and locations inside each other, counted together."""

MAX_ELEMENTS = 2**31
"""Elements of a constant that is not a splat."""

MAX_SPLAT_ELEMENTS = 2**59

MAX_EXPANDED_SPLAT = 4096
"""A splat with more elements than this is held as a single one."""

MAX_ALIAS_GROWTH = 2**20
"""Characters by which one alias, written out, may be longer than the whole file."""

MAX_INTEGER_BITS = 2**24 - 1

_FRAMES_PER_LEVEL = 40


@contextmanager
def room_to_recurse() -> Generator[None]:
    """Lets recursive code reach MAX_NESTING levels."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, MAX_NESTING * _FRAMES_PER_LEVEL))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)

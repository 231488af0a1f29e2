"""How large an input may be. docs/tools.md states these figures."""

import sys
import threading
from collections.abc import Generator
from contextlib import contextmanager

MAX_NESTING = 256
"""Regions, types, attributes and locations inside each other, counted together."""

MAX_AFFINE_DEPTH = 2000
"""Operators inside each other in an affine expression. A sum is as deep as it is long."""

MAX_ELEMENTS = 2**31
"""Elements of a constant that is not a splat."""

MAX_SPLAT_ELEMENTS = 2**59

MAX_PADDING = 2**31
"""Elements by which a `qnn` op pads or crops one end of an axis."""

MAX_EXPANDED_SPLAT = 4096
"""A splat with more elements than this is held as a single one."""

MAX_ALIAS_GROWTH = 2**20
"""Characters by which one alias, written out, may be longer than the whole file."""

MAX_INTEGER_BITS = 2**24 - 1

_FRAMES_PER_LEVEL = 40


_lock = threading.Lock()
_limits_before: list[int] = []


@contextmanager
def room_to_recurse() -> Generator[None]:
    """Lets recursive code reach MAX_NESTING levels."""
    # All threads share the limit, so whichever leaves last restores what the first one found.
    with _lock:
        _limits_before.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_limits_before[-1], MAX_NESTING * _FRAMES_PER_LEVEL))
    try:
        yield
    finally:
        with _lock:
            sys.setrecursionlimit(_limits_before.pop())

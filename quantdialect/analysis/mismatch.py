"""Why a matcher gave up, and how far it had come."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager

from xdsl.ir import Operation


class Mismatch(Exception):
    """
    Says that some ops are not what a matcher looks for. It has a reason where a user may get to
    read one, and none if the matcher does not apply at all.
    """

    matched: frozenset[Operation] = frozenset()
    """The ops that had fitted until then."""


@contextmanager
def having_matched(ops: Iterable[Operation]) -> Generator[None]:
    """Credits a mismatch inside with the ops that `ops` holds by then."""
    try:
        yield
    except Mismatch as mismatch:
        mismatch.matched = mismatch.matched.union(ops)
        raise

"""How the readers of model files say what they cannot import."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager

from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.movement import DynamicSizeError
from quantdialect.support.diagnostics import QuantError, printable, shorten
from quantdialect.support.polynomials import TooManyTerms

_MAX_KINDS_LISTED = 20


class DependsOnSizes(QuantError):
    """A node that could be imported if all sizes were static."""


@contextmanager
def errors_about(subject: str) -> Generator[None]:
    """Turns a builder's or a verifier's complaint into an error that names `subject`."""
    try:
        yield
    except (DynamicSizeError, TooManyTerms) as error:
        raise DependsOnSizes(f"{subject} needs static sizes: {error}") from None
    except (ValueError, OverflowError, MemoryError, VerifyException) as error:
        # A verifier's message follows the name of an op.
        cause = f"it {error}" if str(error).startswith(("needs ", "has ")) else str(error)
        raise QuantError(f"{subject} cannot be imported: {printable(shorten(cause))}") from None


def refuse_unsupported(nodes: Iterable[tuple[str, str]]) -> None:
    """Raises one error for all these nodes, if any. Each is its kind, and how it is referred to."""
    kinds: dict[str, list[str]] = {}
    for kind, reference in nodes:
        kinds.setdefault(kind, []).append(reference)
    lines = [
        f"{printable(shorten(kind, 100))}: {len(found)} "
        f"{'node,' if len(found) == 1 else 'nodes, such as'} {found[0]}"
        for kind, found in list(kinds.items())[:_MAX_KINDS_LISTED]
    ]
    if len(kinds) > len(lines):
        lines.append(f"and {len(kinds) - len(lines)} more kinds")
    if len(lines) == 1:
        raise QuantError(f"the model has an op that is not supported: {lines[0]}")
    if lines:
        raise QuantError("\n  ".join(["the model has ops that are not supported:", *lines]))

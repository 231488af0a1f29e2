"""Running lowered IR at compile time."""

from collections.abc import Sequence

from xdsl.ir import Region

from quantdialect.backends.numpy.interpreter import Interpreter
from quantdialect.support.elements import Array


def evaluate(body: Region, arguments: Sequence[Array]) -> list[Array]:
    return Interpreter().call(body, arguments)

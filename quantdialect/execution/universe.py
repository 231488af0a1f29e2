"""The dialects and passes that this package adds to xDSL. Each loads on first use."""

from collections.abc import Callable
from functools import cache, partial

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe


def _quant() -> Dialect:
    from quantdialect.dialect import Quant

    return Quant


def _qnn() -> Dialect:
    from quantdialect.dialect.qnn import Qnn

    return Qnn


def _pass(name: str) -> type[ModulePass]:
    """Loads the class of a pass, which is named after it."""
    from quantdialect import passes

    return getattr(passes, f"{name.title().replace('-', '')}Pass")


DIALECTS: dict[str, Callable[[], Dialect]] = {"quant": _quant, "qnn": _qnn}

_PASS_NAMES = (
    "quant-to-arith",
    "import-quant-ops",
    "import-tf-ops",
    "convert-fake-quant",
    "fold-quant-constants",
    "simplify-quant-casts",
    "fuse-quant-ops",
    "form-qnn-ops",
    "convert-qnn-to-channels-last",
    "convert-qnn-to-tosa",
    "lower-qnn-ops",
    "lower-quant-ops",
    "integer-io",
    "strip-func-quant-types",
    "normalize-quant-types",
    "record-quant-stats",
    "convert-quant-stats",
    "import-stablehlo-ops",
)
PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    name: partial(_pass, name) for name in _PASS_NAMES
}


@cache
def multiverse() -> Universe:
    """The dialects and passes of xDSL and of every installed plug-in."""
    return Universe.get_multiverse()

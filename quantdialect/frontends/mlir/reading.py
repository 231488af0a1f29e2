"""From MLIR text to a verified module."""

from collections.abc import Callable, Mapping
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect

from quantdialect.support.diagnostics import Source
from quantdialect.text.context import SelectiveContext
from quantdialect.text.reader import read_module
from quantdialect.text.verifier import verify_module

_PRODUCERS = frozenset(
    {"tf", "tf_type", "tf_saved_model", "tfl", "quantization", "quantfork"}
    | {"stablehlo", "mhlo", "chlo"}
)


def reading_context(
    dialects: Mapping[str, Callable[[], Dialect]], allow_unregistered: bool
) -> Context:
    """A context with `dialects`, in which the ops of the producers that we import are allowed."""
    ctx = SelectiveContext(
        allow_unregistered=allow_unregistered,
        # xDSL lacks most named linalg ops, but their generic form says all there is to know.
        opaque_dialects=_PRODUCERS | {"linalg"},
        closed_dialects=frozenset({"quant", "qnn"}),
    )
    for name in dialects.keys() - _PRODUCERS:
        is_incomplete = name in ("arith", "math")
        load = partial(_completed, dialects[name]) if is_incomplete else dialects[name]
        ctx.register_dialect(name, load)
    return ctx


def _completed(load: Callable[[], Dialect]) -> Dialect:
    from quantdialect.builder.missing_ops import MISSING_OPS

    dialect = load()
    added = [op for op in MISSING_OPS if op.name.startswith(f"{dialect.name}.")]
    return Dialect(dialect.name, [*dialect.operations, *added], [*dialect.attributes])


def read_mlir(ctx: Context, source: Source) -> ModuleOp:
    module = read_module(ctx, source)
    verify_module(module)
    return module

"""All the importing that running, fusing and `quant-to-arith` do by themselves."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.ir import Operation

from quantdialect.builder.values import all_ops
from quantdialect.frontends.mlir.importers import (
    is_needed,
    is_stablehlo,
    is_unknown,
    warn_that_left,
)
from quantdialect.passes.import_tf_ops import import_tensorflow
from quantdialect.support.diagnostics import op_error

_NEEDS_NO_IMPORT = (
    "arith.",
    "builtin.module",
    "func.",
    "linalg.",
    "math.",
    "qnn.",
    "quant.",
    "tensor.",
)


def import_everything(ctx: Context, module: ModuleOp, *, must_run: bool = False) -> None:
    """An op that cannot be imported stays, or with `must_run` is an error if it is needed."""
    if all(op.name.startswith(_NEEDS_NO_IMPORT) for op in all_ops(module)):
        return
    reasons: dict[Operation, str] = {}
    import_tensorflow(module, reasons.__setitem__)
    if any(map(is_stablehlo, module.walk())):
        # Imported here, since it brings IREE's reader along.
        from quantdialect.passes.import_stablehlo_ops import ImportStablehloOpsPass

        ImportStablehloOpsPass(strict=must_run).apply(ctx, module)
    for op in module.walk():
        if must_run and is_unknown(op) and is_needed(op):
            reason = reasons.get(op, "it has no lowering to standard dialects")
            raise op_error(op, f"cannot run, since {reason}")
        # One op of an unknown shape leaves all those after it, and only the first is news.
        follows_unknown = any(isinstance(value.owner, UnregisteredOp) for value in op.operands)
        if op in reasons and not (must_run or follows_unknown):
            warn_that_left(op, reasons[op])

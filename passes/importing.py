"""All the importing that running, fusing and `quant-to-arith` do by themselves."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.ir import Operation

from quantdialect.builder.structured import Structured
from quantdialect.passes.import_tf_ops import import_tensorflow
from quantdialect.passes.importers.pattern import warn_that_left
from quantdialect.support.diagnostics import op_error


def import_everything(ctx: Context, module: ModuleOp, *, must_run: bool = False) -> None:
    """An op that cannot be imported stays, or with `must_run` is an error if it is needed."""
    reasons: dict[Operation, str] = {}
    import_tensorflow(module, reasons.__setitem__)
    for op in module.walk():
        if must_run and _is_needed_and_unknown(op):
            reason = reasons.get(op, "it has no lowering to standard dialects")
            raise op_error(op, f"cannot run, since {reason}")
        # One op of an unknown shape leaves all those after it, and only the first is news.
        follows_unknown = any(isinstance(value.owner, UnregisteredOp) for value in op.operands)
        if op in reasons and not (must_run or follows_unknown):
            warn_that_left(op, reasons[op])


def _is_needed_and_unknown(op: Operation) -> bool:
    is_unknown = isinstance(op, UnregisteredOp) and Structured.of(op) is None
    return is_unknown and (not op.results or any(result.first_use for result in op.results))

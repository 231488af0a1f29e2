"""Whose bits an exported file gives."""

import warnings
from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from quantdialect.analysis.walk import stored
from quantdialect.builder.values import all_ops, defining_op
from quantdialect.dialect.binding import OWN, Binding, mark_arithmetic, marked_arithmetic
from quantdialect.dialect.qnn import RequantizeOp, WeightedSumOp
from quantdialect.dialect.qnn.base import RescalingOp
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.exporters.formats import ExportFormat
from quantdialect.params.rounding import Kernel
from quantdialect.passes.qnn_forming.rescaling import kernel_of_product, lowering_problem
from quantdialect.support.diagnostics import QuantWarning, op_error, warn

_ACCEPTS = "--approximate (approximate=True) writes it with the nearest kernels"


def bind_to_format(
    module: ModuleOp,
    format: ExportFormat,
    asked: str | None,
    approximate: bool,
    form: Callable[[str, bool], None],
) -> str:
    """
    Chooses one of the format's runtimes, and has the module formed by `form(runtime, approximate)`.
    `asked` is the runtime that the user named.
    """
    binding = Binding.of(module)
    named = {op: name for op in all_ops(module) if (name := _arithmetic_of(op))}
    candidates = [asked, binding.runtime, *named.values()]
    runtime = next((name for name in candidates if name in format.runtimes), format.runtimes[0])
    # The user's choice stands above the module's, but not above arithmetic that is there already.
    claims: dict[Operation, str | None] = {**named, module: asked or binding.runtime}
    foreign = [(op, name) for op, name in claims.items() if name not in (None, *format.runtimes)]
    if foreign:
        op, name = foreign[0]
        cause = f"has the bits of {name}, which {format.title} cannot give on {runtime}"
        if not approximate:
            raise op_error(op, f"{cause}; {_ACCEPTS}")
        warn(module, f"{cause}, so it is approximated")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", QuantWarning)
            form(runtime, True)
        return runtime
    if not binding.fixed_by and (op := _adopt_own_arithmetic(module, runtime)):
        warn(op, f"and the other ops that name no runtime get the arithmetic of {runtime}")
    form(runtime, approximate or (binding.approximate and asked is None))
    for op in all_ops(module):
        is_bound = isinstance(op, RescalingOp) and op.runtime == runtime
        if is_bound and (problem := _problem(op, runtime)):
            raise op_error(op, f"cannot have the bits of {runtime}: {problem}")
    return runtime


def _arithmetic_of(op: Operation) -> str | None:
    """The runtime whose bits an op gives, if it says."""
    name = op.runtime if isinstance(op, RescalingOp) else marked_arithmetic(op)
    return None if name in (OWN, Kernel.STABLEHLO) else name


def _adopt_own_arithmetic(module: ModuleOp, runtime: str) -> Operation | None:
    """Names the runtime on each op that names none, if it has a kernel. Gives the first of them."""
    first = None
    for op in all_ops(module):
        if marked_arithmetic(op) == OWN and op.name.startswith("qnn."):
            mark_arithmetic(op, runtime)
        if not isinstance(op, RescalingOp) or _arithmetic_of(op):
            continue
        product = defining_op(stored(op.operands[0]))
        if isinstance(op, RequantizeOp) and op.kernel is None and isinstance(product, ProductOp):
            op.kernel_attr = StringAttr(kernel_of_product(product))
        # A runtime breaks ties in its own way, but stands in for no directed mode.
        if (op.rounding is None or op.rounding.is_nearest) and not _problem(op, runtime):
            op.adopt_runtime(runtime)
            first = first or op
    return first


def _problem(op: Operation, runtime: str) -> str | None:
    if isinstance(op, WeightedSumOp) or not isinstance(trial := op.clone(), RescalingOp):
        return "it has no such kernel"
    trial.adopt_runtime(runtime)
    if (problem := lowering_problem(trial)) is None:
        trial.erase()
    return problem

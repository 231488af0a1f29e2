"""The ops that Vulkan defines more loosely than MLIR does, or that IREE mistranslates for it."""

from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, f64
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from quantdialect.backends.iree.floats import from_bits, to_bits
from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.builder.shapes import element_of
from quantdialect.support.diagnostics import QuantError
from quantdialect.support.elements import bit_width

_ROUNDED_TWICE = {"math.fma": "a fused multiply-add", "arith.remf": "a remainder"}


def refuse_inexact_ops(module: ModuleOp) -> None:
    for op in module.walk():
        if op.name in _ROUNDED_TWICE:
            raise QuantError(f"Vulkan cannot compute exactly {_ROUNDED_TWICE[op.name]}", op)


def _to_float(emit: ScalarEmitter, op: Operation) -> SSAValue:
    """A driver may take a float to an integer and back as a truncation, which keeps -0."""
    return emit.select(emit.compare("eq", op.operands[0], 0), 0, emit.value(op.clone()))


def _extremum(emit: ScalarEmitter, op: Operation) -> SSAValue:
    """A shader takes -0 and +0 to be equal, and gives either."""
    combine = emit.bit_and if isinstance(op, arith.MaximumfOp) else emit.bit_or
    zero = from_bits(emit, combine(*(to_bits(emit, x) for x in op.operands)), op.results[0].type)
    return emit.select(emit.compare("oeq", *op.operands), zero, emit.value(op.clone()))


def _sign_extension(emit: ScalarEmitter, op: Operation) -> SSAValue:
    """Extends a sign by hand, since IREE unpacks even signed narrow integers with zeros."""
    sign = 1 << bit_width(op.operands[0].type) - 1
    wide = emit.convert(op.operands[0], op.results[0].type, is_signed=False)
    return emit.sub(emit.apply(arith.XOrIOp, wide, sign), sign)


def _remainder(emit: ScalarEmitter, op: Operation) -> SSAValue:
    """Computes a remainder by division, since IREE's has the wrong sign for the lowest integer."""
    a, b = op.operands
    return emit.sub(a, emit.mul(emit.apply(arith.DivSIOp, a, b), b))


def _multiply_add(emit: ScalarEmitter, op: Operation) -> SSAValue:
    """Splits a multiply-add of our own formulas, which may round twice but not be reordered."""
    a, b, c = op.operands
    return emit.add(emit.mul(a, b), c)


SHADER_FORMS: dict[str, Callable[[ScalarEmitter, Operation], SSAValue]] = {
    "arith.sitofp": _to_float,
    "arith.uitofp": _to_float,
    "arith.maximumf": _extremum,
    "arith.minimumf": _extremum,
    "arith.extsi": _sign_extension,
    "arith.remsi": _remainder,
    "math.fma": _multiply_add,
}


class ForShaders(RewritePattern):
    """Replaces each scalar op that has a form for shaders."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op.name in ("math.exp", "math.log") and element_of(op.results[0].type) == f64:
            raise QuantError(f"Vulkan has no {op.name} in f64, which this op needs", op)
        if form := SHADER_FORMS.get(op.name):
            rewriter.replace(op, [], [form(ScalarEmitter.before(op), op)])

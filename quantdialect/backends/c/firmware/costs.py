"""What each layer of the C costs."""

import math
from dataclasses import dataclass

from quantdialect.backends.c.expressions import Counter, DataExpr, Expr, Reduction, nodes
from quantdialect.backends.c.memory import buffers_in
from quantdialect.backends.c.steps import Call, LoopNest
from quantdialect.support.diagnostics import printable

NAME_WIDTH = 48


@dataclass(frozen=True)
class LayerCost:
    """One function of compiled C, or one call to a function of the user's."""

    names: tuple[str, ...]
    """The model's layers that are fused into it."""
    products: int
    """The multiplications that it sums in one run, with those of a window's padding."""
    constant_bytes: int
    """A table that several layers share counts for the first."""
    ram_bytes: int
    """What is in use while it runs, with the state, the inputs and the outputs."""

    @property
    def label(self) -> str:
        """Its names as one short line."""
        # TensorFlow's converter joins the names of the ops that it has fused.
        firsts = (name.partition(";")[0] or name for name in self.names)
        text = printable(", ".join(dict.fromkeys(firsts)))
        half = NAME_WIDTH // 2
        return text if len(text) <= NAME_WIDTH else f"{text[: half - 3]}...{text[-half:]}"


def names_of(layer: LoopNest | Call) -> tuple[str, ...]:
    return layer.names if isinstance(layer, LoopNest) else (f"{layer.symbol}()", layer.layer)


def products_of(layer: LoopNest | Call) -> int:
    parts = nodes([layer.value]) if isinstance(layer, LoopNest) else []
    sums = {x: term for x in parts if isinstance(x, Reduction) and (term := _summed_product(x))}
    loops = [(*total.loops, *total.free) for total in sums]
    loops += [tuple(x.free) for x in parts if x not in sums.values() and _has_depth_one(x)]
    return sum(math.prod(x.extent for x in each if isinstance(x, Counter)) for each in loops)


def _summed_product(reduction: Reduction) -> Expr | None:
    step, running = _unconverted(reduction.steps[0]), reduction.running[0]
    terms = [*map(_unconverted, step.operands)]
    if running not in terms:
        return None
    if step.template.startswith("multiply_add"):
        return step
    return next(filter(_multiplies, terms), None) if _is_binary(step, "+") else None


def _has_depth_one(node: Expr) -> bool:
    """Whether it multiplies each input by several weights. A sum of one term has no loop."""
    if not _multiplies(node):
        return False
    weight, x = sorted(node.operands[:2], key=lambda factor: bool(buffers_in(factor)))
    return bool(buffers_in(x)) and not buffers_in(weight) and not weight.free <= x.free


def _multiplies(node: Expr) -> bool:
    return _is_binary(node, "*") or node.template.startswith("multiply_add")


def _is_binary(node: Expr, symbol: str) -> bool:
    return isinstance(node, DataExpr) and len(node.operands) == 2 and f" {symbol} " in node.template


def _unconverted(node: Expr) -> Expr:
    """Looks through casts, and through the calls that round narrow floats."""
    while isinstance(node, DataExpr) and len(node.operands) == 1:
        node = node.operands[0]
    return node

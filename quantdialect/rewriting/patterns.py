"""The frame of a local rewrite."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from quantdialect.builder.editing import erase_unused
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.values import live_ops
from quantdialect.support.diagnostics import blame


class Replacement(RewritePattern, ABC):
    """Replaces an op's one result. New ops keep its location, and bad numbers are errors there."""

    ops: tuple[type[Operation], ...]
    failure: ClassVar[str]

    @abstractmethod
    def replacement(self, emit: Emitter, op: Operation) -> SSAValue | None:
        """Emits what takes the place of one of `ops`. None leaves it as it is."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, self.ops):
            return
        with blame(op, self.failure):
            result = self.replacement(Emitter.before(op), op)
        if result is not None:
            rewriter.replace(op, [], [result])

    def apply(self, root: Operation) -> None:
        rewrite_each(self, live_ops(root, self.ops))


def rewrite_each(pattern: RewritePattern, ops: Iterable[Operation]) -> None:
    """One visit to each op in order is enough, and far quicker than xDSL's walker."""
    for op in ops:
        operands = list(op.operands)
        pattern.match_and_rewrite(op, PatternRewriter(op))
        erase_unused(operands)

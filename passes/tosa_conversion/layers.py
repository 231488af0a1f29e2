"""What the conversions of `qnn` ops share."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from xdsl.dialects import arith, tensor
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.walk import Walk
from quantdialect.builder.emitter import Emitter
from quantdialect.dialect import StorageCastOp
from quantdialect.dialect.qnn.base import QnnOp
from quantdialect.passes.qnn_lowering import lower
from quantdialect.passes.qnn_lowering.operands import Lowering
from quantdialect.passes.tosa_conversion.loops import TermReader
from quantdialect.passes.tosa_conversion.selection import Selector
from quantdialect.passes.tosa_conversion.terms import Term
from quantdialect.semantics.codes import Codes


class LayerReader(TermReader):
    """Also reads a `qnn` op, through the loops that `lower-qnn-ops` would make of it."""

    def __init__(self, walk: Walk, select: Selector):
        super().__init__(walk, select)
        self._sums: dict[SSAValue, Codes] = {}
        self._drafts = Block()

    def draft(self, op: QnnOp) -> tuple[list[Operation], SSAValue]:
        """Lowers an op apart from the function. Gives the new ops, and the result's codes."""
        last = self._drafts.last_op
        emit = Emitter(InsertPoint.at_end(self._drafts), op.location)
        result = lower(Lowering(emit, self._sums), op)
        ops, new = list[Operation](), self._drafts.last_op
        while new is not None and new is not last:
            ops.append(new)
            new = new.prev_op
        if isinstance(result, Codes):
            # A runtime may choose its formula by the bounds that the lowering finds.
            zero_point = np.zeros([1] * result.scale.ndim, np.int64)
            value = emit.value(StorageCastOp(op.result))
            self._sums[op.result] = replace(result, value=value, zero_point=zero_point)
            result = value
        return ops[::-1], result

    def read_draft(
        self, ops: list[Operation], result: SSAValue, given: Mapping[SSAValue, Term] | None = None
    ) -> Term:
        """Finds the term of a draft's result. `given` has those that are known already."""
        self.terms |= given or {}
        for op in ops:
            is_silent = isinstance(op, StorageCastOp | tensor.EmptyOp | arith.ConstantOp)
            if not is_silent and op.results and op.results[0] not in self.terms:
                self.terms[op.results[0]] = self.read(op)
        return self.term(result)

    def by_formula(self, op: QnnOp) -> Term:
        return self.read_draft(*self.draft(op))

    def discard_drafts(self) -> None:
        self._drafts.drop_all_references()

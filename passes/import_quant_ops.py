"""`import-quant-ops`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from quantdialect.passes.importers import casts, tf_fake_quant
from quantdialect.passes.importers.pattern import ImportPattern


@dataclass(frozen=True)
class ImportQuantOpsPass(ModulePass):
    """Turn the quantization ops of TensorFlow, LiteRT and StableHLO into quant ops."""

    name = "import-quant-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        importers = {**casts.IMPORTERS, **tf_fake_quant.importers(takes_any_range=False)}
        ImportPattern(importers).apply(op)

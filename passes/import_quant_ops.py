"""`import-quant-ops`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from quantdialect.frontends.mlir import casts
from quantdialect.frontends.mlir.importers import ImportPattern
from quantdialect.frontends.tensorflow import fake_quant as tf_fake_quant


@dataclass(frozen=True)
class ImportQuantOpsPass(ModulePass):
    """Turn the quantization ops of TensorFlow, LiteRT and StableHLO into quant ops."""

    name = "import-quant-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        importers = {**casts.IMPORTERS, **tf_fake_quant.importers(takes_any_range=False)}
        ImportPattern(importers).apply(op)

"""The passes. Each is an xDSL `ModulePass` whose fields are its options."""

from quantdialect.passes.convert_fake_quant import ConvertFakeQuantPass
from quantdialect.passes.convert_quant_stats import ConvertQuantStatsPass
from quantdialect.passes.fold_quant_constants import FoldQuantConstantsPass
from quantdialect.passes.form_qnn_ops import FormQnnOpsPass
from quantdialect.passes.fuse_quant_ops import FuseQuantOpsPass
from quantdialect.passes.import_quant_ops import ImportQuantOpsPass
from quantdialect.passes.import_tf_ops import ImportTfOpsPass
from quantdialect.passes.integer_io import IntegerIoPass
from quantdialect.passes.lower_qnn_ops import LowerQnnOpsPass
from quantdialect.passes.lower_quant_ops import LowerQuantOpsPass
from quantdialect.passes.normalize_quant_types import NormalizeQuantTypesPass
from quantdialect.passes.quant_to_arith import QuantToArithPass
from quantdialect.passes.record_quant_stats import RecordQuantStatsPass
from quantdialect.passes.simplify_quant_casts import SimplifyQuantCastsPass
from quantdialect.passes.strip_func_quant_types import StripFuncQuantTypesPass

__all__ = [
    "ConvertFakeQuantPass",
    "ConvertQuantStatsPass",
    "FoldQuantConstantsPass",
    "FormQnnOpsPass",
    "FuseQuantOpsPass",
    "ImportQuantOpsPass",
    "ImportTfOpsPass",
    "IntegerIoPass",
    "LowerQnnOpsPass",
    "LowerQuantOpsPass",
    "NormalizeQuantTypesPass",
    "QuantToArithPass",
    "RecordQuantStatsPass",
    "SimplifyQuantCastsPass",
    "StripFuncQuantTypesPass",
]

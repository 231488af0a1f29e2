"""The passes. Each is an xDSL `ModulePass` whose fields are its options."""

import re
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quantdialect.passes.convert_fake_quant import ConvertFakeQuantPass
    from quantdialect.passes.convert_qnn_to_channels_last import ConvertQnnToChannelsLastPass
    from quantdialect.passes.convert_qnn_to_tosa import ConvertQnnToTosaPass
    from quantdialect.passes.convert_quant_stats import ConvertQuantStatsPass
    from quantdialect.passes.fold_quant_constants import FoldQuantConstantsPass
    from quantdialect.passes.form_qnn_ops import FormQnnOpsPass
    from quantdialect.passes.fuse_quant_ops import FuseQuantOpsPass
    from quantdialect.passes.import_quant_ops import ImportQuantOpsPass
    from quantdialect.passes.import_stablehlo_ops import ImportStablehloOpsPass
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
    "ConvertQnnToChannelsLastPass",
    "ConvertQnnToTosaPass",
    "ConvertQuantStatsPass",
    "FoldQuantConstantsPass",
    "FormQnnOpsPass",
    "FuseQuantOpsPass",
    "ImportQuantOpsPass",
    "ImportStablehloOpsPass",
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


def __getattr__(name: str) -> Any:
    # A pass loads when it is asked for, from the file that is named after it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    words = re.findall("[A-Z][a-z]*", name.removesuffix("Pass"))
    return getattr(import_module(f"{__name__}.{'_'.join(words).lower()}"), name)


def __dir__() -> list[str]:
    return list(__all__)

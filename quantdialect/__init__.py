"""MLIR's quantization dialect for xDSL. The passes are in `quantdialect.passes`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quantdialect.analysis.constants import read_codes
    from quantdialect.api.calibrate import Calibration, QuantizedTensor, calibrate
    from quantdialect.api.comparison import LayerDifference, compare_runtimes
    from quantdialect.api.compile import Footprint, LayerCost, compile_model
    from quantdialect.api.loading import load, parse
    from quantdialect.api.program import Program
    from quantdialect.api.report import QuantizationCost, report
    from quantdialect.api.rescaling import build_rescale, rescale
    from quantdialect.dialect import (
        AnyQuantizedType,
        CalibratedQuantizedType,
        ConstFakeQuantOp,
        ConstFakeQuantPerAxisOp,
        DequantizeCastOp,
        DequantizeOp,
        DequantizePackedOp,
        PackOp,
        Quant,
        QuantizeAndDequantizeOp,
        QuantizeCastOp,
        QuantizedType,
        QuantizeOp,
        StatisticsOp,
        StorageCastOp,
        UniformQuantizedPerAxisType,
        UniformQuantizedSubChannelType,
        UniformQuantizedType,
    )
    from quantdialect.execution.reading import make_context
    from quantdialect.params import (
        Multiplier,
        Nudged,
        Rounding,
        Storage,
        nudge,
        nudge_tensorflow,
        pack,
        quantize_multiplier,
        scale_tensorflow_qdq,
        unpack,
    )
    from quantdialect.text import QuantError, QuantWarning, print_module

__version__ = "0.3.0"

__all__ = [
    "AnyQuantizedType",
    "CalibratedQuantizedType",
    "Calibration",
    "ConstFakeQuantOp",
    "ConstFakeQuantPerAxisOp",
    "DequantizeCastOp",
    "DequantizeOp",
    "DequantizePackedOp",
    "Footprint",
    "LayerCost",
    "LayerDifference",
    "Multiplier",
    "Nudged",
    "PackOp",
    "Program",
    "Quant",
    "QuantError",
    "QuantWarning",
    "QuantizationCost",
    "QuantizeAndDequantizeOp",
    "QuantizeCastOp",
    "QuantizeOp",
    "QuantizedTensor",
    "QuantizedType",
    "Rounding",
    "StatisticsOp",
    "Storage",
    "StorageCastOp",
    "UniformQuantizedPerAxisType",
    "UniformQuantizedSubChannelType",
    "UniformQuantizedType",
    "build_rescale",
    "calibrate",
    "compare_runtimes",
    "compile_model",
    "load",
    "make_context",
    "nudge",
    "nudge_tensorflow",
    "pack",
    "parse",
    "print_module",
    "quantize_multiplier",
    "read_codes",
    "report",
    "rescale",
    "scale_tensorflow_qdq",
    "unpack",
]

_HOMES = (
    "params",
    "text",
    "dialect",
    "api.loading",
    "api.program",
    "api.report",
    "api.compile",
    "api.calibrate",
    "api.comparison",
    "api.rescaling",
)


def __getattr__(name: str) -> Any:
    # Every run of xdsl-opt imports this package, so nothing is loaded until it is asked for.
    for home in _HOMES if name in __all__ else ():
        module = import_module(f"{__name__}.{home}")
        if name in module.__all__:
            return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

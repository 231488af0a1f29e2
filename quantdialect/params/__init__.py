"""Compile-time numbers: storage ranges, nudging, promotion and multipliers. No IR."""

from quantdialect.params.multiplier import Multiplier, quantize_multiplier
from quantdialect.params.nudging import Nudged, nudge, nudge_tensorflow, scale_tensorflow_qdq
from quantdialect.params.packing import pack, unpack
from quantdialect.params.rounding import Rounding
from quantdialect.params.storage import Storage

__all__ = [
    "Multiplier",
    "Nudged",
    "Rounding",
    "Storage",
    "nudge",
    "nudge_tensorflow",
    "pack",
    "quantize_multiplier",
    "scale_tensorflow_qdq",
    "unpack",
]

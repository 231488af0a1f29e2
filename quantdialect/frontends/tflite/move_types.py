"""The types for which each runtime has a kernel, for ops whose converters take any."""

from collections.abc import Collection
from typing import NamedTuple

from quantdialect.frontends.tflite.node import Node
from quantdialect.frontends.tflite.reader import STORED_AS


class _Kernels(NamedTuple):
    in_micro: Collection[str]
    in_litert: Collection[str]


_USUAL = ("FLOAT32", "INT8")
_INDICES = ("INT32", "INT64")
_OF_WHOLE_BYTES = STORED_AS.keys() - {"INT4"}

_KERNELS = {
    **dict.fromkeys(("GATHER", "EMBEDDING_LOOKUP"), _Kernels(_USUAL, STORED_AS)),
    **dict.fromkeys(
        ("GATHER_ND", "MIRROR_PAD", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
        _Kernels(_USUAL, _OF_WHOLE_BYTES),
    ),
    **dict.fromkeys(
        ("SPACE_TO_DEPTH", "DEPTH_TO_SPACE"), _Kernels(_USUAL, (*_USUAL, "UINT8", *_INDICES))
    ),
    "BROADCAST_TO": _Kernels(_OF_WHOLE_BYTES, _OF_WHOLE_BYTES),
    "DYNAMIC_UPDATE_SLICE": _Kernels((*_USUAL, "INT16", "INT32"), _OF_WHOLE_BYTES),
    "REVERSE_V2": _Kernels(_OF_WHOLE_BYTES - {"FLOAT16"}, _OF_WHOLE_BYTES),
    "FILL": _Kernels((*_USUAL, "INT32"), _OF_WHOLE_BYTES),
    "ZEROS_LIKE": _Kernels((*_USUAL, *_INDICES), ("FLOAT32", *_INDICES)),
}


def check_move_types(node: Node, type: str) -> None:
    """Notes which runtimes have no kernel for the type of an operator's data."""
    if (kernels := _KERNELS.get(node.operator.kind)) is None:
        return
    if type not in kernels.in_micro:
        node.borrow_kernel(type.lower())
    if type not in kernels.in_litert:
        node.not_in_litert(type.lower())

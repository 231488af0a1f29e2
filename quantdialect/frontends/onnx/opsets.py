"""The versions of the format and of its ops. One that is newer than we know may mean anything."""

from collections.abc import Iterable

import onnx

DEFAULT_DOMAINS = ("", "ai.onnx")

NEWEST_IR_VERSION = 14
OLDEST_OPSET, NEWEST_OPSET = 7, 29
_NEWEST_MICROSOFT_OPSET = 1

_MEANING_CHANGED_IN = {"Resize": 11, "Softmax": 13, "LogSoftmax": 13, "GroupNormalization": 21}


def check_ir_version(model: onnx.ModelProto) -> None:
    if model.ir_version > NEWEST_IR_VERSION:
        raise ValueError(_too_new(f"IR version {model.ir_version}", NEWEST_IR_VERSION))


def default_opset(imports: Iterable[onnx.OperatorSetIdProto]) -> int:
    """The opset of the standard's ops, or 0. As in ONNX Runtime, the last entry counts."""
    opset = 0
    for entry in imports:
        if entry.domain in DEFAULT_DOMAINS:
            opset = entry.version
        elif entry.domain == "com.microsoft" and entry.version > _NEWEST_MICROSOFT_OPSET:
            what = f"opset {entry.version} of com.microsoft"
            raise ValueError(_too_new(what, _NEWEST_MICROSOFT_OPSET))
    if opset > NEWEST_OPSET:
        raise ValueError(_too_new(f"opset {opset}", NEWEST_OPSET))
    if opset > (installed := onnx.defs.onnx_opset_version()):
        raise ValueError(
            f"it has opset {opset}, and onnx {onnx.__version__} knows only {installed}; "
            "upgrade it with `pip install -U onnx`"
        )
    return opset


def _too_new(what: str, newest: int) -> str:
    return f"it has {what}, and the newest supported is {newest}; export it with an older one"


def check_standard_op(op: str, opset: int, model_opset: int) -> None:
    """
    Checks that the op is in its opset, with the meaning that it has in the model's. `opset` is that
    of the function which holds the op, or else the model's.
    """
    if not opset:
        raise ValueError("the model does not say which opset its standard ops have")
    if opset < OLDEST_OPSET:
        raise ValueError(
            f"it has opset {opset}, and the oldest supported is {OLDEST_OPSET}; "
            "upgrade the model with onnx.version_converter"
        )
    # The standard goes by the function's opset, and ONNX Runtime by the model's.
    changed = _MEANING_CHANGED_IN.get(op, 0)
    if model_opset and (opset < changed) != (model_opset < changed):
        raise ValueError(
            f"it means one thing in its function's opset {opset}, and another in the model's "
            f"opset {model_opset}; export both with one opset"
        )

"""A node's attributes. One that its converter did not read is refused, since it may matter."""

from collections.abc import Iterator, Mapping
from typing import Any

_MAY_GO_UNREAD = {
    # These serve only training, or an output, a type or a mode that is refused.
    "BatchNormalization": ("momentum",),
    "Dropout": ("ratio", "seed"),
    "MaxPool": ("storage_order",),
    **dict.fromkeys(("Cast", "CastLike"), ("round_mode", "saturate")),
    "FloatQuant": ("has_inf", "has_nan", "has_subnormal"),
    # We compute in at least the precision that this asks for.
    "Range": ("stash_type",),
    # These are read wherever the types, the shapes or the other attributes let them matter.
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), ("axis",)),
    "GatherBlockQuantized": ("bits",),
    "MatMulNBits": ("accuracy_level",),
    "Pad": ("value",),
    "Reshape": ("allowzero",),
    "Resize": (
        "antialias",
        "cubic_coeff_a",
        "exclude_outside",
        "extrapolation_value",
        "keep_aspect_ratio_policy",
        "nearest_mode",
    ),
    "SplitToSequence": ("keepdims",),
}

_FLAGS = {
    "allowzero",
    "antialias",
    "ceil_mode",
    "exclude_outside",
    "exclusive",
    "fmod",
    "keepdims",
    "noop_with_empty_axes",
    "reverse",
    "spatial",
}
"""Runtimes differ on whether a value other than 0 and 1 turns these on."""


class WatchedAttributes(Mapping[str, Any]):
    """Remembers which values have been read."""

    def __init__(self, values: Mapping[str, Any]):
        for name, value in values.items():
            if name in _FLAGS and value not in (0, 1):
                raise ValueError(f"its attribute '{name}' must be 0 or 1, not {value}")
        self._values, self._unread = values, set(values)

    def __getitem__(self, name: str) -> Any:
        self._unread.discard(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def check_all_read(self, op: str) -> None:
        if ignored := self._unread.difference(_MAY_GO_UNREAD.get(op, ())):
            raise ValueError(f"its attribute {min(ignored)!r} is not supported")

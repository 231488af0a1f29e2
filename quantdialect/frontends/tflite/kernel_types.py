"""The types that each runtime has a kernel for, for the ops in which that is all that differs."""

from quantdialect.frontends.tflite.node import Node
from quantdialect.frontends.tflite.reader import FileTensor

_FLOAT = "float32"
_SIGNED = "int8 int16"
_CODES = "int8 uint8 int16"
_PLAIN = "plain_int8 plain_uint8 plain_int16"
_WIDE = "int32 int64"
_ANY = f"float32 float16 {_CODES} {_PLAIN} {_WIDE} bool"
_MOVED = "float32 int8 plain_int8"

_COMPARED = f"float32 int8 {_WIDE}"
_ORDERS = f"{_COMPARED} float16 uint8 int16 plain_int16"

# In TFLite Micro, and in LiteRT. Integers of up to 16 bits are called plain if they have no scale.
_KERNELS = {
    "ABS": (f"float32 {_SIGNED} plain_int16", f"float32 {_SIGNED} plain_int16 int32"),
    "ELU": ("float32 int8", "float32 int8"),
    "GELU": ("", f"float32 {_CODES}"),
    **dict.fromkeys(("EXP", "LOG", "SQRT"), (_FLOAT, f"float32 {_SIGNED}")),
    "RSQRT": (f"float32 {_SIGNED}", f"float32 {_SIGNED}"),
    "NEG": (_FLOAT, f"float32 float16 {_SIGNED} plain_int8 plain_int16 {_WIDE}"),
    "SQUARE": (_FLOAT, _FLOAT),
    "SQUARED_DIFFERENCE": (f"float32 {_SIGNED} int32", "float32 int8 int32"),
    "DIV": ("float32 int8 int32", f"float32 {_CODES} int32"),
    "FLOOR_DIV": (_FLOAT, f"float32 {_SIGNED} plain_int8 plain_int16 int32"),
    **dict.fromkeys(("LOG_SOFTMAX", "L2_NORMALIZATION"), ("float32 int8", "float32 int8 uint8")),
    "CAST": (f"float32 {_SIGNED} plain_int8 plain_int16 int32 bool", f"{_ANY} int4"),
    "SUM": (f"float32 {_SIGNED}", f"float32 {_CODES} {_WIDE} bool"),
    **dict.fromkeys(
        ("REDUCE_MAX", "REDUCE_MIN"),
        ("float32 int8 plain_int8", f"float32 {_CODES} {_PLAIN} {_WIDE} bool"),
    ),
    "REDUCE_ALL": ("bool", "bool"),
    "REDUCE_ANY": ("", "bool"),
    **dict.fromkeys(
        ("ARG_MAX", "ARG_MIN"),
        ("float32 int8 plain_int8", "float32 int8 uint8 plain_int8 plain_uint8 int32 bool"),
    ),
    "EQUAL": (f"{_COMPARED} bool", f"{_ORDERS} bool"),
    # These run, but write no result that follows from the inputs: LiteRT's NOT_EQUAL of plain
    # int16, and TFLite Micro's GREATER of any int16.
    "NOT_EQUAL": (f"{_COMPARED} bool", f"{_COMPARED} float16 uint8 int16 bool"),
    **dict.fromkeys(("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"), (_COMPARED, _ORDERS)),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"), ("bool", "bool")),
    "SELECT": ("", _ANY),
    "SELECT_V2": (f"float32 {_SIGNED} plain_int8 plain_int16", _ANY),
    "ADD_N": ("float32 int8", "float32 int32"),
    "CUMSUM": ("float32 int8", f"float32 {_WIDE}"),
    "FLOOR_MOD": (_FLOAT, f"float32 {_SIGNED} plain_int8 plain_int16 {_WIDE}"),
    **dict.fromkeys(("CEIL", "L2_POOL_2D"), (_FLOAT, _FLOAT)),
    **dict.fromkeys(("FLOOR", "ROUND", "SIN", "COS"), (_FLOAT, "float32 float16")),
    **dict.fromkeys(("GATHER", "EMBEDDING_LOOKUP"), (_MOVED, f"{_ANY} int4")),
    **dict.fromkeys(
        ("GATHER_ND", "MIRROR_PAD", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), (_MOVED, _ANY)
    ),
    **dict.fromkeys(
        ("SPACE_TO_DEPTH", "DEPTH_TO_SPACE"), (_MOVED, f"{_MOVED} uint8 plain_uint8 {_WIDE}")
    ),
    "BROADCAST_TO": (_ANY, _ANY),
    "BROADCAST_ARGS": (_WIDE, _WIDE),
    "DYNAMIC_UPDATE_SLICE": (f"{_MOVED} int16 plain_int16 int32", _ANY),
    "REVERSE_V2": (f"float32 {_CODES} {_PLAIN} {_WIDE} bool", _ANY),
    "FILL": (f"{_MOVED} int32", _ANY),
    "ZEROS_LIKE": (f"{_MOVED} {_WIDE}", f"float32 {_WIDE}"),
}

_MOVED_BY_MICRO = {
    "TRANSPOSE": "",
    **dict.fromkeys(("PAD", "PADV2"), "INT32"),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), "INT32 BOOL"),
    "CONCATENATION": "INT32 INT64 BOOL",
}
"""Besides FLOAT32, INT8 and INT16."""


def micro_lacks_move(kind: str, type: str) -> bool:
    """Whether TFLite Micro cannot load this move. It has no arithmetic, so importing takes it."""
    others = _MOVED_BY_MICRO.get(kind)
    return others is not None and type not in ("FLOAT32", "INT8", "INT16", *others.split())


def check_kernel_type(node: Node, tensor: FileTensor) -> None:
    """Notes a runtime that has no kernel for this tensor's type. Raises if neither has one."""
    if (kernels := _KERNELS.get(node.operator.kind)) is None:
        return
    is_plain = tensor.type in ("INT8", "UINT8", "INT16") and not tensor.scales.any()
    name = "plain_" * is_plain + tensor.type.lower()
    in_micro, in_litert = (name in types.split() for types in kernels)
    form = name.replace("_", " ")
    if not (in_micro or in_litert):
        cause = f"{tensor.type} without a scale" if is_plain else tensor.type
        raise ValueError(f"neither runtime has a kernel for {cause}")
    if not in_micro:
        node.borrow_kernel(form if kernels[0] else "")
    if not in_litert:
        node.not_in_litert(form)

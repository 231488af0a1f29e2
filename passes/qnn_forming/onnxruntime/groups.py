"""
Which QDQ groups a default session of ONNX Runtime on x86-64 joins into integer kernels.

Before it chooses, the session copies casts across moves, drops each Relu or Clip that the cast
after it implies, makes a Gemm of a MatMul and an Add, and turns int8 into uint8 wherever a
QuantizeLinear has one reader. None of that changes a value, so here it is only looked through.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import f32

from quantdialect.builder.shapes import DYNAMIC
from quantdialect.builder.structured import padding_of
from quantdialect.builder.values import constant_value
from quantdialect.dialect.uniform import UniformType
from quantdialect.passes.qnn_forming.onnxruntime.graph import DEQUANTIZE, QUANTIZE, GraphNode

LAYERS = ("Conv", "MatMul", "Gemm")
SEE_THE_SIGN = ("Add", "Mul", "AveragePool")
"""These add a zero point before they round, so uint8 gives other ties than int8."""
KERNELS = (*SEE_THE_SIGN, "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
"""The other nodes that have an integer kernel which computes."""

_CLAMPS = ("Relu", "Clip")
_MOVES = ("MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice")


class Side(NamedTuple):
    """The codes of an input or of the result, as the session sees them."""

    type: UniformType
    is_made_unsigned: bool

    @property
    def storage(self) -> str:
        return "u8" if self.is_made_unsigned else self.type.storage.name

    @property
    def is_per_tensor(self) -> bool:
        return not self.type.blocks()


def source(node: GraphNode) -> Side | None:
    """The DequantizeLinear that a reader of the node finds in front of it."""
    if node.kind == DEQUANTIZE:
        return _side(node, node)
    if not _passes_casts(node) or any(user.kind == QUANTIZE for user in node.users):
        return None
    side, is_weights = source(node.inputs[0]), _is_moved_constant(node)
    if side is None or not side.is_per_tensor or (is_weights and node.kind != "Transpose"):
        return None
    return side._replace(
        is_made_unsigned=_is_int8(side.type) and not node.mark.is_shared and not is_weights
    )


def sink(node: GraphNode, passes_clamps: bool = True) -> Side | None:
    """The QuantizeLinear that is the node's only reader."""
    if (user := node.sole_user) is None:
        return None
    if user.kind == QUANTIZE:
        return _side(user, (user.users or [user])[0])
    if user.kind in _CLAMPS and passes_clamps:
        side = sink(user)
        return side if side and side.is_per_tensor and _is_implied(user, side.type) else None
    side = sink(user, passes_clamps=False) if _passes_casts(user) else None
    return unsigned(side) if side and side.is_per_tensor else None


def unsigned(side: Side) -> Side:
    """The side behind a pair of casts that the session has added, and which has one reader."""
    return side._replace(is_made_unsigned=_is_int8(side.type))


def _side(cast: GraphNode, dequantizer: GraphNode) -> Side | None:
    if (type := cast.cast_type) is None or type.expressed_type != f32:
        return None
    return Side(type, bool(cast.fact("is_lone_pair")) and not dequantizer.mark.is_shared)


def _is_int8(type: UniformType) -> bool:
    return type.storage.name == "i8"


def _passes_casts(node: GraphNode) -> bool:
    return node.kind in _MOVES and len(node.inputs) == 1 and node.fact("opset", 12) >= 12


def _is_moved_constant(node: GraphNode) -> bool:
    return _is_moved_constant(node.inputs[0]) if _passes_casts(node) else node.is_constant


def _is_implied(clamp: GraphNode, type: UniformType) -> bool:
    """Whether both bounds quantize to the ends of the type."""
    bounds = np.array([clamp.fact("min", -math.inf), clamp.fact("max", math.inf)], np.float32)
    steps = np.rint(bounds / type.scale_array.astype(np.float32).item())
    low, high = steps + type.zero_point_array.item()
    return bool(low <= type.storage_min and high >= type.storage_max)


def before_padding(node: GraphNode) -> GraphNode:
    """A Conv or an AveragePool takes over a Pad of zeros on its spatial axes."""
    pad = node.ops[0] if node.kind == "Pad" and node.sole_user and len(node.ops) == 1 else None
    if not isinstance(pad, tensor.PadOp) or constant_value(padding_of(pad)) != 0:
        return node
    return node.inputs[0] if node.inputs[0].shape[:2] == node.shape[:2] else node


@dataclass
class SessionLayer:
    """A Conv, MatMul or Gemm, as the session has it."""

    kind: str
    product: GraphNode
    last: GraphNode
    """The Add, if that has made a Gemm of a MatMul."""
    input: GraphNode
    weights: GraphNode
    bias: GraphNode | None
    transposes_weights: bool = False

    @staticmethod
    def of(node: GraphNode) -> "SessionLayer":
        input, *others = node.inputs
        weights, bias = (others or [input])[0], others[1] if len(others) > 1 else None
        layer = SessionLayer(node.kind, node, node, input, weights, bias, bool(node.fact("transB")))
        if node.kind == "Conv":
            layer.input = before_padding(input)
        if node.kind == "MatMul" and (addend := _gemm_addend(node)):
            layer.kind, layer.last, layer.bias = "Gemm", node.users[0], addend
        is_transposed = layer.kind == "Gemm" and weights.kind == "Transpose" and weights.sole_user
        if is_transposed and (node.kind == "Gemm" or not source(weights)):
            layer.weights, layer.transposes_weights = weights.inputs[0], not node.fact("transB")
        return layer

    @property
    def is_reshaped(self) -> bool:
        """A Gemm takes matrices, so one that stands for a batch is put between Reshapes."""
        return self.last is not self.product and len(self.input.shape) != 2

    @property
    def is_reversed(self) -> bool:
        """Whether the weights come first, as in a Gemm without a bias that absorbs a Transpose."""
        user = self.product.sole_user if self.kind == "Gemm" and self.bias is None else None
        return user is not None and user.kind == "Transpose"

    @property
    def has_plain_sum(self) -> bool:
        """Whether a Gemm adds its two terms as they are."""
        return self.product.fact("alpha", 1) == self.product.fact("beta", 1) == 1

    def sides(self) -> tuple[Side | None, Side | None, Side | None]:
        """The codes of the input, the weights and the result."""
        x, y = source(self.input), sink(self.last, passes_clamps=not self.is_reshaped)
        if self.is_reshaped:
            x, y = x and unsigned(x), y and unsigned(y)
        return x, source(self.weights), y

    @property
    def may_give_floats(self) -> bool:
        """Whether nothing follows that the session would have to join with it."""
        if self.kind == "Conv" or self.sides()[2]:
            return False
        users = [] if self.is_reshaped else self.last.users
        clamp = users[0] if len(users) == 1 and users[0].kind in _CLAMPS else None
        if clamp and clamp.kind == "Relu" and clamp.sole_user and clamp.sole_user.kind == "Clip":
            clamp = clamp.sole_user
        is_clamped = clamp and clamp.sole_user
        return not is_clamped and all(user.kind != QUANTIZE for user in users)

    @property
    def transposes_input(self) -> bool:
        is_taken_over = self.kind == "Gemm" and not self.is_reshaped and self.input.sole_user
        is_transposed = bool(is_taken_over) and self.input.kind == "Transpose"
        return is_transposed != bool(self.product.fact("transA"))

    def rounding_block(self) -> int | None:
        """The block size, if the layer has float activations and becomes a MatMulNBits."""
        weights, bias = self.weights, self.bias
        if weights.kind == "Transpose" and source(weights):
            weights = weights.inputs[0]
        is_plain_product = (
            self.may_give_floats
            and self.has_plain_sum
            and not (self.transposes_weights or self.transposes_input or self.is_reversed)
            and (bias is None or bias.shape == self.last.shape[-1:])
        )
        is_packed = is_plain_product and weights.kind == DEQUANTIZE and weights.sole_user
        return rounding_block_of(weights) if is_packed else None


def rounding_block_of(weights: GraphNode) -> int | None:
    """The weights' block size, if MatMulNBits has a kernel on int8 activations for them."""
    bits, block = weights.fact("bits"), int(weights.fact("block_size"))
    return block if bits in (4, 8) or (bits == 2 and block in (32, 64, 128)) else None


def _gemm_addend(matmul: GraphNode) -> GraphNode | None:
    add, a, b = matmul.sole_user, matmul.inputs[0].shape, matmul.inputs[-1].shape
    if add is None or add.kind != "Add" or len(add.inputs) != 2 or len(b) != 2:
        return None
    (addend,) = (input for input in add.inputs if input is not matmul)
    if len(a) == 2:
        fits = addend.shape in (b[1:], (1, b[1]), (a[0], 1), (a[0], b[1]))
    else:
        fits = addend.shape == b[1:] and DYNAMIC not in (*a, *b)
    return addend if fits else None

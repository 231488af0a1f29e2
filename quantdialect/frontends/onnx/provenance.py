"""Marks the ops of a quantized model with the nodes that they come from."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from onnx import TensorProto
from xdsl.dialects.tensor import CastOp
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import DYNAMIC, element_of
from quantdialect.builder.values import defining_op
from quantdialect.dialect import StorageCastOp
from quantdialect.dialect.onnx_nodes import NodeMark
from quantdialect.frontends.onnx.node import Node
from quantdialect.frontends.onnx.quantization import reads_nibbles
from quantdialect.frontends.onnx.tensors import Computed, Tensor
from quantdialect.support.elements import bit_width, is_integer

Facts = dict[str, float]

_KEPT_IF_IDLE = ("Flatten", "Reshape", "Squeeze", "Transpose", "Slice", "Pad", "Resize", "Concat")


class Converted(NamedTuple):
    kind: str
    node: Node
    results: Sequence[Tensor | None]

    def values(self, tensors: Iterable[Tensor | None]) -> list[SSAValue]:
        """The values of those tensors that are no constants."""
        return [tensor.value(self.node.emit) for tensor in tensors if isinstance(tensor, Computed)]

    @property
    def is_folded(self) -> bool:
        """Whether the session drops the node, as an Identity or the Shape of a static tensor."""
        if self.kind in ("Shape", "Size"):
            return DYNAMIC not in self.node.shape()
        return {*self.values(self.results[:1])} <= {*self.values(self.node.inputs)}


def kept_apart(each: Converted, before: Sequence[Converted]) -> Converted:
    """Gives an op to a node that changes nothing, but which the session keeps between casts."""
    kind, node, results = each
    if kind not in _KEPT_IF_IDLE or not (values := each.values(results)) or not each.is_folded:
        return each
    if not is_float_type(node.element()) or not any(map(_is_quantized, before)):
        return each
    copy = node.emit.cast(CastOp, values[0], values[0].type)
    return each._replace(results=[Computed(copy), *results[1:]])


def _is_quantized(each: Converted) -> bool:
    return each.kind.endswith(("DequantizeLinear", "MatMulNBits"))


def mark_nodes(converted: Sequence[Converted], outputs: Iterable[SSAValue]) -> None:
    """
    Marks each node's last op. `converted` is in the order of the graph. A float model gets no
    marks.
    """
    converted = [c._replace(kind=c.kind.removeprefix("com.microsoft.")) for c in converted]
    if not any(map(_is_quantized, converted)):
        return
    computing = [each for each in converted if not each.is_folded]
    readers = _count_readers(computing, outputs)
    in_context = _packable_matrices(computing) | _lone_int8_pairs(computing, readers)
    for each in computing:
        results = each.values(each.results)
        if any(is_float_type(element_of(v.type)) for v in results + each.values(each.node.inputs)):
            facts = _FACTS[each.kind](each.node) if each.kind in _FACTS else {}
            facts |= in_context.get(each.results[0], {})
            for value in results:
                shared = {"readers": readers[value]} if readers[value] > 1 else {}
                # xDSL would print a transpose without its mark, and that op speaks for itself.
                if (op := _last_op(value)) and op.name != "linalg.transpose":
                    NodeMark(each.kind, facts | shared).store(op)


def _last_op(value: SSAValue) -> Operation | None:
    op = defining_op(value)
    return _last_op(op.input) if isinstance(op, StorageCastOp) else op


def _count_readers(
    computing: Sequence[Converted], outputs: Iterable[SSAValue]
) -> Counter[SSAValue]:
    """Equal quantizers of one tensor are one node, since ONNX Runtime merges them."""
    readers, twins = Counter(outputs), dict[object, list[SSAValue]]()
    for each in computing:
        node = each.node
        if each.kind == "QuantizeLinear" and (scales := node.constant(1)) is not None:
            equals = twins.setdefault((node.tensor(0), scales.tobytes(), *node.inputs[2:]), [])
            equals += each.values(each.results)
            if len(equals) > 1:
                continue
        readers.update(each.values(node.inputs))
    for equals in twins.values():
        total = sum(readers[value] for value in equals)
        for value in equals:
            readers[value] = total
    return readers


def _lone_int8_pairs(
    computing: Sequence[Converted], readers: Counter[SSAValue]
) -> dict[Tensor | None, Facts]:
    """The session turns them into uint8. Both casts say so, since `integer-io` may remove one."""
    quantizers, pairs = dict[SSAValue, Converted](), dict[Tensor | None, Facts]()
    for each in computing:
        if each.kind not in ("QuantizeLinear", "DequantizeLinear") or not each.node.has(2):
            continue
        zero, inputs = each.node.constant(2), each.values(each.node.inputs[:1])
        results = [value for value in each.values(each.results) if readers[value] == 1]
        if zero is None or zero.dtype != np.int8 or zero.size != 1 or not (inputs and results):
            continue
        if each.kind == "QuantizeLinear":
            quantizers[results[0]] = each
        elif (first := quantizers.get(inputs[0])) and first.node.constant(2) == zero:
            pairs[first.results[0]] = pairs[each.results[0]] = {"is_lone_pair": 1}
    return pairs


def _packable_matrices(computing: Sequence[Converted]) -> dict[Tensor | None, Facts]:
    """The dequantized weights that the session would pack for a MatMulNBits."""
    codes: set[Tensor | None] = set()
    readers, matrices = Counter[object](), list[Converted]()
    for each in computing:
        if each.kind == "QuantizeLinear" and not each.values(each.node.inputs):
            codes.add(each.results[0])
            continue
        readers.update(map(_identity, each.node.inputs))
        if each.kind == "DequantizeLinear" and not each.values(each.node.inputs[1:]):
            is_constant = each.node.tensor(0).is_constant or each.node.tensor(0) in codes
            matrices += [each] if is_constant and each.node.rank == 2 else []
    return {
        results[0]: {"bits": bit_width(node.element()), "block_size": block}
        for _, node, results in matrices
        if (block := _packed_block(node))
        and all(readers[_identity(t)] == 1 for t in node.inputs[:2])
    }


def _identity(tensor: Tensor | None) -> object:
    """The session makes one constant of small float constants that are equal."""
    is_small = tensor and tensor.is_constant and math.prod(tensor.shape) <= 8
    values = tensor.array() if tensor and is_small and is_float_type(tensor.element) else None
    return tensor if values is None else (values.dtype, values.shape, values.tobytes())


def _packed_block(node: Node) -> int | None:
    block, axis = node.attribute("block_size", 0), node.attribute("axis", 1)
    if not is_integer(node.element()):
        return None
    if block:
        return block if axis == 0 and block >= 16 and block.bit_count() == 1 else None
    return 32 if not node.shape(1) or (axis == 1 and node.shape(1) == node.shape()[1:]) else None


def _cast_facts(node: Node) -> Facts:
    return {} if node.has(2) else {"lacks_zero_point": 1}


def _dequantize_facts(node: Node) -> Facts:
    return _cast_facts(node) | ({"is_clipped": 1} if reads_nibbles(node) else {})


def _clip_facts(node: Node) -> Facts:
    """A bound that is only known at run time is NaN."""
    facts: Facts = {}
    for number, name in ((1, "min"), (2, "max")):
        if node.has(number):
            bound = node.constant(number)
            facts[name] = math.nan if bound is None else float(bound.item())
        elif name in node.attributes:
            facts[name] = node.attributes[name]
    return facts


def _gemm_facts(node: Node) -> Facts:
    defaults: Facts = {"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0}
    facts = {k: node.attribute(k, v) for k, v in defaults.items() if node.attribute(k, v) != v}
    return facts if node.has(2) else {k: v for k, v in facts.items() if k != "beta"}


def _pool_facts(node: Node) -> Facts:
    counts_padding = node.attribute("count_include_pad", 0)
    facts: Facts = {"window": math.prod(node.attributes["kernel_shape"])}
    return facts | ({"count_include_pad": 1} if counts_padding else {})


def _n_bits_facts(node: Node) -> Facts:
    """
    Notes how a MatMulNBits computes. With zero points that are floats or with `g_idx`, every level
    computes in floats.
    """
    is_packed = not node.has(4) and (not node.has(3) or node.data_type(3) == TensorProto.UINT8)
    level = node.attribute("accuracy_level", 0) if is_packed else 0
    block, bits = node.attribute("block_size", 0), node.attribute("bits", 4)
    return {"accuracy_level": level, "block_size": block, "bits": bits}


_FACTS: dict[str, Callable[[Node], Facts]] = {
    "QuantizeLinear": _cast_facts,
    "DequantizeLinear": _dequantize_facts,
    "Relu": lambda _: {"min": 0.0},
    "Clip": _clip_facts,
    "Gemm": _gemm_facts,
    "AveragePool": _pool_facts,
    "MaxPool": lambda node: {"opset": node.opset},
    "MatMulNBits": _n_bits_facts,
}
